// The likelihood has very many maxima, so the way there matters. From the principal components the
// map starts small, where the kernel is nearly linear and they are right, and unfolds from there.
// From the rows' neighbours it starts unfolded. The objective chooses between the two.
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
constexpr double kUnfoldedStart = 1;
// Unfolding is a few short climbs, each just over L-BFGS's memory, with misfits moved in between.
constexpr int kUnfoldingRounds = 3;
constexpr int kUnfoldingSteps = 25;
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

  LatentState unfold(LatentState state, int rounds) const {
    for (int round = 0; round < rounds; ++round) {
      cover(state);
      state = climb(state, static_cast<int>(tune("steps", kUnfoldingSteps)));
      const auto map_with = [&](const Matrix& positions, const Matrix& values) {
        return problem_.map_of({state.logs, positions, state.points}, values);
      };
      relocate_misfits(map_with, problem_.values(),
                       {problem_.noise_variance(state), prior_precision_, true}, problem_.unit(),
                       state.positions);
    }
    return state;
  }

  LatentState settle(LatentState state) const {
    cover(state);
    state.converged = false;
    for (int round = 0; round < kMostRounds && !state.converged; ++round)
      state = climb(state, kSettlingSteps);
    return state;
  }

 private:
  // Points that are not learnt are picked again as the map unfolds.
  void cover(LatentState& state) const {
    if (method_["points"].present() && (state.points.size() == 0 || !method_["learn"].flag()))
      state.points = problem_.covering_points(state.positions);
  }

  Preconditioner smoothing(const Matrix& places) const {
    return [basis = problem_.smoothing_basis(places), own = problem_.box().size(),
            unit = problem_.unit()](Vector gradient) {
      Eigen::Map<Matrix> by_places(gradient.data() + own, basis.rows(),
                                   (gradient.size() - own) / basis.rows());
      by_places += outer_square_times(basis, by_places);
      by_places *= square(unit);
      gradient.head(own) *= tune("pstep", kParameterStep) / static_cast<double>(basis.rows());
      return gradient;
    };
  }

  // A point holds the logarithms, and then the places: the positions above any learnt points.
  LatentState climb(LatentState state, int most_steps) const {
    const Box& box = problem_.box();
    const Index rows = state.positions.rows();
    const Index learnt = method_["learn"].flag() ? state.points.rows() : 0;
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
        {problem_.cells() * (rows > kSmallRows ? tune("tol", kLargeTolerance) : kSmallTolerance), most_steps});
    if (!found.found()) throw Refusal("unfactorised");
    move_to(found.at);
    if (tune("trace", 0) > 0) std::printf("  %s passes %d value %.1f noise %.4f\n", method_["name"].text().c_str(), found.passes, found.score.value, std::sqrt(problem_.noise_variance(state)));
    state.objective = found.score.value;
    state.converged = found.converged;
    return state;
  }

  const LatentProblem& problem_;
  const Record& method_;
  double prior_precision_;
};

LatentState best_start(const Record& given, const LatentProblem& problem) {
  const ConstMap principal = given["positions"].matrix();
  const Matrix starts[] = {tune("compact", kCompactStart) * principal,
                           tune("unfolded", kUnfoldedStart) * neighbour_map(given["filled"].matrix(), principal, static_cast<Index>(tune("near", 8)))};
  const GplvmSearch search(problem, given["prior_precision"].number());
  LatentState states[2];
  parallel_for(2, [&](Index k) {
    if (tune("only", static_cast<double>(k)) != static_cast<double>(k)) return;
    states[k] = search.unfold({problem.start(), problem.unit() * starts[k], {}}, static_cast<int>(tune("rounds", kUnfoldingRounds)));
  });
  return states[states[1].objective > states[0].objective ? 1 : 0];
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
  if (given["is_held"].flag())
    return described(problem, {problem.start(), given["positions"].matrix(), given["points"].matrix()});
  LatentState state = best_start(given, LatentProblem(given, given["pilot"]));
  if (given["bayes"].present()) return integrate_positions(problem, state, given["bayes"]);
  const GplvmSearch search(problem, given["prior_precision"].number());
  return described(problem, search.settle(search.unfold(state, static_cast<int>(tune("more", 0)))));
}

}  // namespace woodbury
