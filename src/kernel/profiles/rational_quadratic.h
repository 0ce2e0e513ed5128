// (1 + r2 / (2 alpha))^-alpha.
#pragma once

#include "kernel/pack_profiles.h"

namespace woodbury {
namespace {

struct RationalQuadratic : Decaying<RationalQuadratic> {
  static constexpr Profile kProfile{"rq", 30};
  static WOODBURY_INLINE Pack exponent(Pack r2, double alpha) {
    return alpha * log_one_plus(r2 * (0.5 / alpha));
  }
  static WOODBURY_INLINE ProfileValues at(Pack r2, Pack t, Pack decay, double alpha) {
    const Pack inverse = 1.0 / (1.0 + r2 * (0.5 / alpha));
    return {decay, -0.5 * decay * inverse, (0.25 + 0.25 / alpha) * decay * inverse * inverse,
            decay * (0.5 * r2 * inverse - t)};
  }
};

}  // namespace
}  // namespace woodbury
