// Most rows of binary data and of rare counts share one of two outcomes. Their likelihood is worked
// out once on an even grid, where a normal's weights follow from each other by two products. The
// trapezoidal rule then takes no exponential at any node.
#pragma once

#include <optional>

#include "likelihood/quadrature.h"

namespace woodbury {

class Tabulated {
 public:
  template <typename Function>
  void fill(const Bend& bend, const Function& log_density) {
    step_ = kStepShare * bend.step;
    first_ = bend.centre - step_ * static_cast<double>(kNodes) / 2;
    nodes_.resize(Eigen::NoChange, kNodes);
    for (Index k = 0; k < kNodes; ++k) {
      const LogDensity own = log_density(first_ + step_ * static_cast<double>(k));
      const double value = std::exp(own.value);
      nodes_.col(k) << value, value * own.slope, value * (square(own.slope) + own.curvature), 0;
      if (value == 0) nodes_.col(k).setZero();
    }
    largest_ = nodes_.row(0).maxCoeff();
  }

  // The log of the likelihood's integral over a normal, and two derivatives by the mean. None if
  // the grid is too coarse, too fine or too short for it, or if the mass lies in its far tail.
  std::optional<LogDensity> integral(double mean, double variance) const {
    constexpr double kReach = 7;
    constexpr double kLeastShare = 1e-2;
    const double sd = std::sqrt(variance);
    // A slope that grows as an exponential does has its mass a variance away.
    const double reach = (kReach * sd + std::min(variance, kReach * sd)) / step_;
    const double place = (mean - first_) / step_;
    if (!(sd > kLeastSd * step_ && reach < kMostReach && place > reach + 1 &&
          place + reach + 2 < static_cast<double>(kNodes)))
      return std::nullopt;
    const auto middle = static_cast<Index>(place), count = static_cast<Index>(reach);
    const double unit = square(step_) / variance, gap = static_cast<double>(middle) - place;
    const double fall = std::exp(-unit);
    double up = std::exp(-unit * (gap + 0.5)), down = fall / up, above = 1, below = 1;
    Eigen::Array4d sums = nodes_.col(middle);
    for (Index k = 1; k <= count; ++k) {
      above *= up;
      below *= down;
      up *= fall;
      down *= fall;
      sums += above * nodes_.col(middle + k) + below * nodes_.col(middle - k);
    }
    const double mass = sums[0] * std::exp(-unit * square(gap) / 2) * std::sqrt(unit / kTwoPi);
    if (!(mass > kLeastShare * largest_)) return std::nullopt;
    const double slope = sums[1] / sums[0];
    return LogDensity{std::log(mass), slope, sums[2] / sums[0] - square(slope)};
  }

 private:
  // Of the step that the likelihood needs, which leaves room for a normal with an SD of so many
  // steps. A wider one than kMostReach allows is cheaper by uneven steps.
  static constexpr double kStepShare = 0.45;
  static constexpr double kLeastSd = 1.25;
  static constexpr double kMostReach = 180;
  static constexpr Index kNodes = 512;

  double first_ = 0, step_ = 0, largest_ = 0;
  // The likelihood and its first two derivatives.
  Eigen::Array<double, 4, Eigen::Dynamic> nodes_;
};

}  // namespace woodbury
