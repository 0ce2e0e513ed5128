#include "latent/ppca.h"

#include <cmath>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// Small symmetric matrices are stored a cell to a column and a matrix to a row, so that sums over
// observed cells are matrix products and the inverses run across vector lanes.
constexpr Index cell(Index i, Index j) {
  return i >= j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i;
}

Matrix pair_products(const ConstView& values) {
  Matrix pairs(values.rows(), cell(values.cols(), 0));
  for (Index i = 0; i < values.cols(); ++i) {
    poll();
    for (Index j = 0; j <= i; ++j)
      pairs.col(cell(i, j)) = values.col(i).cwiseProduct(values.col(j));
  }
  return pairs;
}

// Inverts each row's matrix by the sweep operator, and returns the sum of the log determinants.
double invert_each(Matrix& matrices, Index size) {
  double log_determinants = 0;
  Vector inverse(matrices.rows());
  Vector ratio(matrices.rows());
  for (Index k = 0; k < size; ++k) {
    poll();
    log_determinants += matrices.col(cell(k, k)).array().log().sum();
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

// With M = W_o' W_o + s^2 I over a row's observed cells, its position is N(M^-1 W_o' r, s^2 M^-1).
struct Expectation {
  Matrix observed, residuals, positions, covariances;
  double log_likelihood = 0;

  void compute(const PpcaModel& model, const Matrix& loading_pairs, const ConstView& data) {
    poll();
    const Index rows = data.rows();
    const Index size = model.loadings.cols();
    observed.resize(rows, data.cols());
    residuals.resize(rows, data.cols());
    for (Index j = 0; j < data.cols(); ++j) {
      const double* values = data.col(j).data();
      for (Index i = 0; i < rows; ++i) {
        // Written without a branch, which randomly placed gaps would defeat.
        const double known = values[i] == values[i] ? 1 : 0;
        observed(i, j) = known;
        residuals(i, j) = known * std::max(-1e300, values[i] - model.mean[j]);
      }
    }
    covariances = product(plain(observed), plain(loading_pairs));
    for (Index k = 0; k < size; ++k) covariances.col(cell(k, k)).array() += model.noise_variance;
    const double log_determinants = invert_each(covariances, size);
    const Matrix projected = product(plain(residuals), plain(model.loadings));
    positions.setZero(rows, size);
    for (Index i = 0; i < size; ++i) {
      for (Index j = 0; j < size; ++j)
        positions.col(i) += covariances.col(cell(i, j)).cwiseProduct(projected.col(j));
    }
    covariances *= model.noise_variance;
    const double cells = observed.sum();
    const double unexplained = residuals.squaredNorm() - projected.cwiseProduct(positions).sum();
    log_likelihood = -(cells * kLogTwoPi +
                       (cells - static_cast<double>(rows * size)) * std::log(model.noise_variance) +
                       log_determinants + unexplained / model.noise_variance) /
                     2;
  }
};

// For each column, the normal equations of its regression on [position, 1].
struct Sums {
  Matrix moments, products;
  // The second moments of [position, 1] over all rows.
  Vector overall;
  double squares = 0;
  double log_likelihood = 0;

  Sums& operator+=(const Sums& other) {
    moments += other.moments;
    products += other.products;
    overall += other.overall;
    squares += other.squares;
    log_likelihood += other.log_likelihood;
    return *this;
  }
};

Index block_rows(const ConstView& data) {
  return std::clamp<Index>(2000000 / data.cols(), 12, 120);
}

void check(const PpcaModel& model, const ConstView& data) {
  require(
      data.cols() > 0 && model.mean.size() == data.cols() && model.loadings.rows() == data.cols(),
      "the data must have the model's columns");
}

PpcaModel maximise(const PpcaModel& model, Sums sums, Index rows, bool learn_mean) {
  const Index size = model.loadings.cols();
  const double cells = sums.moments.col(cell(size, size)).sum();
  if (!learn_mean) {
    // Cutting the constant off from the positions and the data leaves its coefficient at zero.
    sums.moments.middleCols(cell(size, 0), size).setZero();
    sums.products.col(size).setZero();
    sums.overall.segment(cell(size, 0), size).setZero();
  }
  invert_each(sums.moments, size + 1);
  Matrix coefficients = Matrix::Zero(sums.products.rows(), size + 1);
  for (Index i = 0; i <= size; ++i) {
    for (Index j = 0; j <= size; ++j)
      coefficients.col(i) += sums.moments.col(cell(i, j)).cwiseProduct(sums.products.col(j));
  }
  const Vector overall = sums.overall / static_cast<double>(rows);
  const Vector centre = overall.segment(cell(size, 0), size);
  Matrix covariance(size, size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < size; ++j) covariance(i, j) = overall[cell(i, j)] - centre[i] * centre[j];
  }
  if (!extend_cholesky(covariance, 0)) covariance.setIdentity();
  const auto loadings = coefficients.leftCols(size);
  return {model.mean + coefficients.col(size) + product(plain(loadings), plain(centre)),
          product(plain(loadings), plain(covariance)),
          (sums.squares - coefficients.cwiseProduct(sums.products).sum()) / cells};
}

}  // namespace

Placement ppca_place(const PpcaModel& model, const ConstView& data) {
  check(model, data);
  const Index size = model.loadings.cols();
  const Matrix loading_pairs = pair_products(model.loadings);
  Placement placement{Matrix(data.rows(), size), Matrix(data.rows(), size * size)};
  parallel_blocks(data.rows(), block_rows(data), [&](Index top, Index rows) {
    Expectation step;
    step.compute(model, loading_pairs, data.middleRows(top, rows));
    placement.positions.middleRows(top, rows) = step.positions;
    for (Index k = 0; k < size * size; ++k) {
      placement.covariances.col(k).segment(top, rows) =
          step.covariances.col(cell(k % size, k / size));
    }
  });
  return placement;
}

PpcaStep ppca_step(const PpcaModel& model, const ConstView& data, bool learn_mean) {
  check(model, data);
  const Index size = model.loadings.cols();
  const Index height = block_rows(data);
  const Matrix loading_pairs = pair_products(model.loadings);
  const auto sum_part = [&](Index begin, Index end) {
    Sums sums{Matrix::Zero(data.cols(), cell(size + 1, 0)), Matrix::Zero(data.cols(), size + 1),
              Vector::Zero(cell(size + 1, 0))};
    Expectation step;
    for (Index top = begin; top < end; top += height) {
      const Index rows = std::min(height, end - top);
      step.compute(model, loading_pairs, data.middleRows(top, rows));
      Matrix extended = Matrix::Ones(rows, size + 1);
      extended.leftCols(size) = step.positions;
      Matrix moments = pair_products(extended);
      moments.leftCols(cell(size, 0)) += step.covariances;
      add_product(sums.moments, transposed(step.observed), plain(moments));
      add_product(sums.products, transposed(step.residuals), plain(extended));
      sums.overall += moments.colwise().sum();
      sums.squares += step.residuals.squaredNorm();
      sums.log_likelihood += step.log_likelihood;
    }
    return sums;
  };
  // Each part holds sums of its own, as many as the pairs.
  constexpr Index kCellsInParts = 2000000;
  const Sums sums = parallel_sum(data.rows(), 4 * height, sum_part,
                                 std::clamp<Index>(kCellsInParts / loading_pairs.size(), 2, 16));
  return {sums.log_likelihood, maximise(model, sums, data.rows(), learn_mean)};
}

}  // namespace woodbury
