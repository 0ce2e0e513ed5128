// The likelihood has very many maxima, so the way there matters. From the principal components the
// map starts small, where the kernel is nearly linear and they are right, and unfolds from there.
// From the rows' neighbours it starts unfolded. The objective chooses among them.
#include "latent/gplvm.h"

#include "latent/gplvm_bayes.h"
#include "latent/gplvm_misfits.h"
#include "latent/neighbour_map.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

namespace {

// The first dimension's starting SD, in length scales. Within a third of one the kernel is linear
// to a few percent.
constexpr double kCompactStart = 0.3;
// A map that follows the neighbours is curved already.
constexpr double kUnfoldedStart = 2;
// So many rows show a map's shape, and the others follow them.
constexpr Index kMostPilotRows = 2000;
constexpr double kProgressOfRound = 0.1;
// Unfolding is a few short climbs, each just over L-BFGS's memory, with misfits moved in between.
constexpr int kUnfoldingRounds = 3;
constexpr int kUnfoldingSteps = 25;
// In more dimensions a row can slide around a cluster, and need not jump it.
constexpr Index kMostCrampedDimensions = 3;
// Uncertain positions start from the unfolded map, with an SD that lets it survive. With more
// dimensions that map would have fitted the noise, so they start from the principal components,
// with an SD that drowns the narrow ones.
constexpr double kNarrowUncertainty = 0.03;
constexpr double kWideUncertainty = 0.1;
// Later climbs only restart to renew the preconditioner, as the positions have moved.
constexpr int kSettlingSteps = 100;
constexpr int kMostRounds = 30;
// Positions creep for thousands of steps after the map has settled. The tolerance is for each cell,
// and small problems can afford to converge fully.
constexpr Index kSmallRows = 300;
constexpr double kSmallTolerance = 1e-6;
constexpr double kLargeTolerance = 2e-3;

// A hyperparameter moves the likelihood of every row, and a position only its own.
constexpr double kParameterStep = 5;

class GplvmSearch {
 public:
  GplvmSearch(const LatentProblem& problem, double prior_precision)
      : problem_(problem), method_(problem.method()), prior_precision_(prior_precision) {}

  // One round.
  LatentState unfold(LatentState state) const {
    cover(state);
    state = climb(state, kUnfoldingSteps);
    if (state.positions.cols() > kMostCrampedDimensions) return state;
    const auto map_with = [&](const Matrix& positions, const Matrix& values) {
      return problem_.map_of({state.logs, positions, state.points}, values);
    };
    relocate_misfits(map_with, problem_.values(),
                     {problem_.noise_variance(state), prior_precision_, true}, problem_.unit(),
                     state.positions);
    return state;
  }

  LatentState settle(LatentState state) const {
    cover(state);
    state.converged = false;
    double before = -kInfinity;
    for (int round = 0; round < kMostRounds && !state.converged; ++round) {
      before = state.objective;
      state = climb(state, kSettlingSteps);
    }
    // Creeping that would end a large problem's search is no cause for a warning in a small one.
    state.converged |= state.objective - before < problem_.cells() * kLargeTolerance;
    return state;
  }

 private:
  // Points that are not learnt are picked again as the map unfolds.
  void cover(LatentState& state) const {
    if (method_.points > 0 && (state.points.size() == 0 || !method_.learn))
      state.points = problem_.covering_points(state.positions);
  }

  Preconditioner smoothing(const Matrix& places) const {
    return [basis = problem_.smoothing_basis(places), own = problem_.box().size(),
            unit = problem_.unit()](Vector gradient) {
      Eigen::Map<Matrix> by_places(gradient.data() + own, basis.rows(),
                                   (gradient.size() - own) / basis.rows());
      by_places += outer_square_times(basis, by_places);
      by_places *= square(unit);
      gradient.head(own) *= kParameterStep / static_cast<double>(basis.rows());
      return gradient;
    };
  }

  // A point holds the logarithms, and then the places: the positions above any learnt points.
  LatentState climb(LatentState state, int most_steps) const {
    const Box& box = problem_.box();
    const Index rows = state.positions.rows();
    const Index learnt = method_.learn ? state.points.rows() : 0;
    const Matrix places = stacked(state.positions, state.points.topRows(learnt));
    const auto move_to = [&](const Vector& at) {
      const ConstMap moved(at.data() + box.size(), places.rows(), places.cols());
      state.logs = at.head(box.size());
      state.positions = moved.topRows(rows);
      if (learnt > 0) state.points = moved.bottomRows(learnt);
    };
    const Matrix noise_basis = Matrix::Ones(rows, problem_.noise_count());
    const auto objective = [&](const Vector& at) -> Score {
      move_to(at);
      const Derivatives found = problem_.solver_at(state)->differentiate(
          {problem_.values(), {}, problem_.noise_variance(state)},
          {noise_basis, false, true, learnt > 0});
      if (std::isnan(found.value)) return {};
      return {found.value - prior_precision_ * state.positions.squaredNorm() / 2,
              join(found.gradient,
                   cells_of(stacked(found.by_inputs - prior_precision_ * state.positions,
                                    found.by_points.topRows(learnt)))),
              {}};
    };
    const Maximum found = maximise_lbfgs(
        objective, join(state.logs, cells_of(places)), box.extended(places.size(), kInfinity),
        smoothing(places),
        {problem_.cells() * (rows > kSmallRows ? kLargeTolerance : kSmallTolerance), most_steps});
    if (!found.found()) throw Refusal("unfactorised");
    move_to(found.at);
    state.objective = found.score.value;
    state.converged = found.converged;
    return state;
  }

  const LatentProblem& problem_;
  const MethodSettings& method_;
  double prior_precision_;
};

// For the `rows` of the data that the `pilot` has.
LatentState best_start(const Record& given, const LatentProblem& pilot, const Rows& rows) {
  const Matrix principal = take_rows(given["positions"].matrix(), rows);
  const Matrix unfolded = neighbour_map(take_rows(given["filled"].matrix(), rows), principal);
  std::vector<LatentState> states{{pilot.start(), kCompactStart * pilot.unit() * principal, {}},
                                  {pilot.start(), kUnfoldedStart * pilot.unit() * unfolded, {}}};
  const GplvmSearch search(pilot, given["prior_precision"].number());
  for (int round = 0; round < kUnfoldingRounds; ++round) {
    report_progress(kProgressOfRound);
    parallel_for(length(states), [&](Index k) { states[k] = search.unfold(states[k]); });
  }
  return states[states[1].objective > states[0].objective ? 1 : 0];
}

// Each of the problem's rows starts where the pilot's row that matches it best has ended.
LatentState with_all_rows(LatentState state, const LatentProblem& pilot,
                          const LatentProblem& problem) {
  if (state.positions.rows() == problem.values().rows()) return state;
  const std::optional<LatentMap> map = pilot.map_of(state, pilot.values());
  if (!map) throw Refusal("unfactorised");
  const Eigen::VectorXi best =
      choose_starts(problem.values(), map->moments(state.positions, Matrix()).first,
                    state.positions)
          .row(0);
  state.positions = take_rows(state.positions, Rows(best.data(), best.data() + best.size()));
  state.objective = -kInfinity;
  return state;
}

Record described(const LatentProblem& problem, const LatentState& state) {
  const std::unique_ptr<KernelSolver> solver = problem.solver_at(state);
  const double log_evidence =
      solver->condition({problem.values(), {}, problem.noise_variance(state)});
  return problem.describe(state, *solver, log_evidence);
}

}  // namespace

Record fit_gplvm(const Record& given) {
  const LatentProblem problem(given, given["method"]);
  const double precision = given["prior_precision"].number_or(0);
  if (given["is_held"].flag() || given["is_resumed"].flag()) {
    const LatentState state{problem.start(), given["positions"].matrix(), given["points"].matrix()};
    return described(
        problem, given["is_held"].flag() ? state : GplvmSearch(problem, precision).settle(state));
  }
  const ConstMap principal = given["positions"].matrix();
  if (given["bayes"].present() && principal.cols() > kMostCrampedDimensions) {
    const LatentState start{problem.start(), kCompactStart * problem.unit() * principal, {}};
    return integrate_positions(problem, start, kWideUncertainty, given["bayes"]);
  }
  const Rows some = evenly_spaced(first_rows(principal.rows()), kMostPilotRows);
  const LatentProblem pilot(given, given["pilot"], some);
  LatentState state = best_start(given, pilot, some);
  // The pilot's cheap passes take the map most of the way.
  const bool is_cheaper =
      pilot.method().name != problem.method().name || length(some) < principal.rows();
  if (is_cheaper && !given["bayes"].present()) state = GplvmSearch(pilot, precision).settle(state);
  state = with_all_rows(state, pilot, problem);
  if (given["bayes"].present())
    return integrate_positions(problem, state, kNarrowUncertainty, given["bayes"]);
  return described(problem, GplvmSearch(problem, precision).settle(state));
}

}  // namespace woodbury
