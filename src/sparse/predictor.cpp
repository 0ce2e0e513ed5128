// A target is (z + m)' v + h' b plus its leftover, where v are the terms' coordinates, and m is the
// same for all: the averaged part. Leftovers all but vanish from an average over the fitted rows.
#include "sparse/predictor.h"

#include <optional>

#include "sparse/targets.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kTargetsInRun = 256;
// Each batch of dense vectors over the weights takes a pass over the points.
constexpr Index kLeastBatch = 32;
constexpr Index kCellsInBatch = 1 << 21;

class TermsPredictor final : public Predictor {
 public:
  TermsPredictor(const Kernel& kernel, const Record& posterior, TargetRequest request)
      : posterior_(posterior),
        fitted_(kernel, posterior),
        targets_(fitted_, request.inputs, request.included, request.directions),
        flat_columns_(std::move(request.flat_columns)),
        weights_(posterior["weights"].matrix()),
        flat_effects_(posterior["flat_effects"].matrix()),
        restoring_(posterior["restoring"].matrix()) {
    require(flat_columns_.rows() == request.inputs.rows() && weights_.cols() == fitted_.size() &&
                flat_effects_.cols() == fitted_.size() && flat_effects_.rows() == restoring_.cols(),
            "the parts of the posterior must agree in size");
    if (request.has_average()) average_over(request.reference, request.averaged);
  }

  Moments moments(bool with_variance) const override {
    Moments result{product(plain(flat_columns_), plain(posterior_["coefficients"].matrix())),
                   Vector(with_variance ? count() : 0)};
    require(result.mean.cols() == weights_.rows(), "the parts of the posterior must agree in size");
    if (average_.size() > 0) result.mean.rowwise() += average_mean_.transpose();
    std::optional<BorderedFactor> factor;
    if (with_variance) factor.emplace(read_factor()).expect_forms(count());
    Matrix solved = average_.transpose();
    if (factor && solved.size() > 0) apply_inverse(*factor, solved);
    parallel_blocks(count(), kTargetsInRun, [&](Index top, Index rows) {
      Matrix values = targets_.values(top, rows);
      result.mean.middleRows(top, rows) += targets_.combine(top, values, weights_);
      if (!factor) return;
      targets_.whiten(values);
      auto variance = result.variance.segment(top, rows);
      variance = targets_.variances(top, values, *factor) + row_squares(restored(top, values));
      if (solved.size() == 0) return;
      variance.array() +=
          2 * targets_.combine(top, values, solved).array() + solved.row(0).dot(average_);
      variance = variance.cwiseMax(0);
    });
    return result;
  }

  Matrix covariance() const override {
    Matrix result = covariances_with(Matrix::Identity(count(), count()));
    result.diagonal() = result.diagonal().cwiseMax(0);
    mirror_lower(result);
    return result;
  }

  Matrix covariances_with(const ConstView& weights) const override {
    const BorderedFactor factor = read_factor();
    Matrix result = outer_square_times(restored(), weights);
    const Index batch = std::max(kLeastBatch, kCellsInBatch / targets_.size());
    parallel_blocks(weights.cols(), batch, [&](Index first, Index width) {
      const auto own = weights.middleCols(first, width);
      Matrix vectors = Matrix::Zero(width, targets_.size());
      for (Index top = 0; top < count(); top += kTargetsInRun) {
        const auto run = own.middleRows(top, std::min(kTargetsInRun, count() - top));
        if (!run.isZero(0)) targets_.gather(top, whitened(top, run.rows()), run, vectors);
      }
      add_product(vectors.leftCols(average_.size()), plain(Vector(own.colwise().sum())),
                  transposed(average_));
      apply_inverse(factor, vectors);
      add_targets(vectors, result.middleCols(first, width));
    });
    targets_.for_each_leftover([&](const Rows& rows, const JointSpread& leftover) {
      add_rows(leftover.covariances_with(take_rows(weights, rows)), rows, result);
    });
    return result;
  }

  Matrix deviations(Index draws, const NormalSource& normals) const override {
    // One root then serves all the terms, where their leftovers would take one each.
    if (targets_.has_leftover() && count() <= kLargestDenseDraw)
      return dense_deviations(covariance(), draws, normals);
    const BorderedFactor factor = read_factor();
    Matrix result = product(plain(restored()), plain(normals(restoring_.cols(), draws)));
    for (Index first = 0; first < draws; first += kLeastBatch) {
      Matrix vectors = normals(std::min(kLeastBatch, draws - first), targets_.size());
      factor.solve_backward(vectors.leftCols(fitted_.size()));
      add_targets(vectors, result.middleCols(first, vectors.rows()));
    }
    targets_.for_each_leftover([&](const Rows& rows, const JointSpread& leftover) {
      add_rows(leftover.deviations(draws, normals), rows, result);
    });
    return result;
  }

 private:
  Index count() const { return flat_columns_.rows(); }

  BorderedFactor read_factor() const {
    BorderedFactor factor(posterior_["factor"]);
    require(factor.size() == fitted_.size() && factor.sparse().size() == fitted_.grouped_size,
            "the parts of the posterior must agree in size");
    return factor;
  }

  void average_over(const Matrix& reference, const Vector& averaged) {
    require(reference.rows() > 0, "an average must have reference points");
    const TermTargets points(fitted_, reference, averaged, {});
    Matrix sums = Matrix::Zero(1, fitted_.size());
    for (Index top = 0; top < reference.rows(); top += kTargetsInRun) {
      const Index rows = std::min(kTargetsInRun, reference.rows() - top);
      points.gather(top, points.values(top, rows), Vector::Ones(rows), sums);
    }
    average_ = sums.transpose() / static_cast<double>(reference.rows());
    average_mean_ = product(plain(weights_), plain(average_));
    points.whiten_sums(average_);
  }

  Matrix whitened(Index top, Index rows) const {
    Matrix values = targets_.values(top, rows);
    targets_.whiten(values);
    return values;
  }

  // A run's targets for whitened weights in each row of `vectors`.
  Matrix targets_of(Index top, const Matrix& values, const ConstView& vectors) const {
    Matrix result = targets_.combine(top, values, vectors);
    if (average_.size() > 0) {
      result.rowwise() +=
          product(plain(vectors.leftCols(average_.size())), plain(average_)).col(0).transpose();
    }
    return result;
  }

  void add_targets(const Matrix& vectors, View result) const {
    parallel_blocks(count(), kTargetsInRun, [&](Index top, Index rows) {
      result.middleRows(top, rows) += targets_of(top, whitened(top, rows), vectors);
    });
  }

  static void add_rows(const Matrix& added, const Rows& rows, Matrix& result) {
    for (Index j = 0; j < added.cols(); ++j) {
      for (Index i = 0; i < added.rows(); ++i) result(rows[i], j) += added(i, j);
    }
  }

  static void apply_inverse(const BorderedFactor& factor, Matrix& vectors) {
    factor.solve_forward(vectors.leftCols(factor.size()));
    factor.solve_backward(vectors.leftCols(factor.size()));
  }

  // The root of what the flat coefficients add to the covariance: for a run, and for all.
  Matrix restored(Index top, const Matrix& values) const {
    return product(plain(flat_columns_.middleRows(top, values.rows())), plain(restoring_)) -
           targets_of(top, values, flat_effects_);
  }

  Matrix restored() const {
    Matrix result(count(), restoring_.cols());
    parallel_blocks(count(), kTargetsInRun, [&](Index top, Index rows) {
      result.middleRows(top, rows) = restored(top, whitened(top, rows));
    });
    return result;
  }

  const Record& posterior_;
  FittedTerms fitted_;
  TermTargets targets_;
  Matrix flat_columns_;
  // The first are for covariances with the nodes, and the second are whitened.
  ConstMap weights_, flat_effects_, restoring_;
  Vector average_, average_mean_;
};

}  // namespace

std::unique_ptr<Predictor> terms_predictor(const Kernel& kernel, const Record& posterior,
                                           TargetRequest request) {
  return std::make_unique<TermsPredictor>(kernel, posterior, std::move(request));
}

}  // namespace woodbury
