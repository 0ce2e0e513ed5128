#include "likelihood/quadrature.h"

#include <algorithm>
#include <array>

namespace woodbury {
namespace {

// Beyond a fall of this many log units lies less than 1e-12 of the mass.
constexpr double kFall = 28;
// They integrate a normal density over that stretch to rounding, with a few to spare for skew.
constexpr int kNodes = 24;
// Each step below at least halves an interval or doubles a step, and doubles span 2^11 of those.
constexpr int kMostSteps = 2200;

struct Rule {
  std::array<double, kNodes> nodes, weights;
};

// The roots of Legendre's polynomial, by Newton's method from Tricomi's approximation.
Rule legendre_rule() {
  Rule rule{};
  for (int k = 0; k < kNodes; ++k) {
    double x = std::cos(kTwoPi / 2 * (k + 0.75) / (kNodes + 0.5));
    double slope = 0;
    for (int step = 0; step < 8; ++step) {
      double value = x;
      double before = 1;
      for (int degree = 2; degree <= kNodes; ++degree) {
        const double next = ((2 * degree - 1) * x * value - (degree - 1) * before) / degree;
        before = value;
        value = next;
      }
      slope = kNodes * (x * value - before) / (x * x - 1);
      x -= value / slope;
    }
    rule.nodes[k] = x;
    rule.weights[k] = 2 / ((1 - x * x) * square(slope));
  }
  return rule;
}

// Newton's method, which bisects once it has a bracket and a step fails to halve the last.
double find_mode(const Concave& log_density, double at) {
  // In SDs. The mode only places the rule, so it need not be exact.
  constexpr double kClose = 1e-6;
  double below = -kInfinity;
  double above = kInfinity;
  double last = 1;
  for (int count = 0; count < kMostSteps; ++count) {
    const LogDensity here = log_density(at);
    double step = -here.slope / here.curvature;
    if (std::abs(here.slope) < kClose * std::sqrt(-here.curvature) && std::isfinite(step)) break;
    (here.slope > 0 ? below : above) = at;
    if (std::isfinite(above - below)) {
      if (!(std::abs(step) < last / 2 && at + step > below && at + step < above)) {
        step = (below + above) / 2 - at;
      }
    } else if (!(std::abs(step) < last / 2)) {
      step = (here.slope > 0 ? 2 : -2) * last;
    }
    if (at + step == at) break;
    at += step;
    last = std::abs(step);
  }
  return at;
}

// The distance from the mode, of the sign of `step`, at which the density has fallen by about
// kFall.
double find_edge(const Concave& log_density, const Extent& extent, double step) {
  double near = 0;
  double far = kInfinity;
  for (int count = 0; count < kMostSteps; ++count) {
    const double fall = extent.top - log_density(extent.mode + step).value;
    if (fall > 0.9 * kFall && fall < 1.5 * kFall) break;
    (fall < kFall ? near : far) = step;
    step = std::isfinite(far) ? (near + far) / 2 : 2 * step;
  }
  return step;
}

}  // namespace

Extent find_extent(const Concave& log_density, double guess) {
  const double mode = find_mode(log_density, guess);
  const LogDensity peak = log_density(mode);
  Extent extent{mode, mode, mode, peak.value};
  const double reach = std::sqrt(-2 * kFall / peak.curvature);
  if (!std::isfinite(reach + peak.value)) return extent;
  extent.lower += find_edge(log_density, extent, -reach);
  extent.upper += find_edge(log_density, extent, reach);
  return extent;
}

void integrate(const std::vector<double>& cuts, const std::function<void(double, double)>& visit) {
  static const Rule rule = legendre_rule();
  for (Index k = 1; k < length(cuts); ++k) {
    const double half = (cuts[k] - cuts[k - 1]) / 2;
    for (int node = 0; node < kNodes; ++node) {
      visit(cuts[k - 1] + half * (1 + rule.nodes[node]), half * rule.weights[node]);
    }
  }
}

double chance_above(const Concave& log_density, double guess, double mean, double variance) {
  const Extent extent = find_extent(log_density, guess);
  const double sd = std::max(std::sqrt(variance), square(kRounding));
  const double reach = std::sqrt(2 * kFall) * sd;
  std::vector<double> cuts{extent.lower, extent.mode, extent.upper};
  for (const double cut : {mean - reach, mean, mean + reach}) {
    if (cut > extent.lower && cut < extent.upper) cuts.push_back(cut);
  }
  std::sort(cuts.begin(), cuts.end());
  double mass = 0;
  double above = 0;
  integrate(cuts, [&](double at, double width) {
    const double share = width * std::exp(log_density(at).value - extent.top);
    mass += share;
    above += share * normal_below((at - mean) / sd);
  });
  return above / mass;
}

// Stirling's series, from where its first omitted term is below rounding.
double log_gamma(double x) {
  if (x < 100) return std::log(std::tgamma(x));
  const double series = (1.0 / 12 - (1.0 / 360 - 1 / (1260 * x * x)) / (x * x)) / x;
  return (x - 0.5) * std::log(x) - x + kLogTwoPi / 2 + series;
}

}  // namespace woodbury
