#include "likelihood/cubature.h"

#include "likelihood/quadrature.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Up to these SDs, three nodes and seven give the mean of an exponential to a thousandth.
constexpr double kForThreeNodes = 0.6;
constexpr double kForSevenNodes = 1.3;

// By Newton's method on the logarithm, from the lower tail.
double normal_score(double probability) {
  const double tail = std::log(std::min(probability, 1 - probability));
  double score = -std::sqrt(-2 * tail);
  for (int step = 0; step < 8; ++step) {
    const LogDensity own = log_normal_below(score);
    score -= (own.value - tail) / own.slope;
  }
  return probability < 0.5 ? score : -score;
}

std::vector<QuadratureNode> rule_for(double sd) {
  constexpr double kReach = 5;
  constexpr double kStep = 1.3;
  constexpr double kMostNodes = 1e3;
  std::vector<QuadratureNode> rule;
  if (sd < kForSevenNodes) {
    over_hermite(sd < kForThreeNodes ? 3 : 7, [&](double score, double share) {
      rule.push_back({score, share});
    });
    return rule;
  }
  const double step = std::max(std::min(kStep / sd, 0.9), kReach / kMostNodes);
  const int half = static_cast<int>(kReach / step);
  for (int k = -half; k <= half; ++k)
    rule.push_back({k * step, step * std::exp(-(square(k * step) + kLogTwoPi) / 2)});
  return rule;
}

}  // namespace

RowNormals::RowNormals(const Record& from)
    : means(from["means"].matrix()), covariances(from["covariances"].matrix()) {
  require(covariances.size() == 0 ||
              (covariances.rows() == count() && covariances.cols() == size() * (size() + 1) / 2),
          "each pair of a row's functions must have a covariance");
}

void RowNormals::covariance(Index row, Matrix& into) const {
  into.setZero(size(), size());
  for (Index j = 0, cell = 0; j < size() && covariances.size() > 0; ++j) {
    for (Index i = j; i < size(); ++i) into(i, j) = into(j, i) = covariances(row, cell++);
  }
}

void take_root(Matrix& covariance) {
  constexpr double kLeastShare = 1e-10;
  const Index size = covariance.rows();
  for (Index j = 0; j < size; ++j) {
    const double whole = covariance(j, j);
    for (Index k = 0; k < j; ++k) {
      for (Index i = j; i < size; ++i) covariance(i, j) -= covariance(i, k) * covariance(j, k);
      covariance(k, j) = 0;
    }
    const double left = covariance(j, j);
    covariance.col(j) *= left > kLeastShare * std::abs(whole) ? 1 / std::sqrt(left) : 0;
  }
}

// Each axis takes the normal's quantiles, in the order of a Kronecker sequence, and their mirror
// images.
Matrix even_scores(Index size, Index count) {
  const Index half = std::max(count / 2, 2 * size);
  Vector quantiles(half);
  for (Index k = 0; k < half; ++k)
    quantiles[k] = normal_score((static_cast<double>(k) + 0.5) / static_cast<double>(2 * half));
  Matrix scores(size, 2 * half);
  for (Index axis = 0, prime = 2; axis < size; ++prime) {
    Index divisor = 2;
    while (prime % divisor != 0) ++divisor;
    if (divisor < prime) continue;
    const Eigen::ArrayXd steps = Eigen::ArrayXd::LinSpaced(half, 1, static_cast<double>(half)) *
                                 std::sqrt(static_cast<double>(prime));
    const Eigen::ArrayXd places = steps - steps.floor() - 0.5;
    const Rows order = order_by(Vector(-places.abs()));
    for (Index k = 0; k < half; ++k)
      scores(axis, order[k]) = std::copysign(quantiles[k], places[order[k]]);
    ++axis;
  }
  scores.rightCols(half) = -scores.leftCols(half);
  Matrix root = scores.lazyProduct(scores.transpose()) / static_cast<double>(2 * half);
  take_root(root);
  for (Index i = 0; i < size; ++i) {
    for (Index k = 0; k < i; ++k) scores.row(i) -= root(i, k) * scores.row(k);
    scores.row(i) *= root(i, i) > 0 ? 1 / root(i, i) : 0;
  }
  return scores;
}

Cubature::Cubature(Index size, double narrow, Index most)
    : narrow_(narrow),
      most_(std::max(most, 2 * size + 1)),
      sds_(size),
      shares_(most_),
      nodes_(size, most_) {}

// Narrow axes hardly interact, so each takes two nodes. Otherwise their rules are multiplied out.
Index Cubature::lay_out(const ConstView& root) {
  const Index size = sds_.size();
  for (Index k = 0; k < size; ++k) sds_[k] = root.col(k).lpNorm<Eigen::Infinity>();
  const auto open = static_cast<double>((sds_.array() > narrow_).count());
  const double radius = std::sqrt(std::max(open, 3.0));
  Index count = 1;
  is_even_ = false;
  nodes_.col(0).setZero();
  shares_[0] = 1;
  if (open == 0 || sds_.maxCoeff() * radius < kForThreeNodes * std::sqrt(3.0)) {
    count = open < 3 ? 1 : 0;
    shares_[0] = 1 - open / 3;
    for (Index k = 0; k < 2 * size; ++k) {
      if (!(sds_[k / 2] > narrow_)) continue;
      nodes_.col(count).setZero();
      nodes_(k / 2, count) = k % 2 == 0 ? radius : -radius;
      shares_[count++] = 0.5 / square(radius);
    }
    return count;
  }
  for (Index axis = 0; axis < size && !is_even_; ++axis) {
    if (!(sds_[axis] > narrow_)) continue;
    const std::vector<QuadratureNode> rule = rule_for(sds_[axis]);
    is_even_ = count * length(rule) > most_;
    for (Index k = length(rule) - 1; k >= 0 && !is_even_; --k) {
      nodes_.middleCols(k * count, count) = nodes_.leftCols(count);
      nodes_.block(axis, k * count, 1, count).setConstant(rule[k].gap);
      shares_.segment(k * count, count) = rule[k].width * shares_.head(count);
    }
    count *= length(rule);
  }
  if (!is_even_) {
    shares_.head(count) /= shares_.head(count).sum();
    return count;
  }
  if (even_.size() == 0) even_ = even_scores(size, most_);
  return even_.cols();
}

}  // namespace woodbury
