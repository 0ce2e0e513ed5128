// The groups between which a kernel is zero, and rows in the order of their groups and times.
#pragma once

#include "kernel/kernel.h"

namespace woodbury {

using InputColumns = std::vector<Index>;

// The input columns of a product's `by` and group factors, in order.
InputColumns group_columns(const Kernel& kernel, const Product& product);
// Those that all the products have.
InputColumns common_group_columns(const Kernel& kernel);

// The rows in increasing order of the first column, then the second. Ties keep their order. Empty
// if they are in order already.
Rows order_by_columns(const ConstView& inputs, const InputColumns& columns);

inline bool agree_in(const ConstView& inputs, const InputColumns& columns, Index first,
                     Index second) {
  for (const Index column : columns) {
    if (inputs(first, column) != inputs(second, column)) return false;
  }
  return true;
}

inline bool comes_before(const ConstView& inputs, const InputColumns& columns, Index first,
                         Index second) {
  for (const Index column : columns) {
    if (inputs(first, column) != inputs(second, column))
      return inputs(first, column) < inputs(second, column);
  }
  return false;
}

// Where each run of rows that agree in the columns starts, and then where the last ends.
Rows run_starts(const ConstView& inputs, const InputColumns& columns);

// A column's values, once each and in order.
std::vector<double> distinct_values(const ConstVectorView& column);

}  // namespace woodbury
