// Each choice is by the operations that a pass is predicted to take (see Cost in methods.h), and by
// the error that an approximation estimates of itself. In order:
//
// 1. The cheapest exact solver, if it is next to free.
// 2. A sum of terms on bases, chains and panels, while that costs well under the exact solver.
// 3. The exact solver, if it is affordable, unless fields on nodes cost well under it.
// 4. Inducing points, if they leave next to nothing.
// 5. Fields on nodes where the noise is large, or must be told from other terms.
// 6. Vecchia's approximation of the rows themselves.
#include "inference/plan.h"

#include "inference/search_terms.h"
#include "inference/searches.h"
#include "inference/structure.h"
#include "inference/trust.h"
#include "kernel/inducing_basis.h"
#include "solver/kronecker.h"
#include "support/rows.h"
#include "term/graph.h"
#include "term/node_choice.h"
#include "term/nodes.h"

namespace woodbury {
namespace {

// A pass is free if it costs no more than a fit's work in R, and reading the rows a few times.
constexpr double kFreeOperations = 1e8;
constexpr double kFreeOperationsForRow = 1e4;
// It is affordable up to a dense factor of 4000 rows, or to as much as that for each row.
constexpr double kMostOperations = 7.5e10;
constexpr double kMostOperationsForRow = 1.5e7;
// Forms take a few times as many passes as an exact search does on all the rows, and a failure
// should waste little. So they may cost this share of an exact pass.
constexpr double kShareOfExact = 0.08;
// With no exact rival: a dense corner of 1600 weights, or a field of 50,000 nodes; and beside
// either, a pass by neighbours.
constexpr double kMostOnBases = 3.3e10;
constexpr double kMostOnNodes = 1.2e11;
constexpr double kMostForTermsRow = 1e5;
// Rough costs flatter a layer, so it has to win clearly.
constexpr double kClearSaving = 3;
// A row's cost grows with the square of its effects.
constexpr Index kMostEffectsInRow = 60;
// In more inputs, the factor of a field's nodes fills in.
constexpr double kMostFieldInputs = 3;

// What the knots on top of an exact layer may leave, in twice the log likelihood; and for each of
// them once they run out, in units of a row's noise.
constexpr double kExactSlack = 1e-6;
constexpr double kLeftForKnot = 0.05;
// Knots whose number is open get so many, or as many as this work allows.
constexpr Index kLeastOpenKnots = 150;
constexpr double kMostKnotWork = 4e10;
constexpr double kCellsForKnot = 6;
// A product goes on top of Vecchia's layer if so many knots leave, over all the rows, one row's
// noise.
constexpr Index kMostTopKnots = 250;
constexpr double kMostTopCells = 1e8;

// A Vecchia prediction averages about 100 rows, so it cannot know the function better than to a
// hundredth of the noise variance. Inducing points are better if they leave under a third of that.
constexpr double kBetterShare = 3e-3;
// For a climb on sites that will move again.
constexpr Effort kResumedEffort{0.003, 8};
// The defaults of vecchia() and inducing().
constexpr Index kUsualNeighbours = 30;
constexpr Index kUsualPoints = 500;

template <typename Holds>
bool has_leaf(const Kernel& kernel, const Holds& holds) {
  return std::any_of(kernel.products().begin(), kernel.products().end(), [&](const Product& own) {
    return std::any_of(own.leaves.begin(), own.leaves.end(),
                       [&](Index leaf) { return holds(kernel.leaves()[leaf]); });
  });
}

// Neither neighbours nor points can be found among the levels of a known covariance.
bool has_known(const Kernel& kernel) {
  return has_leaf(kernel, [](const Leaf& leaf) { return leaf.is_known(); });
}

// Whether a solver that reads single cells of the covariance would pay much to find them.
bool has_large_graph(const Kernel& kernel, double rows) {
  // A level's part of a solve, which each row's own level takes once.
  constexpr double kForLevel = 2000;
  return has_leaf(kernel, [&](const Leaf& leaf) {
    const auto levels = static_cast<double>(leaf.precision ? leaf.precision->size() : 0);
    return kForLevel * levels * std::min(levels, rows) > kMostOperations / 4;
  });
}

// Groups and graphs, each times at most one linear leaf, need no basis.
bool is_sum_of_effects(const Kernel& kernel) {
  Index width = 0;
  for (const Product& product : kernel.products()) {
    Index linear = 0, features = 1;
    for (const Index number : product.leaves) {
      const Leaf& leaf = kernel.leaves()[number];
      if (leaf.is_group() || (leaf.precision && has_graph_form(kernel, product))) continue;
      if (leaf.kind != LeafKind::kLinear || leaf.gate != 0 || ++linear > 1) return false;
      features = length(leaf.inputs);
    }
    width += features;
  }
  return width <= kMostEffectsInRow && has_leaf(kernel, [](const Leaf& leaf) {
           return leaf.precision || (leaf.is_group() && !leaf.inputs.empty());
         });
}

class Planner {
 public:
  Planner(const Search& search, const Model& model)
      : search_(search),
        model_(model),
        kernel_(search.space().kernel()),
        inputs_(search.sample().rows->inputs),
        count_(inputs_.rows()),
        rows_(static_cast<double>(count_)) {}

  Plan asked(double total) const {
    const MethodSettings& method = model_.method;
    if (model_.resumes) return resumed();
    if (model_.pieces.sums.present()) return TermSearch(search_, model_, {}).from_sums();
    if (method.name == "vecchia")
      return search_vecchia(search_, allowed(method), search_.local_start());
    if (method.name == "inducing") return by_points(method);
    if (method.name == "auto" && total > 0) return for_pieces(total);
    // A sparse factor weighs rows by their precision, so it needs some noise.
    if (!search_.sample().rows->shrunk.empty() ||
        (is_sum_of_effects(kernel_) && model_.likelihood.given.held != 0)) {
      allowed(named("terms"));
      return TermSearch(search_, model_, {}).effects();
    }
    return method.name == "auto" ? automatic()
                                 : search_exact(search_, allowed(cheapest().settings));
  }

 private:
  MethodSettings named(const char* name) const {
    MethodSettings settings(name);
    settings.most_cells = model_.method.most_cells;
    return settings;
  }

  MethodSettings allowed(MethodSettings settings) const {
    require_memory(kernel_, count_, settings);
    return settings;
  }

  Cost cost(const MethodSettings& settings) const { return cost_of(kernel_, count_, settings); }

  Plan resumed() const {
    const Space& space = search_.space();
    const Vector start = space.box().clamp(kernel_.free_logs(model_.kernel.value().parameters()));
    const std::shared_ptr<Solver> solver =
        make_solver(space.kernel_at(start), search_.sample().rows, model_.method);
    return {
        {search_.climb(solver, search_.sample(), start, kResumedEffort)}, model_.method, solver};
  }

  MethodSettings points() const {
    MethodSettings settings = named("inducing");
    settings.points = kUsualPoints;
    return settings;
  }

  Plan by_points(const MethodSettings& settings) const {
    allowed(settings);
    return with_weak_inputs(search_, search_.local_start(), [&](const Vector& start) {
      return search_inducing(search_, settings, start);
    });
  }

  // Only sums can stand for the other pieces, and nodes have none.
  Plan for_pieces(double total) const {
    TermSearch terms(search_, model_, {kMostOnBases + kMostForTermsRow * rows_, 0}, rows_ / total);
    std::optional<Plan> plan = terms.on_bases();
    return plan ? std::move(*plan) : by_points(points());
  }

  Structure cheapest() const {
    Structure best{named("exact")};
    if (model_.method.responses > 1 && response_leaf(kernel_, inputs_)) {
      best.settings.name = "kronecker";
      best.settings.responses = model_.method.responses;
    }
    const double operations = std::min(cost(best.settings).operations, block_operations(rows_));
    if (operations <= kFreeOperations) return best;
    Structure layer = find_structure(kernel_, inputs_);
    MethodSettings& own = layer.settings;
    if (!(kClearSaving * own.row_operations * rows_ < operations)) return best;
    const double on_top =
        std::max(static_cast<double>((own.layer.local.array() == 0).count()), 1.0);
    own.most_cells = best.settings.most_cells;
    own.layer.knots = {kExactSlack, static_cast<Index>(std::min(
                                        own.most_cells / (kCellsForKnot * rows_ * on_top), rows_))};
    return layer;
  }

  Plan automatic() const {
    Structure exact = cheapest();
    const auto [once, cells] = cost(exact.settings);
    const bool is_cheap =
        once <= kMostOperationsForRow * rows_ && cells <= exact.settings.most_cells;
    // Knots whose number is open can come to cost as much as the dense solver.
    const bool is_bounded = !exact.is_open || block_operations(rows_) <= kMostOperations;
    const bool is_affordable =
        has_known(kernel_) || block_operations(rows_) <= kMostOperations ||
        (is_bounded &&
         (is_cheap || (once <= kMostOperations && cells <= exact.settings.most_cells)));
    // Climbs on the sums of terms take no sweeps.
    const double operations = search_.space().likelihood().has_exact_sites()
                                  ? once
                                  : with_sweeps(once, search_.sample().outcomes.count());
    // The knots of terms on top of a layer are picked again in each pass, which is never free.
    const bool is_alone = (exact.settings.layer.local.array() != 0).all();
    const bool is_free = is_alone && operations <= kFreeOperations + kFreeOperationsForRow * rows_;
    // With nothing to learn, there is only one pass to pay for.
    const bool has_graph = has_large_graph(kernel_, rows_);
    if (is_affordable && !has_graph &&
        (search_.settled() || (is_alone && operations <= kFreeOperations)))
      return search_exact(search_, allowed(exact.settings));

    const double beside = (is_affordable || is_cheap) && !has_graph
                              ? kFreeOperations / 2 + kShareOfExact * operations
                              : kInfinity;
    const auto limit = [&](double most) {
      return is_affordable && !has_graph ? beside
                                         : std::min(beside, most + kMostForTermsRow * rows_);
    };
    TermSearch terms(search_, model_,
                     {limit(kMostOnBases), limit(kMostOnNodes), is_affordable && !has_graph});
    std::optional<Plan> plan = terms.on_bases();
    // Forms that pass their tests have the exact maximum, to within the search's tolerance.
    if (plan && is_free && !has_graph && plan->faint.empty()) {
      // One pass is free, but not all those of an integral.
      if (!search_.space().likelihood().has_exact_sites()) plan->summed = nullptr;
      return {std::move(plan->found), exact.settings,
              make_solver(kernel_, search_.sample().rows, allowed(exact.settings)), plan->summed};
    }
    const auto local_start = [&] {
      return terms.with_plain_detail(search_.local_start(terms.best()));
    };
    std::optional<Vector> start;
    if (!plan && terms.can_afford_nodes() && (is_affordable || terms.wants_only_chains()))
      plan = terms.on_nodes(
          *(start = has_graph ? terms.best().value_or(search_.space().start(kPlainRecipe))
                              : local_start()));
    if (plan) return std::move(*plan);

    if (is_affordable || is_cheap) search_.forget_sites();
    if (is_affordable) return search_exact(search_, allowed(exact.settings));
    if (is_cheap) {
      Index& most = exact.settings.layer.knots.most;
      most = std::min(
          most, std::max(kLeastOpenKnots, static_cast<Index>(std::sqrt(kMostKnotWork / rows_))));
      Plan layered = search_exact(search_, exact.settings);
      if (!(layered.settings.left >= kLeftForKnot * static_cast<double>(most))) return layered;
    }
    Plan found = with_weak_inputs(search_, start ? *start : local_start(),
                                  [&](const Vector& from) { return approximate(terms, from); });
    return found.settings.name == "inducing" ? with_enough_points(search_, found) : found;
  }

  Plan approximate(TermSearch& terms, const Vector& start) const {
    const Kernel kernel = search_.space().kernel_at(start);
    const Vector noise = search_.noise_at(start);
    MethodSettings vecchia = named("vecchia");
    vecchia.neighbours = kUsualNeighbours;
    vecchia.nearest = model_.method.nearest;
    allowed(vecchia);
    // Without nodes, points are better as soon as they leave less than neighbours do.
    const bool has_nodes = terms.can_afford_nodes();
    const double left =
        std::max(kBetterShare * median(noise),
                 has_nodes ? 0 : neighbour_variance(search_, kernel, noise, vecchia.nearest));
    if (std::optional<Plan> plan = search_few_points(search_, points(), start, left))
      return std::move(*plan);

    const Vector local = products_in_field(kernel, noise);
    // The likelihood has fewer neighbours than a prediction, and large noise defeats those first.
    if (has_nodes && (local.sum() > 1 || neighbour_gap(search_, kernel.reweighted(local), noise,
                                                       vecchia.neighbours) > kTrustedGap)) {
      if (std::optional<Plan> plan = terms.on_nodes(start)) return std::move(*plan);
    }
    if (local.minCoeff() == 0) {
      // They may take twice as many knots later, at other parameters.
      constexpr double kSlack = 0.02;
      vecchia.row_operations = cost(vecchia).operations / rows_;
      vecchia.name = "nearby";
      vecchia.layer = {local, {kSlack, 2 * top_knots()}};
      vecchia.row_cells = 6 * kUsualNeighbours * local.sum();
    }
    return with_enough_neighbours(search_, search_vecchia(search_, vecchia, start), local);
  }

  Index top_knots() const {
    return std::min(kMostTopKnots, static_cast<Index>(kMostTopCells / rows_));
  }

  // 1 for each product that few knots cannot summarise. The one that they suit least always is.
  Vector products_in_field(const Kernel& kernel, const Vector& noise) const {
    constexpr Index kCandidates = 2000;
    Vector left = Vector::Constant(length(kernel.products()), kInfinity);
    if (left.size() == 1 || top_knots() == 0) return Vector::Ones(left.size());
    const double enough = 1 / noise.cwiseInverse().sum();
    const Matrix candidates = take_rows(inputs_, search_.sample().representative(kCandidates));
    for (Index k = 0; k < left.size(); ++k) {
      const Kernel own = only_product(kernel, k);
      if (guess_rank(own, inputs_).rank < kInfinity)
        left[k] = choose_greedily(own, candidates, top_knots(), enough).left.back();
    }
    return (left.array() >= std::min(enough, left.maxCoeff())).cast<double>();
  }

  const Search& search_;
  const Model& model_;
  const Kernel& kernel_;
  const Matrix& inputs_;
  Index count_;
  double rows_;
};

}  // namespace

Plan make_plan(const Search& search, const Model& model, double total) {
  return Planner(search, model).asked(total);
}

std::optional<Forms> choose_forms(const Kernel& kernel, const Forms& current, const Forms& panels,
                                  Refinement refinement, const FormPrice& price,
                                  const std::function<Index(Index, const Form&)>& weights,
                                  const TermLimits& limits) {
  // A coarse form takes signal for roughness, and so asks for more than a finer one will. It is
  // taken to need half of that, on a logarithmic scale.
  const double now = price(current);
  const auto outlook = [&](const Refinement& forms) {
    const double next = price(forms.next);
    return std::max(next, std::sqrt(price(forms.needed) * std::min(now, next)));
  };
  Vector sizes(length(current));
  for (Index k = 0; k < sizes.size(); ++k)
    sizes[k] = static_cast<double>(weights(k, refinement.next[k]));

  double best = outlook(refinement);
  for (const Index k : order_by(-sizes)) {
    // A panel is exact, where its basis or nodes would only go on growing.
    if (panels[k].is_panel()) {
      Refinement rival = refinement;
      rival.next[k] = rival.needed[k] = panels[k];
      const double operations = outlook(rival);
      const bool grows =
          refinement.next[k].has_nodes() || weights(k, current[k]) < weights(k, refinement.next[k]);
      if (operations < best || (grows && price(rival.next) <= limits.sparse())) {
        best = operations;
        refinement = std::move(rival);
      }
    }
    const Kernel own = only_product(kernel, k);
    const double numbers = count_numbers(own);
    const bool is_open = numbers <= kMostFieldInputs && !has_known(own);
    if (refinement.next[k].has_nodes() && !is_open) return std::nullopt;
    if (refinement.next[k].has_nodes() || refinement.next[k].axes.empty() || numbers == 0 ||
        !is_open)
      continue;
    // A few neighbours screen the rest only under a rough kernel. Others are a last resort.
    const bool is_rough =
        has_leaf(own, [](const Leaf& leaf) { return leaf.profile.matern_degree >= 0; }) &&
        (numbers > 1 || !chain_columns(own).empty());
    if (!is_rough && best <= limits.on_bases) continue;
    Refinement rival = refinement;
    const double count =
        std::sqrt(sizes[k] * static_cast<double>(weights(k, refinement.needed[k])));
    rival.next[k] = rival.needed[k] = {{}, unchosen_nodes(own, static_cast<Index>(count))};
    const double operations = outlook(rival);
    if (operations >= best) continue;
    best = operations;
    refinement = std::move(rival);
  }
  const Forms& next = refinement.next;
  const bool has_nodes = std::any_of(next.begin(), next.end(), std::mem_fn(&Form::has_nodes));
  const bool has_panel = std::any_of(next.begin(), next.end(), std::mem_fn(&Form::is_panel));
  // How many nodes are needed is not known until they are chosen.
  if (has_nodes || best <= (has_panel ? limits.sparse() : limits.on_bases)) return next;
  return std::nullopt;
}

}  // namespace woodbury
