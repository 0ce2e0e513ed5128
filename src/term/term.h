// A term as the sparse latent solver sees it, whatever its form: f(x) = design(x) * weights, plus a
// leftover that the rows say next to nothing about. The design does not move with the
// hyperparameters, so sums over the rows serve a whole climb.
//
// Weights come in levels of equal size. A term has one level, which is part of the solver's dense
// corner, or many, of which each row reaches a few.
#pragma once

#include <memory>

#include "predict/predictor.h"
#include "term/form.h"

namespace woodbury {

// What a term's cost follows from, before anything large is made.
struct TermShape {
  // A level's weights, which may be far too many to use; and those of them that a row has.
  Index size = 1, width = 1;
  // The levels that a row has, or 0 for a term in the corner.
  Index reach = 0;
  // Of the prior and its gradient, in a dense product's operations and in doubles.
  double operations = 0, cells = 0;
  // A guess at the operations that the prior's own ties add to the sparse factor.
  double fill = 0;
};

// Lists of levels are padded with -1.
struct TermLevels {
  Index count = 1;
  // A column for each row.
  RowMatrix of_rows{};
  // A column for each of the prior's contrasts, or none if the levels are independent.
  RowMatrix ties{};
  // What a prediction finds the levels by.
  Matrix keys{};
  // Unless it is empty: for each level, which of some sums of zero it is in, or -1.
  Rows pieces{};
};

// Both are empty where a row has all of its one level.
struct LevelShares {
  // For each cell of TermLevels::of_rows.
  Matrix shares;
  // The variance that those leave at each row, which counts as noise there.
  Vector leftover;
};

// Of one term's coordinates. The last two have a row for each response, and for each flat column.
struct TermPosterior {
  // The sum of the covariances of the levels, or else of their contrasts with those signs.
  Matrix covariance;
  // A column for each tie: the covariance times its contrast and sign, at each of its levels,
  // summed over a level's coordinates.
  Matrix by_ties;
  Matrix means, flat_effects;
};

// At some hyperparameters. A level's weights are root' v. The precision of each coordinate of v
// between the levels is the sum of c c' over the `contrasts` c, times their `signs` if they have
// any; or else the identity.
class TermPrior {
 public:
  virtual ~TermPrior() = default;

  // Adds the term's part of the evidence's `gradient`. With S the coordinates' prior covariance,
  // the `moves` get dS S^-1 times the sum of the means, a row for each parameter.
  virtual void differentiate(const TermPosterior& posterior, Vector& gradient,
                             View moves) const = 0;
  // What Term::view() reads. Turns rows of `means` into what TermView::values() multiply.
  virtual Record store(View means) const = 0;

  double sign(Index tie) const { return signs.size() > 0 ? signs[tie] : 1; }

  Matrix root, contrasts;
  Vector signs;
  // Of the precision.
  double log_determinant = 0;
};

// A fitted term at some targets.
class TermView {
 public:
  virtual ~TermView() = default;

  // For a run of the targets, a row each, with a level's size of columns for each level reached.
  virtual void values(Index top, View result) const = 0;
  // Makes those the values for the coordinates.
  virtual void whiten(View values) const = 0;
  virtual Vector leftover_variances(Index top, const ConstView& whitened) const = 0;
  // Visits sets of targets whose leftovers are independent of the other sets'.
  using LeftoverVisitor = std::function<void(const Rows& targets, const JointSpread& leftover)>;
  virtual void for_each_leftover(const LeftoverVisitor& visit) const = 0;

  // A column for each target, unless the term is in the corner. New levels follow the fitted ones.
  RowMatrix levels;
  bool has_leftover = true;
};

class Term {
 public:
  Term(Kernel kernel, Index product) : kernel_(std::move(kernel)), product_(product) {}
  virtual ~Term() = default;

  const Kernel& kernel() const { return kernel_; }
  // The place of its product in the whole kernel, and of its form.
  Index product() const { return product_; }
  const TermShape& shape() const { return shape_; }
  Index size() const { return shape_.size; }
  bool has_levels() const { return shape_.reach > 0; }

  // The input columns that decide a row's levels.
  virtual std::vector<Index> key_columns() const = 0;
  virtual TermLevels find_levels(const Matrix& inputs) const = 0;
  virtual LevelShares share_out(const Matrix& /*inputs*/, const TermLevels& /*levels*/,
                                const Vector& /*parameters*/) const {
    return {};
  }
  // Unless it has shares: sets a column of places within a level, and of values, for each row from
  // `top`. Places start at `shift`, and increase.
  virtual void locate(const Matrix& /*inputs*/, Index /*top*/, int /*shift*/,
                      Eigen::Ref<RowMatrix> /*places*/, View /*values*/) const {}

  // Null if the covariance cannot be factorised. The `levels` must outlive it.
  virtual std::unique_ptr<TermPrior> prior(const Vector& parameters,
                                           const TermLevels& levels) const = 0;

  // From what its prior `stored`. The request has one product.
  virtual Index count_levels(const Record& stored) const = 0;
  virtual std::unique_ptr<TermView> view(const Record& stored, TargetRequest request) const = 0;

 protected:
  TermShape shape_;

 private:
  Kernel kernel_;
  Index product_;
};

using Terms = std::vector<std::shared_ptr<const Term>>;

// A form gives several terms where its linear leaf has factors, which act as groups.
Terms make_terms(const Kernel& kernel, const Forms& forms);
void add_terms(const Kernel& kernel, Index product, const Form& form, Terms& terms);

}  // namespace woodbury
