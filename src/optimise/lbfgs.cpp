#include "optimise/lbfgs.h"

#include <deque>
#include <optional>

#include "support/parallel.h"

namespace woodbury {
namespace {

// The top of the usual 3 to 20 (Nocedal and Wright 2006, 7.2), as pairs cost little beside a pass.
constexpr std::size_t kPairsKept = 20;
// Single steps gain erratically, so convergence is judged over several.
constexpr Index kStepsJudged = 10;
// Before any curvature is known, a step is half a unit in the preconditioner's metric.
constexpr double kFirstStep = 0.5;
// Coordinates are logarithms or length scales, and nothing is known three of those away.
constexpr double kLongestMove = 3;
// Armijo's usual share of the promised gain, and the usual limits on a backtracking factor.
constexpr double kSufficientGain = 1e-4;
constexpr double kLeastCut = 0.5;
constexpr double kMostCut = 0.1;
// By then the step is a millionth of its length.
constexpr int kMostBacktracks = 20;
constexpr double kProgressOfStep = 0.01;

struct Pair {
  Vector step;
  Vector fall;
  double product;
};

// The two-loop recursion (Nocedal 1980).
Vector direction_from(Vector gradient, const std::deque<Pair>& pairs,
                      const Preconditioner& precondition) {
  if (pairs.empty()) {
    const Vector direction = precondition(gradient);
    const double size = std::sqrt(direction.dot(gradient));
    return direction * (size > 0 ? kFirstStep / size : 0);
  }
  Vector shares(length(pairs));
  for (Index k = length(pairs) - 1; k >= 0; --k) {
    shares[k] = pairs[k].step.dot(gradient) / pairs[k].product;
    gradient -= shares[k] * pairs[k].fall;
  }
  const Pair& last = pairs.back();
  Vector direction =
      precondition(gradient) * (last.product / precondition(last.fall).dot(last.fall));
  for (Index k = 0; k < length(pairs); ++k) {
    direction += (shares[k] - pairs[k].fall.dot(direction) / pairs[k].product) * pairs[k].step;
  }
  return direction;
}

std::optional<Maximum> line_search(const Objective& objective, const Maximum& from,
                                   const Vector& direction, const Box& box) {
  double share = std::min(1.0, kLongestMove / direction.cwiseAbs().maxCoeff());
  for (int attempt = 0; attempt < kMostBacktracks; ++attempt) {
    Maximum trial{box.clamp(from.at + share * direction), {}, false, from.passes + 1};
    trial.score = objective(trial.at);
    const double promised = (trial.at - from.at).dot(from.score.gradient);
    const double gain = trial.score.usable() ? trial.score.value - from.score.value : -kInfinity;
    if (gain > 0 && gain >= kSufficientGain * promised) return trial;
    share *= std::min(kLeastCut, std::fmax(kMostCut, promised / (2 * (promised - gain))));
  }
  return std::nullopt;
}

}  // namespace

Maximum maximise_lbfgs(const Objective& objective, const Vector& start, const Box& box,
                       const Preconditioner& precondition, const Effort& effort) {
  Maximum best{start, objective(start), false, 1};
  if (!best.score.usable()) best.score.value = -kInfinity;
  require(!best.found() || best.score.gradient.size() == best.at.size(),
          "each parameter must have a slope");
  std::deque<Pair> pairs;
  std::vector<double> values{best.score.value};
  while (best.found() && !best.converged && best.passes <= effort.most_passes) {
    report_progress(kProgressOfStep);
    const auto slope = best.score.gradient.array();
    const Vector free = (!((best.at.array() <= box.lower.array() && slope < 0) ||
                           (best.at.array() >= box.upper.array() && slope > 0)))
                            .cast<double>();
    const Vector direction =
        direction_from(free.cwiseProduct(best.score.gradient), pairs, precondition);
    std::optional<Maximum> trial = line_search(objective, best, free.cwiseProduct(direction), box);
    if (!trial) {
      best.converged = pairs.empty();
      pairs.clear();
      continue;
    }
    Pair pair{trial->at - best.at, free.cwiseProduct(best.score.gradient - trial->score.gradient),
              0};
    pair.product = pair.step.dot(pair.fall);
    if (pair.product > 0) {
      if (pairs.size() == kPairsKept) pairs.pop_front();
      pairs.push_back(std::move(pair));
    }
    best = std::move(*trial);
    values.push_back(best.score.value);
    best.converged = length(values) > kStepsJudged &&
                     values.back() - values[length(values) - 1 - kStepsJudged] < effort.tolerance;
  }
  return best;
}

}  // namespace woodbury
