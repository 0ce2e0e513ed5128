// 1 within a group, and 0 between groups.
#pragma once

#include "kernel/pack_profiles.h"

namespace woodbury {
namespace {

struct Group {
  static constexpr Profile kProfile{"same", 1, 1, -1, Profile::Source::kGroups};
  static void run(const ProfileTask& task) {
    for (Index i = 0; i < task.cells; i += kLanes)
      store(task.value + i, load(task.distances + i) > 0.0 ? Pack{} : broadcast(task.variance));
    for (double* derivative : {task.slope, task.curvature, task.by_log_shape}) {
      if (derivative != nullptr) std::fill_n(derivative, task.cells, 0.0);
    }
  }
};

}  // namespace
}  // namespace woodbury
