#include "solver/weights_predictor.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linear/basis.h"
#include "linear/gls.h"
#include "support/rows.h"

namespace woodbury {
namespace {

class WeightPredictor : public Predictor {
 public:
  WeightPredictor(const LinearFit& fit, const LinearTarget& target)
      : posterior_(fit.posterior),
        basis_(fit.basis),
        width_(basis_.constants() + basis_.size()),
        has_rows_(target.columns.has_value()),
        columns_(target.columns.value_or(Columns())),
        constant_(target.constant),
        constants_(target.constants),
        scale_(posterior_["scale"].number()),
        shifts_(fit.shifts) {
    require(posterior_["coefficients"].matrix().rows() == width_ &&
                (shifts_.size() == 0 || shifts_.rows() == width_),
            "the parts of the posterior must agree in size");
  }

  Moments moments(bool with_variance) const final {
    Matrix coefficients = posterior_["coefficients"].matrix();
    if (shifts_.size() > 0)
      coefficients = side_by_side(coefficients, shifts_.colwise() + coefficients.col(0));
    Moments result{at_target(coefficients), {}};
    if (has_rows_ && !with_variance) return result;
    result.variance =
        scale_ * (has_rows_ ? variances(basis_.coordinates(columns_)) : coefficient_variances());
    return result;
  }

  Matrix covariance() const final { return scale_ * covariances(); }

  Matrix covariances_with(const ConstView& weights) const final {
    return scale_ * covariances_times(weights);
  }

  Matrix deviations(Index draws, const NormalSource& normals) const final {
    Matrix result = std::sqrt(scale_) * coefficient_draws(draws, normals);
    if (!has_rows_) return result;
    return product(plain(basis_.with_constant(columns_, constant_)), plain(result));
  }

 protected:
  // All in units of the scale.
  virtual Vector variances(const Columns& coordinates) const = 0;
  virtual Matrix covariances() const = 0;
  virtual Matrix covariances_times(const ConstView& weights) const = 0;
  virtual Vector coefficient_variances() const = 0;
  virtual Matrix coefficient_draws(Index draws, const NormalSource& normals) const = 0;

  Matrix constant_column() const {
    Matrix column = Matrix::Constant(columns_.rows, basis_.constants(), constant_);
    if (constants_.size() == 0 || !basis_.intercept) return column;
    require(constants_.size() == columns_.rows, "each row must have one constant");
    return constants_;
  }

  const Record& posterior_;
  Basis basis_;
  Index width_;
  bool has_rows_;
  Columns columns_;
  double constant_;
  Vector constants_;
  double scale_;

 private:
  Matrix at_target(const ConstView& coefficients) const {
    if (!has_rows_) return coefficients;
    Matrix values(columns_.rows, coefficients.cols());
    for (Index j = 0; j < coefficients.cols(); ++j) {
      values.col(j) = combine(columns_, basis_.slopes(coefficients.col(j).tail(basis_.size())));
      if (!basis_.intercept) continue;
      if (constants_.size() == 0) {
        values.col(j).array() += constant_ * coefficients(0, j);
      } else {
        values.col(j) += constant_column() * coefficients(0, j);
      }
    }
    return values;
  }

  // How the coefficients move with what is not known of the likelihood's parameters.
  Matrix shifts_;
};

class PrimalPredictor final : public WeightPredictor {
 public:
  using WeightPredictor::WeightPredictor;

 private:
  Matrix root() const {
    Matrix result = side_by_side(constant_column(), to_matrix(basis_.coordinates(columns_)));
    solve_rows(result, lower());
    return result;
  }

  Matrix covariances() const override { return outer_square(plain(root())); }

  Matrix covariances_times(const ConstView& weights) const override {
    return outer_square_times(root(), weights);
  }

  ConstView lower() const {
    const ConstMap triangle = posterior_["triangle"].matrix();
    require(triangle.rows() > width_ && triangle.cols() > width_,
            "the factor must match the basis");
    return triangle.topLeftCorner(width_, width_);
  }

  Vector variances(const Columns& coordinates) const override {
    return solved_row_squares(coordinates, constant_, lower());
  }

  Vector coefficient_variances() const override { return row_squares(inverse_root(lower())); }

  Matrix coefficient_draws(Index draws, const NormalSource& normals) const override {
    Matrix result = normals(width_, draws);
    for (Index k = 0; k < draws; ++k) solve_backward(lower(), result.col(k));
    return result;
  }
};

class DualPredictor final : public WeightPredictor {
 public:
  DualPredictor(const LinearFit& fit, const LinearTarget& target, Columns training)
      : WeightPredictor(fit, target),
        training_(std::move(training)),
        lower_(posterior_["lower"].matrix()),
        ratio_(posterior_["ratio"].number()) {}

 private:
  Matrix covariances() const override {
    const Columns coordinates = basis_.coordinates(columns_);
    Matrix cross = ratio_ * row_products(coordinates, known());
    const Matrix restored = whiten(cross, constant_column());
    return ratio_ * row_gram(coordinates) - outer_square(plain(cross)) +
           outer_square(plain(restored));
  }

  Matrix covariances_times(const ConstView& weights) const override {
    const Columns coordinates = basis_.coordinates(columns_);
    Matrix cross = ratio_ * row_products(coordinates, known());
    const Matrix restored = whiten(cross, constant_column());
    return ratio_ * outer_square_times(to_matrix(coordinates), weights) -
           outer_square_times(cross, weights) + outer_square_times(restored, weights);
  }

  Columns known() const { return basis_.coordinates(basis_.centred(training_)); }

  Matrix whiten(Matrix& cross, const Matrix& constants) const {
    return whiten_cross(lower_, posterior_["restoring"].matrix(), cross, constants);
  }

  Vector given_rows(const Vector& prior, Matrix cross, double constant) const {
    const Matrix restored =
        whiten(cross, Matrix::Constant(cross.rows(), basis_.constants(), constant));
    return (prior - row_squares(cross) + row_squares(restored)).cwiseMax(0);
  }

  Vector variances(const Columns& coordinates) const override {
    return given_rows(ratio_ * solved_row_squares(coordinates, 0, Matrix()),
                      ratio_ * row_products(coordinates, known()), constant_);
  }

  Vector coefficient_variances() const override {
    constexpr Index kColumnsAtOnce = 2048;
    const Columns columns = known();
    Vector result(width_);
    result.head(basis_.constants()) = given_rows(Vector::Zero(basis_.constants()),
                                                 Matrix::Zero(basis_.constants(), columns.rows), 1);
    for (Index first = 0; first < basis_.size(); first += kColumnsAtOnce) {
      Matrix block(columns.rows, std::min(kColumnsAtOnce, basis_.size() - first));
      columns.read(0, first, block);
      result.segment(basis_.constants() + first, block.cols()) =
          given_rows(Vector::Constant(block.cols(), ratio_), ratio_ * block.transpose(), 0);
    }
    return result;
  }

  // Draws from the prior, less what the data would have made of each draw (Matheron's rule).
  Matrix coefficient_draws(Index draws, const NormalSource& normals) const override {
    const Matrix columns = to_matrix(known());
    const ConstVectorMap noise = posterior_["noise"].vector();
    require(noise.size() == columns.rows(), "each row must have one noise variance");
    const Matrix prior = std::sqrt(ratio_) * normals(basis_.size(), draws);
    Matrix seen = noise.cwiseSqrt().asDiagonal() * normals(columns.rows(), draws);
    add_product(seen, plain(columns), plain(prior));
    const Gls fit = solve_gls(lower_, Matrix::Ones(columns.rows(), basis_.constants()), seen);
    Matrix result(width_, draws);
    result.topRows(basis_.constants()) = -fit.coefficients;
    result.bottomRows(basis_.size()) =
        prior - ratio_ * product(transposed(columns), plain(fit.weights(lower_)));
    return result;
  }

  Columns training_;
  ConstMap lower_;
  double ratio_;
};

}  // namespace

std::unique_ptr<Predictor> primal_predictor(const LinearFit& fit, const LinearTarget& target) {
  return std::make_unique<PrimalPredictor>(fit, target);
}

std::unique_ptr<Predictor> dual_predictor(const LinearFit& fit, const LinearTarget& target,
                                          const Columns& training) {
  return std::make_unique<DualPredictor>(fit, target, training);
}

}  // namespace woodbury
