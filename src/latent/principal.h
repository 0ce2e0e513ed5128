// The leading singular triplets of a data matrix, without its larger Gram matrix.
#pragma once

#include "linear/columns.h"

namespace woodbury {

struct Principal {
  // Squared singular values, in decreasing order.
  Vector squares;
  // Right singular vectors, and the data's coordinates along them.
  Matrix axes;
  Matrix scores;
  // The sum of squares that is left.
  double leftover;
};

// Lanczos stops at residuals this small beside their values, which then have twice the digits.
constexpr double kAxesTolerance = 1e-7;

Principal principal_axes(const Columns& data, Index count, double tolerance = kAxesTolerance);

struct AxesRequest {
  Index count;
  // Unless it is empty, the columns are multiplied by this first.
  Vector scale{};
  double tolerance = kAxesTolerance;
};
using AxesFinder = std::function<Principal(const AxesRequest&)>;

AxesFinder dense_axes(Columns data);
// For a record of Columns or of SparseColumns, which must outlive the result.
AxesFinder read_axes(const Record& columns);

// X' X, without a copy of X.
Matrix column_gram(const Columns& data);

}  // namespace woodbury
