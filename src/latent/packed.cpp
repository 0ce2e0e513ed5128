#include "latent/packed.h"

#include "linalg/cholesky.h"
#include "support/parallel.h"

namespace woodbury {

Matrix pair_products(const ConstView& values) {
  Matrix pairs(values.rows(), cell(values.cols(), 0));
  for (Index i = 0; i < values.cols(); ++i) {
    poll();
    for (Index j = 0; j <= i; ++j)
      pairs.col(cell(i, j)) = values.col(i).cwiseProduct(values.col(j));
  }
  return pairs;
}

Vector invert_each(Matrix& matrices, Index size) {
  Vector log_determinants = Vector::Zero(matrices.rows());
  Vector inverse(matrices.rows());
  Vector ratio(matrices.rows());
  for (Index k = 0; k < size; ++k) {
    poll();
    log_determinants.array() += matrices.col(cell(k, k)).array().log();
    inverse = matrices.col(cell(k, k)).cwiseInverse();
    for (Index i = size - 1; i >= 0; --i) {
      if (i == k) continue;
      ratio = matrices.col(cell(i, k)).cwiseProduct(inverse);
      for (Index j = 0; j <= i; ++j) {
        if (j != k) matrices.col(cell(i, j)) -= ratio.cwiseProduct(matrices.col(cell(j, k)));
      }
      matrices.col(cell(i, k)) = ratio;
    }
    matrices.col(cell(k, k)) = -inverse;
  }
  matrices = -matrices;
  return log_determinants;
}

Matrix times_each(const Matrix& matrices, const Matrix& vectors) {
  Matrix result = Matrix::Zero(vectors.rows(), vectors.cols());
  for (Index i = 0; i < vectors.cols(); ++i) {
    for (Index j = 0; j < vectors.cols(); ++j)
      result.col(i) += matrices.col(cell(i, j)).cwiseProduct(vectors.col(j));
  }
  return result;
}

Matrix packed_change(const Matrix& change) {
  const Index size = change.rows();
  Matrix result = Matrix::Zero(cell(size, 0), cell(size, 0));
  for (Index i = 0; i < size; ++i) {
    poll();
    for (Index j = 0; j <= i; ++j) {
      for (Index a = 0; a < size; ++a) {
        for (Index b = 0; b < size; ++b)
          result(cell(a, b), cell(i, j)) += change(a, i) * change(b, j);
      }
    }
  }
  return result;
}

Matrix unpacked(const ConstView& matrices, Index size) {
  Matrix whole(matrices.rows(), size * size);
  for (Index k = 0; k < whole.cols(); ++k) whole.col(k) = matrices.col(cell(k % size, k / size));
  return whole;
}

std::pair<Vector, Matrix> position_moments(const Vector& products, Index size) {
  const Vector centre = products.segment(cell(size, 0), size);
  Matrix covariance(size, size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < size; ++j)
      covariance(i, j) = products[cell(i, j)] - centre[i] * centre[j];
  }
  if (!extend_cholesky(covariance, 0)) covariance.setIdentity();
  return {centre, covariance};
}

}  // namespace woodbury
