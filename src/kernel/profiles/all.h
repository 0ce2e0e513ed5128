// The profiles that have a formula. A new stationary kernel is a file here, and a place in this
// list. Include between pack_begin.h and pack_end.h.
#pragma once

#include "kernel/profiles/group.h"
#include "kernel/profiles/matern.h"
#include "kernel/profiles/rational_quadratic.h"
#include "kernel/profiles/rbf.h"

namespace woodbury {
namespace {

template <typename... Functions>
Formulas formulas_of() {
  static constexpr Formula kAll[] = {{Functions::kProfile, Functions::run}...};
  return {kAll, sizeof...(Functions)};
}

inline Formulas formulas() {
  return formulas_of<Rbf, Matern12, Matern32, Matern52, RationalQuadratic, Group>();
}

}  // namespace
}  // namespace woodbury
