#include "linear/relevance.h"

#include <algorithm>
#include <cmath>

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/routines.h"
#include "linear/candidate.h"
#include "support/parallel.h"
#include "support/rows.h"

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

// The posterior of the columns in use, a block after another. One that has dropped out keeps a zero
// row until refresh().
class ActiveSet {
 public:
  explicit ActiveSet(const RelevanceProblem& problem)
      : problem_(problem),
        blocks_(blocks_of(problem.owners)),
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
    Candidate block;
    for (Index first = 0, end = 0; first < length(members_); first = end) {
      poll();
      const Index owner = problem_.owners[members_[first]];
      while (end < length(members_) && problem_.owners[members_[end]] == owner) ++end;
      const Index size = end - first;
      const double old = variances_[members_[first]];
      // The posterior has the same eigenvectors as the block has when it is left out.
      block.set(covariance_.block(first, first, size, size), mean_.segment(first, size));
      block.quality /= block.sparsity;
      block.sparsity = (1 / block.sparsity - 1 / old).max(0.0);
      const double best = best_variance(block);
      gained += std::abs(block.gain(best) - block.gain(old));
      for (Index k = first; k < end; ++k) {
        const double step = (old - best) / (old * best + covariance_(k, k) * (old - best));
        const Vector direction = covariance_.col(k);
        mean_ -= direction * (step * mean_[k]);
        add_outer(direction, -step);
        variances_[members_[k]] = best;
      }
    }
    return gained;
  }

  // Tries outsiders, the most promising first, so that a strong column claims its signal before
  // its probability correlates do.
  double admit_outsiders() {
    const Vector scores = outsider_scores();
    std::vector<Index> order;
    for (Index j = 0; j < scores.size(); ++j) {
      if (variances_[blocks_[j][0]] == 0 && scores[j] > threshold(length(blocks_[j])))
        order.push_back(j);
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return scores[a] > scores[b]; });
    const Index most = 2 * length(members_) + 1;
    double gained = 0;
    for (const Index j : order) {
      if (length(members_) >= most) break;
      poll();
      gained += admit(blocks_[j]);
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
  // A mean of several squared z-scores varies less by chance.
  double threshold(Index size) const {
    return 1 + (problem_.threshold - 1) / std::sqrt(static_cast<double>(size));
  }

  // By Fisher's scoring, whose first step is exact for one column.
  double best_variance(const Candidate& block) const {
    constexpr int kMostSteps = 50;
    const Eigen::ArrayXd& sparsity = block.sparsity;
    if (!(sparsity.sum() > 0 &&
          block.quality.square().sum() > threshold(sparsity.size()) * sparsity.sum()))
      return 0;
    double variance = 0;
    for (int step = 0; step < (sparsity.size() > 1 ? kMostSteps : 1); ++step) {
      const auto weights = (1 + sparsity * variance).square().inverse();
      variance = std::max((weights * (block.quality.square() - sparsity)).sum() /
                              (weights * sparsity.square()).sum(),
                          variance / 2);
    }
    return variance;
  }

  Vector residuals() const { return problem_.response - product(plain(columns_), plain(mean_)); }

  void add_outer(const Vector& direction, double scale) {
    for (Index k = 0; k < direction.size(); ++k) {
      routines().add_scaled(covariance_.col(k).data(), scale * direction[k], direction.data(),
                            direction.size());
    }
  }

  // Each block's mean squared z-score.
  Vector outsider_scores() const {
    const Vector left = residuals();
    Vector squares(variances_.size()), sparsities(variances_.size()), scores(length(blocks_));
    parallel_blocks(squares.size(), 512, [&](Index first, Index count) {
      const auto some = problem_.columns.middleCols(first, count);
      const Matrix overlaps = product(transposed(some), plain(columns_)) / noise_;
      const Matrix explained = product(plain(overlaps), plain(covariance_));
      for (Index j = 0; j < count; ++j) {
        sparsities[first + j] =
            some.col(j).squaredNorm() / noise_ - explained.row(j).dot(overlaps.row(j));
        squares[first + j] = square(some.col(j).dot(left) / noise_);
      }
    });
    for (Index k = 0; k < scores.size(); ++k) {
      const double sparsity = take_rows(sparsities, blocks_[k]).sum();
      scores[k] = sparsity > 0 ? take_rows(squares, blocks_[k]).sum() / sparsity : 0;
    }
    return scores;
  }

  double admit(const ColumnBlock& places) {
    const Matrix values = take_columns(problem_.columns, places);
    const Matrix overlaps = product(transposed(columns_), plain(values)) / noise_;
    const Matrix directions = product(plain(covariance_), plain(overlaps));
    const Matrix own = outer_square(transposed(values)) / noise_;
    Candidate block;
    block.set(own - product(transposed(overlaps), plain(directions)),
              Vector(product(transposed(values), plain(residuals())) / noise_));
    block.sparsity = block.sparsity.max(0.0);
    const double best =
        block.sparsity.sum() > kLeastOwnShare * own.trace() ? best_variance(block) : 0;
    if (best == 0 || block.gain(best) < kLeastGain) return 0;
    for (const Index j : places) add_member(j, best);
    return block.gain(best);
  }

  void add_member(Index j, double prior_variance) {
    const auto values = problem_.columns.col(j);
    const Vector overlaps = product(transposed(columns_), plain(values)) / noise_;
    const Vector direction = product(plain(covariance_), plain(overlaps));
    const double quality = values.dot(residuals()) / noise_;
    const double variance =
        1 / (1 / prior_variance + values.squaredNorm() / noise_ - overlaps.dot(direction));
    const Index size = length(members_);
    add_outer(direction, variance);
    covariance_.conservativeResize(size + 1, size + 1);
    covariance_.col(size).head(size) = -variance * direction;
    covariance_.row(size).head(size) = -variance * direction;
    covariance_(size, size) = variance;
    mean_ -= direction * (variance * quality);
    mean_.conservativeResize(size + 1);
    mean_[size] = variance * quality;
    columns_.conservativeResize(columns_.rows(), size + 1);
    columns_.col(size) = values;
    members_.push_back(j);
    variances_[j] = prior_variance;
  }

  const RelevanceProblem& problem_;
  std::vector<ColumnBlock> blocks_;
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
