#include "kernel/groups.h"

#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

namespace {

template <typename Holds>
InputColumns columns_where(const Kernel& kernel, const Product& product, const Holds& holds) {
  InputColumns columns;
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    for (const LeafInput& input : leaf.inputs) {
      if (holds(leaf, input)) columns.push_back(input.column);
    }
  }
  std::sort(columns.begin(), columns.end());
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  return columns;
}

}  // namespace

InputColumns product_columns(const Kernel& kernel) {
  return columns_where(kernel, kernel.products()[0],
                       [](const Leaf& /*leaf*/, const LeafInput& /*input*/) { return true; });
}

double count_numbers(const Kernel& kernel) {
  const auto is_number = [](const Leaf& /*leaf*/, const LeafInput& own) { return !own.is_level; };
  return static_cast<double>(columns_where(kernel, kernel.products()[0], is_number).size());
}

InputColumns group_columns(const Kernel& kernel, const Product& product) {
  return columns_where(kernel, product, [](const Leaf& leaf, const LeafInput& /*input*/) {
    return leaf.is_group();
  });
}

const Leaf* matern_leaf_in(const Kernel& kernel, const Product& product, Index column) {
  const Leaf* found = nullptr;
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    const auto reads = [&](const LeafInput& own) { return own.column == column; };
    if (std::none_of(leaf.inputs.begin(), leaf.inputs.end(), reads)) continue;
    if (found != nullptr || leaf.profile.matern_degree < 0 || leaf.inputs.size() > 1 ||
        leaf.inputs[0].is_level)
      return nullptr;
    found = &leaf;
  }
  return found;
}

InputColumns common_group_columns(const Kernel& kernel) {
  require(!kernel.products().empty(), "a layer must have a product");
  InputColumns common = group_columns(kernel, kernel.products()[0]);
  for (const Product& product : kernel.products()) {
    const InputColumns own = group_columns(kernel, product);
    const auto is_lacking = [&](Index column) {
      return !std::binary_search(own.begin(), own.end(), column);
    };
    common.erase(std::remove_if(common.begin(), common.end(), is_lacking), common.end());
  }
  return common;
}

Rows order_by_columns(const ConstView& inputs, const InputColumns& columns) {
  Index row = 1;
  while (row < inputs.rows() && !comes_before(inputs, columns, row, row - 1)) ++row;
  if (row >= inputs.rows()) return {};
  Rows order = order_by(inputs.col(columns.back()));
  for (Index k = length(columns) - 2; k >= 0; --k) {
    poll();
    Rows again = order_by(take_rows(inputs.col(columns[k]), order));
    for (int& place : again) place = order[place];
    order = std::move(again);
  }
  return order;
}

Index first_not_before(const ConstView& sorted, const Matrix& inputs, Index row,
                       const InputColumns& columns) {
  Index low = 0;
  for (Index high = sorted.rows(); low < high;) {
    const Index middle = (low + high) / 2;
    if (compare_rows(sorted, middle, inputs, row, columns) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

Rows run_starts(const ConstView& inputs, const InputColumns& columns) {
  Rows starts;
  for (int row = 0; row < inputs.rows(); ++row) {
    if (row == 0 || !agree_in(inputs, columns, row - 1, row)) starts.push_back(row);
  }
  starts.push_back(static_cast<int>(inputs.rows()));
  return starts;
}

Rows distinct_rows(const ConstView& inputs, const InputColumns& columns, Index most) {
  if (columns.empty()) return {0};
  const Rows firsts = first_of_pools(find_pools(take_columns(inputs, columns), most));
  Rows order = order_by_columns(take_rows(inputs, firsts), columns);
  for (int& place : order) place = firsts[place];
  return order.empty() ? firsts : order;
}

std::vector<double> distinct_values(const ConstVectorView& column) {
  std::vector<double> values;
  for (const int row : order_by(column)) {
    if (values.empty() || values.back() != column[row]) values.push_back(column[row]);
  }
  return values;
}

}  // namespace woodbury
