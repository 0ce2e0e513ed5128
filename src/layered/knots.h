// One product of a kernel as K = A A', by a pivoted Cholesky factor that goes on until the rest is
// negligible. Its pivots are the knots. That takes few for a product that is smooth, periodic or
// linear, or that tells few rows apart.
#pragma once

#include "kernel/matrices.h"
#include "layered/layer.h"

namespace woodbury {

class Knots {
 public:
  // Of the kernel's only product. Sets `columns` to A.
  Knots(Kernel kernel, const ConstView& inputs, const Vector& noise, const KnotRule& rule,
        Matrix& columns);
  Knots(Kernel kernel, const Record& stored);
  Record record() const;

  Index size() const { return inputs_.rows(); }
  // In the terms of the rule's slack.
  double left() const { return left_; }
  const Matrix& inputs() const { return inputs_; }
  const Kernel& kernel() const { return kernel_; }

  // The rows of A for other points, or for their derivatives, times a `weight`.
  Matrix columns_at(const Matrix& inputs, double weight, const Matrix& directions) const;

  // Contracts a symmetric W with dK, given 2 W A and A' W A. Adds dK times the probe to `moved`,
  // unless that is empty.
  Vector contract(const ConstView& inputs, const ConstView& columns, Matrix by_columns,
                  const Matrix& moment, const ConstVectorView& probe, Matrix& moved) const;

 private:
  Kernel kernel_;
  Matrix inputs_, lower_;
  double left_ = 0;
};

}  // namespace woodbury
