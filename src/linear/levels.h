// Standardising the columns of factors, in a coding that treats their levels alike.
#pragma once

#include "linear/summary.h"

namespace woodbury {

class LevelCoding {
 public:
  // `coding` may be absent. Its `matrix` takes some of the `count` typed `columns` to the new ones,
  // of which those in one of the `blocks` are standardised together.
  LevelCoding(const Record& coding, Index count, bool intercept);

  const std::vector<Index>& columns() const { return columns_; }
  // For each of `count` columns, the first of its block.
  std::vector<Index> owners(Index count) const;
  // The matrix, scaled so that each block's columns have a mean variance of 1.
  Matrix root(const Summary& summary) const;
  Matrix root(const Columns& all, const ConstVectorView& weights) const;

 private:
  Matrix standardised(const ColumnMoments& moments) const;

  std::vector<Index> columns_, blocks_;
  ConstMap matrix_;
  bool intercept_;
};

}  // namespace woodbury
