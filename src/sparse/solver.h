// The sparse latent solver: the posterior of any sum of terms, whatever their forms. With Z the
// rows' values for the terms' coordinates, Q the precision of those and Lambda that of the noise,
// it factorises Q + Z' Lambda Z (Bates, Maechler, Bolker and Walker 2015; Rue and Held 2005). That
// needs only sums over the rows, so once it has those, a pass costs the same however many rows
// there are.
#pragma once

#include <optional>

#include "sparse/sums.h"

namespace woodbury {

using SharedLayout = std::shared_ptr<const TermLayout>;
using SharedSums = std::shared_ptr<const TermSums>;

class TermSolver final : public KernelSolver {
 public:
  // Of the rows' sites, and of any `earlier` sums.
  TermSolver(Kernel kernel, SharedLayout layout, std::optional<TermSums> earlier = std::nullopt);
  // Of `held` sums. It reads only the sites' common scale.
  TermSolver(Kernel kernel, SharedLayout layout, SharedSums held);

  // The sum of the forms is a process in its own right, but held sums have no cavities.
  bool is_exact() const override { return !is_held_; }
  double condition(const Sites& sites) override;
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override;
  Moments leave_out(const Sites& sites) const override;
  Record posterior() override;

  // It need not sum the sites again that these are of.
  void know(SharedSums sums) { sums_ = std::move(sums); }
  const SharedSums& sums() const { return sums_; }

  // Follows condition(). Each row's residual times its precision.
  Matrix weighted_residuals() const;

 private:
  // What the information needs of the noise's directions c, each a column over the rows.
  struct NoiseChanges {
    Vector gradient;
    // c' Lambda Z, c' Lambda times the flat columns, and c' Lambda c.
    Matrix with_weights, with_flat, squares;
  };

  // Whether they differ from the last.
  bool read_sites(const Sites& sites);
  TermMatrix whitened_sums();
  double solve();
  Matrix left_by_rows(const Matrix& solved) const;
  Index columns() const { return effects_.rows(); }
  const TermMatrix& inverse() const;
  // The flat columns times `restoring_`, and then the response, less what is fitted of each. With a
  // `covariance` of the weights, the variances of the fitted values too.
  Moments residuals(const TermMatrix* covariance) const;
  ResponsePrecision row_precision() const;
  // Both add their part of the gradient, and of the `moves` that each parameter gives the
  // coordinates or the coefficients. They return their degrees of freedom.
  double differentiate_terms(Vector& gradient, Matrix& moves) const;
  double differentiate_coefficients(Vector& gradient, Matrix& moves) const;
  NoiseChanges level_changes(double freedom) const;
  NoiseChanges row_changes(const Matrix& basis) const;

  SharedLayout layout_;
  std::optional<TermSums> earlier_;
  bool is_held_ = false;
  SharedSums sums_;
  // Divides the sums.
  double scale_ = 1;
  // Those that the priors are for.
  Vector parameters_;
  TermPriors priors_;
  // The terms that the last move left alone, and held sums in the coordinates of those.
  std::vector<bool> stays_;
  std::optional<TermMatrix> partly_whitened_;
  // Of the dense columns' coefficients, and 0 where that is flat.
  Vector shrinkage_;
  BorderedFactor factor_;
  mutable std::optional<TermMatrix> inverse_;
  double log_evidence_ = kNaN;
  // The coordinates' means, a row each: for the flat columns times `restoring_`, which makes
  // them orthonormal, and for the response less those.
  Matrix flat_effects_, effects_;
  Matrix restoring_, coefficients_;
  // The responses' products under their precision.
  Matrix unexplained_;
};

}  // namespace woodbury
