// The search's dealings with sites that have to be iterated.
//
// An exact solver settles them at every point. An approximation's cavities do not match its
// evidence, and its passes are dear, so it climbs on sites that are held, and sweeps between
// climbs. Both end where the gradient is zero on settled sites.
#include "inference/search.h"
#include "predict/global.h"
#include "solver/dense.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A score is in error by what the sites have left to gain, which must be small beside a step's
// gain.
constexpr double kSiteShare = 0.03;
// Sites that take longer than this belong to a point that the search will leave.
constexpr int kMostSearchSweeps = 40;
// Each round halves what is left, or better, and one sweep keeps up with that.
constexpr int kMostRounds = 30;
constexpr double kLeastRoundTolerance = 1e-3;
constexpr int kPassesInRound = 10;
// While a sweep changes the log of the sites' total precision by this, as the first ones do for
// rare events, nothing is learnt from them.
constexpr double kFarPrecision = 0.2;
// Sites hold only near the point that they were made at.
constexpr double kHeldReach = 2;

bool sweeps_classes(const Likelihood& likelihood) {
  return !likelihood.has_exact_sites() && std::isfinite(likelihood.link().class_noise);
}

}  // namespace

Evidence Search::evidence(std::shared_ptr<Solver> solver, const Sample& sample, double tolerance,
                          bool holds_sites) const {
  const SiteRule rule = solver->is_exact() && !holds_sites ? SiteRule::kMoments : SiteRule::kHeld;
  Evidence own =
      evidence(std::move(solver), sample, {rule, kSiteShare * tolerance, kMostSearchSweeps});
  // A climb has no prior, so of two equal fits this lets the narrower win.
  if (sweeps_classes(space_.likelihood())) own.discount_width(1);
  return own;
}

Evidence Search::evidence(std::shared_ptr<Solver> solver, const Sample& sample,
                          const SiteEffort& effort) const {
  Evidence own(std::move(solver), space_.likelihood(), sample.outcomes, effort);
  if (sweeps_classes(space_.likelihood()))
    own.discount_width(sample.rows->flat_columns.cols() - length(sample.rows->shrunk));
  return own;
}

void Search::forget_sites() const {
  sample_.outcomes.known = {};
  sample_.outcomes.known_at = Vector();
}

void Search::guide_sites() const {
  if (space_.likelihood().has_exact_sites() || sample_.outcomes.has_known_sites()) return;
  guide_sites(pilot_size(), settled_ ? space_.start(kPlainRecipe) : pilot()[0].at, false);
}

void Search::guide_sites(Index size, const Vector& at, bool with_variances) const {
  if (space_.likelihood().has_exact_sites()) return;
  const Outcomes& outcomes = sample_.outcomes;
  const Rows picked =
      size < sample_.count() ? sample_.representative(size) : first_rows(sample_.count());
  const Sample few = sample_.subset(picked);
  const auto solver = std::make_shared<DenseSolver>(space_.kernel(), few.rows);
  Evidence guide = evidence(solver, few, kRoughEffort.tolerance);
  const Settled settled = guide.condition(at);
  if (std::isnan(settled.log_evidence)) return;

  const Kernel kernel = space_.kernel_at(at);
  TargetRequest request =
      plain_request(sample_.rows->inputs, Vector::Ones(length(kernel.products())), {});
  request.flat_columns = sample_.identified_by(picked)->flat_columns;
  const Record posterior = solver->posterior();
  Moments cavities = GlobalPredictor(kernel, posterior, std::move(request)).moments(with_variances);
  cavities.mean += sample_.rows->baseline;
  if (!with_variances)
    cavities.variance.setConstant(sample_.count(), median(settled.cavities.variance));
  if (!outcomes.pools.empty()) {
    cavities = {take_rows(cavities.mean, outcomes.pools),
                take_rows(cavities.variance, outcomes.pools)};
  }
  const Vector own = space_.likelihood_part(at);
  outcomes.known = sites_for(*space_.likelihood().moved_to(own), outcomes, cavities);
  outcomes.known_at = own;
}

double Search::improve_sites(std::shared_ptr<Solver> solver, const Sample& sample, Vector& at,
                             double tolerance, int sweeps_more, Matrix& information) const {
  const Outcomes& outcomes = sample.outcomes;
  const Likelihood& likelihood = space_.likelihood();
  const Index count = space_.likelihood_part(at).size();
  if (outcomes.known_at.size() == count) at.tail(count) = outcomes.known_at;
  Evidence sweeps(std::move(solver), likelihood, outcomes,
                  {SiteRule::kMoments, tolerance, sweeps_more});
  Settled settled = sweeps.condition(at);
  if (std::isnan(settled.log_evidence)) return kNaN;
  const bool is_far =
      std::abs(std::log(settled.proposed.precisions.sum() / sweeps.sites().precisions.sum())) >
      kFarPrecision;
  double gain = is_far ? kInfinity : 0;
  if (count > 0 && !settled_ && !is_far) {
    const Box box{space_.box().lower.tail(count), space_.box().upper.tail(count)};
    const Maximum own = maximise_newton(
        [&](const Vector& logs) {
          return score_likelihood(likelihood, outcomes, settled.cavities, logs);
        },
        at.tail(count), box, {tolerance / 2, kPassesInRound});
    const Vector step = own.at - at.tail(count);
    information = own.score.information;
    if (own.found()) gain = step.dot(information.lazyProduct(step)) / 2;
    at.tail(count) = own.at;
    settled.proposed = sites_for(*likelihood.moved_to(own.at), outcomes, settled.cavities);
  }
  outcomes.known_at = at.tail(count);
  outcomes.known = between(sweeps.sites(), std::move(settled.proposed),
                           Eigen::ArrayXd::Constant(outcomes.count(), likelihood.longest_step()));
  return gain;
}

Maximum Search::alternate(const std::shared_ptr<Solver>& solver, const Sample& sample,
                          const Vector& start, double tolerance) const {
  tolerance = std::max(tolerance, kLeastRoundTolerance);
  Maximum best{start, {-kInfinity, {}, {}}};
  Matrix information;
  for (int round = 0; round < kMostRounds; ++round) {
    Vector at = best.at;
    double gain = improve_sites(solver, sample, at, tolerance, 0, information);
    if (std::isnan(gain)) break;
    if (std::isinf(gain) && round + 1 < kMostRounds) continue;
    Evidence held = evidence(solver, sample, tolerance, true);
    double first = kNaN;
    const auto objective = [&](const Vector& point) {
      Score score = held(point);
      first = given_or(first, score.value);
      return score;
    };
    const Box near{space_.box().clamp(at.array() - kHeldReach),
                   space_.box().clamp(at.array() + kHeldReach)};
    best = maximise_newton(objective, at, near, {tolerance, kPassesInRound});
    if (!best.found()) break;
    best.score.information.bottomRightCorner(information.rows(), information.cols()) = information;
    gain += best.score.value - first;
    best.converged = gain < kRoughEffort.tolerance;
    if (gain < tolerance) break;
  }
  return best;
}

}  // namespace woodbury
