#include "likelihood/threshold.h"

namespace woodbury {
namespace {

constexpr double kPi = kTwoPi / 2;

LogDensity logistic_below(double x) { return log_logistic(x, 1, 0); }
LogDensity logistic_above(double x) { return log_logistic(x, 0, 1); }
LogDensity normal_above(double x) { return log_normal_below(-x).mirrored(); }

// The probit is near the logit over 1.6 in the middle, and near the root of twice it far out.
double probit_of(double logit) { return logit / std::pow(6.5 + square(logit) / 3, 0.25); }

// Of the smallest extreme value. Further down, squares of its hazard would vanish.
constexpr double kMostGumbel = 300;

LogDensity gumbel_above(double x) {
  // No outcome has such a hazard. From here it goes on as a parabola, whose sites stay in range.
  constexpr double kSteepest = 16;
  const double hazard = std::exp(std::min(x, kSteepest)), past = std::max(x - kSteepest, 0.0);
  return {-hazard * (1 + past + past * past / 2), -hazard * (1 + past), -hazard};
}

LogDensity gumbel_below(double x) {
  if (x < -kMostGumbel) return {x, 1, 0};
  return log_complement(gumbel_above(x));
}

LogDensity cauchy_below(double x) {
  const double probability = std::atan2(1, -x) / kPi, slope = 1 / (kPi * (1 + x * x) * probability);
  return {std::log(probability), slope, -slope * (slope + 2 * x / (1 + x * x))};
}

LogDensity cauchy_above(double x) { return cauchy_below(-x).mirrored(); }

// A log link holds up to a probability this close to 1, which is then approached smoothly.
constexpr double kLogLinkEnd = -0.02;

LogDensity exponential_above(double x) {
  const LogDensity own = log_complement({std::min(x, kLogLinkEnd), 1, 0});
  return x > kLogLinkEnd ? LogDensity{own.value + own.slope * (x - kLogLinkEnd), own.slope, 0}
                         : own;
}

LogDensity exponential_below(double x) {
  return x > kLogLinkEnd ? log_complement(exponential_above(x)) : LogDensity{x, 1, 0};
}

}  // namespace

// From the side on which no digits cancel.
LogDensity Threshold::between(double lower, double upper) const {
  if (std::isinf(lower)) return below(upper);
  if (std::isinf(upper)) return above(lower);
  return lower + upper < 0 ? log_difference(below(upper), below(lower))
                           : log_difference(above(lower), above(upper));
}

const Threshold& threshold_for(const std::string& link) {
  static const std::pair<const char*, Threshold> all[] = {
      {"logit", {logistic_below, logistic_above, [](double logit) { return logit; }, 1.1, 1.81}},
      {"probit", {log_normal_below, normal_above, probit_of, 0.55, 1}},
      {"cloglog",
       {gumbel_below, gumbel_above, [](double logit) { return std::log(softplus(logit)); }, 0.55,
        1.28}},
      {"cauchit",
       {cauchy_below, cauchy_above,
        [](double logit) { return std::tan(kPi * (logistic(logit) - 0.5)); }, 0.35, 1.81, true}},
      {"log",
       {exponential_below, exponential_above, [](double logit) { return -softplus(-logit); }, 0.01,
        1}}};
  for (const auto& [name, threshold] : all) {
    if (link == name) return threshold;
  }
  throw std::invalid_argument("a link must be a known one");
}

}  // namespace woodbury
