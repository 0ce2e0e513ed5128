// Integrals over one row's latent value, by the trapezoidal rule. Its error falls exponentially
// with the step, and its nodes can crowd where a likelihood bends. So it holds where Gauss-Hermite
// fails: when the likelihood is much narrower than the normal, or cuts it off on one side.
#pragma once

#include "likelihood/special.h"

namespace woodbury {

// Beyond a fall of this many log units lies less than 1e-8 of the mass.
constexpr double kFall = 18;

// Within `span` of `centre` a function needs this `step`. Further away it is smoother.
struct Bend {
  double centre;
  double step;
  double span = 0;
};

struct QuadratureNode {
  double gap;
  double width;
};

// For a function with that bend times a normal with that SD. Node 0 is at the origin, and the
// others are given by their gaps from it.
class Trapezoid {
 public:
  Trapezoid(double origin, double sd, const Bend& bend);

  QuadratureNode operator[](int node) const;

 private:
  double step_;
  // Unless it is 0, gap = centre + far * asinh(ratio * sinh(first + growth * node)).
  double growth_ = 0;
  double centre_ = 0, far_ = 0, ratio_ = 0, first_ = 0;
};

// Calls visit(score, share) for the Gauss-Hermite rule with 3 or 7 nodes, which is all that a
// function needs if it hardly bends over the normal.
template <typename Visit>
void over_hermite(int count, const Visit& visit) {
  constexpr QuadratureNode kHalves[] = {{1.7320508075688772, 1.0 / 6},
                                        {1.1544053947399682, 0.24012317860501264},
                                        {2.3667594107345411, 0.030757123967586491},
                                        {3.7504397177257425, 0.00054826885597221875}};
  visit(0.0, count == 3 ? 2.0 / 3 : 16.0 / 35);
  for (int k = count == 3 ? 0 : 1; k < (count == 3 ? 1 : 4); ++k) {
    visit(-kHalves[k].gap, kHalves[k].width);
    visit(kHalves[k].gap, kHalves[k].width);
  }
}

// Calls visit(f, share) for shares of the normal that add up to 1.
template <typename Visit>
void over_normal(double mean, double variance, const Bend& bend, const Visit& visit) {
  // Further than kFall asks, as the integrand may be large where the normal is small.
  constexpr double kReach = 7.5;
  const double sd = std::sqrt(variance);
  if (!(sd > kRounding * bend.step) || std::isinf(sd)) return visit(mean, 1.0);
  if (sd < bend.step / 2)
    return over_hermite(7, [&](double score, double share) { visit(mean + score * sd, share); });
  const Trapezoid rule(mean, sd, bend);
  for (const int side : {-1, 1}) {
    for (int k = std::min(side, 0);; k += side) {
      const auto [gap, width] = rule[k];
      if (!(std::abs(gap) < kReach * sd)) break;
      visit(mean + gap, width / sd * std::exp(-(square(gap / sd) + kLogTwoPi) / 2));
    }
  }
}

}  // namespace woodbury
