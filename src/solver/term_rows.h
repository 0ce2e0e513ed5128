// The passes over the rows that a sum of terms needs. X has each row's values for the weights.
#pragma once

#include "solver/term_layout.h"

namespace woodbury {

class TermRows {
 public:
  // The layout must outlive this.
  explicit TermRows(const TermLayout& layout);

  // [X, dense]' Lambda [X, dense], with Lambda the `precisions`.
  TermMatrix products(const Matrix& dense, const Vector& precisions) const;
  // columns' X, and X vectors'.
  Matrix gather(const Matrix& columns) const;
  Matrix combine(const Matrix& vectors) const;
  // The diagonal of X covariance X'.
  Vector variances(const TermMatrix& covariance) const;

 private:
  // A row's values are those of the corner, and then those of each factor. Their places are within
  // the corner, or within the level.
  struct Row {
    Index number;
    const int* places;
    const double* values;
  };
  struct Span {
    Index begin, end;
    // The first weight of the factor, and those of a level.
    Index first, size;
  };

  template <typename Visit>
  void for_each_row(Index begin, Index end, const Visit& visit) const;
  // Calls visit(weight, value).
  template <typename Visit>
  void for_each_weight(const Row& row, const Visit& visit) const;
  // Calls visit(first entry, weight) for each of the factors' entries, and visit(first entry,
  // second entry, crossing, cell) for each pair of them.
  template <typename Border, typename Cell>
  void for_each_grouped(const Row& row, const Border& border, const Cell& cell) const;
  Index count() const { return layout_.rows()->count(); }

  const TermLayout& layout_;
  const Grouping& grouping_;
  // Each term's first entry in a row.
  std::vector<Index> entries_;
  Index corner_width_ = 0, width_ = 0;
  std::vector<Span> spans_;
};

}  // namespace woodbury
