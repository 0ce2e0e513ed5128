#include "linalg/sparse.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/sparse_pattern.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Each task copies the panels, so there are few, and an even number.
Index vectors_in_task(Index count) {
  constexpr Index kLeast = 16;
  constexpr Index kMost = 96;
  return std::max(kLeast, block_count(count, 2 * block_count(count + 1, 2 * kMost)));
}

}  // namespace

SparseFactor::SparseFactor(const Ties& ties, const SparseOrder& order, double most_cells)
    : size_(length(order.places)), starts_{0} {
  auto end = order.ends.begin();
  const int sparse = order.ends.size() > 1 ? order.ends[order.ends.size() - 2] : 0;
  // The factor, its inverse, and the two squares that inverting takes.
  double cells = 4 * square(static_cast<double>(size_ - sparse));
  for_each_pattern(renumbered(ties, order.places), size_, [&](const Rows& own) {
    if (own[0] >= sparse) return false;
    if (own[0] + 1 < *end) return true;
    ++end;
    const auto width = static_cast<double>(own[0] + 1 - head());
    const double added = width * (static_cast<double>(own.size()) + (width - 1) / 2);
    cells += 2.5 * added;
    if (cells > most_cells ||
        static_cast<double>(rows_.size()) + added > std::numeric_limits<int>::max())
      throw Refusal("sparse_fill", Record::list({{"cells", cells}}));
    for (auto j = static_cast<int>(head()); j <= own[0]; ++j) {
      for (int row = j; row < own[0]; ++row) rows_.push_back(row);
      rows_.insert(rows_.end(), own.begin(), own.end());
      starts_.push_back(static_cast<int>(length(rows_)));
    }
    return true;
  });
  if (cells > most_cells) throw Refusal("sparse_fill", Record::list({{"cells", cells}}));
}

SparseFactor::SparseFactor(const Record& stored)
    : size_(stored["size"].count()),
      starts_(stored["starts"].integers()),
      rows_(stored["rows"].integers()),
      cells_(stored["cells"]) {
  bool holds = !starts_.empty() && starts_[0] == 0 && starts_.back() == length(rows_) &&
               tail() >= 0 && cells_.vector().size() == cell_count() &&
               std::is_sorted(starts_.begin(), starts_.end());
  for (Index j = 0; holds && j < head(); ++j) {
    holds = starts_[j] < starts_[j + 1] && rows_[starts_[j]] == j;
    for (Index a = starts_[j] + 1; holds && a < starts_[j + 1]; ++a)
      holds = rows_[a] > rows_[a - 1] && rows_[a] < size_;
  }
  require(holds, "the parts of a sparse factor must agree");
}

Record SparseFactor::record() const {
  return Record::list(
      {{"size", static_cast<int>(size_)}, {"starts", starts_}, {"rows", rows_}, {"cells", cells_}});
}

template <typename Visit>
void SparseFactor::for_each_pair(Index j, const Visit& visit) const {
  if (j % kColumnsForPoll == 0 || starts_[j + 1] - starts_[j] > kColumnsForPoll) poll();
  for (Index a = starts_[j] + 1; a < starts_[j + 1]; ++a) {
    const Index column = rows_[a];
    Index at = column < head() ? starts_[column] : place(column, column) - column;
    for (Index b = a; b < starts_[j + 1]; ++b) {
      while (column < head() && rows_[at] < rows_[b]) ++at;
      visit(a, b, column < head() ? at : at + rows_[b]);
    }
  }
}

bool SparseFactor::joins_next(Index j) const {
  const Index height = starts_[j + 1] - starts_[j];
  return j + 1 < head() && height > 1 && rows_[starts_[j] + 1] == j + 1 &&
         starts_[j + 2] - starts_[j + 1] == height - 1;
}

template <typename Visit>
bool SparseFactor::for_each_run(bool is_forward, const Visit& visit) const {
  for (Index done = 0; done < head();) {
    Index first = is_forward ? done : head() - 1 - done, last = first;
    while (is_forward && joins_next(last)) ++last;
    while (!is_forward && first > 0 && joins_next(first - 1)) --first;
    const auto width = static_cast<double>(last + 1 - first);
    const double height = starts_[last + 1] - starts_[last] - 1;
    if (!visit(first, last + 1 - first,
               panel_operations(width, height) < column_operations(width, height)))
      return false;
    done += last + 1 - first;
  }
  return true;
}

Matrix SparseFactor::panel_of(const ConstVectorView& cells, Index first, Index width) const {
  poll();
  const Index height = starts_[first + 1] - starts_[first];
  Matrix panel = Matrix::Zero(height, width);
  for (Index k = 0; k < width; ++k)
    panel.col(k).tail(height - k) = cells.segment(starts_[first + k], height - k);
  return panel;
}

void SparseFactor::store_panel(const Matrix& panel, Index first, Vector& cells) const {
  for (Index k = 0; k < panel.cols(); ++k)
    cells.segment(starts_[first + k], panel.rows() - k) = panel.col(k).tail(panel.rows() - k);
}

bool SparseFactor::eliminate_panel(Index first, Index width, Vector& cells) const {
  Matrix panel = panel_of(cells, first, width);
  auto below = panel.bottomRows(panel.rows() - width);
  if (!cholesky(panel.topRows(width))) return false;
  solve_rows(below, panel.topRows(width));
  store_panel(panel, first, cells);
  Matrix update(below.rows(), below.rows());
  set_product(update, plain(below), transposed(below), 1, Shape::kLower);
  const Index last = first + width - 1, top = starts_[last] + 1;
  for_each_pair(last, [&](Index a, Index b, Index at) { cells[at] -= update(b - top, a - top); });
  return true;
}

void SparseFactor::invert_panel(Index first, Index width, Vector& inverse) const {
  Matrix panel = panel_of(cells_.vector(), first, width);
  const Index height = panel.rows() - width, last = first + width - 1, top = starts_[last] + 1;
  Matrix known(height, height);
  for_each_pair(last, [&](Index a, Index b, Index at) { known(b - top, a - top) = inverse[at]; });
  mirror_lower(known);
  const Matrix root = inverse_root(panel.topRows(width));
  const Matrix slopes = product(plain(panel.bottomRows(height)), transposed(root));
  set_product(panel.bottomRows(height), plain(known), plain(slopes), -1);
  set_product(panel.topRows(width), plain(root), transposed(root));
  add_product(panel.topRows(width), transposed(slopes), plain(panel.bottomRows(height)), -1);
  store_panel(panel, first, inverse);
}

bool SparseFactor::factorise(Vector cells) {
  cells_ = {};
  const auto eliminate = [&](Index first, Index width, bool is_panel) {
    if (is_panel) return eliminate_panel(first, width, cells);
    for (Index j = first; j < first + width; ++j) {
      if (!(cells[starts_[j]] > 0)) return false;
      const double root = std::sqrt(cells[starts_[j]]);
      for (Index a = starts_[j]; a < starts_[j + 1]; ++a) cells[a] /= root;
      for_each_pair(j, [&](Index a, Index b, Index at) { cells[at] -= cells[a] * cells[b]; });
    }
    return true;
  };
  if (!for_each_run(true, eliminate)) return false;
  Eigen::Map<Matrix> dense(cells.data() + length(rows_), tail(), tail());
  if (!extend_cholesky(dense, 0)) return false;
  cells_ = std::move(cells);
  return true;
}

double SparseFactor::operations() const {
  double sum = std::pow(static_cast<double>(tail()), 3);
  for_each_run(true, [&](Index first, Index width, bool /*is_panel*/) {
    const Index height = starts_[first + 1] - starts_[first] - width;
    sum += run_operations(static_cast<double>(width), static_cast<double>(height));
    return true;
  });
  return sum;
}

double SparseFactor::log_determinant() const {
  const ConstVectorMap cells = cells_.vector();
  double sum = woodbury::log_determinant(tail_factor());
  for (Index j = 0; j < head(); ++j) sum += 2 * std::log(cells[starts_[j]]);
  return sum;
}

void SparseFactor::solve_forward(View vectors) const {
  const ConstVectorMap cells = cells_.vector();
  parallel_blocks(vectors.rows(), vectors_in_task(vectors.rows()), [&](Index top, Index count) {
    auto own = vectors.middleRows(top, count);
    for_each_run(true, [&](Index first, Index width, bool is_panel) {
      if (is_panel) {
        const Matrix panel = panel_of(cells, first, width);
        solve_rows(own.middleCols(first, width), panel.topRows(width));
        const Matrix update = product(plain(own.middleCols(first, width)),
                                      transposed(panel.bottomRows(panel.rows() - width)));
        for (Index a = 0; a < update.cols(); ++a)
          own.col(rows_[starts_[first] + width + a]) -= update.col(a);
      }
      for (Index j = first; j < first + width && !is_panel; ++j) {
        if (j % kColumnsForPoll == 0) poll();
        own.col(j) /= cells[starts_[j]];
        for (Index a = starts_[j] + 1; a < starts_[j + 1]; ++a)
          add_scaled(&own(0, rows_[a]), -cells[a], &own(0, j), count);
      }
      return true;
    });
  });
  solve_rows(vectors.rightCols(tail()), tail_factor());
}

void SparseFactor::solve_backward(View vectors) const {
  const ConstVectorMap cells = cells_.vector();
  parallel_blocks(vectors.rows(), vectors_in_task(vectors.rows()), [&](Index top, Index count) {
    auto own = vectors.middleRows(top, count);
    solve_rows_backward(own.rightCols(tail()), tail_factor());
    for_each_run(false, [&](Index first, Index width, bool is_panel) {
      if (is_panel) {
        const Matrix panel = panel_of(cells, first, width);
        Matrix later(count, panel.rows() - width);
        for (Index a = 0; a < later.cols(); ++a)
          later.col(a) = own.col(rows_[starts_[first] + width + a]);
        add_product(own.middleCols(first, width), plain(later),
                    plain(panel.bottomRows(later.cols())), -1);
        solve_rows_backward(own.middleCols(first, width), panel.topRows(width));
      }
      for (Index j = first + width - 1; j >= first && !is_panel; --j) {
        if (j % kColumnsForPoll == 0) poll();
        for (Index a = starts_[j] + 1; a < starts_[j + 1]; ++a)
          add_scaled(&own(0, j), -cells[a], &own(0, rows_[a]), count);
        own.col(j) /= cells[starts_[j]];
      }
      return true;
    });
  });
}

void SparseFactor::reach_from(int column, Rows& reached) const {
  const Index known = length(reached);
  while (column < head() && !std::binary_search(reached.begin(), reached.begin() + known, column)) {
    reached.push_back(column);
    if (starts_[column + 1] - starts_[column] == 1) break;
    column = rows_[starts_[column] + 1];
  }
  if (known > 0 && length(reached) > known && reached[known] < reached[known - 1])
    std::sort(reached.begin(), reached.end());
}

double SparseFactor::solve_operations() const {
  // Each cell is looked for among those reached.
  constexpr double kForReachedCell = 200;
  Vector cells = Vector::Zero(head() + 1);
  for (Index j = head() - 1; j >= 0; --j) {
    const Index count = starts_[j + 1] - starts_[j];
    const Index next = count > 1 ? std::min<Index>(rows_[starts_[j] + 1], head()) : head();
    cells[j] = static_cast<double>(count) + cells[next];
  }
  return kForReachedCell * cells.mean() + square(static_cast<double>(tail()));
}

double SparseFactor::form_within(const int* coordinates, const ConstVectorView& values,
                                 const Vector& inverse) const {
  double sum = 0;
  for (Index a = 0; a < values.size(); ++a) {
    for (Index b = 0; b <= a && coordinates[a] >= 0 && coordinates[a] < size_; ++b) {
      const auto [column, row] = std::minmax(coordinates[a], coordinates[b]);
      if (column < 0 || row >= size_) continue;
      const Index at = place(row, column);
      if (column < head() && (at == starts_[column + 1] || rows_[at] != row)) return kNaN;
      sum += (a == b ? 1 : 2) * values[a] * values[b] * inverse[at];
    }
  }
  return sum;
}

// A sparse vector's solve reaches only the columns that its coordinates lead to.
Vector SparseFactor::quadratic_forms(const RowMatrix& coordinates, const Matrix& values,
                                     const Vector& inverse) const {
  constexpr Index kVectorsTogether = 192;
  const ConstVectorMap cells = cells_.vector();
  Vector result = Vector::Zero(values.cols());
  parallel_blocks(values.cols(), kVectorsTogether, [&](Index first, Index count) {
    Matrix dense = Matrix::Zero(count, tail());
    Rows reached, unknown;
    std::vector<double> solved;
    for (Index k = 0; k < count; ++k) {
      const auto own = coordinates.col(first + k);
      const double known =
          inverse.size() > 0 ? form_within(own.data(), values.col(first + k), inverse) : kNaN;
      if (!std::isnan(known)) {
        result[first + k] = known;
        continue;
      }
      const Index line = length(unknown);
      unknown.push_back(static_cast<int>(first + k));
      reached.clear();
      for (Index a = 0; a < own.size(); ++a) {
        if (own[a] >= 0) reach_from(own[a], reached);
      }
      solved.assign(reached.size(), 0);
      const auto add = [&](int row, double value, Rows::iterator& near) {
        if (row < head() && (near == reached.end() || *near != row)) {
          near = std::lower_bound(near, reached.end(), row);
          require(near != reached.end(), "the parts of a sparse factor must agree");
        }
        (row < head() ? solved[near++ - reached.begin()] : dense(line, row - head())) += value;
      };
      for (Index a = 0; a < own.size(); ++a) {
        auto near = reached.begin();
        if (own[a] >= 0 && own[a] < size_) add(own[a], values(a, first + k), near);
      }
      for (Index place = 0; place < length(reached); ++place) {
        const Index j = reached[place];
        const double value = solved[place] / cells[starts_[j]];
        result[first + k] += square(value);
        auto near = reached.begin() + place + 1;
        for (Index a = starts_[j] + 1; a < starts_[j + 1]; ++a)
          add(rows_[a], -cells[a] * value, near);
      }
    }
    solve_rows(dense.topRows(length(unknown)), tail_factor());
    const Vector squares = row_squares(dense.topRows(length(unknown)));
    for (Index line = 0; line < squares.size(); ++line) result[unknown[line]] += squares[line];
  });
  return result;
}

Vector SparseFactor::selected_inverse() const {
  const ConstVectorMap cells = cells_.vector();
  Vector inverse = Vector::Zero(cells.size());
  inverse.tail(tail() * tail()) = cells_of(inverse_from_cholesky(tail_factor()));
  for_each_run(false, [&](Index first, Index width, bool is_panel) {
    if (is_panel) invert_panel(first, width, inverse);
    for (Index j = first + width - 1; j >= first && !is_panel; --j) {
      const double scale = 1 / cells[starts_[j]];
      for_each_pair(j, [&](Index a, Index b, Index at) {
        inverse[a] -= inverse[at] * cells[b] * scale;
        if (b != a) inverse[b] -= inverse[at] * cells[a] * scale;
      });
      double own = scale;
      for (Index a = starts_[j] + 1; a < starts_[j + 1]; ++a) own -= cells[a] * inverse[a];
      inverse[starts_[j]] = own * scale;
    }
    return true;
  });
  return inverse;
}

}  // namespace woodbury
