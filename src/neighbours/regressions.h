// Vecchia's (1988) form of a covariance: each point is a regression on a few earlier ones, its
// sources. With W their weights, B = I - W and D the variances that are left, C = B^-1 D B^-T.
// Values at the points have a column for each point.
#pragma once

#include "kernel/matrices.h"
#include "linalg/product.h"
#include "neighbours/neighbours.h"

namespace woodbury {

// Column `to` of `onto` gains a multiple of column `from`.
inline void add_column(Matrix& onto, Index to, double scale, const Matrix& values, Index from) {
  add_scaled(onto.col(to).data(), scale, values.col(from).data(), values.rows());
}

// A column for each row of `inputs`, padded with -1: the nearest `nodes` of its own group. If the
// rows `are_nodes`, those are among the earlier ones.
RowMatrix nearest_sources(const Kernel& kernel, const Matrix& nodes, const Matrix& inputs,
                          Index neighbours, bool are_nodes);

class Regressions {
 public:
  // `sources` has a column for each point, padded with -1. In `order`, points follow their sources.
  Regressions(RowMatrix sources, Rows order);
  // On the nearest earlier points in maximin order.
  static Regressions nearest_earlier(const Kernel& kernel, const Matrix& inputs, Index neighbours);

  // For the kernel plus each point's `noise`. False if some sources could not be factorised.
  bool fit(const Kernel& kernel, const Features& points, const Vector& noise);

  Index count() const { return sources_.cols(); }
  const Rows& order() const { return order_; }
  const RowMatrix& sources() const { return sources_; }
  const Matrix& weights() const { return weights_; }
  const Vector& variances() const { return variances_; }

  // B, B', B^-1 and B^-T times the values.
  Matrix errors(const Matrix& values) const;
  Matrix errors_transposed(const Matrix& values) const;
  Matrix build(Matrix errors) const;
  Matrix build_transposed(Matrix values) const;

  // The derivatives of some function by the weights and by the variances.
  struct Slopes {
    Matrix by_weights;
    Vector by_variances;
  };
  // Those of the function plus the sum of a' C a / 2 over the rows of `a`, by the kernel's
  // parameters and by the noise, with dC times the probe unless that is empty. The other arguments
  // are those of fit().
  CovarianceDerivatives contract(const Kernel& kernel, const Features& points, const Vector& noise,
                                 const Slopes& slopes, const Matrix& a, const Vector& probe) const;

 private:
  class Block;

  // Calls visit(source, weight) for each of a point's.
  template <typename Visit>
  void for_each_source(Index point, const Visit& visit) const;

  RowMatrix sources_;
  Rows order_;
  Matrix weights_;
  Vector variances_;
};

}  // namespace woodbury
