// A table's rows under its model. Given a site for each cell that is PPCA with a precision for each
// cell, of which a gap is the case 0.
#pragma once

#include "latent/table_model.h"

namespace woodbury {

// The normal equations of each column's regression on [position, 1].
struct TableSums {
  Matrix moments, products;
  // The products of [position, 1] over all rows.
  Vector overall;
  std::vector<ColumnScore> scores;

  TableSums& operator+=(const TableSums& other);
};

// Some rows and their sites. It keeps a view of the `values`, in which a gap is NaN.
class TableSites {
 public:
  // An empty `offset` is zero.
  TableSites(const TableModel& model, const ConstMap& values, const ConstVectorView& offset);

  // Moves each site once, for rows from which the model is being learnt.
  TableSums sweep(const TableModel& model);
  // Moves them until no position moves by the `tolerance`, in its own SDs.
  Placement settle(const TableModel& model, double tolerance);
  // Each row's after settle(), with its position integrated out.
  const Vector& log_likelihoods() const { return log_likelihoods_; }

  const Matrix& shifts() const { return shifts_; }
  const Matrix& precisions() const { return precisions_; }

 private:
  class Block;

  ConstMap values_;
  // For columns without a size, and for those with one.
  Matrix offsets_;
  Matrix shifts_, precisions_;
  // Each row's share of the way for its next sites, and its position's last move.
  Vector shares_;
  Matrix moves_;
  Vector log_likelihoods_;
};

// The `mean`, `epistemic` and `aleatoric` parts of each output, at the request's `positions`, with
// any flattened `covariances` and `offset`.
Record table_responses(const TableModel& model, const Record& request);

}  // namespace woodbury
