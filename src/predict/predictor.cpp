#include "predict/predictor.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"

namespace woodbury {

Matrix dense_deviations(const Matrix& covariance, Index draws, const NormalSource& normals) {
  const Matrix root = semidefinite_root(covariance);
  return product(plain(root), plain(normals(root.cols(), draws)));
}

KernelPredictor::KernelPredictor(Kernel kernel, const ConstMap& known_inputs, TargetRequest request)
    : kernel_(std::move(kernel)),
      known_inputs_(known_inputs),
      known_(kernel_.features(known_inputs)),
      request_(std::move(request)),
      target_(kernel_, request_, known_) {}

}  // namespace woodbury
