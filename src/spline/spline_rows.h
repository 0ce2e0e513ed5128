// The passes over the rows that a grid needs. A row's columns X are its weights on the splines'
// coefficients, and then some dense ones.
#pragma once

#include "solver/kernel_solver.h"
#include "spline/grid.h"

namespace woodbury {

// All that the evidence and the posterior need of some rows, for X = [splines, flat columns,
// response] and precisions Lambda. They add up over pieces of data.
struct SplineSums {
  // The lower triangle of X' Lambda X.
  Matrix products;
  double count = 0;
  double log_precisions = 0;

  SplineSums& operator+=(const SplineSums& other);
  // For noise variances that are so many times as large.
  SplineSums scaled(double factor) const;
  Record record(const Grid& grid) const;
  // Onto a `grid` that is the stored one or was grown from it.
  static SplineSums read(const Kernel& kernel, const Record& stored, const Grid& grid);
};

// Of two records of sums, on a grid that covers both.
Record add_spline_sums(const Kernel& kernel, const Record& first, const Record& second);

class SplineRows {
 public:
  // X ends with the `response`. Unless `pools` is empty, it gives each of the response's rows its
  // place in `rows`. The arguments must outlive this.
  SplineRows(const Grid& grid, const ProcessRows& rows, const Matrix& response, const Rows& pools);

  Index count() const { return response_.rows(); }
  Index size() const { return splines_ + rows_.flat_columns.cols() + response_.cols(); }

  SplineSums sum(const Vector& precisions) const;
  // X' columns, and X coefficients.
  Matrix gather(const Matrix& columns) const;
  Matrix combine(const Matrix& coefficients) const;
  // x' covariance x for each row x, without its response.
  Vector variances(const Matrix& covariance) const;

 private:
  // Calls visit(row, places, weights) for some rows.
  template <typename Visit>
  void for_each(Index begin, Index end, const Visit& visit) const;

  const Grid& grid_;
  const ProcessRows& rows_;
  const Matrix& response_;
  const Rows& pools_;
  Index splines_;
};

}  // namespace woodbury
