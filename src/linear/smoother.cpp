#include "linear/smoother.h"

#include "kernel/matrices.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"

namespace woodbury {

Vector least_errors(const Kernel& kernel, const ConstView& inputs, const ConstView& values,
                    const ConstView& observed) {
  // Noise variances beside the kernel's. The error changes little within a factor of ten of its
  // best level.
  constexpr double kNoiseShares[] = {1, 1e-2, 1e-4, 1e-6, 1e-8};
  require(values.rows() == inputs.rows() && observed.rows() == values.rows() &&
              observed.cols() == values.cols(),
          "the inputs and the responses must have the same rows");
  Matrix covariance(inputs.rows(), inputs.rows());
  fill_lower(kernel, kernel.features(inputs), covariance);
  const auto mean_squares = [&](const Matrix& errors) -> Vector {
    return errors.cwiseProduct(observed).colwise().squaredNorm().cwiseQuotient(
        observed.colwise().sum().cwiseMax(1.0));
  };
  Vector least = mean_squares(values);
  for (const double share : kNoiseShares) {
    Matrix lower = covariance;
    lower.diagonal().array() += share * covariance.diagonal().mean();
    if (!cholesky(lower)) break;
    const Matrix precision = inverse_from_cholesky(lower);
    least = least.cwiseMin(mean_squares(precision.diagonal().cwiseInverse().asDiagonal() *
                                        product(plain(precision), plain(values))));
  }
  return least;
}

}  // namespace woodbury
