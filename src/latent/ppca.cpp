#include "latent/ppca.h"

#include <cmath>

#include "latent/packed.h"
#include "linalg/product.h"
#include "linalg/spectrum.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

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
    const double log_determinants = invert_each(covariances, size).sum();
    Matrix projected = product(plain(residuals), plain(model.loadings));
    if (model.uncertainty.size() > 0)
      add_product(projected, plain(observed),
                  plain(model.uncertainty.middleCols(cell(size, 0), size)), -1);
    positions = times_each(covariances, projected);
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
  require(model.uncertainty.size() == 0 ||
              (model.uncertainty.rows() == data.cols() &&
               model.uncertainty.cols() == cell(model.loadings.cols() + 1, 0)),
          "the doubt must match the loadings");
}

Matrix expected_pairs(const PpcaModel& model) {
  Matrix pairs = pair_products(model.loadings);
  if (model.uncertainty.size() > 0) pairs += model.uncertainty.leftCols(pairs.cols());
  return pairs;
}

// Cutting the constant off from the positions and the data leaves its coefficient at zero.
void cut_constant(Sums& sums) {
  const Index size = sums.products.cols() - 1;
  sums.moments.middleCols(cell(size, 0), size).setZero();
  sums.products.col(size).setZero();
  sums.overall.segment(cell(size, 0), size).setZero();
}

PpcaModel maximise(const PpcaModel& model, Sums sums, Index rows, bool learn_mean) {
  const Index size = model.loadings.cols();
  const double cells = sums.moments.col(cell(size, size)).sum();
  if (!learn_mean) cut_constant(sums);
  invert_each(sums.moments, size + 1);
  const Matrix coefficients = times_each(sums.moments, sums.products);
  const auto [centre, covariance] =
      position_moments(sums.overall / static_cast<double>(rows), size);
  const auto loadings = coefficients.leftCols(size);
  return {model.mean + coefficients.col(size) + product(plain(loadings), plain(centre)),
          product(plain(loadings), plain(covariance)),
          (sums.squares - coefficients.cwiseProduct(sums.products).sum()) / cells};
}

Sums sum_rows(const PpcaModel& model, const ConstView& data) {
  check(model, data);
  const Index size = model.loadings.cols();
  const Index height = block_rows(data);
  const Matrix loading_pairs = expected_pairs(model);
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
  return parallel_sum(data.rows(), 4 * height, sum_part,
                      std::clamp<Index>(kCellsInParts / loading_pairs.size(), 2, 16));
}

}  // namespace

Placement ppca_place(const PpcaModel& model, const ConstView& data, bool with_covariances) {
  check(model, data);
  const Index size = model.loadings.cols();
  const Matrix loading_pairs = expected_pairs(model);
  Placement placement{Matrix(data.rows(), size),
                      Matrix(data.rows(), with_covariances ? size * size : 0)};
  parallel_blocks(data.rows(), block_rows(data), [&](Index top, Index rows) {
    Expectation step;
    step.compute(model, loading_pairs, data.middleRows(top, rows));
    placement.positions.middleRows(top, rows) = step.positions;
    if (with_covariances)
      placement.covariances.middleRows(top, rows) = unpacked(step.covariances, size);
  });
  return placement;
}

PpcaStep ppca_step(const PpcaModel& model, const ConstView& data, bool learn_mean) {
  const Sums sums = sum_rows(model, data);
  return {sums.log_likelihood, maximise(model, sums, data.rows(), learn_mean)};
}

// The positions are then made standard and the loadings orthogonal, which raises the bound and
// removes the slow directions (Luttinen and Ilin 2010).
PpcaModel ppca_variational_step(const PpcaModel& model, const ConstView& data, bool learn_mean,
                                double share) {
  const Index size = model.loadings.cols();
  Sums sums = sum_rows(model, data);
  if (!learn_mean) cut_constant(sums);
  const Matrix pairs = expected_pairs(model);
  Matrix inverses = sums.moments;
  for (Index k = 0; k < size; ++k) {
    inverses.col(cell(k, k)).array() +=
        share * model.noise_variance /
        (pairs.col(cell(k, k)).mean() + kRounding * model.noise_variance);
  }
  invert_each(inverses, size + 1);
  if (!learn_mean) inverses.col(cell(size, size)).setZero();
  Matrix coefficients = times_each(inverses, sums.products);
  Matrix uncertainty = share * model.noise_variance * inverses;
  // Off the diagonal, a packed cell stands for two.
  const Matrix second = pair_products(coefficients) + uncertainty;
  double squares = sums.squares - 2 * coefficients.cwiseProduct(sums.products).sum() +
                   2 * second.cwiseProduct(sums.moments).sum();
  for (Index k = 0; k <= size; ++k)
    squares -= second.col(cell(k, k)).dot(sums.moments.col(cell(k, k)));

  const auto [centre, root] =
      position_moments(sums.overall / static_cast<double>(data.rows()), size);
  const Vector totals = second.colwise().sum();
  Matrix gram(size, size);
  for (Index k = 0; k < gram.size(); ++k) gram(k) = totals[cell(k % size, k / size)];
  Matrix axes =
      full_spectrum(product(transposed(root), plain(product(plain(gram), plain(root))))).vectors;
  for (Index k = 0; k < size; ++k) axes.col(k) *= axes(k, k) < 0 ? -1 : 1;
  Matrix change = Matrix::Identity(size + 1, size + 1);
  change.topRows(size) = side_by_side(product(plain(root), plain(axes)), centre);
  coefficients = product(plain(coefficients), plain(change));
  return {model.mean + coefficients.col(size), coefficients.leftCols(size),
          squares / sums.moments.col(cell(size, size)).sum(),
          product(plain(uncertainty), plain(packed_change(change)))};
}

}  // namespace woodbury
