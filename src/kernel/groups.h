// The groups between which a kernel is zero, and rows in the order of their groups and times.
#pragma once

#include <numeric>

#include "kernel/kernel.h"

namespace woodbury {

using InputColumns = std::vector<Index>;

inline InputColumns all_columns(const ConstView& inputs) {
  InputColumns columns(inputs.cols());
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

inline Kernel only_product(const Kernel& kernel, Index product) {
  return kernel.reweighted(Vector::Unit(length(kernel.products()), product));
}

// The columns that the first product reads, in order, and how many of them hold numbers.
InputColumns product_columns(const Kernel& kernel);
double count_numbers(const Kernel& kernel);

// The input columns of a product's `by` and group factors, in order.
InputColumns group_columns(const Kernel& kernel, const Product& product);
// Those that all the products have.
InputColumns common_group_columns(const Kernel& kernel);

// The product's Matern leaf in that column alone, unless another leaf reads it too; or null.
const Leaf* matern_leaf_in(const Kernel& kernel, const Product& product, Index column);

// The rows in increasing order of the first column, then the second. Ties keep their order. Empty
// if they are in order already.
Rows order_by_columns(const ConstView& inputs, const InputColumns& columns);

// -1, 0 or 1, as row i on the left comes before row j on the right, agrees with it or comes after.
template <typename Left, typename Right>
int compare_rows(const Left& left, Index i, const Right& right, Index j,
                 const InputColumns& columns) {
  for (const Index column : columns) {
    if (left(i, column) != right(j, column)) return left(i, column) < right(j, column) ? -1 : 1;
  }
  return 0;
}

inline bool agree_in(const ConstView& inputs, const InputColumns& columns, Index first,
                     Index second) {
  return compare_rows(inputs, first, inputs, second, columns) == 0;
}

inline bool comes_before(const ConstView& inputs, const InputColumns& columns, Index first,
                         Index second) {
  return compare_rows(inputs, first, inputs, second, columns) < 0;
}

// The first of some `sorted` rows that does not come before a `row` of the inputs.
Index first_not_before(const ConstView& sorted, const Matrix& inputs, Index row,
                       const InputColumns& columns);

// Where each run of rows that agree in the columns starts, and then where the last ends.
Rows run_starts(const ConstView& inputs, const InputColumns& columns);

// The first row of each combination of the columns, in their order; or none, if there are more than
// `most`.
Rows distinct_rows(const ConstView& inputs, const InputColumns& columns, Index most);

// A column's values, once each and in order.
std::vector<double> distinct_values(const ConstVectorView& column);

}  // namespace woodbury
