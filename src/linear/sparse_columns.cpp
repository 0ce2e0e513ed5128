#include "linear/sparse_columns.h"

#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

using Lane = Eigen::Matrix<double, kSideBySide, 1>;
using Lanes = SparseColumns::Lanes;
constexpr Index kRowsInStretch = 2048;
// Each but the first must search every column for its rows.
constexpr Index kSparseParts = 4;

// What change(lanes) makes of some vectors at a time, which then have so many `rows`.
template <typename Change>
Matrix by_lanes(const ConstView& vectors, Index rows, const Change& change) {
  Matrix result(rows, vectors.cols());
  for (Index first = 0; first < vectors.cols(); first += kSideBySide) {
    const Index count = std::min(kSideBySide, vectors.cols() - first);
    Lanes lanes = Lanes::Zero(kSideBySide, vectors.rows());
    lanes.topRows(count) = vectors.middleCols(first, count).transpose();
    result.middleCols(first, count) = change(lanes).topRows(count).transpose();
  }
  return result;
}

}  // namespace

SparseColumns::SparseColumns(const Record& columns)
    : rows(columns["rows"].count()),
      origin(columns["origin"].vector()),
      scale(columns["scale"].vector()),
      places_(columns["places"].integers()),
      starts_(columns["starts"].integers()),
      values_(columns["values"].vector()) {
  const Index width = length(starts_) - 1;
  if (!columns["origin"].present()) origin.setZero(std::max<Index>(width, 0));
  if (!columns["scale"].present()) scale.setOnes(origin.size());
  bool holds = rows >= 0 && width > 0 && origin.size() == width && scale.size() == width &&
               starts_[0] == 0 && std::is_sorted(starts_.begin(), starts_.end()) &&
               starts_.back() == values_.size() && length(places_) == values_.size();
  for (Index j = 0; holds && j < width; ++j) {
    const auto first = places_.begin() + starts_[j], last = places_.begin() + starts_[j + 1];
    holds = first == last || (*first >= 0 && last[-1] < rows && std::is_sorted(first, last));
  }
  require(holds, "a sparse matrix must have its cells in order");
}

ColumnMoments SparseColumns::moments() const {
  const auto total = static_cast<double>(rows);
  ColumnMoments found{Vector(count()), Vector(count()), total, total};
  for (Index j = 0; j < count(); ++j) {
    const auto own = values_.segment(starts_[j], starts_[j + 1] - starts_[j]).array();
    const double mean = found.means[j] = own.sum() / total;
    found.squares[j] =
        (own - mean).square().sum() + static_cast<double>(rows - own.size()) * square(mean);
  }
  return found;
}

template <typename Visit>
void SparseColumns::for_runs(Index begin, Index end, const Visit& visit) const {
  // The processor does not foresee a jump from one run to the next.
  constexpr Index kColumnsAhead = 2;
  constexpr Index kLeastRun = 64;
  constexpr Index kCellsInLine = 8;
  const int* places = places_.data();
  std::vector<Index> next(count());
  for (Index j = 0; j < count(); ++j) {
    next[j] = begin == 0
                  ? starts_[j]
                  : std::lower_bound(places + starts_[j], places + starts_[j + 1], begin) - places;
  }
  const Index height = std::max(kRowsInStretch, kLeastRun * rows * count() / (values_.size() + 1));
  for (Index top = begin; top < end; top += height) {
    poll();
    const Index bottom = std::min(top + height, end);
    const double share = static_cast<double>(bottom - top) / static_cast<double>(rows);
    for (Index j = 0; j < count(); ++j) {
      const Index ahead = std::min(j + kColumnsAhead, count() - 1);
      const auto expected = static_cast<Index>(share * (starts_[ahead + 1] - starts_[ahead]));
      const Index last = std::min<Index>(next[ahead] + expected + kCellsInLine, starts_[ahead + 1]);
      for (Index k = next[ahead]; k < last; k += kCellsInLine) {
        __builtin_prefetch(places + k);
        __builtin_prefetch(values_.data() + k);
      }
      next[j] += visit(
          j, SparseVector{places + next[j], values_.data() + next[j], starts_[j + 1] - next[j]},
          bottom);
    }
  }
}

Lanes SparseColumns::lanes_times(const Lanes& vectors) const {
  require(vectors.cols() == count(), "each column must have one coefficient");
  const Lanes factors = vectors * scale.asDiagonal();
  const Lane shift = -factors.lazyProduct(origin);
  Lanes sums(kSideBySide, rows);
  const auto fill_part = [&](Index begin, Index end) {
    sums.middleCols(begin, end - begin).colwise() = shift;
    for_runs(begin, end, [&](Index j, const SparseVector& cells, Index bottom) {
      return routines().scatter(cells, bottom, factors.col(j).data(), sums.data());
    });
    return 0;
  };
  parallel_parts(rows, kRowsInStretch, fill_part, kSparseParts);
  return sums;
}

Lanes SparseColumns::lanes_transposed_times(const Lanes& vectors) const {
  require(vectors.cols() == rows, "each row must have one value");
  const auto sum_part = [&](Index begin, Index end) {
    const Lane total = vectors.middleCols(begin, end - begin).rowwise().sum();
    Lanes sums = -total.lazyProduct(origin.transpose());
    for_runs(begin, end, [&](Index j, const SparseVector& cells, Index bottom) {
      return routines().gather(cells, bottom, vectors.data(), sums.col(j).data());
    });
    return sums;
  };
  return parallel_sum(rows, kRowsInStretch, sum_part, kSparseParts) * scale.asDiagonal();
}

Matrix SparseColumns::times(const ConstView& vectors) const {
  return by_lanes(vectors, rows, [&](const Lanes& own) { return lanes_times(own); });
}

Matrix SparseColumns::transposed_times(const ConstView& vectors) const {
  return by_lanes(vectors, count(), [&](const Lanes& own) { return lanes_transposed_times(own); });
}

Matrix SparseColumns::gram_times(const ConstView& vectors) const {
  return by_lanes(vectors, vectors.rows(), [&](const Lanes& own) {
    return rows >= count() ? lanes_transposed_times(lanes_times(own))
                           : lanes_times(lanes_transposed_times(own));
  });
}

}  // namespace woodbury
