#include "optimise/cloud.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Weights move to match moments against this penalty, and keep this much of themselves.
constexpr double kMatchingRidge = 0.02;
constexpr double kLeastKept = 0.1;

// Each coordinate's standard scores, and then their second Hermite polynomials.
Matrix moment_features(const Matrix& points, const Vector& shares) {
  Matrix scores = points.colwise() - Vector(product(plain(points), plain(shares)));
  const Vector variances = product(plain(Matrix(scores.cwiseAbs2())), plain(shares));
  const Vector varies = (variances.array() > kRounding).cast<double>();
  scores = varies.cwiseQuotient(variances.cwiseMax(kRounding).cwiseSqrt()).asDiagonal() * scores;
  return stacked(scores, (scores.cwiseAbs2().colwise() - varies) / std::sqrt(2.0));
}

}  // namespace

Vector Cloud::shares() const {
  const Vector weights = (log_weights.array() - log_weights.maxCoeff()).exp();
  return weights / weights.sum();
}

Cloud Cloud::tempered(double least) const {
  constexpr int kHalvings = 12;
  if (effective() >= least) return *this;
  Cloud flatter{{}, log_weights};
  double low = 0, high = 1;
  for (int step = 0; step < kHalvings; ++step) {
    flatter.log_weights = (low + high) / 2 * log_weights;
    (flatter.effective() >= least ? low : high) = (low + high) / 2;
  }
  return {points, (low + high) / 2 * log_weights};
}

// Systematic resampling, and then a regression estimator's weights.
Cloud Cloud::thinned(Index count, Index along) const {
  const Vector all = shares();
  Rows picked;
  Vector kept(count);
  double passed = 0.5;
  for (const int k : order_by(Vector(points.row(along)))) {
    const double times = std::floor(passed += all[k] * static_cast<double>(count));
    if (times < 1 || length(picked) == count) continue;
    passed -= times;
    kept[length(picked)] = times / static_cast<double>(count);
    picked.push_back(k);
  }
  const Vector roots = kept.head(length(picked)).cwiseSqrt();
  Matrix features = take_rows(moment_features(points, all).transpose(), picked);
  const Vector missed = product(transposed(features), plain(Vector(roots.cwiseAbs2())));
  features = roots.asDiagonal() * (features.rowwise() - missed.transpose());
  Matrix gram = outer_square(plain(features));
  // Few points cannot match many moments, and should not try.
  const auto matched = static_cast<double>((features.colwise().squaredNorm().array() > 0).count());
  gram.diagonal().array() += kMatchingRidge + square(matched / static_cast<double>(count));
  Vector change = product(plain(features), plain(missed));
  require(cholesky(gram), "the points must be finite");
  solve_forward(gram, change);
  solve_backward(gram, change);
  return {take_rows(points.transpose(), picked).transpose(),
          roots.cwiseProduct((roots - change).cwiseMax(kLeastKept * roots)).array().log()};
}

Matrix Cloud::quantiles() const {
  const Vector all = shares();
  Matrix result(points.rows(), std::size(kQuantileScores));
  for (Index i = 0; i < points.rows(); ++i) {
    const Vector values = points.row(i);
    const Rows order = order_by(values);
    const Vector sorted = take_rows(values, order), own = take_rows(all, order);
    for (Index j = 0; j < result.cols(); ++j)
      result(i, j) = weighted_quantile(sorted, own, normal_below(kQuantileScores[j]));
  }
  return result;
}

Cloud joined(const Cloud& first, const Cloud& second) {
  if (first.size() == 0) return second;
  return {side_by_side(first.points, second.points), join(first.log_weights, second.log_weights)};
}

double weighted_quantile(const Vector& sorted, const Vector& shares, double probability) {
  double reached = shares[0] / 2;
  if (probability <= reached) return sorted[0];
  for (Index k = 1; k < sorted.size(); ++k) {
    const double step = (shares[k - 1] + shares[k]) / 2;
    if (reached + step >= probability)
      return sorted[k - 1] + (sorted[k] - sorted[k - 1]) * (probability - reached) / step;
    reached += step;
  }
  return sorted[sorted.size() - 1];
}

}  // namespace woodbury
