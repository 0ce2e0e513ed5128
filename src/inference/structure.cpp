#include "inference/structure.h"

#include <optional>

#include "layered/layered.h"
#include "layered/panel_states.h"
#include "layered/strands.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Beyond this many knots, a layer on top costs as much as the dense solver's largest job.
constexpr Index kMostGuessedKnots = 2000;

double chain_operations(double rows, double states) {
  return rows * (states <= 3 ? 5e3 : 2e4 + 250 * square(states));
}
double knot_operations(double rows, double knots) { return rows * knots * (2500 + 10 * knots); }

// How many of the rows differ in these columns, or infinity if many do.
double count_distinct(const ConstView& inputs, const InputColumns& columns) {
  Rows pools;
  // The first rows often show that there are many.
  for (const Index count : {std::min(2 * kMostGuessedKnots, inputs.rows()), inputs.rows()}) {
    if (count > length(pools))
      pools = find_pools(take_columns(inputs.topRows(count), columns), kMostGuessedKnots);
    if (pools.empty()) return kInfinity;
  }
  return 1 + *std::max_element(pools.begin(), pools.end());
}

double typical_rank(const Leaf& leaf) {
  const auto numbers = static_cast<double>(std::count_if(
      leaf.inputs.begin(), leaf.inputs.end(), [](const LeafInput& own) { return !own.is_level; }));
  return leaf.profile.rank * std::pow(leaf.profile.growth, numbers - 1);
}

struct Candidate {
  const char* name = "";
  Vector local;
  double operations = kInfinity;
  double cells = 0;
  bool is_open = false;
};

class StructureSearch {
 public:
  StructureSearch(const Kernel& kernel, const ConstView& inputs)
      : kernel_(kernel),
        inputs_(inputs),
        rows_(static_cast<double>(inputs.rows())),
        guesses_(kernel.products().size()) {}

  Candidate best() {
    InputColumns groups{kNoParameter}, times, panels;
    for (const Product& product : kernel_.products()) {
      const InputColumns own = group_columns(kernel_, product);
      groups.insert(groups.end(), own.begin(), own.end());
      times.push_back(time_column(kernel_, product));
      for (const Index number : product.leaves) {
        const Leaf& leaf = kernel_.leaves()[number];
        const Index time = leaf.inputs.empty() ? kNoParameter : leaf.inputs[0].column;
        if (matern_leaf_in(kernel_, product, time) == &leaf &&
            !PanelPart(kernel_, product, time).columns.empty())
          panels.push_back(time);
      }
    }
    for (const Index group : once_each(groups)) {
      if (group != kNoParameter) try_blocks(group);
      for (const Index time : once_each(times)) {
        if (time >= 0) try_chain(time, group);
      }
    }
    for (const Index time : once_each(panels)) try_panel(time);
    return best_;
  }

 private:
  static InputColumns once_each(InputColumns columns) {
    std::sort(columns.begin(), columns.end());
    columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
    return columns;
  }

  bool is_grouped_by(const Product& product, Index group) const {
    const InputColumns own = group_columns(kernel_, product);
    return std::binary_search(own.begin(), own.end(), group);
  }

  Vector products_where(const std::function<bool(const Product&)>& holds) const {
    Vector flags(length(kernel_.products()));
    for (Index k = 0; k < flags.size(); ++k) flags[k] = holds(kernel_.products()[k]) ? 1 : 0;
    return flags;
  }

  void try_blocks(Index group) {
    const Vector local =
        products_where([&](const Product& product) { return is_grouped_by(product, group); });
    const InputColumns columns = common_group_columns(kernel_.reweighted(local));
    const Rows order = order_by_columns(inputs_, columns);
    const Rows starts = order.empty() ? run_starts(inputs_, columns)
                                      : run_starts(take_rows(inputs_, order), columns);
    Candidate own{"blocks", local, 0, 0};
    double largest = 0;
    for (Index k = 1; k < length(starts); ++k) {
      const auto size = static_cast<double>(starts[k] - starts[k - 1]);
      own.operations += block_operations(size);
      own.cells += square(size);
      largest = std::max(largest, size);
    }
    own.cells += 4 * square(largest);
    consider(std::move(own));
  }

  // Without a group, what has no Matern factor is cheaper on top of the chain than in it.
  void try_chain(Index time, Index group) {
    const Vector local = products_where([&](const Product& product) {
      const Index own = time_column(kernel_, product);
      if (group == kNoParameter) return own == time && has_matern(kernel_, product);
      return (own == time || own == kNoParameter) && is_grouped_by(product, group);
    });
    const Kernel part = kernel_.reweighted(local);
    const auto has_time = [&](const Product& own) { return time_column(part, own) == time; };
    if (std::none_of(part.products().begin(), part.products().end(), has_time)) return;
    const double states = count_states(part, inputs_);
    if (states <= kMostStates)
      consider({"series", local, chain_operations(rows_, states), 2 * rows_ * states});
  }

  void try_panel(Index time) {
    // A step's own work, and that for each cell of the states' covariance.
    constexpr double kForStep = 1e5;
    constexpr double kForCell = 300;
    const Vector local = products_where(
        [&](const Product& product) { return matern_leaf_in(kernel_, product, time) != nullptr; });
    const Kernel layer = kernel_.reweighted(local);
    if (panel_order(layer) != InputColumns{time}) return;
    double states = 0;
    for (const Product& product : layer.products()) {
      const PanelPart part(layer, product, time);
      states += static_cast<double>(part.powers()) *
                (part.columns.empty() ? 1 : count_distinct(inputs_, part.columns));
    }
    if (std::isinf(states)) return;
    const Matrix sorted = take_rows(inputs_.col(time), order_by(inputs_.col(time)));
    const Rows starts = run_starts(sorted, {0});
    Candidate own{"panel", local, 0, 10 * square(states)};
    for (Index k = 1; k < length(starts); ++k) {
      const auto size = static_cast<double>(starts[k] - starts[k - 1]);
      own.operations +=
          kForStep + square(states) * (kForCell + 3 * size) + square(size) * (2 * states + size);
      own.cells += (square(states) + square(size)) / 2;
    }
    consider(std::move(own));
  }

  // Adds what the products on top cost.
  void consider(Candidate candidate) {
    double knots = 0;
    for (Index k = 0; k < candidate.local.size(); ++k) {
      if (candidate.local[k] != 0) continue;
      if (!guesses_[k]) guesses_[k] = guess_rank(only_product(kernel_, k), inputs_);
      const RankGuess guess = guesses_[k].value_or(RankGuess{});
      knots += guess.rank;
      candidate.is_open = candidate.is_open || guess.is_open;
    }
    if (knots > kMostGuessedKnots) return;
    candidate.operations += knot_operations(rows_, knots);
    candidate.cells += rows_ * (3 * knots + static_cast<double>(kernel_.free_count()));
    if (candidate.operations < best_.operations) best_ = std::move(candidate);
  }

  const Kernel& kernel_;
  const ConstView& inputs_;
  double rows_;
  std::vector<std::optional<RankGuess>> guesses_;
  Candidate best_;
};

}  // namespace

RankGuess guess_rank(const Kernel& kernel, const ConstView& inputs) {
  RankGuess guess{1, false};
  InputColumns all, levels;
  for (const Index number : kernel.products()[0].leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    for (const LeafInput& input : leaf.inputs) {
      all.push_back(input.column);
      if (input.is_level && leaf.kind != LeafKind::kLinear) levels.push_back(input.column);
    }
    if (leaf.kind == LeafKind::kLinear) {
      guess.rank *= static_cast<double>(leaf.feature_count());
    } else if (!leaf.is_group() && !leaf.is_known()) {
      guess.rank *= typical_rank(leaf);
      // A cycle needs no more knots for covering more cycles.
      guess.is_open = guess.is_open || leaf.kind != LeafKind::kPeriodic || leaf.inputs.size() > 1;
    }
  }
  if (!levels.empty()) guess.rank *= count_distinct(inputs, levels);
  const double distinct = count_distinct(inputs, all);
  // A few times the guess is a bound that is worth more than the guess.
  constexpr double kWorthABound = 4;
  if (distinct < kInfinity && distinct <= kWorthABound * guess.rank)
    return {std::min(distinct, guess.rank), false};
  return guess;
}

Structure find_structure(const Kernel& kernel, const ConstView& inputs) {
  const Candidate best = StructureSearch(kernel, inputs).best();
  Structure found{best.name, best.is_open};
  found.settings.layer.local = best.local;
  found.settings.row_operations = best.operations / static_cast<double>(inputs.rows());
  found.settings.row_cells = best.cells / static_cast<double>(inputs.rows());
  return found;
}

}  // namespace woodbury
