// exp(-r2 / 2).
#pragma once

#include "kernel/pack_profiles.h"

namespace woodbury {
namespace {

struct Rbf : Decaying<Rbf> {
  static constexpr Profile kProfile{"rbf", 30};
  static WOODBURY_INLINE Pack exponent(Pack r2, double /*shape*/) { return 0.5 * r2; }
  static WOODBURY_INLINE ProfileValues at(Pack /*r2*/, Pack /*t*/, Pack decay, double /*shape*/) {
    return {decay, -0.5 * decay, 0.25 * decay, Pack{}};
  }
};

}  // namespace
}  // namespace woodbury
