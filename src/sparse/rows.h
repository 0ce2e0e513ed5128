// The passes over the rows that a sum of terms needs. X has each row's values for the weights.
#pragma once

#include "sparse/layout.h"

namespace woodbury {

class TermRows {
 public:
  // The layout must outlive this.
  explicit TermRows(const TermLayout& layout);

  // [X, dense]' Lambda [X, dense], with Lambda the `precisions`.
  TermMatrix products(const Matrix& dense, const Vector& precisions) const;
  // columns' diag(scales) X
  Matrix gather(const Matrix& columns, const Vector& scales) const;
  // X vectors', and the diagonal of X covariance X' unless that is null.
  Moments combine(const Matrix& vectors, const TermMatrix* covariance = nullptr) const;

 private:
  // A row's values are those of the corner, and then those of each term with levels. Their places
  // are within the corner, or within the level.
  struct Row {
    Index number;
    const int* places;
    const double* values;
  };
  // A term's entries in a row: `width` for each level that the row reaches.
  struct Span {
    Index begin, end, width;
    // Its first weight, and those of a level.
    Index first, size;
  };

  template <typename Visit>
  void for_each_row(Index begin, Index end, const Visit& visit) const;
  // Calls visit(weight, value).
  template <typename Visit>
  void for_each_weight(const Row& row, const Visit& visit) const;
  // Calls visit(entry, weight) for each entry beyond the corner's.
  template <typename Visit>
  void for_each_grouped(const Row& row, const Visit& visit) const;
  // Calls visit(product, times, cell) for each pair of those, with the `cell` of the matrix, which
  // stands for so many of the whole one's.
  template <typename Cells, typename Visit>
  void for_each_pair(const Row& row, Cells& matrix, const Visit& visit) const;
  Index count() const { return layout_.rows()->count(); }

  const TermLayout& layout_;
  const Grouping& grouping_;
  Index corner_width_ = 0, width_ = 0;
  std::vector<Span> spans_;
  // The terms with levels.
  std::vector<Index> grouped_;
};

}  // namespace woodbury
