#include "likelihood/special.h"

namespace woodbury {
namespace {

// From here on, five terms of Stirling's series are within 1e-13.
constexpr double kLeastForSeries = 9;
// Continued fractions take about the root of their shape in terms. Beyond this, a corrected normal
// approximation is within 1e-6.
constexpr double kMostShape = 1e5;
constexpr int kMostTerms = 10000;
constexpr double kClose = 1e-12;

LogDensity stirling_series(double x) {
  const double r = 1 / x, s = r * r;
  return {r * (1.0 / 12 - s * (1.0 / 360 - s * (1.0 / 1260 - s * (1.0 / 1680 - s / 1188)))),
          -s * (1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s * (1.0 / 240 - s / 132)))),
          r * s * (1.0 / 6 - s * (1.0 / 30 - s * (1.0 / 42 - s * (1.0 / 30 - s * 5 / 66))))};
}

double stirling(double x) { return (x - 0.5) * std::log(x) - x + kLogTwoPi / 2; }

// first + a_1 / (b_1 + a_2 / (b_2 + ...)), by Lentz's method. term(k) gives a_k and b_k.
template <typename Term>
double continued_fraction(double first, const Term& term) {
  const auto not_zero = [](double x) { return x == 0 ? kTinyVariance : x; };
  double value = not_zero(first), upper = value, lower = 0;
  for (int k = 1; k < kMostTerms; ++k) {
    const auto [a, b] = term(k);
    lower = 1 / not_zero(b + a * lower);
    upper = not_zero(b + a / upper);
    value *= upper * lower;
    if (!(std::abs(upper * lower - 1) > kClose)) break;
  }
  return value;
}

}  // namespace

LogDensity log_normal_below(double z) {
  constexpr double kTail = -8;
  if (z > kTail) {
    const double probability = normal_below(z),
                 ratio = std::exp(-(z * z + kLogTwoPi) / 2) / probability;
    return {std::log(probability), ratio, -ratio * (ratio + z)};
  }
  // Laplace's fraction for the density over the probability, less its leading term.
  const double excess = 1 / continued_fraction(-z, [z](int k) { return std::pair(k + 1.0, -z); });
  return {-(z * z + kLogTwoPi) / 2 - std::log(excess - z), excess - z, (z - excess) * excess};
}

LogDensity log_gamma(double x) {
  double product = 1, inverses = 0, squares = 0;
  while (x < kLeastForSeries) {
    product *= x;
    inverses += 1 / x;
    squares += 1 / square(x);
    ++x;
  }
  const double logarithm = std::log(x);
  return stirling_series(x) +
         LogDensity{(x - 0.5) * logarithm - x + kLogTwoPi / 2 - std::log(product),
                    logarithm - 0.5 / x - inverses, (1 + 0.5 / x) / x + squares};
}

double stirling_error(double x) {
  return x < kLeastForSeries ? log_gamma(x).value - stirling(x) : stirling_series(x).value;
}

double log_beta(double a, double b) {
  return (kLogTwoPi - std::log(a + b)) / 2 - (a - 0.5) * std::log1p(b / a) -
         (b - 0.5) * std::log1p(a / b) + stirling_error(a) + stirling_error(b) -
         stirling_error(a + b);
}

double gamma_above(double shape, double x) {
  if (std::isinf(x)) return 0;
  if (shape > kMostShape) {
    // Wilson and Hilferty (1931).
    return normal_below(3 * std::sqrt(shape) * (1 - 1 / (9 * shape) - std::cbrt(x / shape)));
  }
  const double front = std::exp(shape * std::log(x) - x - log_gamma(shape).value);
  if (front == 0) return x > shape ? 0 : 1;
  if (x > shape + 1) {
    return front / continued_fraction(x + 1 - shape, [&](int k) {
             return std::pair(k * (shape - k), x + 1 - shape + 2 * k);
           });
  }
  double sum = 1, term = 1;
  for (int k = 1; term > kClose * sum; ++k) sum += term *= x / (shape + k);
  return 1 - front * sum / shape;
}

double beta_below(double a, double b, double x) {
  if (std::min(a, b) > kMostShape) {
    // Paulson (1942), for the ratio of two gamma variables.
    const double root = std::exp(std::min((x - std::log(a / b)) / 3, 1.0));
    return normal_below(((1 - 1 / (9 * b)) * root - 1 + 1 / (9 * a)) /
                        std::sqrt((square(root) / b + 1 / a) / 9));
  }
  // Beside so large a shape, the other's gamma variable is all that varies.
  constexpr double kDwarfing = 1e7;
  if (b > kDwarfing * (a + 1)) return 1 - gamma_above(a, b * std::exp(x));
  if (a > kDwarfing * (b + 1)) return gamma_above(b, a * std::exp(-x));
  const bool is_high = x > std::log((a + 1) / (b + 1));
  if (is_high) std::swap(a, b);
  const double logit = is_high ? -x : x, share = logistic(logit);
  if (share == 0) return is_high ? 1 : 0;
  const double fraction = continued_fraction(1, [&](int k) {
    const double m = std::floor(k / 2.0);
    const double top = k % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m);
    return std::pair(top * share / ((a + (k - 1)) * (a + k)), 1.0);
  });
  const double tail = std::exp(log_logistic(logit, a, b).value - log_beta(a, b)) / (a * fraction);
  return is_high ? 1 - tail : tail;
}

}  // namespace woodbury
