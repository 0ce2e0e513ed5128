#include "layered/groups.h"

#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

InputColumns group_columns(const Kernel& kernel, const Product& product) {
  InputColumns columns;
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    if (leaf.profile != Profile::kSame) continue;
    for (const LeafInput& input : leaf.inputs) columns.push_back(input.column);
  }
  std::sort(columns.begin(), columns.end());
  columns.erase(std::unique(columns.begin(), columns.end()), columns.end());
  return columns;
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

Rows run_starts(const ConstView& inputs, const InputColumns& columns) {
  Rows starts;
  for (int row = 0; row < inputs.rows(); ++row) {
    if (row == 0 || !agree_in(inputs, columns, row - 1, row)) starts.push_back(row);
  }
  starts.push_back(static_cast<int>(inputs.rows()));
  return starts;
}

std::vector<double> distinct_values(const ConstVectorView& column) {
  std::vector<double> values;
  for (const int row : order_by(column)) {
    if (values.empty() || values.back() != column[row]) values.push_back(column[row]);
  }
  return values;
}

}  // namespace woodbury
