#include "inference/starts.h"

#include "support/rows.h"

namespace woodbury {
namespace {

// One length scale has two kinds of rival maxima: a wiggly function with little noise, and a
// nearly polynomial one. There is a start in each, a few times to either side of the plain one.
constexpr Recipe kWiggly{0.2, 1, 1, 0.1};
constexpr Recipe kPolynomial{3, 1, 1, 0.03};
// In a sum the rivals are the ways to share the variation among the terms. These cover ratios of
// 1 to 10 between successive terms, from first terms a third to three times the typical reach.
constexpr Recipe kSharings[] = {{1, 0.2, 0.3, 0.1},   {3, 0.15, 0.1, 0.02}, kPlainRecipe,
                                {0.3, 0.3, 0.3, 0.1}, {3, 0.4, 0.3, 0.1},   {1, 0.1, 0.2, 0.01}};
// A column's range is about this many of its SDs.
constexpr double kSdsInRange = 4;
// A start at the rows' spacing is a new one only if it is well short of the wiggly start.
constexpr double kDistinctShare = 0.6;

// A change is tried at the places where the response's level, and then its roughness, change most,
// and at these shares of the rows.
constexpr double kOtherPlaces[] = {0.25, 0.5, 0.75};
// The other candidates are tried from the first recipes only.
constexpr Index kRecipesForCandidates = 2;

double spacing_of(const Space& space, double count) {
  return std::pow(count, -1 / static_cast<double>(space.scales().varying_columns()));
}

Vector row_weights(const Sample& sample) {
  const Outcomes& outcomes = sample.outcomes;
  if (outcomes.pools.empty()) return outcomes.weights;
  Vector weights = Vector::Zero(sample.count());
  for (Index i = 0; i < outcomes.count(); ++i) weights[outcomes.pools[i]] += outcomes[i].weight;
  return weights;
}

// Periods that are held or have a start go out first, and then each that is found.
void add_periods(const Space& space, const Sample& sample, Candidates& candidates) {
  const Matrix& inputs = sample.rows->inputs;
  const std::vector<ParameterScale>& scales = space.scales().parameters;
  const auto is_open = [&](Index position) {
    return space.kernel().slot(position) != kNoParameter && std::isnan(space.given(position).start);
  };
  for (Index column = 0; column < inputs.cols(); ++column) {
    std::vector<Index> periods;
    for (Index position = 0; position < length(scales); ++position) {
      if (scales[position].role == Role::kPeriod && scales[position].column == column)
        periods.push_back(position);
    }
    const auto open = std::stable_partition(periods.begin(), periods.end(), std::not_fn(is_open));
    if (open == periods.end()) continue;
    // Bounds that the user gave say which cycle is meant, so the narrowest chooses first.
    std::stable_sort(open, periods.end(), [&](Index a, Index b) {
      return space.ranges()[a].upper / space.ranges()[a].lower <
             space.ranges()[b].upper / space.ranges()[b].lower;
    });
    const auto others = [&](bool are_levels) {
      Rows picked;
      for (int j = 0; j < inputs.cols(); ++j) {
        if (j != column && space.kernel().holds_levels(j) == are_levels) picked.push_back(j);
      }
      return Matrix(take_rows(inputs.transpose(), picked).transpose());
    };
    CycleFinder finder(inputs.col(column), sample.working, row_weights(sample), others(false),
                       others(true));
    for (const Index position : periods) {
      const Range& range = space.ranges()[position];
      std::vector<double> logs;
      for (const Cycle& cycle : is_open(position) ? finder.find(range) : std::vector<Cycle>())
        logs.push_back(std::log(cycle.period));
      if (position != periods.back())
        finder.take_out(logs.empty() ? range.start : std::exp(logs[0]));
      if (!logs.empty()) candidates.emplace_back(space.kernel().slot(position), std::move(logs));
    }
  }
}

// The rank before which the values' mean differs most from that after it.
Index likeliest_split(const Vector& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = values.mean();
  double sum = 0, best = -1;
  Index split = 1;
  for (Index rank = 1; rank < values.size(); ++rank) {
    sum += values[rank - 1] - mean;
    const double score =
        square(sum) / (static_cast<double>(rank) * (count - static_cast<double>(rank)));
    if (score > best) split = rank;
    best = std::max(best, score);
  }
  return split;
}

void add_places(const Space& space, const Sample& sample, Candidates& candidates) {
  const Index count = sample.count();
  for (const Index position : space.free_with(Role::kPlace)) {
    if (!std::isnan(space.given(position).start) || count < 3) continue;
    const LeafInput& input =
        space.kernel().leaves()[space.scales().parameters[position].leaf].inputs[0];
    const auto values = sample.rows->inputs.col(input.column);
    const Rows order = order_by(values);
    const Vector response = take_rows(sample.working, order);
    std::vector<Index> ranks{
        likeliest_split(response),
        likeliest_split((response.tail(count - 1) - response.head(count - 1)).cwiseAbs())};
    for (const double share : kOtherPlaces)
      ranks.push_back(1 + static_cast<Index>(share * static_cast<double>(count - 2)));
    candidates.emplace_back(space.kernel().slot(position), std::vector<double>());
    for (const Index rank : ranks) {
      candidates.back().second.push_back(
          ((values[order[rank - 1]] + values[order[rank]]) / 2 - input.centre) / input.divisor);
    }
  }
}

}  // namespace

std::vector<Recipe> start_recipes(const Space& space, double count) {
  if (space.scales().distance_leaves().size() > 1)
    return {std::begin(kSharings), std::end(kSharings)};
  std::vector<Recipe> recipes{kPlainRecipe, kWiggly, kPolynomial};
  const double spacing = kSdsInRange * spacing_of(space, count);
  if (spacing < kDistinctShare * kWiggly.reach)
    recipes.push_back({spacing, 1, 1, kWiggly.noise_share});
  return recipes;
}

Recipe fine_recipe(const Space& space, Index count) {
  // Neighbours must still be well correlated, or the gradient sees only noise.
  constexpr double kSpacings = 2.5;
  const double reach = kSpacings * kSdsInRange * spacing_of(space, static_cast<double>(count));
  // Short terms start strong enough for the gradient to see them.
  constexpr double kWeakening = 0.5;
  return {1, 1, kWeakening, kWiggly.noise_share, reach};
}

std::vector<Vector> all_starts(const Space& space, const Sample& sample, Index count) {
  if (!sample.candidates) {
    sample.candidates.emplace();
    add_periods(space, sample, *sample.candidates);
    add_places(space, sample, *sample.candidates);
  }
  const Candidates& candidates = *sample.candidates;
  Index options = 1;
  for (const auto& [slot, logs] : candidates) options = std::max(options, length(logs));
  const std::vector<Recipe> recipes = start_recipes(space, static_cast<double>(count));
  std::vector<Vector> starts;
  for (Index option = 0; option < options; ++option) {
    for (Index number = 0; number < (option == 0 ? length(recipes) : kRecipesForCandidates);
         ++number) {
      Vector at = space.start(recipes[number]);
      for (const auto& [slot, logs] : candidates) at[slot] = logs[option % length(logs)];
      at = space.box().clamp(at);
      if (std::find(starts.begin(), starts.end(), at) == starts.end()) starts.push_back(at);
    }
  }
  return starts;
}

}  // namespace woodbury
