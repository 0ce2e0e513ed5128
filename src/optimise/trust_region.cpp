// Radii are in the parameters' logarithms.
#include "optimise/trust_region.h"

#include <deque>

#include "linalg/spectrum.h"
#include "optimise/trust_step.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// Starts are rarely off by more than a factor of 7, and no model holds over one of 400.
constexpr double kFirstRadius = 2;
constexpr double kLargestRadius = 6;
// A radius this small means that rounding in the objective has taken over.
constexpr double kSmallestRadius = 1e-7;
// The usual thresholds for the real gain over the promised one (Nocedal and Wright 2006, 4.1).
constexpr double kPoorRatio = 0.25;
constexpr double kGoodRatio = 0.7;
// Not the inverse of the doubling, so that the radius cannot cycle between two values.
constexpr double kShrinking = 3;
// A secant describes the curvature here only if its step changed no parameter by much more than a
// factor of 2, and did not fall off a cliff. Older ones than the last two are from elsewhere.
constexpr double kLongestSecant = 0.7;
constexpr double kWorstSecantRatio = -2;
constexpr std::size_t kSecantsKept = 2;
// Where a parameter barely matters its information vanishes faster than its gradient, and a bare
// Newton step would be spent on that parameter alone. This caps such a step at 5.
constexpr double kGradientDamping = 0.2;
// A gain in log likelihood that no inference would notice, so not worth a warning.
constexpr double kHarmlessGain = 0.1;
// A shrunken radius that allows this share of the tolerance will not recover.
constexpr double kStalledShare = 0.01;
constexpr double kProgressShare = 0.1;
// A last step is taken unchecked if it is this short, promises only this multiple of the tolerance,
// and follows one that the model foresaw to within kGoodRatio.
constexpr double kLongestUnchecked = 0.1;
constexpr double kMostUnchecked = 10;
// A step tends to leave a tenth of its gain. A sketch sees that if it is above its uncertainty.
constexpr double kWorthASketch = 20;

struct Secant {
  Vector step;
  Vector fall;
};

double next_radius(double radius, double size, double ratio) {
  if (ratio < kPoorRatio) return size / kShrinking;
  return ratio > kGoodRatio ? std::min(std::max(radius, 2 * size), kLargestRadius) : radius;
}

}  // namespace

Maximum maximise_newton(const Objective& objective, const Vector& start, const Box& box,
                        const Effort& effort, const GiveUp& give_up, Sketch sketch) {
  const auto score = [&](const Vector& at) {
    return sketch.objective ? sketch.objective(at) : objective(at);
  };
  Maximum best{box.clamp(start), {}, false, 1};
  best.score = score(best.at);
  if (!best.score.usable()) {
    best.score.value = -kInfinity;
    return best;
  }
  std::deque<Secant> secants;
  bool is_sketched = sketch.objective != nullptr;
  double foreseen_gain = 0;
  for (double radius = kFirstRadius;;) {
    report_progress(kProgressShare);
    QuadraticModel model{best.score.gradient, best.score.information};
    model.curvature.diagonal() += kGradientDamping * model.gradient.cwiseAbs();
    for (const Secant& secant : secants) model.correct(secant.step, secant.fall);
    const auto step_within = [&](double reach) {
      return trust_step(model, reach, box.lower - best.at, box.upper - best.at);
    };
    const Vector step = step_within(radius);
    const double gain = model.gain(step);
    const double promised =
        radius >= 1 || gain > effort.tolerance ? gain : model.gain(step_within(1));
    best.converged = promised < std::max(kHarmlessGain, effort.tolerance);
    const bool ends = !(promised >= effort.tolerance) || radius < kSmallestRadius ||
                      gain < kStalledShare * effort.tolerance ||
                      best.passes >= effort.most_passes ||
                      (give_up && give_up(best.at, best.score));
    if (ends && !is_sketched) return best;
    if (is_sketched && (ends || gain < sketch.uncertainty)) {
      sketch.objective = nullptr;
      best.score = objective(best.at);
      is_sketched = false;
      ++best.passes;
      if (!best.score.usable()) return {best.at, {-kInfinity, {}, {}}, false, best.passes};
      continue;
    }
    // Gains that fall at their present rate leave less than the tolerance after this step.
    if (!is_sketched && square(gain) < effort.tolerance * foreseen_gain &&
        gain < kMostUnchecked * effort.tolerance &&
        step.norm() < std::min(kLongestUnchecked, radius / 2)) {
      best.at += step;
      best.score.value += gain;
      best.score.gradient -= model.curvature.lazyProduct(step);
      best.converged = true;
      return best;
    }
    if (gain < kWorthASketch * sketch.uncertainty) sketch.objective = nullptr;
    Score trial = score(best.at + step);
    ++best.passes;
    const double ratio = trial.usable() ? (trial.value - best.score.value) / gain : -kInfinity;
    radius = next_radius(radius, step.norm(), ratio);
    foreseen_gain = std::abs(ratio - 1) < 1 - kGoodRatio ? gain : 0;
    if (step.norm() > kLongestSecant) {
      secants.clear();
    } else if (ratio > kWorstSecantRatio) {
      if (secants.size() == kSecantsKept) secants.pop_front();
      secants.push_back({step, best.score.gradient - trial.gradient});
    }
    if (ratio > 0) {
      best.at += step;
      best.score = std::move(trial);
      is_sketched = sketch.objective != nullptr;
    }
  }
}

Matrix error_root(const Matrix& information) {
  // Gives errors of a million, which limits show as 0 and infinity.
  constexpr double kNoInformation = 1e-12;
  if (information.size() == 0) return {};
  const Vector scale = information.diagonal().cwiseMax(kNoInformation).cwiseSqrt().cwiseInverse();
  const Spectrum spectrum = full_spectrum(scale.asDiagonal() * information * scale.asDiagonal());
  const Vector inverses = spectrum.values.cwiseMax(kNoInformation).cwiseInverse();
  return scale.asDiagonal() * spectrum.vectors * inverses.cwiseSqrt().asDiagonal();
}

}  // namespace woodbury
