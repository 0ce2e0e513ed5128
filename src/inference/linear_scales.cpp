#include "inference/linear_scales.h"

#include "linalg/product.h"
#include "linalg/qr.h"
#include "linear/relevance.h"
#include "optimise/line.h"
#include "optimise/trust_region.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Products of rows keep eight digits of a column that is this much smaller than the largest.
constexpr double kGradedShare = 1e-4;
// Graded columns get a QR step for each ratio, which beyond this many columns would outweigh the
// fit.
constexpr Index kMostGradedColumns = 300;

// The noise's bounds beside the response's size: what QR can resolve, what products of rows can in
// a saturated model, and what the relevances' rank-one updates can.
constexpr double kResolved = 1e-13;
constexpr double kResolvedSaturated = 1e-5;
constexpr double kResolvedRelevant = 1e-7;
// The prior's bounds, beside the SD at which it would explain the whole response. The upper one
// leaves room for columns in very different units.
constexpr double kLeastPrior = 1e-6;
constexpr double kMostPrior = 1e9;

// Each direction's part of the evidence bends over about one unit of log(ratio).
constexpr double kGridStep = 0.25;
// A noise SD that is too large by this logarithm, over the degrees of freedom, has no mass.
constexpr double kNoiseDepth = 15;
// The maximum is flat to rounding within this.
constexpr double kPeakTolerance = 1e-8;
// For differences of the log determinant: small against its bends, large against its rounding.
constexpr double kDifferenceStep = 0.01;

// The evidence at each ratio, with the noise at its best within both ranges.
class RatioProfile {
 public:
  RatioProfile(const EvidenceCurve& curve, const Range& prior, const Range& noise,
               const NoiseProblem& problem)
      : curve_(curve),
        prior_(prior),
        noise_(noise),
        freedom_(problem.freedom),
        class_noise_(problem.class_noise) {}

  double lowest() const { return square(prior_.lower / noise_.upper); }
  double highest() const { return square(prior_.upper / noise_.lower); }

  double noise_variance(double ratio, double quadratic) const {
    const Range allowed{0, std::max(square(noise_.lower), square(prior_.lower) / ratio),
                        std::min(square(noise_.upper), square(prior_.upper) / ratio)};
    return allowed.clamp(quadratic / std::max(freedom_, 1.0));
  }

  // One point if the ratio is held. Unless a prior or a bound pulls it away, the noise lies near
  // what is left at the two ends, and ratios that would force it elsewhere are left out. The others
  // stay where they are, since rounding decides what is left at the upper end.
  Vector log_grid(bool follows_data) const {
    const double low = std::log(lowest()), high = std::log(highest());
    if (!(high - low > kPeakTolerance)) return Vector::Constant(1, low);
    require(std::isfinite(high - low), "the prior and the noise must be of comparable sizes");
    Vector grid = Vector::LinSpaced(
        std::max<Index>(3, std::lround(std::ceil((high - low) / kGridStep))), low, high);
    if (!follows_data || noise_.lower == noise_.upper) return grid;
    const Vector left = curve_.parts(Eigen::Vector2d(lowest(), highest())).quadratic;
    const double freedom = std::max(freedom_, 1.0);
    const double room = std::exp(1 + kNoiseDepth / freedom);
    const double most = noise_.clamp(std::sqrt(left[0] / freedom) * room);
    const double least = noise_.clamp(std::sqrt(left[1] / freedom) / room);
    const Index below = (grid.array() < 2 * std::log(prior_.lower / most) - kGridStep).count();
    const Index above = (grid.array() > 2 * std::log(prior_.upper / least) + kGridStep).count();
    return grid.segment(below, grid.size() - below - above);
  }

  Vector values(const Vector& ratios, const EvidenceParts& parts) const {
    Vector result(ratios.size());
    for (Index k = 0; k < ratios.size(); ++k) {
      const double variance = noise_variance(ratios[k], parts.quadratic[k]);
      result[k] = -(freedom_ * std::log(variance) + parts.log_determinant[k] +
                    parts.quadratic[k] / variance) /
                      2 -
                  std::log1p(ratios[k] / square(class_noise_));
    }
    return result;
  }

  double value(double ratio) const {
    const Vector ratios = Vector::Constant(1, ratio);
    return values(ratios, curve_.parts(ratios))[0];
  }

 private:
  const EvidenceCurve& curve_;
  Range prior_, noise_;
  double freedom_, class_noise_;
};

// The highest of the profile's `values` on a `grid` of log ratios, refined. With a `start`, it is
// the first peak uphill from there.
double best_ratio(const RatioProfile& profile, const Vector& grid, const Vector& values,
                  double start) {
  // So that no maximum jumps away faster than the sites can follow.
  constexpr int kMostSteps = 12;
  Index top = 0;
  values.maxCoeff(&top);
  if (!std::isnan(start)) {
    (grid.array() - start).abs().minCoeff(&top);
    const Index side = top + 1 < grid.size() && values[top + 1] > values[top] ? 1 : -1;
    for (int step = 0; step < kMostSteps && top + side >= 0 && top + side < grid.size() &&
                       values[top + side] > values[top];
         ++step)
      top += side;
  }
  const double at_top = values[top];
  const double peak = maximise_on_line([&](double at) { return profile.value(std::exp(at)); },
                                       grid[std::max<Index>(top - 1, 0)],
                                       grid[std::min(top + 1, grid.size() - 1)], kPeakTolerance);
  return std::exp(profile.value(std::exp(peak)) > at_top ? peak : grid[top]);
}

}  // namespace

bool is_graded(const ConstVectorView& sizes) {
  return sizes.size() > 0 &&
         (sizes.array() > 0 && sizes.array() < kGradedShare * sizes.maxCoeff()).any();
}

EvidenceCurve curve_of_products(Matrix products, Vector response, double leftover) {
  Tridiagonal reduced = tridiagonalise(std::move(products), std::move(response));
  const double trace = reduced.diagonal.sum();
  return {[reduced = std::move(reduced), leftover](const Vector& ratios) {
            EvidenceParts parts = evidence_parts(reduced, ratios);
            parts.quadratic.array() += leftover;
            return parts;
          },
          trace};
}

EvidenceCurve curve_of(const Shortened& problem) {
  const Index size = problem.columns.cols();
  if (size > kMostGradedColumns || !is_graded(problem.columns.colwise().norm().transpose())) {
    return curve_of_products(outer_square(plain(problem.columns)), problem.response,
                             problem.leftover);
  }
  return {[problem, size](const Vector& ratios) {
            EvidenceParts parts{ratios, ratios};
            parallel_for(ratios.size(), [&](Index k) {
              Matrix lower = Matrix::Zero(size + 1, size + 1);
              lower.diagonal().head(size).setConstant(1 / std::sqrt(ratios[k]));
              Matrix rows = side_by_side(problem.columns, problem.response);
              absorb_rows(lower, rows);
              parts.log_determinant[k] = 2 * lower.diagonal().head(size).array().log().sum() +
                                         static_cast<double>(size) * std::log(ratios[k]);
              parts.quadratic[k] = square(lower(size, size)) + problem.leftover;
            });
            return parts;
          },
          problem.columns.squaredNorm()};
}

LinearScales learn_normal(const EvidenceCurve& curve, const Given& prior, const NoiseProblem& noise,
                          bool saturated) {
  const double unit = curve.trace > 0 ? std::max(noise.freedom, 1.0) / curve.trace : 1;
  const double whole = noise.size * std::sqrt(unit);
  const Range noise_range = search_range(
      noise.given, {noise.size, noise.size * (saturated ? kResolvedSaturated : kResolved),
                    noise.size / kResolved});
  const Range open{whole, kLeastPrior * whole, kMostPrior * whole};
  const Range prior_range = search_range(prior, open);
  const RatioProfile profile(curve, prior_range, noise_range, noise);
  Vector grid =
      profile.log_grid(prior_range.lower <= open.lower && prior_range.upper >= open.upper &&
                       !prior.has_prior() && !noise.given.has_prior());
  const Vector ratios = grid.array().exp();
  EvidenceParts parts = curve.parts(ratios);
  const double ratio = grid.size() == 1 ? profile.lowest()
                                        : best_ratio(profile, grid, profile.values(ratios, parts),
                                                     2 * std::log(noise.last_sd));

  // With r the share of each direction that the data determine, the log determinant's first two
  // derivatives by log(ratio) are the sums of r and of r (1 - r).
  const EvidenceParts nearby =
      curve.parts(ratio * Eigen::Array3d(-kDifferenceStep, 0, kDifferenceStep).exp());
  const Vector& logs = nearby.log_determinant;
  const double determined = (logs[2] - logs[0]) / (2 * kDifferenceStep);
  const double mixed =
      Range{0, 0, determined}.clamp((logs[2] - 2 * logs[1] + logs[0]) / square(kDifferenceStep));
  const double shared = prior.is_free() && noise.given.is_free() ? mixed : 0;
  Matrix information(2, 2);
  information << determined - mixed, shared, shared,
      std::max(noise.freedom - determined - mixed, 0.0);
  const Vector errors = standard_errors(2 * information);
  const double noise_sd =
      given_or(noise.given.held, std::sqrt(profile.noise_variance(ratio, nearby.quadratic[1])));
  return {std::sqrt(ratio) * noise_sd,
          noise_sd,
          noise_range,
          errors[0],
          errors[1],
          {},
          true,
          RatioScan{curve, prior, prior_range, given_or(square(noise.usual), unit), std::move(grid),
                    std::move(parts)}};
}

LinearScales learn_flat(double residual_squares, const NoiseProblem& noise) {
  const Range range =
      search_range(noise.given, {noise.size, kRounding * noise.size, noise.size / kResolved});
  return {kInfinity,
          range.clamp(std::sqrt(residual_squares / std::max(noise.freedom, 1.0))),
          range,
          kNaN,
          1 / std::sqrt(2 * noise.freedom),
          {}};
}

LinearScales learn_relevances(const Shortened& shortened, const NoiseProblem& noise) {
  // Starting with most of the variance unclaimed lets the first columns in.
  const Range range = search_range(
      noise.given, {noise.size / 2, kResolvedRelevant * noise.size, noise.size / kResolved});
  const auto count = static_cast<double>(shortened.columns.cols());
  // With this many columns the evidence alone would fit the noise, so each must beat the largest
  // squared z-score that chance gives.
  const double threshold = count > noise.freedom / 2 ? std::max(1.0, 2 * std::log(count)) : 1;
  RelevanceProblem problem{shortened.columns,     shortened.owners, shortened.response,
                           shortened.leftover,    noise.freedom,    square(range.start),
                           noise.given.is_free(), threshold};
  Relevance found = learn_relevance(problem);
  const double noise_sd = range.clamp(std::sqrt(found.noise_variance));
  if (problem.learn_noise && noise_sd != std::sqrt(found.noise_variance)) {
    problem.noise_variance = square(noise_sd);
    problem.learn_noise = false;
    found = learn_relevance(problem);
  }
  const auto used = static_cast<double>((found.variances.array() > 0).count());
  return {1,
          noise_sd,
          range,
          kNaN,
          1 / std::sqrt(2 * std::max(noise.freedom - used, 1.0)),
          found.variances.cwiseSqrt(),
          found.converged};
}

}  // namespace woodbury
