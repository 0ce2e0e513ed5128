#include "likelihood/mixture.h"

#include "likelihood/ceiling.h"
#include "support/parallel.h"
#include "support/record.h"

namespace woodbury {
namespace {

// Newton's method, kept between the components' own quantiles by bisection.
double mixture_quantile(const Vector& means, const Vector& sds, const Vector& shares,
                        double probability, double score, double largest) {
  constexpr int kMostSteps = 200;
  constexpr double kCloseShare = 1e-6;
  double lower = (means + score * sds).minCoeff(), upper = (means + score * sds).maxCoeff();
  // At least half of each component is under its ceiling.
  const Vector kept = means.binaryExpr(sds, [&](double mean, double sd) {
    return normal_below((ceiling_for(mean, largest) - mean) / sd);
  });
  if (kept.minCoeff() < 1) lower = (means + (std::min(score, 0.0) - 1) * sds).minCoeff();
  const double mean = shares.dot(means);
  const double spread =
      std::sqrt(shares.dot(Vector((means.array() - mean).square() + sds.array().square())));
  if (std::isnan(spread)) return mean + spread;
  double at = std::clamp(mean + score * spread, lower, std::max(lower, upper));
  for (int step = 0; step < kMostSteps && upper - lower > kRounding * spread; ++step) {
    double below = 0, density = 0;
    for (Index k = 0; k < means.size(); ++k) {
      if (sds[k] == 0) {
        below += at >= means[k] ? shares[k] : 0;
        continue;
      }
      const double z = (at - means[k]) / sds[k];
      const double own = normal_below(z) / kept[k];
      below += shares[k] * std::min(own, 1.0);
      density += own > 1 ? 0 : shares[k] * std::exp(-(z * z + kLogTwoPi) / 2) / (sds[k] * kept[k]);
    }
    (below < probability ? lower : upper) = at;
    const double next = at + (probability - below) / density;
    if (std::abs(below - probability) < kCloseShare * probability * (1 - probability) &&
        std::isfinite(next))
      return next;
    at = next > lower && next < upper ? next : (lower + upper) / 2;
  }
  // A component with no spread holds the quantile.
  for (Index k = 0; k < means.size(); ++k) {
    if (sds[k] == 0 && means[k] >= lower && means[k] <= upper) return means[k];
  }
  return at;
}

}  // namespace

Vector mixture_quantiles(const ConstView& means, const ConstView& sds, const ConstView& shares,
                         double probability, double score, const ConstVectorView& largest) {
  constexpr Index kMixturesInTask = 256;
  require(means.cols() > 0 && sds.rows() == means.rows() && sds.cols() == means.cols() &&
              shares.cols() == means.cols() &&
              (shares.rows() == 1 || shares.rows() == means.rows()) &&
              (largest.size() == 0 || largest.size() == means.rows()),
          "each component must have a mean, an SD and a share");
  Vector result(means.rows());
  parallel_blocks(means.rows(), kMixturesInTask, [&](Index top, Index count) {
    for (Index i = top; i < top + count; ++i) {
      result[i] = mixture_quantile(means.row(i), sds.row(i), shares.row(shares.rows() == 1 ? 0 : i),
                                   probability, score, largest.size() > 0 ? largest[i] : kInfinity);
    }
  });
  return result;
}

}  // namespace woodbury
