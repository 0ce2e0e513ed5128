#include "optimise/importance.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A proposal's degrees of freedom, and the dimensions that add one. Heavy tails waste more points
// as those grow.
constexpr Index kLeastFreedom = 4;
constexpr Index kDimensionsForFreedom = 4;
// A maximum keeps this share of the points, whatever its mass seems to be.
constexpr double kLeastMaximumShare = 0.08;
// In a refit, the last proposal counts as so many points for each dimension.
constexpr double kPointsForMemory = 3;
// It sees weights that are flattened to this share of a round.
constexpr double kLeastEffectiveShare = 0.15;
// With less than this share of enough, it goes on for as many rounds again.
constexpr double kPoorShare = 0.25;
// Stands for a log density of minus infinity, whose products would be NaN.
constexpr double kNoDensity = -1e30;
constexpr double kTurn = 6.283185307179586;

// Additive recurrences on the square roots of the primes, made normal by Box and Muller's
// transform.
class Sequence {
 public:
  Sequence(Index size, Index freedom) : size_(size), freedom_(freedom) {
    for (int candidate = 2; length(steps_) < size + 1 + freedom / 2; ++candidate) {
      int divisor = 2;
      while (divisor * divisor <= candidate && candidate % divisor != 0) ++divisor;
      if (divisor * divisor > candidate) steps_.push_back(std::sqrt(candidate));
    }
  }

  // A point of the standard t, whose freedom is even.
  Vector next() {
    ++count_;
    const auto uniform = [&](Index k) {
      const double place = count_ * steps_[k] + scrambled_uniform(k);
      return std::max(place - std::floor(place), kRounding);
    };
    Vector point(size_ + 1);
    for (Index k = 0; k < size_; k += 2) {
      const double radius = std::sqrt(-2 * std::log(uniform(k))), angle = kTurn * uniform(k + 1);
      point.segment<2>(k) << radius * std::cos(angle), radius * std::sin(angle);
    }
    double squares = 0;
    for (Index k = size_ + 1; k < length(steps_); ++k) squares -= 2 * std::log(uniform(k));
    return point.head(size_) * std::sqrt(static_cast<double>(freedom_) / squares);
  }

 private:
  Index size_, freedom_;
  std::vector<double> steps_;
  double count_ = 0;
};

struct Proposal {
  Vector centre;
  Matrix lower;
  // Before it is drawn from, its share of a round; then the number of points.
  double count;

  // With the count as its mass.
  Vector log_densities(const Matrix& points, Index freedom) const {
    const auto size = static_cast<double>(centre.size()), own = static_cast<double>(freedom);
    // log Gamma((freedom + size) / 2) - log Gamma(freedom / 2), by Stirling's series.
    const auto stirling = [](double x) { return (x - 0.5) * std::log(x) - x + 1 / (12 * x); };
    const double constant = stirling((own + size) / 2) - stirling(own / 2) -
                            size * (std::log(own / 2) + kLogTwoPi) / 2 - log_determinant(lower) / 2;
    Matrix scores = (points.colwise() - centre).transpose();
    solve_rows(scores, lower);
    return std::log(count) + constant -
           (own + size) / 2 * (row_squares(scores) / own).array().log1p();
  }

  // Towards the moments of points with these `shares`, which count as so many `effective` ones.
  void refit(const Matrix& points, const Vector& shares, double effective) {
    const double memory = kPointsForMemory * static_cast<double>(centre.size());
    const Vector mean = product(plain(points), plain(shares));
    const Matrix spread = (points.colwise() - mean) * shares.cwiseSqrt().asDiagonal();
    Matrix moments = outer_square(plain(spread)), before = outer_square(plain(lower));
    // Variances are learnt from far fewer points than correlations are.
    const double quick = effective / (effective + 2 * kPointsForMemory);
    const Vector stretch =
        (1 - quick + quick * moments.diagonal().array() / before.diagonal().array()).sqrt();
    before = stretch.asDiagonal() * before * stretch.asDiagonal();
    moments = (effective * moments + memory * before) / (effective + memory);
    if (!cholesky(moments)) return;
    lower = moments.triangularView<Eigen::Lower>();
    centre += effective / (effective + memory / kPointsForMemory) * (mean - centre);
  }
};

Vector log_sum(const Vector& first, const Vector& second) {
  return first.cwiseMax(second).array() + (-(first - second).array().abs()).exp().log1p();
}

std::vector<Proposal> laplace_proposals(const std::vector<Maximum>& maxima) {
  std::vector<Proposal> proposals;
  Cloud masses{{}, Vector(0)};
  for (const Maximum& maximum : maxima) {
    Matrix lower = maximum.score.information;
    if (!cholesky(lower)) continue;
    lower = inverse_from_cholesky(lower);
    if (!cholesky(lower)) continue;
    proposals.push_back({maximum.at, lower.triangularView<Eigen::Lower>(), 0});
    masses.log_weights = join(
        masses.log_weights, Vector::Constant(1, maximum.score.value + log_determinant(lower) / 2));
  }
  for (Index k = 0; k < length(proposals); ++k) proposals[k].count = masses.shares()[k];
  return proposals;
}

// In antithetic pairs. Sets each proposal's count.
Matrix draw_round(std::vector<Proposal>& proposals, Index wanted, Sequence& sequence) {
  Matrix points(proposals[0].centre.size(), 0);
  for (Proposal& proposal : proposals) {
    const double share = std::max(proposal.count, kLeastMaximumShare);
    Matrix steps(points.rows(), std::lround(share * static_cast<double>(wanted) / 2));
    for (Index k = 0; k < steps.cols(); ++k) steps.col(k) = sequence.next();
    steps = product(plain(proposal.lower), plain(steps));
    points = side_by_side(points, side_by_side(steps, -steps).colwise() + proposal.centre);
    proposal.count = 2 * static_cast<double>(steps.cols());
  }
  return points;
}

}  // namespace

Cloud sample_around(const LogDensities& log_densities, const std::vector<Maximum>& maxima,
                    const SamplingEffort& effort) {
  std::vector<Proposal> proposals = laplace_proposals(maxima), used;
  if (proposals.empty()) return {};
  const Index size = maxima[0].at.size(),
              freedom = 2 * block_count(kLeastFreedom + size / kDimensionsForFreedom, 2);
  Sequence sequence(size, freedom);
  Cloud cloud{Matrix(size, 0), {}};
  Vector values, proposed;
  const auto with = [&](Vector sums, const std::vector<Proposal>& some, const Matrix& points) {
    for (const Proposal& own : some) sums = log_sum(sums, own.log_densities(points, freedom));
    return sums;
  };
  for (int round = 1;; ++round) {
    const Matrix points = draw_round(proposals, effort.points_in_round, sequence);
    const Vector found = log_densities(points);
    values = join(values, Vector(found.array().isFinite().select(found, kNoDensity)));
    if (values.maxCoeff() == kNoDensity) return {};
    cloud.points = side_by_side(cloud.points, points);
    proposed = with(join(proposed, with(Vector::Constant(found.size(), kNoDensity), used, points)),
                    proposals, cloud.points);
    used.insert(used.end(), proposals.begin(), proposals.end());
    cloud.log_weights = values - proposed;
    const double wanted = round < effort.usual_rounds ? effort.enough : kPoorShare * effort.enough;
    if (round == 2 * effort.usual_rounds || cloud.effective() >= wanted) return cloud;

    const Vector shares =
        cloud.tempered(kLeastEffectiveShare * static_cast<double>(effort.points_in_round)).shares();
    const Vector all = with(Vector::Constant(cloud.size(), kNoDensity), proposals, cloud.points);
    for (Proposal& proposal : proposals) {
      const Vector own =
          shares.array() * (proposal.log_densities(cloud.points, freedom) - all).array().exp();
      proposal.count = own.sum();
      if (proposal.count > kRounding)
        proposal.refit(cloud.points, own / own.sum(), square(own.sum()) / own.squaredNorm());
    }
  }
}

}  // namespace woodbury
