// A kernel of groups and linear leaves as a sum of independent effects, K = Z Z'. Each row has the
// same few nonzeros in Z: one for each feature of each term, at that row's level of the term.
#pragma once

#include "kernel/kernel.h"

namespace woodbury {

struct EffectTerm {
  Index product;
  // The input columns whose combinations are its levels.
  std::vector<Index> groups;
  // The linear leaf and its `inputs` that give the values; without one, a single value of 1.
  Index leaf = kNoParameter;
  std::vector<Index> inputs;
  // Its first nonzero in a row.
  Index first = 0;

  Index width() const { return std::max<Index>(length(inputs), 1); }
};

class Effects {
 public:
  // Numbers the effects of the levels that `inputs` have.
  Effects(const Kernel& kernel, const Matrix& inputs);
  Effects(const Kernel& kernel, const Record& stored);
  Record record() const;

  const std::vector<EffectTerm>& terms() const { return terms_; }
  Index count() const { return length(places_); }
  Index level_count(Index term) const { return levels_[term].matrix().rows(); }
  Index effect(Index term, Index level, Index part) const {
    return places_[offsets_[term] + level * terms_[term].width() + part];
  }
  void renumber(const Rows& places) { places_ = places; }

  // Both have a column for each row. Levels that are new get numbers from count() on.
  RowMatrix coordinates(const ConstView& inputs) const;
  // With each product times its weight; or their derivatives, unless `directions` is empty.
  Matrix values(const Kernel& kernel, const ConstView& inputs, const Vector& weights,
                const Matrix& directions = {}) const;

 private:
  void lay_out();
  Index width() const { return terms_.back().first + terms_.back().width(); }

  std::vector<EffectTerm> terms_;
  // For each term, its levels in order, a row each.
  std::vector<Record> levels_;
  std::vector<Index> offsets_;
  Rows places_;
};

// Z V' for a column of V for each effect, as a column for each row.
Matrix combine_effects(const RowMatrix& coordinates, const Matrix& values,
                       const ConstView& effects);
// V Z for a column of V for each row, as a column for each of `count` effects.
Matrix gather_effects(const RowMatrix& coordinates, const Matrix& values, const ConstView& rows,
                      Index count);

}  // namespace woodbury
