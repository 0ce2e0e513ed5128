#include "solver/grouping.h"

#include "solver/pooled.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

template <typename Left, typename Right>
bool precedes(const Left& left, Index i, const Right& right, Index j) {
  for (Index k = 0; k < left.cols(); ++k) {
    if (left(i, k) != right(j, k)) return left(i, k) < right(j, k);
  }
  return false;
}

Rows all_pools(const Matrix& keys) { return find_pools(keys, keys.rows()); }

Matrix sorted_levels(const Matrix& keys) {
  Rows order = first_of_pools(all_pools(keys));
  const auto is_before = [&](int a, int b) { return precedes(keys, a, keys, b); };
  if (!std::is_sorted(order.begin(), order.end(), is_before))
    std::sort(order.begin(), order.end(), is_before);
  return take_rows(keys, order);
}

// The level that row i of `keys` has, or -1.
Index find_level(const ConstView& levels, const Matrix& keys, Index i) {
  Index low = 0;
  for (Index high = levels.rows(); low < high;) {
    const Index middle = (low + high) / 2;
    if (precedes(levels, middle, keys, i)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < levels.rows() && !precedes(keys, i, levels, low) ? low : -1;
}

Matrix columns_of(const ConstView& inputs, const std::vector<Index>& columns) {
  Matrix keys(inputs.rows(), length(columns));
  for (Index k = 0; k < keys.cols(); ++k) {
    require(columns[k] < inputs.cols(), "the inputs must have the kernel's columns");
    keys.col(k) = inputs.col(columns[k]);
  }
  return keys;
}

Grouping::Crossing cross(const std::vector<Grouping::GroupedTerm>& factors, Index first,
                         Index second) {
  const Rows &left = factors[first].of_combinations, &right = factors[second].of_combinations;
  Grouping::Crossing crossing{first, second, {}, left};
  if (left == right) {
    const auto count = static_cast<int>(factors[first].levels.rows());
    crossing.pairs = Eigen::RowVectorXi::LinSpaced(count, 0, count - 1).replicate(2, 1);
    return crossing;
  }
  Matrix keys(length(left), 2);
  for (Index i = 0; i < keys.rows(); ++i) keys.row(i) << left[i], right[i];
  crossing.of_combinations = all_pools(keys);
  crossing.pairs =
      take_rows(keys, first_of_pools(crossing.of_combinations)).transpose().cast<int>();
  return crossing;
}

}  // namespace

Matrix level_keys(const Term& term, const ConstView& inputs) {
  return columns_of(inputs, term.groups());
}

Rows find_levels(const ConstView& levels, const Matrix& keys) {
  require(levels.cols() == keys.cols(), "levels must match the groups");
  Rows pools = all_pools(keys), found = first_of_pools(pools);
  Index next = levels.rows();
  for (int& row : found) {
    const Index level = find_level(levels, keys, row);
    row = static_cast<int>(level < 0 ? next++ : level);
  }
  for (int& pool : pools) pool = found[pool];
  return pools;
}

Grouping::Grouping(const std::vector<Term>& terms, const ConstView& inputs) {
  std::vector<Index> columns;
  for (const Term& term : terms) {
    for (const Index column : term.groups()) {
      if (std::count(columns.begin(), columns.end(), column) == 0) columns.push_back(column);
    }
  }
  if (columns.empty()) return;
  combinations = all_pools(columns_of(inputs, columns));
  const Matrix distinct = take_rows(inputs, first_of_pools(combinations));
  for (Index number = 0; number < length(terms); ++number) {
    if (!terms[number].has_groups()) continue;
    const Matrix keys = level_keys(terms[number], distinct);
    Matrix levels = sorted_levels(keys);
    Rows found = find_levels(levels, keys);
    const Index place = length(factors);
    factors.push_back({number, std::move(levels), std::move(found), length(crossings) + place});
    for (Index other = 0; other <= place; ++other) {
      poll();
      crossings.push_back(cross(factors, place, other));
    }
  }
}

}  // namespace woodbury
