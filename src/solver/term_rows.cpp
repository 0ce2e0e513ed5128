#include "solver/term_rows.h"

#include "support/parallel.h"

namespace woodbury {
namespace {

// Rows are located in runs that stay in the cache, and shared out in runs that repay a thread.
constexpr Index kRowsInRun = 128;
constexpr Index kRowsInTermTask = 1024;

// Four neighbouring weights go at once, which reaches a little into the upper triangle.
inline bool starts_run(const int* places, Index entry, Index end) {
  return entry + 3 < end && places[entry + 3] == places[entry] + 3;
}

}  // namespace

TermRows::TermRows(const TermLayout& layout)
    : layout_(layout), grouping_(layout.grouping()), entries_(layout.terms().size()) {
  for (const bool is_grouped : {false, true}) {
    corner_width_ = width_;
    for (Index k = 0; k < length(entries_); ++k) {
      const Term& term = layout.terms()[k];
      if (term.has_groups() != is_grouped) continue;
      entries_[k] = width_;
      width_ += term.width();
      if (is_grouped) spans_.push_back({entries_[k], width_, layout.first(k), term.size()});
    }
  }
}

template <typename Visit>
void TermRows::for_each_row(Index begin, Index end, const Visit& visit) const {
  RowMatrix places(width_, std::min(kRowsInRun, end - begin));
  Matrix values(width_, places.cols());
  for (Index top = begin; top < end; top += kRowsInRun) {
    poll();
    const Index rows = std::min(kRowsInRun, end - top);
    for (Index k = 0; k < length(entries_); ++k) {
      const Term& term = layout_.terms()[k];
      const Index shift = term.has_groups() ? 0 : layout_.first(k) - layout_.grouped_size();
      term.locate(layout_.rows()->inputs, top, static_cast<int>(shift),
                  places.block(entries_[k], 0, term.width(), rows),
                  values.block(entries_[k], 0, term.width(), rows));
    }
    for (Index i = 0; i < rows; ++i) visit(Row{top + i, &places(0, i), &values(0, i)});
  }
}

template <typename Visit>
void TermRows::for_each_weight(const Row& row, const Visit& visit) const {
  const Index corner = layout_.grouped_size();
  for (Index a = 0; a < corner_width_; ++a) visit(corner + row.places[a], row.values[a]);
  for_each_grouped(
      row, [&](Index a, Index weight) { visit(weight, row.values[a]); }, nullptr);
}

template <typename Border, typename Cell>
void TermRows::for_each_grouped(const Row& row, const Border& border, const Cell& cell) const {
  if (spans_.empty()) return;
  const Index combination = grouping_.combinations[row.number];
  for (Index k = 0; k < length(spans_); ++k) {
    const Span& span = spans_[k];
    const Index top = span.first + span.size * grouping_.factors[k].of_combinations[combination];
    for (Index a = span.begin; a < span.end; ++a) border(a, top + row.places[a]);
  }
  if constexpr (!std::is_null_pointer_v<Cell>) {
    for (Index k = 0; k < length(grouping_.crossings); ++k) {
      const Grouping::Crossing& crossing = grouping_.crossings[k];
      const Span &down = spans_[crossing.first], &across = spans_[crossing.second];
      const Index left = across.size * crossing.of_combinations[combination];
      for (Index b = across.begin; b < across.end; ++b) {
        for (Index a = down.begin; a < down.end; ++a)
          cell(a, b, k, (left + row.places[b]) * down.size + row.places[a]);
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
    for_each_row(begin, end, [&](const Row& row) {
      const int* at = row.places;
      const double* values = row.values;
      const double precision = precisions[row.number];
      for (Index j = 0; j < columns; ++j) given[j] = precision * dense(row.number, j);
      for (Index b = 0; b < corner_width_;) {
        double* cells = &sums.corner(at[b], 0);
        if (starts_run(at, b, corner_width_)) {
          const Eigen::Vector4d run = precision * Eigen::Vector4d::Map(values + b);
          b += 4;
          for (Index a = 0; a < b; ++a)
            Eigen::Vector4d::Map(cells + at[a] * side) += values[a] * run;
        } else {
          const double own = precision * values[b++];
          for (Index a = 0; a < b; ++a) cells[at[a] * side] += values[a] * own;
        }
      }
      for (Index a = 0; a < corner_width_; ++a)
        add_scaled(&sums.corner(corner, at[a]), values[a], given.data(), columns);
      for_each_grouped(
          row,
          [&](Index b, Index weight) {
            double* cells = &sums.border(0, weight);
            const double own = precision * values[b];
            for (Index a = 0; a < corner_width_; ++a) cells[at[a]] += values[a] * own;
            add_scaled(cells + corner, values[b], given.data(), columns);
          },
          [&](Index a, Index b, Index crossing, Index cell) {
            sums.crossings[crossing](cell) += precision * values[a] * values[b];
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

Matrix TermRows::gather(const Matrix& columns) const {
  const auto gather_part = [&](Index begin, Index end) {
    Matrix sums = Matrix::Zero(columns.cols(), layout_.size());
    Vector own(columns.cols());
    for_each_row(begin, end, [&](const Row& row) {
      own = columns.row(row.number);
      for_each_weight(row, [&](Index weight, double value) {
        add_scaled(sums.col(weight).data(), value, own.data(), own.size());
      });
    });
    return sums;
  };
  return parallel_sum(count(), std::max(kRowsInTermTask, layout_.size()), gather_part);
}

Matrix TermRows::combine(const Matrix& vectors) const {
  Matrix result(count(), vectors.rows());
  parallel_blocks(count(), kRowsInTermTask, [&](Index top, Index rows) {
    for_each_row(top, top + rows, [&](const Row& row) {
      for (Index j = 0; j < vectors.rows(); ++j) {
        double sum = 0;
        for_each_weight(row,
                        [&](Index weight, double value) { sum += value * vectors(j, weight); });
        result(row.number, j) = sum;
      }
    });
  });
  return result;
}

Vector TermRows::variances(const TermMatrix& covariance) const {
  const Index side = covariance.corner.rows();
  Vector result(count());
  parallel_blocks(count(), kRowsInTermTask, [&](Index top, Index rows) {
    for_each_row(top, top + rows, [&](const Row& row) {
      const int* at = row.places;
      const double* values = row.values;
      double sum = 0;
      for (Index b = 0; b < corner_width_;) {
        const double* cells = covariance.corner.data() + at[b];
        if (starts_run(at, b, corner_width_)) {
          Eigen::Vector4d run = Eigen::Vector4d::Zero();
          for (Index a = 0; a < b; ++a)
            run += values[a] * Eigen::Vector4d::Map(cells + at[a] * side);
          run *= 2;
          for (Index a = b; a < b + 4; ++a)
            run += values[a] * Eigen::Vector4d::Map(cells + at[a] * side);
          sum += run.dot(Eigen::Vector4d::Map(values + b));
          b += 4;
        } else {
          double own = 0;
          for (Index a = 0; a < b; ++a) own += values[a] * cells[at[a] * side];
          sum += values[b] * (2 * own + values[b] * cells[at[b] * side]);
          ++b;
        }
      }
      for_each_grouped(
          row,
          [&](Index b, Index weight) {
            for (Index a = 0; a < corner_width_; ++a)
              sum += 2 * values[a] * values[b] * covariance.border(at[a], weight);
          },
          [&](Index a, Index b, Index crossing, Index cell) {
            const Grouping::Crossing& own = grouping_.crossings[crossing];
            sum += (own.first == own.second ? 1 : 2) * values[a] * values[b] *
                   covariance.crossings[crossing](cell);
          });
      result[row.number] = sum;
    });
  });
  return result;
}

}  // namespace woodbury
