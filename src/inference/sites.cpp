#include "inference/sites.h"

#include "likelihood/quadrature.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// Changes are in log likelihood, summed over the rows. The evidence is stationary in the sites, so
// it is then as close as this; rounding may stop a sweep short, which is harmless up to the second.
constexpr double kTolerance = 1e-9;
constexpr double kHarmlessChange = 1e-3;
// Sweeps without a new low in the change, after which only rounding is left.
constexpr int kPatience = 5;
// Sweeps that halve the change get from any start to the tolerance in a third of these.
constexpr int kMostSweeps = 200;
// All sites move at once, so they can overshoot together. The step is cut by this factor whenever
// the change reverses without dying away.
constexpr double kStepCut = 0.7;
constexpr double kDyingAway = 0.25;
// An SD of 100 on the link's scale says nothing about a response.
constexpr double kUnboundedVariance = 1e4;
constexpr Index kRowsInTask = 64;

struct Proposal {
  Vector response, precisions;
  // What each row adds to the evidence of the sites, to give that of the likelihood.
  Vector corrections;
  // Each row's move in its marginal mean, in SDs, and then in its log precision.
  Matrix moves;
  Vector variances;
};

Proposal propose(const Likelihood& likelihood, const Outcomes& outcomes, SiteRule rule,
                 const Sites& sites, Moments cavities) {
  // Jitter counts as part of the function.
  cavities.variance.array() += sites.jitter;
  const Index count = outcomes.count();
  Proposal next{Vector(count), Vector(count), Vector(count), Matrix(count, 2), Vector(count)};
  parallel_blocks(count, kRowsInTask, [&](Index top, Index rows) {
    for (Index row = top; row < top + rows; ++row) {
      const double response = sites.response(row, 0);
      const double precision = sites.precisions[row];
      // A row that alone determines a coefficient has no cavity.
      const bool alone = std::isnan(cavities.variance[row]);
      const double own = alone ? 1 : 1 / (1 + 1 / (precision * cavities.variance[row]));
      const double marginal =
          alone ? response : cavities.mean(row, 0) + own * (response - cavities.mean(row, 0));
      const bool at_point = alone || rule == SiteRule::kMode;
      const double mean = at_point ? marginal : cavities.mean(row, 0);
      const double variance = at_point ? 0 : cavities.variance[row];
      const Tilted tilted =
          likelihood.tilted(outcomes[row], mean + outcomes.offset_of(row), variance);
      next.response[row] = tilted.response - outcomes.offset_of(row);
      next.precisions[row] = tilted.precision;
      next.corrections[row] =
          tilted.log_integral - normal_log_density(response - mean, variance + 1 / precision);
      next.variances[row] = own / precision;
      next.moves(row, 0) =
          std::sqrt(next.variances[row]) *
          (tilted.precision * (next.response[row] - marginal) - precision * (response - marginal));
      next.moves(row, 1) = next.variances[row] * (tilted.precision - precision);
    }
  });
  return next;
}

}  // namespace

Settled settle_sites(Solver& solver, const Likelihood& likelihood, const Outcomes& outcomes,
                     SiteRule rule, Sites& sites) {
  if (!iterates(likelihood, rule)) return {solver.condition(sites)};
  Matrix last_moves = Matrix::Zero(outcomes.count(), 2);
  double step = 1;
  double least_change = kInfinity;
  for (int sweep = 0, stalled = 0;; ++sweep) {
    const double of_sites = solver.condition(sites);
    if (std::isnan(of_sites)) return {kNaN, false};
    const Proposal next = propose(likelihood, outcomes, rule, sites, solver.leave_out(sites));
    const double change = next.moves.squaredNorm() / 2;
    if (!std::isfinite(change)) return {kNaN, false};
    stalled = change < least_change || change > kHarmlessChange ? 0 : stalled + 1;
    least_change = std::min(least_change, change);
    if (change < kTolerance || stalled == kPatience || sweep == kMostSweeps) {
      return {of_sites + next.corrections.sum(),
              change<kHarmlessChange, next.variances.maxCoeff()> kUnboundedVariance +
                  solver.prior_size().variance};
    }
    const double along = next.moves.cwiseProduct(last_moves).sum();
    if (along < -kDyingAway * last_moves.squaredNorm()) step *= kStepCut;
    last_moves = next.moves;
    const Eigen::ArrayXd kept = (1 - step) * sites.precisions;
    const Eigen::ArrayXd added = step * next.precisions;
    sites.response =
        (kept * sites.response.array() + added * next.response.array()) / (kept + added);
    sites.precisions = kept + added;
  }
}

}  // namespace woodbury
