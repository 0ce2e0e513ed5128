// A table whose columns have likelihoods of their own. Each of a column's functions is linear in
// the row's position.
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

// Coefficients from their posterior, given standard normal `shocks` of the same shape.
Matrix draw_coefficients(const TableModel& model, const ConstView& shocks);

// The same for each row's position.
Matrix draw_positions(const Placement& placed, const ConstView& shocks);

}  // namespace woodbury
