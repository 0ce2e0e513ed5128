#include "linear/sparse_columns.h"

#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// A cell is read once for so many vectors, which lie side by side in a line of the cache.
constexpr Index kSideBySide = 8;
using Lane = Eigen::Matrix<double, kSideBySide, 1>;
using Lanes = Eigen::Matrix<double, kSideBySide, Eigen::Dynamic>;
constexpr Index kRowsInStretch = 8192;

Lanes lanes_of(const ConstView& vectors, Index first) {
  const Index count = std::min(kSideBySide, vectors.cols() - first);
  Lanes lanes = Lanes::Zero(kSideBySide, vectors.rows());
  lanes.topRows(count) = vectors.middleCols(first, count).transpose();
  return lanes;
}

void set_from_lanes(Matrix& vectors, Index first, const Lanes& lanes) {
  const Index count = std::min(kSideBySide, vectors.cols() - first);
  vectors.middleCols(first, count) = lanes.topRows(count).transpose();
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
  // The processor does not foresee a jump from one short run to the next.
  constexpr Index kColumnsAhead = 4;
  constexpr Index kLeastRun = 16;
  const int* places = places_.data();
  Rows next(count());
  for (Index j = 0; j < count(); ++j) {
    next[j] = static_cast<int>(
        std::lower_bound(places + starts_[j], places + starts_[j + 1], begin) - places);
  }
  const Index height = std::max(kRowsInStretch, kLeastRun * rows * count() / (values_.size() + 1));
  for (Index top = begin; top < end; top += height) {
    poll();
    const Index bottom = std::min(top + height, end);
    for (Index j = 0; j < count(); ++j) {
      if (j + kColumnsAhead < count()) {
        __builtin_prefetch(places + next[j + kColumnsAhead]);
        __builtin_prefetch(values_.data() + next[j + kColumnsAhead]);
      }
      int stop = next[j];
      while (stop < starts_[j + 1] && places[stop] < bottom) ++stop;
      visit(j, std::exchange(next[j], stop), stop);
    }
  }
}

Matrix SparseColumns::times(const ConstView& vectors) const {
  require(vectors.rows() == count(), "each column must have one coefficient");
  Matrix result(rows, vectors.cols());
  for (Index first = 0; first < vectors.cols(); first += kSideBySide) {
    const Lanes factors = lanes_of(vectors, first) * scale.asDiagonal();
    Lanes sums(kSideBySide, rows);
    sums.colwise() = Lane(-factors.lazyProduct(origin));
    parallel_parts(
        rows, kRowsInStretch,
        [&](Index begin, Index end) {
          for_runs(begin, end, [&](Index j, int from, int to) {
            const Lane own = factors.col(j);
            for (int k = from; k < to; ++k) sums.col(places_[k]) += values_[k] * own;
          });
          return 0;
        },
        4);
    set_from_lanes(result, first, sums);
  }
  return result;
}

Matrix SparseColumns::transposed_times(const ConstView& vectors) const {
  require(vectors.rows() == rows, "each row must have one value");
  Matrix result(count(), vectors.cols());
  for (Index first = 0; first < vectors.cols(); first += kSideBySide) {
    const Lanes factors = lanes_of(vectors, first);
    const auto sum_part = [&](Index begin, Index end) {
      Lanes sums = Lanes::Zero(kSideBySide, count());
      for_runs(begin, end, [&](Index j, int from, int to) {
        Lane own = sums.col(j);
        for (int k = from; k < to; ++k) own += values_[k] * factors.col(places_[k]);
        sums.col(j) = own;
      });
      return sums;
    };
    Lanes sums = parallel_sum(rows, kRowsInStretch, sum_part, 4);
    sums -= Lane(factors.rowwise().sum()).lazyProduct(origin.transpose());
    set_from_lanes(result, first, sums * scale.asDiagonal());
  }
  return result;
}

}  // namespace woodbury
