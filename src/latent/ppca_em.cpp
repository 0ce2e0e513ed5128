// The steps of ppca.h, taken until they converge.
#include "latent/ppca.h"
#include "optimise/squarem.h"
#include "support/parallel.h"
#include "support/record.h"

namespace woodbury {
namespace {

// The noise SD's least share of the data's size, as for a Gaussian process.
constexpr double kLeastNoise = 1e-5;
// A cycle's gain in log likelihood that ends the search: a fixed part, and rounding in each cell.
constexpr double kTolerance = 1e-7;
constexpr double kToleranceForCell = 1e-10;
// A search that runs out of cycles has still converged if it gains under this many tolerances.
constexpr double kHarmlessTolerances = 100;
constexpr int kMostCycles = 1000;
constexpr double kProgressShare = 0.02;

// In units of the data's size all parameters are comparable.
Vector pack(const PpcaModel& model, double unit) {
  Vector at(model.mean.size() + model.loadings.size() + 1);
  at << model.mean / unit, ConstVectorMap(model.loadings.data(), model.loadings.size()) / unit,
      std::log(std::max(std::sqrt(std::max(model.noise_variance, 0.0)) / unit, kLeastNoise));
  return at;
}

PpcaModel unpack(const Vector& at, Index width, double unit) {
  return {unit * at.head(width),
          unit * ConstMap(at.data() + width, width, (at.size() - 1) / width - 1),
          square(unit * std::max(std::exp(at[at.size() - 1]), kLeastNoise))};
}

}  // namespace

PpcaFit fit_ppca(const PpcaModel& start, const ConstView& data, bool learn_mean, double size) {
  const auto step = [&](const Vector& from) -> FixedStep {
    report_progress(kProgressShare);
    const PpcaStep taken = ppca_step(unpack(from, data.cols(), size), data, learn_mean);
    return {taken.log_likelihood, pack(taken.next, size)};
  };
  const double tolerance =
      kTolerance + kToleranceForCell * static_cast<double>(data.array().isFinite().count());
  const FixedPoint found =
      accelerate(step, pack(start, size),
                 {[&](double /*value*/, double gain) { return gain < tolerance; }, 0, kMostCycles});
  if (!std::isfinite(found.value)) throw Refusal("low_rank");
  return {unpack(found.at, data.cols(), size), found.value,
          found.gain < kHarmlessTolerances * tolerance,
          found.at[found.at.size() - 1] < std::log(kLeastNoise) + 1};
}

PpcaFit integrate_ppca(const PpcaModel& start, const ConstView& data, bool learn_mean, double size,
                       double share) {
  // A step's change in the loadings and the means, beside the noise SD, that ends the search.
  constexpr double kSettledChange = 1e-4;
  PpcaModel model = start;
  double change = kInfinity;
  const double least = square(kLeastNoise * size);
  for (int step = 0; step < kMostCycles && change > kSettledChange; ++step) {
    report_progress(kProgressShare);
    PpcaModel next = ppca_variational_step(model, data, learn_mean, share);
    if (!next.loadings.allFinite()) throw Refusal("low_rank");
    next.noise_variance = std::max(next.noise_variance, least);
    const double moved =
        (next.loadings - model.loadings).squaredNorm() + (next.mean - model.mean).squaredNorm();
    change = std::sqrt(moved / static_cast<double>(data.cols()) / next.noise_variance) +
             std::abs(std::log(next.noise_variance / model.noise_variance));
    model = std::move(next);
  }
  const bool on_bound = model.noise_variance < 2 * least;
  return {std::move(model), kNaN, change < kHarmlessTolerances * kSettledChange, on_bound};
}

}  // namespace woodbury
