// How the weights of a sum of terms are numbered: first those of the terms with levels, a level
// after another, and then those of the others, which make a dense corner.
#pragma once

#include "linalg/bordered.h"
#include "linalg/product.h"
#include "solver/kernel_solver.h"
#include "sparse/grouping.h"

namespace woodbury {

// A symmetric matrix over the weights, where some row or some tie has both of a cell's. Dense
// columns may follow the corner's weights.
struct TermMatrix {
  Matrix corner;
  // The corner's rows, by the weights of the levels.
  Matrix border;
  // For each of the grouping's crossings, the blocks of its pairs side by side.
  std::vector<Matrix> crossings;

  TermMatrix& operator+=(const TermMatrix& other);
  TermMatrix& operator*=(double factor);
};

// The place of each term's first weight, and then the count of all. `levels` has each term's.
std::vector<Index> first_weights(const Terms& terms, const std::vector<Index>& levels);

enum class Towards {
  // Sums of a design's columns go this way.
  kCoordinates,
  // And the weights' means and covariances this way.
  kWeights
};

using TermPriors = std::vector<std::unique_ptr<TermPrior>>;

class TermLayout {
 public:
  // The design is for the kernel's parameters. Refuses to take more than `most_cells`. A `grouping`
  // of like forms saves finding it again.
  TermLayout(const Kernel& kernel, Forms forms, SharedRows rows, double most_cells,
             std::shared_ptr<const Grouping> grouping = nullptr);
  // Makes the design that for other parameters, where it depends on them.
  void design_for(const Vector& parameters);

  const Forms& forms() const { return forms_; }
  const Terms& terms() const { return terms_; }
  const Term& term(Index number) const { return *terms_[number]; }
  const SharedRows& rows() const { return rows_; }
  const Grouping& grouping() const { return *grouping_; }
  // It has its pattern, and no cells yet.
  const BorderedFactor& pattern() const { return pattern_; }
  // A column for each combination, unless rows have all of their one level.
  const Matrix& shares(Index term) const { return shares_[term]; }
  // The variance that the design leaves at each row, unless there is none.
  const Vector& leftover() const { return leftover_; }

  Index size() const { return firsts_.back(); }
  Index grouped_size() const { return pattern_.sparse().size(); }
  Index corner_size() const { return size() - grouped_size(); }
  // Less one for each sum that is zero.
  Index free_size() const { return size() - count_pieces(pieces_); }
  Index first(Index term) const { return firsts_[term]; }
  Index level_count(Index term) const { return grouping_->levels[term].count; }
  Index weight_count(Index term) const { return level_count(term) * terms_[term]->size(); }

  // For each term, whether its parameters are as they were `before`, if there were any.
  std::vector<bool> unmoved(const Kernel& kernel, const Vector& before) const;
  // Empty if one cannot be factorised. Of those that are `known`, each that `stays` is kept.
  TermPriors priors(const Kernel& kernel, TermPriors known, const std::vector<bool>& stays) const;

  // With so many `dense` columns.
  TermMatrix zeros(Index dense) const;
  // A term's blocks for its levels, side by side.
  ConstView own_blocks(const TermMatrix& matrix, Index term) const;
  // Without its means, from the coordinates' covariance.
  TermPosterior own_covariances(const TermMatrix& inverse, Index term,
                                const TermPrior& prior) const;

  // These two are for a vector in each row.
  Matrix times_precision(Matrix vectors, const TermPriors& priors) const;
  void transform(View vectors, const TermPriors& priors, Towards towards) const;
  // Leaves the weights of any terms that are `skipped` as they are.
  TermMatrix transformed(const TermMatrix& matrix, const TermPriors& priors, Towards towards,
                         const std::vector<bool>& skipped = {}) const;

  // Factorises the priors' precision plus some `sums` for the coordinates, without their dense
  // columns.
  bool factorise(const TermMatrix& sums, const TermPriors& priors, BorderedFactor& factor) const;
  TermMatrix inverse(const BorderedFactor& factor) const;

 private:
  // Calls visit(crossing, first weight, second weight) for each cell of each crossing in turn.
  template <typename Visit>
  void for_each_cell(const Visit& visit) const;
  // Calls visit(first place, second place, pair) for the pairs in one of a term's ties.
  template <typename Visit>
  void for_each_pair(Index term, Index tie, const Visit& visit) const;
  BorderedFactor analyse(double most_cells) const;
  // Adds a multiple of root' root to the crossings.
  void add_squares(const Matrix& root, double scale, TermMatrix& matrix) const;

  Forms forms_;
  Terms terms_;
  SharedRows rows_;
  std::shared_ptr<const Grouping> grouping_;
  std::vector<Index> firsts_;
  BorderedFactor pattern_;
  // For each cell of each crossing, its place in the sparse factor.
  std::vector<std::vector<Index>> places_;
  std::vector<Matrix> shares_;
  Vector leftover_;
  // For each weight of the levels, its sum of zero or -1. Empty if there is none.
  Rows pieces_;
};

}  // namespace woodbury
