// Rescale x so that the predictive variance is s^2 (1 + |x|^2), and rotate it so that
// W_o' W_o = diag(e), with b = W_o' y over the c observed cells. The density is highest at
// x = b / (e + m), where m is the root above -min(e) of the increasing function
//   m - c s^2 (1 + |x|^2) + |y|^2 - b' x.
#include "latent/dual_ppca.h"

#include <cmath>

#include "linalg/product.h"
#include "linalg/spectrum.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// Bisection has used a double's digits after this many steps, with some to spare for a wide start.
constexpr int kMostBisections = 70;
// Eigenvalues below this share of the largest are rounding.
constexpr double kLeastInformed = 1e-12;

Vector best_position(const Eigen::ArrayXd& e, const Eigen::ArrayXd& b, double squares,
                     double noise) {
  const auto position = [&](double m) { return (b == 0).select(0, b / (e + m)); };
  const auto balance = [&](double m) {
    return m - noise * (1 + position(m).square().sum()) + squares - (b * position(m)).sum();
  };
  double low = -e.minCoeff();
  double high = noise;
  for (int step = 0; step < kMostBisections && balance(high) < 0; ++step) high *= 2;
  for (int step = 0; step < kMostBisections; ++step) {
    const double middle = (low + high) / 2;
    (balance(middle) < 0 ? low : high) = middle;
  }
  return position(high);
}

}  // namespace

Placement dual_place(const DualModel& model, const ConstView& data) {
  const Index size = model.loadings.cols();
  require(size > 0 && model.loadings.rows() == data.cols() && model.precisions.size() == size,
          "the data must have the model's columns");
  const Vector scale = model.precisions.cwiseSqrt();
  const Matrix loadings = model.loadings * scale.asDiagonal();
  const Spectrum complete = full_spectrum(outer_square(transposed(loadings)));
  Placement placement{Matrix(data.rows(), size), Matrix(data.rows(), size * size)};
  parallel_blocks(data.rows(), 32, [&](Index top, Index rows) {
    for (Index i = top; i < top + rows; ++i) {
      const Vector observed = data.row(i).array().isFinite().cast<double>();
      const Vector values = (observed.array() > 0).select(data.row(i).transpose(), 0);
      const double cells = observed.sum() + model.folded_cells;
      Spectrum own = complete;
      if (observed.minCoeff() == 0)
        own = full_spectrum(outer_square(transposed(Matrix(observed.asDiagonal() * loadings))));
      // Directions that the observed cells say nothing about stay at zero.
      const auto informed = own.values.array() > kLeastInformed * complete.values[0];
      const Vector projected =
          product(transposed(own.vectors), plain(product(transposed(loadings), plain(values))));
      const Vector x = best_position(informed.select(own.values, 0), informed.select(projected, 0),
                                     values.squaredNorm(), cells * model.noise_variance);
      const Matrix back = scale.asDiagonal() * own.vectors;
      placement.positions.row(i) = product(plain(back), plain(x)).transpose();
      // Their uncertainty is the spread of the training positions, which |x|^2 = 1 bounds.
      const Vector variances =
          (model.noise_variance * (1 + x.squaredNorm()) / own.values.array().max(kTinyVariance))
              .min(1);
      const Matrix covariance =
          outer_square(plain(Matrix(back * variances.cwiseSqrt().asDiagonal())));
      placement.covariances.row(i) = ConstVectorMap(covariance.data(), covariance.size());
    }
  });
  return placement;
}

}  // namespace woodbury
