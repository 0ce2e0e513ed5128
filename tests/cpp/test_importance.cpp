#include "helpers.h"
#include "likelihood/mixture.h"
#include "optimise/importance.h"

namespace woodbury {
namespace {

TEST_CASE("rival maxima get their mass, from poor curvatures too, and thinning keeps the moments") {
  // Normals with an SD of 1 at -4 and of 0.5 at 4 in each of three coordinates, of mass 1 and 3.
  const auto log_densities = [](const Matrix& points) -> Vector {
    const Eigen::ArrayXd wide = (points.array() + 4).square().colwise().sum();
    const Eigen::ArrayXd narrow = 4 * (points.array() - 4).square().colwise().sum();
    return ((-wide / 2).exp() + 24 * (-narrow / 2).exp()).log() - 1.5 * kLogTwoPi;
  };
  std::vector<Maximum> maxima;
  for (const double centre : {-4.5, 4.0}) {
    const Vector at = Vector::Constant(3, centre);
    maxima.push_back({at, {log_densities(at)[0], 0 * at, 6 * Matrix::Identity(3, 3)}});
  }
  const Cloud cloud = sample_around(log_densities, maxima, {256, 6, 600});
  CHECK(cloud.effective() > 300);
  CHECK(gap(cloud.log_weights.array().exp().sum(), 4) < 0.05);
  const Cloud few = cloud.thinned(32, cloud.points.rows() - 1);
  CHECK(few.size() <= 32);
  for (const Cloud& own : {cloud, few}) {
    CHECK(gap(own.points.lazyProduct(own.shares()), Vector::Constant(3, 2)) < 0.1);
    CHECK(gap(own.points.cwiseAbs2().lazyProduct(own.shares()), Vector::Constant(3, 16.44)) < 0.04);
  }
}

TEST_CASE("a mixture's quantile has its chance below it, or is a component with no spread") {
  const Matrix means = 9 * uniform(50, 3, 1), shares = numbers({0.5, 0.3, 0.2}).transpose();
  const Matrix sds = uniform(50, 3, 2).array() + 0.01;
  const Vector found = mixture_quantiles(means, sds, shares, normal_below(1), 1);
  for (Index i = 0; i < found.size(); ++i) {
    double below = 0;
    for (Index k = 0; k < 3; ++k)
      below += shares(k) * normal_below((found[i] - means(i, k)) / sds(i, k));
    CHECK(gap(below, normal_below(1)) < 1e-8);
  }
  CHECK(mixture_quantiles(numbers({0, 2, -1}).transpose().eval(),
                          numbers({0, 1, 1}).transpose().eval(), shares, 0.5, 0)[0] == 0);
}

}  // namespace
}  // namespace woodbury
