// The Matern kernels with nu = 1/2, 3/2 and 5/2. Other orders are in a table.
#pragma once

#include "kernel/pack_profiles.h"

namespace woodbury {
namespace {

struct Matern12 : Decaying<Matern12> {
  static constexpr Profile kProfile{"matern12", kUnboundedRank, 1, 0};
  static WOODBURY_INLINE Pack exponent(Pack r2, double /*shape*/) { return square_root(r2); }
  static WOODBURY_INLINE ProfileValues at(Pack /*r2*/, Pack t, Pack decay, double /*shape*/) {
    const Pack inverse = inverse_or_zero(t);
    return {decay, -0.5 * decay * inverse, 0.25 * decay * (1.0 + t) * inverse * inverse * inverse,
            Pack{}};
  }
};

struct Matern32 : Decaying<Matern32> {
  static constexpr Profile kProfile{"matern32", 500, 500, 1};
  static WOODBURY_INLINE Pack exponent(Pack r2, double /*shape*/) { return square_root(3.0 * r2); }
  static WOODBURY_INLINE ProfileValues at(Pack /*r2*/, Pack t, Pack decay, double /*shape*/) {
    return {(1.0 + t) * decay, -1.5 * decay, 2.25 * decay * inverse_or_zero(t), Pack{}};
  }
};

struct Matern52 : Decaying<Matern52> {
  static constexpr Profile kProfile{"matern52", 150, 10, 2};
  static WOODBURY_INLINE Pack exponent(Pack r2, double /*shape*/) { return square_root(5.0 * r2); }
  static WOODBURY_INLINE ProfileValues at(Pack r2, Pack t, Pack decay, double /*shape*/) {
    return {(1.0 + t + r2 * (5.0 / 3)) * decay, (-5.0 / 6) * (1.0 + t) * decay, (25.0 / 12) * decay,
            Pack{}};
  }
};

}  // namespace
}  // namespace woodbury
