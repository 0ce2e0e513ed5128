// A table whose columns have likelihoods of their own. Each of a column's functions is linear in
// the row's position. Given a site for each cell that is PPCA with a precision for each cell, of
// which a gap is the case 0.
#pragma once

#include "latent/column_family.h"
#include "latent/ppca.h"

namespace woodbury {

struct TableColumn {
  std::shared_ptr<ColumnFamily> family;
  // Among all the columns' functions, pairs of functions, and outputs.
  Index first_function, first_pair, first_output;
  // Whether the rows' offset and size are added to its function.
  bool has_size;

  Index functions() const { return family->functions(); }
  Index pairs() const { return functions() * (functions() + 1) / 2; }
};

// A row's size is the last dimension of its position, with one loading for all that have it.
struct TableModel {
  // From the `likelihoods`, each column's number among those as `kinds`, `has_size`, the observed
  // `cells` and, unless they are to be learnt, `coefficients`, `uncertainty` and `parameters`.
  explicit TableModel(const Record& from);

  Index dimensions() const { return coefficients.cols() - 1; }
  // Calls visit(pair, a, b) for each two functions of a column, with a >= b.
  template <typename Visit>
  void for_pairs(const Visit& visit) const {
    for (const TableColumn& own : columns) {
      for (Index a = 0, pair = own.first_pair; a < own.functions(); ++a) {
        for (Index b = 0; b <= a; ++b)
          visit(pair++, own.first_function + a, own.first_function + b);
      }
    }
  }
  // The matrix over a column's coefficients, a function after another, from its rows of `packed`.
  Matrix assemble(const TableColumn& column, const Matrix& packed) const;

  std::vector<TableColumn> columns;
  Index functions = 0, pairs = 0, outputs = 0;
  // A row for each function: its loadings, and then its mean.
  Matrix coefficients;
  // A row for each pair: their coefficients' packed covariance. It is zero if they are plugged in.
  Matrix uncertainty;
};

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

// Coefficients from their posterior, given standard normal `shocks` of the same shape.
Matrix draw_coefficients(const TableModel& model, const ConstView& shocks);

// The same for each row's position.
Matrix draw_positions(const Placement& placed, const ConstView& shocks);

}  // namespace woodbury
