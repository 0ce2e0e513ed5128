// Vecchia's (1988) likelihood: a product of each row's density given its nearest earlier rows,
// with the gradient and Fisher information of Guinness (2021) from the same sweep.
#pragma once

#include "gp/observations.h"

namespace woodbury {

struct VecchiaFit {
  Score score;
  Vector coefficients;
  // A square root of the coefficients' covariance.
  Matrix spread;
};

// Column t of `neighbours` lists the rows that targets[t] is conditioned on, padded with -1.
VecchiaFit vecchia_score(const Kernel& kernel, const Observations& data,
                         const Eigen::Ref<const Eigen::VectorXi>& targets,
                         const Eigen::Ref<const RowMatrix>& neighbours, bool with_gradient);

}  // namespace woodbury
