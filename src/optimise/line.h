// The maximum of a function of one variable.
#pragma once

#include <functional>

namespace woodbury {

// A local maximum between `lower` and `upper`, to within `tolerance`, by golden sections.
inline double maximise_on_line(const std::function<double(double)>& value_at, double lower,
                               double upper, double tolerance) {
  constexpr double kGolden = 0.6180339887498949;
  double left = upper - kGolden * (upper - lower);
  double right = lower + kGolden * (upper - lower);
  double at_left = value_at(left);
  double at_right = value_at(right);
  while (upper - lower > tolerance) {
    if (at_left >= at_right) {
      upper = right;
      right = left;
      at_right = at_left;
      left = upper - kGolden * (upper - lower);
      at_left = value_at(left);
    } else {
      lower = left;
      left = right;
      at_left = at_right;
      right = lower + kGolden * (upper - lower);
      at_right = value_at(right);
    }
  }
  return (lower + upper) / 2;
}

}  // namespace woodbury
