#include "optimise/squarem.h"

namespace woodbury {

FixedPoint accelerate(const std::function<FixedStep(const Vector&)>& step, Vector at,
                      const SquaremRule& rule) {
  // The authors' factor by which the longest extrapolation grows or shrinks.
  constexpr double kLengthFactor = 4;
  FixedStep first = step(at);
  double longest = 1;
  double gain = kInfinity;
  for (int cycle = 0;
       cycle < rule.most_cycles && std::isfinite(first.value) && !rule.is_done(first.value, gain);
       ++cycle) {
    const FixedStep second = step(first.to);
    const Vector change = first.to - at;
    const Vector bend = second.to - first.to - change;
    const double reach = std::min(std::fmax(change.norm() / bend.norm(), 1), longest);
    at += 2 * reach * change + square(reach) * bend;
    FixedStep trial = step(at);
    if (reach > 1 && std::isfinite(trial.value) && trial.to.allFinite()) {
      at = trial.to;
      trial = step(at);
    }
    if (trial.value >= second.value - rule.slack) {
      if (reach == longest) longest *= kLengthFactor;
    } else {
      at = second.to;
      trial = step(at);
      longest = std::max(1.0, longest / kLengthFactor);
    }
    gain = trial.value - first.value;
    first = std::move(trial);
  }
  return {std::move(at), first.value, gain};
}

}  // namespace woodbury
