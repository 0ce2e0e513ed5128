// The coefficients are steps in a logarithm.
#include "optimise/smoothed.h"

#include "support/rows.h"

namespace woodbury {
namespace {

// Prior variances of a step: from a tenth of a percent, which is no change, to a factor of 7. The
// start, a third, lets the first round see a trend without chasing single rows.
constexpr double kLeastVariance = 1e-6;
constexpr double kFirstVariance = 0.1;
constexpr double kMostVariance = 4;
// A tenth more or less prior variance changes no fit visibly, and takes a few rounds to reach.
constexpr double kSettledChange = 0.1;
constexpr int kMostRounds = 12;
// Closer maxima would be wasted while the prior still moves.
constexpr double kFinestTolerance = 1e-3;

}  // namespace

SmoothedMaximum maximise_smoothed(const Objective& objective, const Vector& start, const Box& box,
                                  const std::vector<Index>& groups, Effort effort, Sketch sketch) {
  const Index count = length(groups);
  if (count == 0)
    return {maximise_newton(objective, start, box, effort, nullptr, std::move(sketch))};
  effort.tolerance = std::max(effort.tolerance, kFinestTolerance);
  Eigen::ArrayXd variances = Eigen::ArrayXd::Constant(groups.back() + 1, kFirstVariance);
  SmoothedMaximum best{{join(start, Vector::Zero(count)), {}}};
  for (int round = 0; round < kMostRounds; ++round) {
    const Vector& precisions = best.precisions =
        take_rows(variances.matrix(), groups).cwiseInverse();
    const auto penalised = [&](const Vector& at) {
      Score score = objective(at);
      if (!score.usable()) return score;
      score.value -= precisions.dot(at.tail(count).cwiseAbs2()) / 2;
      score.gradient.tail(count) -= precisions.cwiseProduct(at.tail(count));
      score.information.diagonal().tail(count) += precisions;
      return score;
    };
    best.maximum =
        maximise_newton(penalised, best.maximum.at, box.extended(count, kSmoothedReach), effort);
    if (!best.maximum.found()) break;
    const Vector errors = standard_errors(best.maximum.score.information).tail(count);
    Eigen::ArrayXd determined = Eigen::ArrayXd::Zero(variances.size());
    Eigen::ArrayXd squares = determined;
    for (Index k = 0; k < count; ++k) {
      determined[groups[k]] += 1 - square(errors[k]) * precisions[k];
      squares[groups[k]] += square(best.maximum.at[start.size() + k]);
    }
    best.determined = determined.sum();
    const Eigen::ArrayXd updated =
        (squares / determined.max(std::sqrt(kRounding))).max(kLeastVariance).min(kMostVariance);
    if (((updated / variances).log().abs() * determined.min(1.0) < kSettledChange).all()) break;
    variances = updated;
  }
  return best;
}

}  // namespace woodbury
