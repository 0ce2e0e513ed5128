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

// Calls visit(mean, variance, share) for narrow normals that make up what is under the `ceiling`,
// or for the whole if that is as good for the first two moments of its exponential.
template <typename Visit>
void under_ceiling(double mean, double variance, double ceiling, const Visit& visit) {
  constexpr double kReach = 6;
  constexpr double kWidestGap = 0.25;
  constexpr double kMostParts = 300;
  const double sd = std::sqrt(variance);
  if (!(ceiling < mean + 2 * variance + kReach * sd) || std::isinf(sd))
    return visit(mean, variance, 1.0);
  const double gap = std::min(sd / 2, kWidestGap), spread = variance - square(gap);
  const auto below = [&](double at) { return normal_below((at - mean) / std::sqrt(spread)); };
  double total = 0;
  const auto for_each_part = [&](const auto& use) {
    int part = 0;
    for (; part < kMostParts && ceiling - part * gap > mean - kReach * sd; ++part) {
      const double at = ceiling - (part + 0.5) * gap;
      use(at, square(gap), gap * std::exp(normal_log_density(at - mean, spread)));
    }
    // Whatever is further down is nothing on the response's scale.
    if (part >= kMostParts) use(ceiling - part * gap, square(gap), below(ceiling - part * gap));
  };
  for_each_part([&](double /*at*/, double /*own*/, double share) { total += share; });
  for_each_part([&](double at, double own, double share) { visit(at, own, share / total); });
}

}  // namespace woodbury
