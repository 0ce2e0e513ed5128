#include "field/local_share.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {

LocalShare::LocalShare(Kernel kernel, const TargetRequest& request, Matrix inputs, Vector noise,
                       Index nearest)
    : kernel_(std::move(kernel)),
      request_(plain_request(request.inputs, request.included, request.directions)),
      inputs_(std::move(inputs)),
      noise_(std::move(noise)),
      own_{{RowMatrix(0, count()), Matrix(0, count())}, Vector::Zero(count())},
      average_(Vector::Zero(inputs_.rows())) {
  if (is_included()) own_ = regress_locally(kernel_, request_, inputs_, noise_, nearest);
  if (!request.has_average()) return;
  LocalRegression reference = regress_locally(
      kernel_, plain_request(request.reference, request.averaged, {}), inputs_, noise_, nearest);
  const LocalWeights& found = reference.weights;
  for (Index cell = 0; cell < found.rows.size(); ++cell) {
    if (found.rows(cell) >= 0) average_[found.rows(cell)] += found.weights(cell);
  }
  average_ /= static_cast<double>(request.reference.rows());
  reference_variances_ = std::move(reference.variances);
}

Matrix LocalShare::apply(const ConstView& values) const {
  constexpr Index kTargetsInTask = 1024;
  require(values.rows() == inputs_.rows(), "the parts of the posterior must agree in size");
  const LocalWeights& own = own_.weights;
  Matrix result(count() + 1, values.cols());
  parallel_blocks(count(), kTargetsInTask, [&](Index first, Index size) {
    for (Index j = 0; j < values.cols(); ++j) {
      for (Index target = first; target < first + size; ++target) {
        double sum = 0;
        for (Index k = 0; k < own.rows.rows() && own.rows(k, target) >= 0; ++k)
          sum += own.weights(k, target) * values(own.rows(k, target), j);
        result(target, j) = sum;
      }
    }
  });
  result.row(count()) = product(transposed(average_), plain(values));
  return result;
}

Matrix LocalShare::covariance() const {
  if (!is_included()) return Matrix::Zero(count(), count());
  Matrix result = errors().covariance();
  result.diagonal() = own_.variances;
  return result;
}

Matrix LocalShare::covariances_with(const ConstView& weights) const {
  if (!is_included() || weights.isZero(0)) return Matrix::Zero(count(), weights.cols());
  return errors().covariances_with(weights);
}

Matrix LocalShare::deviations(Index draws, const NormalSource& normals) const {
  if (!is_included()) return Matrix::Zero(count(), draws);
  if (count() > kLargestDenseDraw || !has_few_pairs(inputs_.rows(), own_.weights.rows.size()))
    return errors().draw(own_.variances, draws, normals).transpose();
  const Matrix root = semidefinite_root(covariance());
  return product(plain(root), plain(normals(root.cols(), draws)));
}

}  // namespace woodbury
