// Through a log link, the mean of a loosely known function is ruled by a far tail of its normal,
// which no row has seen or could allow. So on the response's scale the function has a prior limit,
// and its normal is cut off there. The limit is ten to a hundred times the largest rate in the
// data, or the row's own median if that is more, so a trend that is known goes on rising. Within
// that range it is a thousand times the median, which leaves the mean alone unless the SD is
// over 1.5 or so.
#pragma once

#include "likelihood/special.h"

namespace woodbury {

// `largest` is the logarithm of that rate, with the row's offset.
inline double ceiling_for(double mean, double largest) {
  constexpr double kLogTen = 2.302585092994046;
  const double top = std::max(mean, largest);
  return std::min(std::max(mean + 3 * kLogTen, top + kLogTen), top + 2 * kLogTen);
}

// A row's normal, once it is cut off.
struct CutNormal {
  CutNormal(double mean, double variance, double largest)
      : mean(mean), variance(variance), room(ceiling_for(mean, largest) - mean) {}

  // The logarithm of the share that is kept of E[exp(f)^power].
  double log_kept(int power = 0) const {
    constexpr double kAll = 9;
    const double score = (room - power * variance) / std::sqrt(variance);
    return score < kAll ? log_normal_below(score).value : 0;
  }

  // The mean and variance of the whole normal whose exponential has the same two moments.
  std::pair<double, double> matched() const {
    const double first = log_kept(1) - log_kept(), second = log_kept(2) - log_kept();
    return {mean + 2 * first - second / 2, std::max(variance + second - 2 * first, 0.0)};
  }

  double mean, variance, room;
};

}  // namespace woodbury
