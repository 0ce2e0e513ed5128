#include "linear/root.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"

namespace woodbury {

void Root::solve_rows(View values) const {
  const Index count = lower_.rows(), run = rotation_.rows();
  if (run > 0) {
    const Matrix cells = values;
    values.setZero();
    for (Index i = 0; i < count; ++i) {
      for (Index k = 0; k < rotation_.size(); ++k) {
        add_scaled(values.col(k / run * count + i).data(), rotation_(k),
                   cells.col(i * run + k % run).data(), values.rows());
      }
    }
  }
  for (Index j = 0; j < components(); ++j)
    woodbury::solve_rows(values.middleCols(j * count, count), factor(j));
}

void Root::solve_backward(VectorView values) const {
  const Index count = lower_.rows();
  for (Index j = 0; j < components(); ++j)
    woodbury::solve_backward(factor(j), values.segment(j * count, count));
  if (rotation_.size() == 0) return;
  const Matrix cells =
      product(plain(rotation_), transposed(ConstMap(values.data(), count, components())));
  values = ConstVectorMap(cells.data(), cells.size());
}

double Root::log_determinant() const {
  double sum = log_volume_;
  for (Index j = 0; j < components(); ++j) sum += woodbury::log_determinant(factor(j));
  return sum;
}

}  // namespace woodbury
