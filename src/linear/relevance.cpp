#include "linear/relevance.h"

#include <algorithm>
#include <cmath>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/routines.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// Tens of sweeps are usual; this only ends a search that is lost.
constexpr int kMostSweeps = 500;
// A sweep's gain in log evidence that ends the search. A column enters on a tenth of it, so that
// one which the search would still wait for is never kept out.
constexpr double kTolerance = 1e-7;
constexpr double kLeastGain = kTolerance / 10;
// Correlated columns trade variance slowly, for gains that no longer matter. So the tolerance grows
// with the square of the sweeps, and has doubled after this many.
constexpr double kSweepsToDouble = 3;
// What rounding leaves in a sum of squares, and in a column that the members already span.
constexpr double kLostInSums = 1e-14;
constexpr double kLeastOwnShare = 1e-9;

// With column j left out of C, its `sparsity` is z' C^-1 z and its `quality` z' C^-1 y. The
// evidence that a prior variance v adds is (q^2 v / (1 + s v) - log(1 + s v)) / 2, greatest at (q^2
// - s) / s^2.
struct Candidate {
  double sparsity;
  double quality;

  double score() const { return sparsity > 0 ? quality * quality / sparsity : 0; }
  double gain(double variance) const {
    return (quality * quality * variance / (1 + sparsity * variance) -
            std::log1p(sparsity * variance)) /
           2;
  }
};

// The posterior of the columns in use. One that has dropped out keeps a zero row until refresh().
class ActiveSet {
 public:
  explicit ActiveSet(const RelevanceProblem& problem)
      : problem_(problem),
        variances_(Vector::Zero(problem.columns.cols())),
        noise_(problem.noise_variance) {}

  Relevance result(bool converged) const { return {variances_, noise_, converged}; }

  // Recomputes the posterior, which also clears the rounding that updates gather.
  void refresh() {
    members_.erase(std::remove_if(members_.begin(), members_.end(),
                                  [&](Index j) { return variances_[j] == 0; }),
                   members_.end());
    columns_.resize(problem_.columns.rows(), length(members_));
    for (Index k = 0; k < length(members_); ++k)
      columns_.col(k) = problem_.columns.col(members_[k]);
    Matrix precision = outer_square(transposed(columns_)) / noise_;
    for (Index k = 0; k < length(members_); ++k) {
      precision(k, k) = precision(k, k) * (1 + kLostInSums) + 1 / variances_[members_[k]];
    }
    require(cholesky(precision), "the columns in use must not be collinear");
    covariance_ = inverse_from_cholesky(precision);
    mean_ = product(transposed(columns_), plain(problem_.response)) / noise_;
    solve_forward(precision, mean_);
    solve_backward(precision, mean_);
  }

  double revise_members() {
    double gained = 0;
    for (Index k = 0; k < length(members_); ++k) {
      poll();
      const double old = variances_[members_[k]];
      const double own = covariance_(k, k);
      const Candidate column{1 / own - 1 / old, mean_[k] / own};
      const double best = best_variance(column);
      gained += std::abs(column.gain(best) - column.gain(old));
      const double step = (old - best) / (old * best + own * (old - best));
      const Vector direction = covariance_.col(k);
      mean_ -= direction * (step * mean_[k]);
      add_outer(direction, -step);
      variances_[members_[k]] = best;
    }
    return gained;
  }

  // Tries outsiders, the most promising first, so that a strong column claims its signal before
  // its chance correlates do.
  double admit_outsiders() {
    const Vector scores = outsider_scores();
    std::vector<Index> order;
    for (Index j = 0; j < scores.size(); ++j) {
      if (variances_[j] == 0 && scores[j] > problem_.threshold) order.push_back(j);
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return scores[a] > scores[b]; });
    const Index most = 2 * length(members_) + 1;
    double gained = 0;
    for (const Index j : order) {
      if (length(members_) >= most) break;
      poll();
      gained += admit(j);
    }
    return gained;
  }

  // MacKay's (1992) update: the residual sum of squares over the degrees of freedom left.
  double revise_noise() {
    double freedom = problem_.freedom;
    for (Index k = 0; k < length(members_); ++k) {
      freedom -= 1 - covariance_(k, k) / variances_[members_[k]];
    }
    const double total = problem_.response.squaredNorm() + problem_.leftover;
    const double old = noise_;
    noise_ = std::max((residuals().squaredNorm() + problem_.leftover) / std::max(freedom, 1.0),
                      kLostInSums * total / problem_.freedom);
    return problem_.freedom * std::pow(std::log(noise_ / old), 2) / 4;
  }

 private:
  double best_variance(const Candidate& column) const {
    return column.score() > problem_.threshold ? (column.score() - 1) / column.sparsity : 0;
  }

  Vector residuals() const { return problem_.response - product(plain(columns_), plain(mean_)); }

  void add_outer(const Vector& direction, double scale) {
    for (Index k = 0; k < direction.size(); ++k) {
      routines().add_scaled(covariance_.col(k).data(), scale * direction[k], direction.data(),
                            direction.size());
    }
  }

  Vector outsider_scores() const {
    const Vector left = residuals();
    Vector scores(variances_.size());
    parallel_blocks(scores.size(), 512, [&](Index first, Index count) {
      const auto block = problem_.columns.middleCols(first, count);
      const Matrix overlaps = product(transposed(block), plain(columns_)) / noise_;
      const Matrix explained = product(plain(overlaps), plain(covariance_));
      for (Index j = 0; j < count; ++j) {
        scores[first + j] =
            Candidate{block.col(j).squaredNorm() / noise_ - explained.row(j).dot(overlaps.row(j)),
                      block.col(j).dot(left) / noise_}
                .score();
      }
    });
    return scores;
  }

  double admit(Index j) {
    const auto values = problem_.columns.col(j);
    const Vector overlaps = product(transposed(columns_), plain(values)) / noise_;
    const Vector direction = product(plain(covariance_), plain(overlaps));
    const double own = values.squaredNorm() / noise_;
    const Candidate column{own - overlaps.dot(direction), values.dot(residuals()) / noise_};
    const double best = column.sparsity > kLeastOwnShare * own ? best_variance(column) : 0;
    if (best == 0 || column.gain(best) < kLeastGain) return 0;
    const double variance = 1 / (1 / best + column.sparsity);
    const Index size = length(members_);
    add_outer(direction, variance);
    covariance_.conservativeResize(size + 1, size + 1);
    covariance_.col(size).head(size) = -variance * direction;
    covariance_.row(size).head(size) = -variance * direction;
    covariance_(size, size) = variance;
    mean_ -= direction * (variance * column.quality);
    mean_.conservativeResize(size + 1);
    mean_[size] = variance * column.quality;
    columns_.conservativeResize(columns_.rows(), size + 1);
    columns_.col(size) = values;
    members_.push_back(j);
    variances_[j] = best;
    return column.gain(best);
  }

  const RelevanceProblem& problem_;
  Vector variances_;
  double noise_;
  std::vector<Index> members_;
  Matrix columns_, covariance_;
  Vector mean_;
};

}  // namespace

Relevance learn_relevance(const RelevanceProblem& problem) {
  require(problem.response.size() == problem.columns.rows() && problem.noise_variance > 0,
          "the response must match the columns, and the noise must be positive");
  ActiveSet active(problem);
  active.refresh();
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    double gained = active.admit_outsiders();
    gained += active.revise_members();
    active.refresh();
    if (problem.learn_noise) {
      gained += active.revise_noise();
      active.refresh();
    }
    if (gained < kTolerance * (1 + square(sweep / kSweepsToDouble))) return active.result(true);
  }
  return active.result(false);
}

}  // namespace woodbury
