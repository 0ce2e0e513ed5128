#include "sparse/rows.h"

#include "support/parallel.h"

namespace woodbury {
namespace {

// Rows are located in runs that stay in the cache, and shared out in runs that repay a thread.
constexpr Index kRowsInRun = 128;
constexpr Index kRowsInTermTask = 1024;

}  // namespace

TermRows::TermRows(const TermLayout& layout)
    : layout_(layout), grouping_(layout.grouping()), spans_(layout.terms().size()) {
  for (const bool has_levels : {false, true}) {
    corner_width_ = width_;
    for (Index k = 0; k < length(spans_); ++k) {
      const Term& term = layout.term(k);
      if (term.has_levels() != has_levels) continue;
      const Index begin = width_, width = term.shape().width;
      width_ += width * (has_levels ? grouping_.levels[k].of_rows.rows() : 1);
      spans_[k] = {begin, width_, width, layout.first(k), term.size()};
      if (has_levels) grouped_.push_back(k);
    }
  }
}

template <typename Visit>
void TermRows::for_each_row(Index begin, Index end, const Visit& visit) const {
  RowMatrix places = RowMatrix::Zero(width_, std::min(kRowsInRun, end - begin));
  Matrix values(width_, places.cols());
  for (Index top = begin; top < end; top += kRowsInRun) {
    poll();
    const Index rows = std::min(kRowsInRun, end - top);
    for (Index k = 0; k < length(spans_); ++k) {
      const Term& term = layout_.term(k);
      const Span& span = spans_[k];
      const Matrix& shares = layout_.shares(k);
      for (Index i = 0; i < rows && shares.size() > 0; ++i) {
        std::copy_n(&shares(0, grouping_.combinations[top + i]), shares.rows(),
                    &values(span.begin, i));
      }
      const Index shift = term.has_levels() ? 0 : span.first - layout_.grouped_size();
      term.locate(layout_.rows()->inputs, top, static_cast<int>(shift),
                  places.block(span.begin, 0, span.width, rows),
                  values.block(span.begin, 0, span.width, rows));
    }
    for (Index i = 0; i < rows; ++i) visit(Row{top + i, &places(0, i), &values(0, i)});
  }
}

template <typename Visit>
void TermRows::for_each_weight(const Row& row, const Visit& visit) const {
  const Index corner = layout_.grouped_size();
  for (Index a = 0; a < corner_width_; ++a) visit(corner + row.places[a], row.values[a]);
  for_each_grouped(row, [&](Index a, Index weight) { visit(weight, row.values[a]); });
}

template <typename Visit>
void TermRows::for_each_grouped(const Row& row, const Visit& visit) const {
  for (const Index k : grouped_) {
    const Span& span = spans_[k];
    const int* level = &grouping_.levels[k].of_rows(0, grouping_.combinations[row.number]);
    for (Index start = span.begin; start < span.end && *level >= 0; start += span.width) {
      const Index top = span.first + span.size * *level++;
      for (Index a = start; a < start + span.width; ++a) visit(a, top + row.places[a]);
    }
  }
}

// A term that reaches several levels has one weight in each.
template <typename Cells, typename Visit>
void TermRows::for_each_pair(const Row& row, Cells& matrix, const Visit& visit) const {
  const double* values = row.values;
  for (Index k = 0; k < length(grouping_.crossings); ++k) {
    const Grouping::Crossing& crossing = grouping_.crossings[k];
    const Span &down = spans_[crossing.first], &across = spans_[crossing.second];
    const int* pair = &crossing.of_combinations(0, grouping_.combinations[row.number]);
    auto* cells = matrix.crossings[k].data();
    const bool is_own = crossing.first == crossing.second;
    const Index block = down.size * across.size;
    for (Index left = across.begin; left < across.end; left += across.width) {
      const Index first = is_own ? left : down.begin;
      for (Index top = first; top < down.end && block == 1; ++top)
        visit(values[top] * values[left], top == left ? 1 : 2, cells[*pair++]);
      for (Index top = first; top < down.end && block > 1; top += down.width) {
        auto* own = cells + block * *pair++;
        for (Index b = left; b < left + across.width; ++b) {
          for (Index a = top; a < top + down.width; ++a)
            visit(values[a] * values[b], is_own ? 1 : 2,
                  own[row.places[b] * down.size + row.places[a]]);
        }
      }
    }
  }
}

TermMatrix TermRows::products(const Matrix& dense, const Vector& precisions) const {
  require(dense.rows() == count() && precisions.size() == count(),
          "the inputs and the response must have the same rows");
  const Index corner = layout_.corner_size(), columns = dense.cols(), side = corner + columns;
  const auto sum_part = [&](Index begin, Index end) {
    TermMatrix sums = layout_.zeros(columns);
    Vector given(columns);
    const Routines& run = routines();
    for_each_row(begin, end, [&](const Row& row) {
      const int* at = row.places;
      const double* values = row.values;
      const double precision = precisions[row.number];
      for (Index j = 0; j < columns; ++j) given[j] = precision * dense(row.number, j);
      run.add_outer({at, values, corner_width_}, precision, sums.corner.data(), side);
      for (Index a = 0; a < corner_width_; ++a)
        add_scaled(&sums.corner(corner, at[a]), values[a], given.data(), columns);
      for_each_grouped(row, [&](Index b, Index weight) {
        double* cells = &sums.border(0, weight);
        const double own = precision * values[b];
        for (Index a = 0; a < corner_width_; ++a) cells[at[a]] += values[a] * own;
        add_scaled(cells + corner, values[b], given.data(), columns);
      });
      for_each_pair(row, sums, [&](double product, double /*times*/, double& cell) {
        cell += precision * product;
      });
    });
    for (Index top = begin; top < end; top += kRowsInTermTask) {
      const auto own = dense.middleRows(top, std::min(kRowsInTermTask, end - top));
      const Matrix weighted = precisions.segment(top, own.rows()).asDiagonal() * own;
      add_product(sums.corner.bottomRightCorner(columns, columns), transposed(own), plain(weighted),
                  1, Shape::kLower);
    }
    return sums;
  };
  // Each part holds sums of its own, which must be worth their clearing.
  Index cells = side * (side + layout_.grouped_size());
  for (const Grouping::Crossing& crossing : grouping_.crossings)
    cells += spans_[crossing.first].size * spans_[crossing.second].size * crossing.pairs.cols();
  constexpr Index kCellsForRow = 4;
  TermMatrix sums =
      parallel_sum(count(), std::max(kRowsInTermTask, cells / kCellsForRow), sum_part, 8);
  mirror_lower(sums.corner);
  return sums;
}

Matrix TermRows::gather(const Matrix& columns, const Vector& scales) const {
  const auto gather_part = [&](Index begin, Index end) {
    Matrix sums = Matrix::Zero(columns.cols(), layout_.size());
    Vector own(columns.cols());
    for_each_row(begin, end, [&](const Row& row) {
      own = scales[row.number] * columns.row(row.number);
      for_each_weight(row, [&](Index weight, double value) {
        add_scaled(sums.col(weight).data(), value, own.data(), own.size());
      });
    });
    return sums;
  };
  return parallel_sum(count(), std::max(kRowsInTermTask, layout_.size()), gather_part);
}

Moments TermRows::combine(const Matrix& vectors, const TermMatrix* covariance) const {
  Moments result{Matrix(count(), vectors.rows()), Vector(covariance != nullptr ? count() : 0)};
  parallel_blocks(count(), kRowsInTermTask, [&](Index top, Index rows) {
    const Routines& run = routines();
    for_each_row(top, top + rows, [&](const Row& row) {
      for (Index j = 0; j < vectors.rows(); ++j) {
        double sum = 0;
        for_each_weight(row,
                        [&](Index weight, double value) { sum += value * vectors(j, weight); });
        result.mean(row.number, j) = sum;
      }
      if (covariance == nullptr) return;
      const double* values = row.values;
      double sum = run.quadratic({row.places, values, corner_width_}, covariance->corner.data(),
                                 covariance->corner.rows());
      for_each_grouped(row, [&](Index b, Index weight) {
        for (Index a = 0; a < corner_width_; ++a)
          sum += 2 * values[a] * values[b] * covariance->border(row.places[a], weight);
      });
      for_each_pair(row, *covariance, [&](double product, double times, double cell) {
        sum += times * product * cell;
      });
      result.variance[row.number] = sum;
    });
  });
  return result;
}

}  // namespace woodbury
