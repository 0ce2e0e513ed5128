#include "linear/levels.h"

#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {

LevelCoding::LevelCoding(const Record& coding, Index count, bool intercept)
    : columns_(coding["columns"].positions()),
      blocks_(coding["blocks"].positions()),
      matrix_(coding["matrix"].matrix()),
      intercept_(intercept) {
  const Index size = length(columns_);
  require(length(blocks_) == size && matrix_.rows() == size && matrix_.size() == size * size,
          "the parts of a coding must agree in size");
  for (Index k = 0; k < size; ++k) {
    require(columns_[k] >= 0 && columns_[k] < count && blocks_[k] >= 0 && blocks_[k] < size,
            "a coding must refer to its own columns");
  }
}

std::vector<Index> LevelCoding::owners(Index count) const {
  const Rows all = first_rows(count);
  std::vector<Index> own(all.begin(), all.end());
  for (Index k = 0; k < length(columns_); ++k) own[columns_[k]] = columns_[blocks_[k]];
  return own;
}

Matrix LevelCoding::root(const Summary& summary) const {
  if (columns_.empty()) return {};
  return standardised(
      {product(transposed(matrix_), plain(take_rows(summary.means, columns_))),
       row_squares(product(transposed(matrix_), plain(take_rows(summary.lower, columns_)))),
       summary.weight, summary.count});
}

Matrix LevelCoding::root(const Columns& all, const ConstVectorView& weights) const {
  if (columns_.empty()) return {};
  return standardised(column_moments(
      columns_of(product(plain(to_matrix(select(all, columns_))), plain(matrix_))), weights));
}

Matrix LevelCoding::standardised(const ColumnMoments& moments) const {
  const Vector sds = moments.sds(intercept_);
  Vector totals = Vector::Zero(sds.size()), counts = totals;
  for (Index k = 0; k < sds.size(); ++k) {
    totals[blocks_[k]] += square(sds[k]);
    ++counts[blocks_[k]];
  }
  const Vector scales = (totals.array() > 0).select((counts.array() / totals.array()).sqrt(), 0);
  return matrix_ * take_rows(scales, blocks_).asDiagonal();
}

}  // namespace woodbury
