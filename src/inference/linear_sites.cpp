#include "inference/linear_sites.h"

#include <deque>

#include "inference/search.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "solver/weights.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Such a sample is within two of Newton's steps of the answer, and costs less than one of them.
constexpr Index kLeastSample = 2000;
constexpr Index kSampleForColumn = 200;
constexpr Index kTimesSample = 10;
// On standardised columns, beside the response's size. It only keeps the sample's fit finite.
constexpr double kVagueSd = 10;
constexpr int kMostPasses = 100;
constexpr double kEvenShare = 0.7;

// Sets the outcomes' known sites, and returns the likelihood's parameters.
Vector start_from_sample(const Likelihood& likelihood, const Outcomes& outcomes,
                         const Columns& columns, bool intercept, Index count, double size,
                         const Box& box) {
  const Rows picked = evenly_spaced(first_rows(columns.rows), count);
  Matrix values(count, columns.count());
  for (Index j = 0; j < values.cols(); ++j) values.col(j) = take_rows(columns.raw(j), picked);
  const Columns few = columns_of(std::move(values));
  const Outcomes own = outcomes.subset(picked);
  const ColumnMoments moments = column_moments(few, Vector());
  const Vector sds = moments.sds(intercept);
  Basis basis = plain_basis(join(moments.means, Vector::Zero(1)), intercept);
  basis.scale = (sds.array() > 0).select(size / sds.array(), 0);
  const auto solver = std::make_shared<PrimalSolver>(basis, few, kVagueSd);
  Evidence evidence(solver, likelihood, own, {SiteRule::kMode, kRoughEffort.tolerance / 10});
  const Vector prior = Vector::Constant(1, std::log(kVagueSd));
  Vector at = likelihood.start(kEvenShare);
  if (at.size() > 0) {
    const Box held{join(prior, box.lower), join(prior, box.upper)};
    at =
        maximise_newton(std::ref(evidence), join(prior, at), held, kRoughEffort).at.tail(at.size());
  }
  if (!evidence.condition(join(prior, at)).converged) return at;
  const Vector coefficients = solver->posterior()["coefficients"].vector();
  Vector means = combine(basis.centred(columns), basis.slopes(coefficients.tail(basis.size())));
  if (intercept) means.array() += coefficients[0];

  const auto moved = likelihood.moved_to(at);
  const Sites guesses = moved->first_sites(outcomes, {}, 0);
  Sites sites = sites_for(*moved, outcomes, {means, Vector::Zero(means.size())});
  // A row that the sample mistakes by far, as in a rare level, starts from its guess.
  constexpr double kMostPull = 10;
  for (Index i = 0; i < means.size(); ++i) {
    if (square(sites.precisions[i] * (sites.response(i, 0) - means[i])) <
        square(kMostPull) * std::max(sites.precisions[i], guesses.precisions[i]))
      continue;
    sites.response(i, 0) = guesses.response(i, 0);
    sites.precisions[i] = guesses.precisions[i];
  }
  outcomes.known = std::move(sites);
  return at;
}

}  // namespace

double size_of_guesses(const Likelihood& likelihood, const Outcomes& outcomes) {
  const Columns response = columns_of(likelihood.first_sites(outcomes, {}, 0).response);
  const ColumnMoments moments = column_moments(response, outcomes.weights);
  return std::max(response_size(moments.sds(true)[0], moments.means[0]),
                  likelihood.link().least_size);
}

Maximum learn_likelihood(Likelihood& likelihood, const Outcomes& outcomes, const Columns& columns,
                         bool intercept, double size,
                         const std::function<Evidence(double tolerance)>& evidence) {
  const Box box = likelihood.limits(scale_of(outcomes, size, size));
  const Index count = std::max(kLeastSample, kSampleForColumn * columns.count());
  const Vector start =
      columns.rows > kTimesSample * count
          ? start_from_sample(likelihood, outcomes, columns, intercept, count, size, box)
          : likelihood.start(kEvenShare);
  if (start.size() == 0) return {start, {0, {}, {}}};
  // Maximum likelihood is expected to agree with other software to several digits.
  const double tolerance = final_tolerance(columns.rows) / 100;
  Evidence own = evidence(tolerance / 100);
  Maximum found = maximise_newton(std::ref(own), start, box, {tolerance, kMostPasses});
  own.remember_sites();
  return found;
}

LikelihoodUncertainty likelihood_uncertainty(Evidence evidence, const Vector& held,
                                             const Maximum& found) {
  // In standard errors, and at most this far: small against the bends, large against the sites'
  // tolerance.
  constexpr double kStep = 0.3;
  const Index count = found.at.size();
  const auto answer_at = [&](const Vector& at) {
    const Score score = evidence(join(held, at));
    if (!score.usable()) return std::pair(Vector(), Vector());
    const Vector gradient = score.gradient.tail(count);
    return std::pair(gradient, Vector(evidence.solver().posterior()["coefficients"].vector()));
  };
  Matrix curvature(count, count), slopes;
  for (Index k = 0; k < count; ++k) {
    const double step = kStep / std::sqrt(std::max(found.score.information(k, k), 1.0));
    const auto [above, upper] = answer_at(found.at + step * Vector::Unit(count, k));
    const auto [below, lower] = answer_at(found.at - step * Vector::Unit(count, k));
    if (above.size() != count || below.size() != count) return {};
    curvature.col(k) = (below - above) / (2 * step);
    slopes.conservativeResize(upper.size(), count);
    slopes.col(k) = (upper - lower) / (2 * step);
  }
  ParameterUncertainty uncertainty = parameter_uncertainty(curvature);
  Matrix shifts = product(plain(slopes), plain(uncertainty.root));
  return {std::move(uncertainty), std::move(shifts)};
}

SiteCorrection correction_of_sites(const Likelihood& likelihood, const Outcomes& outcomes,
                                   const Vector& at) {
  return [&likelihood, &outcomes, at](const std::shared_ptr<Solver>& solver) {
    const double of_sites = solver->condition(outcomes.known);
    return Evidence(solver, likelihood, outcomes, kSitesForWeights)
               .condition_as_set(0, at)
               .log_evidence -
           of_sites;
  };
}

// It walks to either side until no mass is left, and draws lines between the steps.
LinearScales with_corrected_curve(LinearScales scales,
                                  const std::function<double(double)>& correction) {
  constexpr double kDepth = 10;
  constexpr double kNegligible = 0.01;
  RatioScan& scan = *scales.scan;
  const double lowest = scan.log_ratios[0], highest = scan.log_ratios.tail(1)[0];
  const double usual = std::log(scan.unit);
  const double first =
      std::clamp(std::max(2 * std::log(scales.prior_sd), usual - kDepth), lowest, highest);
  const double step = std::clamp(2 * scales.prior_error, 0.05, 1.0);
  const auto of_sites = [curve = scan.curve](double at) {
    const EvidenceParts parts = curve.parts(Vector::Constant(1, std::exp(at)));
    return -(parts.log_determinant[0] + parts.quadratic[0]) / 2;
  };
  std::deque<double> gains{correction(std::exp(first / 2))};
  const double centre = gains[0];
  double from = first, top = of_sites(first) + centre - std::abs(first - usual);
  for (const double side : {-step, step}) {
    for (double at = first + side; at > lowest - step && at < highest + step; at += side) {
      const double gain = correction(std::exp(at / 2));
      if (std::isnan(gain)) break;
      // With many rows for each column, the sites hardly follow the prior.
      if (at == first - step && std::abs(gain - centre) < kNegligible * square(step) / 2 &&
          first > usual - kDepth / 2)
        return scales;
      side < 0 ? gains.push_front(gain) : gains.push_back(gain);
      from = std::min(from, at);
      const double value = of_sites(at) + gain - std::abs(at - usual);
      top = std::max(top, value);
      if (value < top - kDepth) break;
    }
  }
  if (gains.size() < 2 || std::isnan(centre)) return scales;
  const double to = from + step * static_cast<double>(gains.size() - 1);
  scan.curve.parts = [=, parts_of = scan.curve.parts](const Vector& ratios) {
    EvidenceParts parts = parts_of(ratios);
    for (Index k = 0; k < ratios.size(); ++k) {
      const double at = std::log(ratios[k]), within = std::clamp(at, from, to);
      const auto left = std::min(static_cast<Index>((within - from) / step), length(gains) - 2);
      const double share = (within - from) / step - static_cast<double>(left);
      double gain = (1 - share) * gains[left] + share * gains[left + 1] - centre;
      // Beyond the walk, the evidence is no higher than at its end.
      if (at != within)
        gain +=
            std::min(of_sites(within) + (parts.log_determinant[k] + parts.quadratic[k]) / 2, 0.0);
      parts.log_determinant[k] -= 2 * gain;
    }
    return parts;
  };
  // On the scan's own grid, the determinant is left to tell the model's size.
  const Eigen::ArrayXd losses =
      scan.curve.parts(scan.log_ratios.array().exp()).log_determinant - scan.parts.log_determinant;
  scan.parts.quadratic.array() += losses - losses.minCoeff();
  return scales;
}

std::vector<Index> anchor_if_unbounded(const Basis& basis, const Columns& columns,
                                       const Likelihood& likelihood, const Box& box, double size,
                                       Outcomes& outcomes) {
  // All the rows together get a prior as wide as this many times the response.
  constexpr double kAnchorSd = 2.5;
  constexpr double kSmallGain = 1e-3;
  if (likelihood.has_exact_sites()) return {};
  const bool is_constant = outcomes.values.minCoeff() == outcomes.values.maxCoeff();
  if (basis.size() == 0 && !(basis.intercept && is_constant)) return {};
  Outcomes each = outcomes;
  each.pools.clear();
  Evidence evidence(std::make_shared<PrimalSolver>(basis, columns, kInfinity), likelihood, each,
                    {SiteRule::kMode});
  Vector at = likelihood.start(1);
  bool is_unbounded = evidence.condition(at).unbounded;
  // The function that separates ordered classes may show only once their cut points move apart.
  if (!is_unbounded && at.size() > 0 && std::isfinite(likelihood.link().class_noise)) {
    double last = -kInfinity;
    for (int round = 0; round < kMostPasses && !is_unbounded; ++round) {
      // The search's model holds the function, and so misses the gain from doubling both.
      if (round > 0 && !(evidence(at).value > last + kSmallGain)) break;
      const Maximum found = maximise_newton(std::ref(evidence), at, box, kRoughEffort);
      if (!found.found()) break;
      is_unbounded = evidence.condition(found.at).unbounded;
      last = found.score.value;
      at = box.clamp(found.at.array() + std::log(2.0));
    }
  }
  if (!is_unbounded) return {};
  outcomes.anchor = {basis.response_origin,
                     1 / (static_cast<double>(outcomes.count()) * square(kAnchorSd * size))};
  return unbounded_columns(basis, columns, evidence.solver().posterior());
}

std::vector<Index> unbounded_columns(const Basis& basis, const Columns& columns,
                                     const Record& posterior) {
  const ConstMap coefficients = posterior["coefficients"].matrix();
  const Matrix root = inverse_root(
      posterior["triangle"].matrix().topLeftCorner(coefficients.rows(), coefficients.rows()));
  if (columns.count() == 0) return {};
  Vector variances = Vector::Zero(columns.count());
  for (Index k = 0; k < root.cols(); ++k)
    variances += basis.slopes(root.col(k).tail(basis.size())).cwiseAbs2();
  const Vector slopes = basis.prior_mean + basis.slopes(coefficients.col(0).tail(basis.size()));
  Eigen::ArrayXd errors = variances.cwiseSqrt(), effects = slopes.cwiseAbs();
  for (Index j = 0; j < columns.count(); ++j) {
    const double range = columns.raw(j).maxCoeff() - columns.raw(j).minCoeff();
    errors[j] *= range;
    effects[j] *= range;
  }
  // Where all the rows are separated every error is huge, and the largest effects are to blame.
  constexpr double kLooseShare = 0.1;
  constexpr double kBlamedShare = 0.5;
  effects = (errors > kLooseShare * errors.maxCoeff()).select(effects, 0);
  std::vector<Index> blamed;
  for (Index j = 0; j < effects.size(); ++j) {
    if (effects[j] > kBlamedShare * effects.maxCoeff()) blamed.push_back(j);
  }
  return blamed;
}

}  // namespace woodbury
