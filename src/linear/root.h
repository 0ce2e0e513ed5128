// A square root L of a covariance, for solving with.
#pragma once

#include "support/types.h"

namespace woodbury {

// Either one Cholesky factor, or one for each of d independent components, side by side. Then the
// cells come in runs of d, and a run times the `rotation` gives the components' values. Solving
// with L turns cells into whitened components, one after another, and solving with L' turns back.
class Root {
 public:
  // The factor must outlive the root.
  template <typename Derived>
  Root(const Eigen::MatrixBase<Derived>& lower, Matrix rotation = {}, double log_volume = 0)
      : lower_(lower), rotation_(std::move(rotation)), log_volume_(log_volume) {
    require(rotation_.rows() == rotation_.cols() && lower_.cols() == lower_.rows() * components(),
            "a factor must be square");
  }

  Index size() const { return lower_.cols(); }
  // values = values * L^-T
  void solve_rows(View values) const;
  // values = L^-T values
  void solve_backward(VectorView values) const;
  // log |L L'|
  double log_determinant() const;

 private:
  Index components() const { return std::max<Index>(rotation_.rows(), 1); }
  ConstView factor(Index component) const {
    return lower_.middleCols(component * lower_.rows(), lower_.rows());
  }

  ConstView lower_;
  Matrix rotation_;
  // What undoing the rotation adds to the log determinant.
  double log_volume_;
};

}  // namespace woodbury
