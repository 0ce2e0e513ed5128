#include "kernel/periodogram.h"

#include "support/parallel.h"

namespace woodbury {

Vector periodogram(const ConstVectorView& x, const ConstVectorView& values, double step,
                   Index count) {
  require(x.size() == values.size() && count >= 0, "each point must have one value");
  const Eigen::ArrayXd angle = x * (kTwoPi * step);
  const Eigen::ArrayXd cosine = angle.cos();
  const Eigen::ArrayXd sine = angle.sin();
  Vector power(count);
  // Each frequency's phases are the last one's, rotated.
  parallel_blocks(count, 512, [&](Index first, Index size) {
    Eigen::ArrayXd real = values.array() * (angle * static_cast<double>(first)).cos();
    Eigen::ArrayXd imaginary = values.array() * (angle * static_cast<double>(first)).sin();
    Eigen::ArrayXd next(x.size());
    for (Index k = first; k < first + size; ++k) {
      next = real * cosine - imaginary * sine;
      imaginary = real * sine + imaginary * cosine;
      real.swap(next);
      power[k] = real.sum() * real.sum() + imaginary.sum() * imaginary.sum();
    }
  });
  return power;
}

}  // namespace woodbury
