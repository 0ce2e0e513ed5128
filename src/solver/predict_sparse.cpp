// A target is (z + m)' u + h' b, where z is sparse, and m is the same for all: the averaged part.
#include "solver/predict_sparse.h"

#include "linalg/product.h"
#include "linalg/sparse.h"
#include "solver/effects.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Dense vectors of all the effects that are held at once.
constexpr Index kEffectVectors = 32;

class SparsePredictor final : public Predictor {
 public:
  SparsePredictor(const Kernel& kernel, const Record& posterior, TargetRequest request)
      : posterior_(posterior),
        flat_columns_(std::move(request.flat_columns)),
        effects_(kernel, posterior["numbering"]),
        factor_(posterior["factor"]),
        coordinates_(effects_.coordinates(request.inputs)),
        values_(effects_.values(kernel, request.inputs, request.included, request.directions)),
        all_(std::max<Index>(effects_.count(),
                             coordinates_.size() > 0 ? coordinates_.maxCoeff() + 1 : 0)) {
    require(factor_.size() == effects_.count() && flat_columns_.rows() == count() &&
                posterior["effects"].matrix().cols() == effects_.count() &&
                posterior["flat_effects"].matrix().cols() == effects_.count() &&
                posterior["flat_effects"].matrix().rows() == posterior["restoring"].matrix().cols(),
            "the parts of the posterior must agree in size");
    if (!request.has_average()) return;
    const Index rows = request.reference.rows();
    require(rows > 0, "an average must have reference points");
    average_ =
        gather_effects(effects_.coordinates(request.reference),
                       effects_.values(kernel, request.reference, request.averaged),
                       Matrix::Constant(1, rows, 1 / static_cast<double>(rows)), effects_.count())
            .transpose();
  }

  Moments moments(bool with_variance) const override {
    Moments result{targets_of(posterior_["effects"].matrix()).transpose(), {}};
    add_product(result.mean, plain(flat_columns_), plain(posterior_["coefficients"].matrix()));
    if (!with_variance) return result;
    result.variance = factor_.quadratic_forms(coordinates_, values_) + row_squares(restored());
    const Matrix unseen =
        (coordinates_.array() < static_cast<int>(effects_.count())).select(0, values_);
    result.variance += unseen.colwise().squaredNorm();
    if (average_.size() == 0) return result;
    Matrix solved = average_.transpose();
    apply_inverse(solved);
    const double own = solved.row(0).dot(average_);
    result.variance =
        (result.variance.array() + 2 * targets_of(solved).transpose().array() - own).max(0);
    return result;
  }

  Matrix covariance() const override {
    Matrix result = covariances_with(Matrix::Identity(count(), count()));
    result.diagonal() = result.diagonal().cwiseMax(0);
    mirror_lower(result);
    return result;
  }

  Matrix covariances_with(const ConstView& weights) const override {
    Matrix result = outer_square_times(restored(), weights);
    parallel_blocks(weights.cols(), kEffectVectors, [&](Index first, Index width) {
      const Matrix own = weights.middleCols(first, width).transpose();
      Matrix vectors = gather_effects(coordinates_, values_, own, all_);
      add_product(vectors.leftCols(average_.size()), plain(Vector(own.rowwise().sum())),
                  transposed(average_));
      apply_inverse(vectors);
      result.middleCols(first, width) += targets_of(vectors).transpose();
    });
    return result;
  }

  Matrix deviations(Index draws, const NormalSource& normals) const override {
    const Matrix root = restored();
    Matrix result = product(plain(root), plain(normals(root.cols(), draws)));
    for (Index first = 0; first < draws; first += kEffectVectors) {
      Matrix effects = normals(std::min(kEffectVectors, draws - first), all_);
      factor_.solve_backward(effects.leftCols(effects_.count()));
      result.middleCols(first, effects.rows()) += targets_of(effects).transpose();
    }
    return result;
  }

 private:
  Index count() const { return values_.cols(); }

  Matrix targets_of(const ConstView& effects) const {
    Matrix result = combine_effects(coordinates_, values_, effects);
    if (average_.size() > 0)
      result.colwise() +=
          Vector(product(plain(effects.leftCols(average_.size())), plain(average_)));
    return result;
  }

  void apply_inverse(Matrix& vectors) const {
    factor_.solve_forward(vectors.leftCols(effects_.count()));
    factor_.solve_backward(vectors.leftCols(effects_.count()));
  }

  // The root of what the flat coefficients add to the covariance.
  Matrix restored() const {
    return product(plain(flat_columns_), plain(posterior_["restoring"].matrix())) -
           targets_of(posterior_["flat_effects"].matrix()).transpose();
  }

  const Record& posterior_;
  Matrix flat_columns_;
  Effects effects_;
  SparseFactor factor_;
  RowMatrix coordinates_;
  Matrix values_;
  // The effects that were fitted, and then those of new levels.
  Index all_;
  Vector average_;
};

}  // namespace

std::unique_ptr<Predictor> sparse_predictor(const Kernel& kernel, const Record& posterior,
                                            TargetRequest request, const Record& /*settings*/) {
  return std::make_unique<SparsePredictor>(kernel, posterior, std::move(request));
}

}  // namespace woodbury
