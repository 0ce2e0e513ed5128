#include "inference/sites.h"

#include "likelihood/special.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Changes are in log likelihood. The evidence is stationary in the sites, so it is as close as the
// last change. Rounding may stop the sweeps short, which is harmless up to this: a tenth of an SD
// in one direction.
constexpr double kHarmlessChange = 5e-3;
// Sweeps without a new low in the change, after which only rounding is left.
constexpr int kPatience = 5;
// All sites move at once, so they can overshoot together. The step is cut by this factor whenever
// the change reverses without dying away, and grows again while it keeps its direction.
constexpr double kStepCut = 0.7;
constexpr double kStepRecovery = 1.15;
constexpr double kDyingAway = 0.25;
// A step after which the change grows this much is taken back and quartered, a few times.
constexpr double kRunaway = 100;
constexpr int kMostRetreats = 6;
// Beyond this change, the mode is too far for Newton's steps to be trusted.
constexpr double kFarChange = 100;
// A row with a higher log likelihood than minus this is as good as certain.
constexpr double kCertain = 1e-4;
constexpr Index kRowsInPart = 64;

// Next to nothing where sweeps are free. A mode is found so fast that it may as well be exact.
double usual_tolerance(SiteRule rule, Index count) {
  constexpr double kLeast = 1e-9;
  constexpr double kMost = 1e-3;
  constexpr double kRowsForMost = 4500;
  const double share = static_cast<double>(count) / kRowsForMost;
  return rule == SiteRule::kMode ? kLeast * std::max(share, 0.01)
                                 : kLeast + kMost * std::min(share * square(share), 1.0);
}

// What a row adds to the evidence of its site, to give that of its likelihood.
double correction(const Tilted& tilted, double mean, double variance, double response,
                  double precision) {
  return tilted.log_integral - normal_log_density(response - mean, variance + 1 / precision);
}

struct Proposal {
  Sites sites;
  Moments cavities;
  // Each row's move in its marginal mean, in SDs, and then in its log precision.
  Matrix moves;
  Vector variances;
  double corrections, log_integrals, change;
  // The degrees of freedom that rest on rows which are fitted with certainty.
  double loose;
};

Proposal propose(const Likelihood& likelihood, const Outcomes& outcomes, SiteRule rule,
                 const Sites& sites, Moments cavities) {
  const Index count = outcomes.count();
  Proposal next{{Matrix(count, 1), Vector(count), 1, sites.jitter},
                std::move(cavities),
                Matrix(count, 2),
                Vector(count),
                0,
                0,
                0,
                0};
  const auto part = [&](Index begin, Index end) {
    Eigen::Array4d sums = Eigen::Array4d::Zero();
    for (Index row = begin; row < end; ++row) {
      const double response = sites.response(row, 0), precision = sites.precisions[row];
      double& mean = next.cavities.mean(row, 0);
      // Jitter counts as part of the function.
      double& variance = next.cavities.variance[row] += sites.jitter;
      // A row that alone determines a coefficient has no cavity.
      const bool alone = std::isnan(variance);
      const double own = alone ? 1 : 1 / (1 + 1 / (precision * variance));
      const double marginal = alone ? response : mean + own * (response - mean);
      next.variances[row] = own / precision;
      if (alone || rule == SiteRule::kMode) {
        mean = marginal;
        variance = 0;
      }
      const Tilted tilted = tilt(likelihood, outcomes, row, mean, variance);
      next.sites.response(row, 0) = tilted.response;
      next.sites.precisions[row] = tilted.precision;
      next.moves(row, 0) =
          std::sqrt(own / precision) *
          (tilted.precision * (tilted.response - marginal) - precision * (response - marginal));
      next.moves(row, 1) = own * (tilted.precision / precision - 1);
      const bool is_certain =
          std::abs(tilted.log_integral) < kCertain * std::min(outcomes[row].weight, 1.0);
      sums += Eigen::Array4d(correction(tilted, mean, variance, response, precision),
                             tilted.log_integral, own, is_certain ? own : 0);
    }
    return sums;
  };
  const Eigen::Array4d sums = parallel_sum(count, kRowsInPart, part);
  next.corrections = sums[0];
  next.log_integrals = sums[1];
  next.loose = sums[3];
  // The rows that share a degree of freedom may all move it the same way.
  next.change = next.moves.squaredNorm() / 2 * static_cast<double>(count) / std::max(sums[2], 1.0);
  return next;
}

// A handful of events can bound the function so loosely that, through the link, uncertainty alone
// takes the mean of a row without any past every outcome. `means` are the marginal ones.
bool is_nearly_unbounded(const Likelihood& likelihood, const Outcomes& outcomes,
                         const Matrix& means, const Vector& variances) {
  // Below this, exp() cannot even double a mean.
  constexpr double kLeastVariance = 1;
  const double largest = outcomes.values.cwiseAbs().maxCoeff();
  for (Index row = 0; row < outcomes.count(); ++row) {
    if (outcomes.values[row] != 0 || !(variances[row] > kLeastVariance)) continue;
    const auto mean_under = [&](double variance) {
      return likelihood.predictive(1, outcomes.offset_of(row) + means(row, 0), variance).mean;
    };
    if (mean_under(variances[row]) - mean_under(0) > largest) return true;
  }
  return false;
}

// A row far on the wrong side of a link's bend has a slope but no curvature, so Newton's step for
// it has no bound. This keeps its slope, and aims it no further than a few bends' widths.
void shorten_steps(Sites& sites, const Matrix& means) {
  constexpr double kLongestStep = 8;
  const Eigen::ArrayXd gaps = sites.response - means;
  const Eigen::ArrayXd excess = (gaps.abs() / kLongestStep).max(1.0);
  sites.response = means.array() + gaps / excess;
  sites.precisions.array() *= excess;
}

}  // namespace

Sites between(const Sites& from, Sites to, const Eigen::ArrayXd& steps) {
  const Eigen::ArrayXd kept = (1 - steps) * from.precisions.array(),
                       added = steps * to.precisions.array();
  to.response = (kept * from.response.array() + added * to.response.array()) / (kept + added);
  to.precisions = kept + added;
  return to;
}

Tilted tilt(const Likelihood& likelihood, const Outcomes& outcomes, Index row, double mean,
            double variance) {
  const auto [centre, pull] = outcomes.anchor;
  const double offset = outcomes.offset_of(row), kept = 1 / (1 + pull * variance);
  Tilted own = likelihood.tilted(outcomes[row], offset + mean + (1 - kept) * (centre - mean),
                                 kept * variance);
  own.response -= offset;
  if (pull == 0) return own;
  return {own.log_integral + (std::log(kept) - kept * pull * square(mean - centre)) / 2,
          (own.precision * own.response + pull * centre) / (own.precision + pull),
          own.precision + pull};
}

Sites sites_for(const Likelihood& likelihood, const Outcomes& outcomes, const Moments& cavities,
                double* log_integrals) {
  Sites sites{Matrix(outcomes.count(), 1), Vector(outcomes.count())};
  const double total = parallel_sum(outcomes.count(), kRowsInPart, [&](Index begin, Index end) {
    double sum = 0;
    for (Index row = begin; row < end; ++row) {
      const Tilted own =
          tilt(likelihood, outcomes, row, cavities.mean(row, 0), cavities.variance[row]);
      sites.response(row, 0) = own.response;
      sites.precisions[row] = own.precision;
      sum += given_or(own.log_integral, 0);
    }
    return sum;
  });
  if (log_integrals != nullptr) *log_integrals = total;
  return sites;
}

Settled settle_sites(Solver& solver, const Likelihood& likelihood, const Outcomes& outcomes,
                     const SiteEffort& effort, Sites& sites) {
  if (!iterates(likelihood, effort.rule)) return {solver.condition(sites)};
  const double tolerance =
      given_or(effort.tolerance, usual_tolerance(effort.rule, outcomes.count()));
  Sites last_sites;
  Matrix last_moves;
  const double longest = effort.rule == SiteRule::kMode ? 1 : likelihood.longest_step();
  Eigen::ArrayXd steps = Eigen::ArrayXd::Constant(outcomes.count(), longest);
  double last_change = kInfinity, least_change = kInfinity;
  for (int sweep = 0, stalled = 0, retreats = 0;; ++sweep) {
    const double of_sites = solver.condition(sites);
    Proposal next{};
    if (!std::isnan(of_sites))
      next = propose(likelihood, outcomes, effort.rule, sites, solver.leave_out(sites));
    const double change = std::isnan(of_sites) ? kNaN : next.change;
    if (sweep > 0 && !(change < kRunaway * (last_change + 1)) && ++retreats <= kMostRetreats) {
      sites = between(last_sites, std::move(sites), Eigen::ArrayXd::Constant(steps.size(), 0.25));
      steps *= kStepCut;
      continue;
    }
    if (!std::isfinite(change) || (sweep >= effort.most_sweeps && change > effort.most_change))
      return {kNaN, false};
    const bool is_harmless = change < std::max(kHarmlessChange, tolerance);
    const bool unbounded =
        effort.rule == SiteRule::kMode &&
        (next.loose > 0.5 || likelihood.is_separated_by(outcomes, next.cavities.mean));
    stalled = change < least_change || !is_harmless ? 0 : stalled + 1;
    least_change = std::min(least_change, change);
    if (change < tolerance || stalled == kPatience || sweep >= effort.most_sweeps ||
        (unbounded && is_harmless)) {
      const bool is_loose = unbounded || (effort.rule == SiteRule::kMode &&
                                          is_nearly_unbounded(likelihood, outcomes,
                                                              next.cavities.mean, next.variances));
      return {of_sites + next.corrections, is_harmless,        is_loose,
              std::move(next.cavities),    next.log_integrals, std::move(next.sites)};
    }
    if (sweep > 0) {
      const Eigen::ArrayXd along = next.moves.cwiseProduct(last_moves).rowwise().sum();
      const Eigen::ArrayXd before = kDyingAway * last_moves.rowwise().squaredNorm();
      // Rows may swing together, or a few of them against each other.
      const bool swings = along.sum() < -before.sum();
      steps = (along < (swings || longest < 1 ? -1 : -kInfinity) * before)
                  .select(kStepCut * steps,
                          (along > before).select((kStepRecovery * steps).min(longest), steps));
    }
    if (effort.rule == SiteRule::kMode && change > kFarChange &&
        std::isfinite(likelihood.link().wall))
      shorten_steps(next.sites, next.cavities.mean);
    last_moves = std::move(next.moves);
    last_change = change;
    retreats = 0;
    last_sites = std::exchange(sites, between(sites, std::move(next.sites), steps));
  }
}

// By central differences, which spares each likelihood its derivatives. The information is the sum
// of the rows' squared gradients.
Score score_likelihood(const Likelihood& likelihood, const Outcomes& outcomes,
                       const Moments& cavities, const Vector& at, const Matrix& drifts) {
  constexpr double kStep = 1e-3;
  Matrix slopes = Matrix::Zero(outcomes.count(), at.size());
  double value = 0;
  for (Index k = 0; k < 2 * at.size(); ++k) {
    const double side = k % 2 == 0 ? kStep : -kStep;
    const auto moved = likelihood.moved_to(at + side * Vector::Unit(at.size(), k / 2));
    value += parallel_sum(outcomes.count(), kRowsInPart, [&](Index begin, Index end) {
      double sum = 0;
      for (Index row = begin; row < end; ++row) {
        const double mean =
            cavities.mean(row, 0) + (drifts.size() > 0 ? side * drifts(row, k / 2) : 0);
        const double own = tilt(*moved, outcomes, row, mean, cavities.variance[row]).log_integral;
        slopes(row, k / 2) += own / (2 * side);
        sum += own;
      }
      return sum / static_cast<double>(2 * at.size());
    });
  }
  // Where a weight repeats its row, the square should not count it twice.
  const Vector gradient = slopes.colwise().sum();
  if (likelihood.weights_repeat_rows() && outcomes.weights.size() > 0)
    slopes.array().colwise() /= outcomes.weights.array().sqrt();
  return {value, gradient, outer_square(transposed(slopes))};
}

Record sites_from_marginals(const LikelihoodSettings& settings, const Record& rows) {
  // A site that seems to hold more of its row's marginal belongs to a posterior far from settled.
  constexpr double kMostOwn = 0.9;
  constexpr int kMostSteps = 20;
  constexpr double kClose = 1e-7;
  const std::unique_ptr<Likelihood> likelihood = make_likelihood(settings);
  const Outcomes outcomes = read_outcomes(rows);
  Sites sites = likelihood->first_sites(outcomes, {}, 0);
  if (!rows["mean"].present()) return Record::list({{"response", Vector(sites.response)}});
  Moments cavities{rows["mean"].matrix(), rows["variance"].vector()};
  require(cavities.mean.size() == outcomes.count() && cavities.variance.size() == outcomes.count(),
          "each row must have a mean and a variance");
  // The cavity is the marginal less the site that the cavity gives.
  const double total = parallel_sum(outcomes.count(), kRowsInPart, [&](Index begin, Index end) {
    double sum = 0;
    for (Index row = begin; row < end; ++row) {
      const double marginal = cavities.mean(row, 0), spread = cavities.variance[row];
      double &mean = cavities.mean(row, 0), &variance = cavities.variance[row];
      Tilted own = tilt(*likelihood, outcomes, row, mean, variance);
      for (int step = 0; step < kMostSteps && spread * own.precision < kMostOwn; ++step) {
        const double before = mean;
        variance = spread / (1 - spread * own.precision);
        mean = marginal - variance * own.precision * (own.response - marginal);
        own = tilt(*likelihood, outcomes, row, mean, variance);
        if (square(mean - before) <= kClose * spread) break;
      }
      sites.response(row, 0) = own.response;
      sites.precisions[row] = own.precision;
      sum += correction(own, mean, variance, own.response, own.precision);
    }
    return sum;
  });
  const Score score =
      score_likelihood(*likelihood, outcomes, cavities,
                       cells_of(settings.parameters.value_or(Matrix())).array().log());
  return Record::list({{"response", Vector(sites.response)},
                       {"precisions", std::move(sites.precisions)},
                       {"correction", total},
                       {"gradient", score.gradient},
                       {"information", score.information}});
}

}  // namespace woodbury
