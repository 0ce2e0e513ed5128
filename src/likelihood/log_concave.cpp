#include "likelihood/log_concave.h"

namespace woodbury {
namespace {

// A site that says next to nothing is a hugely noisy observation, and the solvers get a cavity by
// subtracting that noise. This floor leaves them half of their digits.
constexpr double kLeastPrecision = 1e-8;

// `slope` is that of the log integral by the cavity's mean.
Tilted site_for(double log_integral, double mean, double variance, double slope, double precision) {
  precision = std::max(precision, kLeastPrecision);
  return {log_integral, mean + slope * (variance + 1 / precision), precision};
}

}  // namespace

Sites LogConcave::first_sites(const Outcomes& outcomes, const Vector& /*at*/,
                              double /*prior_variance*/) const {
  Sites sites{Matrix(outcomes.count(), 1), Vector(outcomes.count())};
  for (Index row = 0; row < outcomes.count(); ++row) {
    const Outcome outcome = outcomes[row];
    const double f = guess(outcome.value);
    sites.response(row, 0) = f - outcomes.offset_of(row);
    sites.precisions[row] =
        std::max(-outcome.weight * log_density(outcome.value, f).curvature, kLeastPrecision);
  }
  return sites;
}

double LogConcave::largest_sd(const Outcomes& outcomes) const {
  return 1 / std::sqrt(kLeastNoiseShare * first_sites(outcomes, {}, 0).precisions.maxCoeff());
}

Tilted LogConcave::tilted(const Outcome& outcome, double mean, double variance) const {
  const double weight = outcome.weight;
  const auto own = [&](double f) {
    const LogDensity one = log_density(outcome.value, f);
    return LogDensity{weight * one.value, weight * one.slope, weight * one.curvature};
  };
  const double shift = weight * constant(outcome.value);
  if (variance <= square(kRounding)) {
    const LogDensity point = own(mean);
    return site_for(shift + point.value, mean, 0, point.slope, -point.curvature);
  }
  // In distances from the cavity's mean, which keep their digits however narrow it is.
  const auto with_cavity = [&](LogDensity density, double gap) {
    return LogDensity{density.value - square(gap) / variance / 2, density.slope - gap / variance,
                      density.curvature - 1 / variance};
  };
  const Extent extent =
      find_extent([&](double gap) { return with_cavity(own(mean + gap), gap); }, 0);
  const double peak_slope = own(mean + extent.mode).slope;
  // Sums of 1, of the distance from the mode and of the slope's change, and of their squares.
  double mass = 0, gaps = 0, gap_squares = 0, slopes = 0, slope_squares = 0, curvatures = 0;
  integrate({extent.lower, extent.mode, extent.upper}, [&](double gap, double width) {
    const LogDensity density = own(mean + gap);
    const double share = width * std::exp(with_cavity(density, gap).value - extent.top);
    mass += share;
    gaps += share * (gap - extent.mode);
    gap_squares += share * square(gap - extent.mode);
    slopes += share * (density.slope - peak_slope);
    slope_squares += share * square(density.slope - peak_slope);
    curvatures += share * density.curvature;
  });
  const double log_integral = shift + extent.top + std::log(mass) + normal_log_density(0, variance);
  const double narrowed = gap_squares / mass - square(gaps / mass);
  // The site is a difference of moments, which cancels when the likelihood adds little to the
  // cavity. The derivatives of the log integral give the same, and cancel in the opposite case.
  if (narrowed < variance / 2) {
    return site_for(log_integral, mean, variance, (extent.mode + gaps / mass) / variance,
                    1 / narrowed - 1 / variance);
  }
  const double curvature = (curvatures + slope_squares) / mass - square(slopes / mass);
  return site_for(log_integral, mean, variance, peak_slope + slopes / mass,
                  -curvature / (1 + variance * curvature));
}

}  // namespace woodbury
