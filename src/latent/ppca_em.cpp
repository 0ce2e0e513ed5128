// EM steps, accelerated by SQUAREM (Varadhan and Roland 2008): each cycle extrapolates two steps,
// and falls back on them if that does worse.
#include "latent/ppca.h"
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
// The authors' factor by which the longest extrapolation grows or shrinks.
constexpr double kLengthFactor = 4;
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

struct Step {
  double value;
  Vector to;
};

}  // namespace

PpcaFit fit_ppca(const PpcaModel& start, const ConstView& data, bool learn_mean, double size) {
  const auto step = [&](const Vector& from) -> Step {
    report_progress(kProgressShare);
    const PpcaStep taken = ppca_step(unpack(from, data.cols(), size), data, learn_mean);
    return {taken.log_likelihood, pack(taken.next, size)};
  };
  const double tolerance =
      kTolerance + kToleranceForCell * static_cast<double>(data.array().isFinite().count());
  Vector at = pack(start, size);
  Step first = step(at);
  double longest = 1;
  double gain = kInfinity;
  for (int cycle = 0; cycle < kMostCycles && gain >= tolerance; ++cycle) {
    const Step second = step(first.to);
    const Vector change = first.to - at;
    const Vector bend = second.to - first.to - change;
    const double reach = std::min(std::fmax(change.norm() / bend.norm(), 1), longest);
    at += 2 * reach * change + square(reach) * bend;
    Step trial = step(at);
    if (reach > 1 && std::isfinite(trial.value) && trial.to.allFinite()) {
      at = trial.to;
      trial = step(at);
    }
    if (trial.value >= second.value) {
      if (reach == longest) longest *= kLengthFactor;
    } else {
      at = second.to;
      trial = step(at);
      longest = std::max(1.0, longest / kLengthFactor);
    }
    if (!std::isfinite(trial.value)) throw Refusal("low_rank");
    gain = trial.value - first.value;
    first = std::move(trial);
  }
  return {unpack(at, data.cols(), size), first.value, gain < kHarmlessTolerances * tolerance,
          at[at.size() - 1] < std::log(kLeastNoise) + 1};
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
