#include "likelihood/quadrature.h"

namespace woodbury {
namespace {

// In SDs. It gives a normal's variance to 1e-8.
constexpr double kNormalStep = 0.9;
// Away from a bend, each step may be this much longer than the last.
constexpr double kStepGrowth = 0.3;
// Even steps are cheaper while they are at most this many times too short for the normal.
constexpr double kMostWaste = 4;
// In SDs. A bend further away than this is out of reach.
constexpr double kFarBend = 50;

}  // namespace

Trapezoid::Trapezoid(double origin, double sd, const Bend& bend) : step_(kNormalStep * sd) {
  if (step_ < kMostWaste * bend.step) {
    step_ /= std::sqrt(1 + square(step_ / bend.step));
    return;
  }
  centre_ = bend.centre - origin;
  if (!(std::abs(centre_) < kFarBend * sd + bend.span)) return;
  growth_ = kStepGrowth * bend.step / (bend.step + 2 * kStepGrowth * bend.span);
  far_ = step_ / growth_;
  ratio_ = bend.step / step_ / (bend.span > 0 ? 2 : 1);
  first_ = std::asinh(std::sinh(-centre_ / far_) / ratio_);
}

QuadratureNode Trapezoid::operator[](int node) const {
  if (growth_ == 0) return {step_ * node, step_};
  const double grown = std::exp(first_ + growth_ * node);
  const double inner = ratio_ * (grown - 1 / grown) / 2, root = std::sqrt(1 + square(inner));
  return {centre_ + far_ * std::copysign(std::log(std::abs(inner) + root), inner),
          step_ * ratio_ * (grown + 1 / grown) / (2 * root)};
}

}  // namespace woodbury
