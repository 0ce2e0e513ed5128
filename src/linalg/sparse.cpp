#include "linalg/sparse.h"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <map>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The dense routines are some fifty times faster for each cell, so they take over once a column has
// this share of the rows below it. Work goes by the square of that share.
constexpr double kDenseShare = 0.15;
constexpr Index kColumnsForPoll = 256;

Rows inverse_of(const int* order, Index size) {
  Rows places(size);
  for (int place = 0; place < size; ++place) places[order[place]] = place;
  return places;
}

// The minimum degree order takes time quadratic in a coordinate's neighbours. So those in many
// cliques are kept out of it, and follow in the order of their counts, much as it would put them.
Rows minimum_degree_places(const RowMatrix& cliques, Index size) {
  constexpr double kMostCliques = 100;
  Vector counts = Vector::Zero(size);
  for (Index cell = 0; cell < cliques.size(); ++cell) ++counts[cliques(cell)];
  counts = (counts.array() > kMostCliques).select(counts, 0);
  std::vector<Eigen::Triplet<float>> entries;
  entries.reserve(size + cliques.size());
  for (int j = 0; j < size; ++j) entries.emplace_back(j, j, 1);
  for (Index number = 0; number < cliques.cols(); ++number) {
    for (Index a = 0; a < cliques.rows(); ++a) {
      for (Index b = 0; b < a; ++b) {
        const int row = cliques(a, number), column = cliques(b, number);
        if (counts[row] + counts[column] == 0) entries.emplace_back(row, column, 1);
      }
    }
  }
  Eigen::SparseMatrix<float> pattern(size, size);
  pattern.setFromTriplets(entries.begin(), entries.end());
  poll();
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, int> order;
  Eigen::AMDOrdering<int>()(pattern, order);
  int* first = order.indices().data();
  std::stable_sort(first, first + size, [&](int a, int b) { return counts[a] < counts[b]; });
  return inverse_of(first, size);
}

// Calls visit(rows) with each column's rows in the factor, until it returns false. Eliminating a
// column passes the rest of its rows on to the first of them.
template <typename Visit>
void for_each_pattern(const RowMatrix& cliques, Index size, const Visit& visit) {
  std::vector<Rows> pending(size);
  for (Index number = 0; number < cliques.cols(); ++number) {
    const int* clique = cliques.col(number).data();
    Rows& first = pending[cliques.col(number).minCoeff()];
    first.insert(first.end(), clique, clique + cliques.rows());
  }
  for (int j = 0; j < size; ++j) {
    Rows own = std::move(pending[j]);
    if (j % kColumnsForPoll == 0 || length(own) > kColumnsForPoll) poll();
    own.push_back(j);
    if (!std::is_sorted(own.begin(), own.end() - 1)) std::sort(own.begin(), own.end() - 1);
    std::rotate(own.begin(), own.end() - 1, own.end());
    own.erase(std::unique(own.begin(), own.end()), own.end());
    if (!visit(own)) return;
    if (own.size() > 1) pending[own[1]].insert(pending[own[1]].end(), own.begin() + 1, own.end());
  }
}

}  // namespace

// Long columns, and those that depend on them, then go last. That changes no column's length.
Rows fill_reducing_places(const RowMatrix& cliques, Index size) {
  Rows places = minimum_degree_places(cliques, size);
  Vector longest = Vector::Zero(size);
  for_each_pattern(renumbered(cliques, places), size, [&](const Rows& rows) {
    longest[rows[0]] = std::max(longest[rows[0]], static_cast<double>(rows.size()));
    if (rows.size() > 1) longest[rows[1]] = std::max(longest[rows[1]], longest[rows[0]]);
    return true;
  });
  const Rows later = inverse_of(order_by(longest).data(), size);
  for (int& place : places) place = later[place];
  return places;
}

SparseFactor::SparseFactor(const RowMatrix& cliques, Index size, double most_cells)
    : size_(size), starts_{0} {
  for_each_pattern(cliques, size, [this](const Rows& own) {
    const bool is_full = length(rows_) + length(own) > std::numeric_limits<int>::max();
    if (is_full || static_cast<double>(own.size()) > kDenseShare * static_cast<double>(tail()))
      return false;
    rows_.insert(rows_.end(), own.begin(), own.end());
    starts_.push_back(static_cast<int>(length(rows_)));
    return true;
  });
  // The factor, its inverse, and the two squares that inverting takes.
  const double cells =
      2.5 * static_cast<double>(rows_.size()) + 4 * square(static_cast<double>(tail()));
  if (cells > most_cells) throw Refusal("sparse_fill", Record::list({{"cells", cells}}));
}

SparseFactor::SparseFactor(const Record& stored)
    : size_(stored["size"].count()),
      starts_(stored["starts"].integers()),
      rows_(stored["rows"].integers()),
      cells_(stored["cells"]) {
  bool holds = !starts_.empty() && starts_[0] == 0 && starts_.back() == length(rows_) &&
               tail() >= 0 && cells_.vector().size() == length(rows_) + tail() * tail() &&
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

bool SparseFactor::factorise(const RowMatrix& cliques, const Matrix& values,
                             const Vector& weights) {
  cells_ = {};
  Vector cells = Vector::Zero(length(rows_) + tail() * tail());
  for (Index j = 0; j < size_; ++j) cells[place(j, j)] = 1;
  for (Index number = 0; number < cliques.cols(); ++number) {
    for (Index a = 0; a < cliques.rows(); ++a) {
      const double own = weights[number] * values(a, number);
      for (Index b = 0; b <= a; ++b)
        cells[place(cliques(a, number), cliques(b, number))] += own * values(b, number);
    }
  }
  for (Index j = 0; j < head(); ++j) {
    if (!(cells[starts_[j]] > 0)) return false;
    const double root = std::sqrt(cells[starts_[j]]);
    for (Index a = starts_[j]; a < starts_[j + 1]; ++a) cells[a] /= root;
    for_each_pair(j, [&](Index a, Index b, Index at) { cells[at] -= cells[a] * cells[b]; });
  }
  Eigen::Map<Matrix> dense(cells.data() + length(rows_), tail(), tail());
  if (!extend_cholesky(dense, 0)) return false;
  cells_ = std::move(cells);
  return true;
}

double SparseFactor::log_determinant() const {
  const ConstVectorMap cells = cells_.vector();
  double sum = woodbury::log_determinant(tail_factor());
  for (Index j = 0; j < head(); ++j) sum += 2 * std::log(cells[starts_[j]]);
  return sum;
}

void SparseFactor::solve_forward(View vectors) const {
  const ConstVectorMap cells = cells_.vector();
  for (Index j = 0; j < head(); ++j) {
    if (j % kColumnsForPoll == 0) poll();
    vectors.col(j) /= cells[starts_[j]];
    for (Index a = starts_[j] + 1; a < starts_[j + 1]; ++a) {
      for (Index k = 0; k < vectors.rows(); ++k) vectors(k, rows_[a]) -= cells[a] * vectors(k, j);
    }
  }
  solve_rows(vectors.rightCols(tail()), tail_factor());
}

void SparseFactor::solve_backward(View vectors) const {
  const ConstVectorMap cells = cells_.vector();
  for (Index k = 0; k < vectors.rows(); ++k) {
    poll();
    Vector own = vectors.row(k).tail(tail());
    woodbury::solve_backward(tail_factor(), own);
    vectors.row(k).tail(tail()) = own;
  }
  for (Index j = head() - 1; j >= 0; --j) {
    for (Index a = starts_[j] + 1; a < starts_[j + 1]; ++a) {
      for (Index k = 0; k < vectors.rows(); ++k) vectors(k, j) -= cells[a] * vectors(k, rows_[a]);
    }
    vectors.col(j) /= cells[starts_[j]];
  }
}

// A sparse vector's solve reaches only the columns that its coordinates lead to.
Vector SparseFactor::quadratic_forms(const RowMatrix& coordinates, const Matrix& values) const {
  constexpr Index kVectorsTogether = 192;
  const ConstVectorMap cells = cells_.vector();
  Vector result = Vector::Zero(values.cols());
  parallel_blocks(values.cols(), kVectorsTogether, [&](Index first, Index count) {
    Matrix dense = Matrix::Zero(count, tail());
    std::map<Index, double> reached;
    for (Index k = 0; k < count; ++k) {
      const auto add = [&](Index row, double value) {
        (row < head() ? reached[row] : dense(k, row - head())) += value;
      };
      for (Index a = 0; a < values.rows(); ++a) {
        if (coordinates(a, first + k) < size_) add(coordinates(a, first + k), values(a, first + k));
      }
      for (; !reached.empty(); reached.erase(reached.begin())) {
        const Index j = reached.begin()->first;
        const double solved = reached.begin()->second / cells[starts_[j]];
        result[first + k] += square(solved);
        for (Index a = starts_[j] + 1; a < starts_[j + 1]; ++a) add(rows_[a], -cells[a] * solved);
      }
    }
    solve_rows(dense, tail_factor());
    result.segment(first, count) += row_squares(dense);
  });
  return result;
}

Vector SparseFactor::selected_inverse() const {
  const ConstVectorMap cells = cells_.vector();
  Vector inverse = Vector::Zero(cells.size());
  inverse.tail(tail() * tail()) = cells_of(inverse_from_cholesky(tail_factor()));
  for (Index j = head() - 1; j >= 0; --j) {
    const double pivot = cells[starts_[j]];
    for_each_pair(j, [&](Index a, Index b, Index at) {
      inverse[a] -= inverse[at] * cells[b] / pivot;
      if (b != a) inverse[b] -= inverse[at] * cells[a] / pivot;
    });
    double own = 1 / pivot;
    for (Index a = starts_[j] + 1; a < starts_[j + 1]; ++a) own -= cells[a] * inverse[a];
    inverse[starts_[j]] = own / pivot;
  }
  return inverse;
}

}  // namespace woodbury
