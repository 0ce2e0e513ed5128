// How the weights of a sum of terms are numbered: first those of the terms with groups, a level
// after another, and then those of the others, which make a dense corner.
#pragma once

#include "linalg/bordered.h"
#include "linalg/product.h"
#include "solver/grouping.h"
#include "solver/kernel_solver.h"

namespace woodbury {

// A symmetric matrix over the weights, where some row has both of a cell's. Dense columns may
// follow the corner's weights.
struct TermMatrix {
  Matrix corner;
  // The corner's rows, by the weights of the groups.
  Matrix border;
  // For each of the grouping's crossings, the blocks of its pairs side by side.
  std::vector<Matrix> crossings;

  TermMatrix& operator+=(const TermMatrix& other);
  TermMatrix& operator*=(double factor);
};

// What a pass costs apart from the sparse factor, in a dense product's operations and in doubles.
struct TermCost {
  double operations = 0;
  // For each row, where the pass has to read them.
  double row_operations = 0;
  double cells = 0;
};

TermCost term_cost(const std::vector<Term>& terms, const Grouping& grouping);

// Multiplies each run of as many columns as `right` has rows by it.
void times_each(View blocks, const Factor& right);

// The place of each term's first weight, and then the count of all. `levels` has each term's.
std::vector<Index> first_weights(const std::vector<Term>& terms, const std::vector<Index>& levels);

enum class Towards {
  // Sums of a design's columns go this way.
  kWhitened,
  // And the weights' means and covariances this way.
  kWeights
};

class TermLayout {
 public:
  // Refuses to take more than `most_cells`. A `grouping` of like forms saves finding it again.
  TermLayout(const Kernel& kernel, Forms forms, SharedRows rows, double most_cells,
             std::shared_ptr<const Grouping> grouping = nullptr);

  const Forms& forms() const { return forms_; }
  const std::vector<Term>& terms() const { return terms_; }
  const SharedRows& rows() const { return rows_; }
  const Grouping& grouping() const { return *grouping_; }
  // It has its pattern, and no cells yet.
  const BorderedFactor& pattern() const { return pattern_; }

  Index size() const { return firsts_.back(); }
  Index grouped_size() const { return pattern_.sparse().size(); }
  Index corner_size() const { return size() - grouped_size(); }
  Index first(Index term) const { return firsts_[term]; }
  Index level_count(Index term) const { return levels_[term]; }
  Index weight_count(Index term) const { return levels_[term] * terms_[term].size(); }

  // Empty if one cannot be factorised.
  std::vector<TermPrior> priors(const Vector& parameters) const;
  // With so many `dense` columns.
  TermMatrix zeros(Index dense) const;
  // A term's blocks for its levels, side by side.
  ConstView own_blocks(const TermMatrix& matrix, Index term) const;

  // The first is for a vector in each row.
  void transform(View vectors, const std::vector<TermPrior>& priors, Towards towards) const;
  TermMatrix transformed(const TermMatrix& matrix, const std::vector<TermPrior>& priors,
                         Towards towards) const;

  // Factorises the identity plus a `whitened` matrix, without its dense columns.
  bool factorise(const TermMatrix& whitened, BorderedFactor& factor) const;
  TermMatrix inverse(const BorderedFactor& factor) const;

 private:
  const Term& factor_term(Index factor) const { return terms_[grouping_->factors[factor].term]; }
  Index first_of_level(Index factor, Index level) const {
    return first(grouping_->factors[factor].term) + level * factor_term(factor).size();
  }
  BorderedFactor analyse(double most_cells) const;

  Forms forms_;
  std::vector<Term> terms_;
  SharedRows rows_;
  std::shared_ptr<const Grouping> grouping_;
  std::vector<Index> levels_, firsts_;
  BorderedFactor pattern_;
  std::vector<TermBasis> bases_;
  // For each cell of each crossing, its place in the sparse factor.
  std::vector<std::vector<Index>> places_;
};

}  // namespace woodbury
