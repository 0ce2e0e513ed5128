#include "linear/inclusion.h"

#include "linalg/product.h"
#include "linear/candidate.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Of more columns, those that correlate best with the start's residuals are the candidates.
constexpr Index kMostCandidates = 2000;
// Sweeps over the candidates, as many as so many multiplications allow. The first fifth are
// dropped.
constexpr double kMostChainSweeps = 320;
constexpr double kLeastChainSweeps = 40;
constexpr double kAffordableWork = 6e9;
// Of a log variance about the shared level.
constexpr double kSlabSpread = 1.5;
constexpr double kSlabFreedom = 4;
// Beyond this ratio of a column's signal to the noise, taking it out again would leave only
// rounding.
constexpr double kMostSignal = 1e11;

double count_varying(const ConstView& columns, const std::vector<ColumnBlock>& blocks) {
  const auto varies = [&](Index j) { return columns.col(j).squaredNorm() > 0; };
  return static_cast<double>(std::count_if(blocks.begin(), blocks.end(), [&](const auto& block) {
    return std::any_of(block.begin(), block.end(), varies);
  }));
}

std::vector<Index> owners_of(const InclusionProblem& problem, std::vector<Index> columns) {
  for (Index& column : columns) column = problem.owners[column];
  return columns;
}

// Holds W [X, y], with W' W the inverse of the response's covariance over the noise variance.
class InclusionChain {
 public:
  // Over some of the `columns`, from the `sds` of all.
  InclusionChain(const InclusionProblem& problem, const std::vector<Index>& columns,
                 const Vector& sds)
      : problem_(problem),
        blocks_(blocks_of(owners_of(problem, columns))),
        plain_(side_by_side(take_columns(problem.columns, columns), problem.response)),
        level_(std::log(problem.noise_range.start)),
        ratios_(Vector::Zero(length(columns))),
        all_(count_varying(problem.columns, blocks_of(problem.owners))) {
    white_ = plain_;
    unit_ = std::log(problem.freedom * count_varying(plain_, blocks_) /
                     plain_.leftCols(ratios_.size()).squaredNorm());
    shared_ = unit_;
    for (const ColumnBlock& block : blocks_)
      set(block, square(sds[columns[block[0]]] / problem.noise_range.start));
  }

  const Matrix& whitened() const { return white_; }
  Vector sds() const { return std::exp(level_) * join(ratios_.cwiseSqrt(), Vector::Ones(1)); }

  void sweep() {
    for (const ColumnBlock& block : blocks_) {
      move_block(block, true);
      if (ratios_[block[0]] > 0) move_block(block, false);
    }
    constexpr int kCheapSteps = 4;
    for (int step = 0; step < kCheapSteps; ++step) {
      move_shared();
      if (problem_.noise.is_free()) move_noise();
    }
  }

  // Clears the rounding that updates have left.
  void refresh() {
    const Vector ratios = std::exchange(ratios_, Vector::Zero(ratios_.size()));
    white_ = plain_;
    used_ = 0;
    for (const ColumnBlock& block : blocks_) set(block, ratios[block[0]]);
  }

 private:
  double uniform() { return std::max(scrambled_uniform(++key_), kRounding); }
  bool accepts(double log_odds) { return log_odds > 0 || uniform() < std::exp(log_odds); }
  LogPrior slab(double shared) const { return {shared, kSlabSpread, kSlabFreedom}; }
  // Student's t on four degrees has its quantiles in closed form.
  double slab_draw() {
    const double probability = uniform(), root = std::sqrt(4 * probability * (1 - probability));
    const double size = 2 * std::sqrt(std::max(std::cos(std::acos(root) / 3) / root - 1, 0.0));
    return std::exp(shared_ + kSlabSpread * std::copysign(size, probability - 0.5));
  }

  void set(const ColumnBlock& block, double ratio) {
    if (ratio == ratios_[block[0]]) return;
    used_ += (ratio > 0 ? 1 : 0) - (ratios_[block[0]] > 0 ? 1 : 0);
    for (const Index j : block) set_column(j, ratio);
  }

  void set_column(Index j, double ratio) {
    poll();
    const Vector own = white_.col(j);
    const double root = std::sqrt(1 + (ratio - ratios_[j]) * own.squaredNorm());
    const double scale = -(ratio - ratios_[j]) / (root * (1 + root));
    for (Index k = 0; k < white_.cols(); ++k)
      add_scaled(&white_(0, k), scale * own.dot(white_.col(k)), own.data(), own.size());
    ratios_[j] = ratio;
  }

  // If it `flips`, the block may come in or go out. Otherwise it may take another variance.
  void move_block(const ColumnBlock& block, bool flips) {
    const Index size = length(block);
    products_.resize(size, size + 1);
    double plain_squares = 0;
    for (Index j = 0; j < size; ++j) {
      const auto own = white_.col(block[j]);
      for (Index k = 0; k < size; ++k) products_(j, k) = own.dot(white_.col(block[k]));
      products_(j, size) = own.dot(white_.col(ratios_.size())) * std::exp(-level_);
      plain_squares += plain_.col(block[j]).squaredNorm();
    }
    if (plain_squares == 0) return;
    candidate_.set(products_.leftCols(size), products_.col(size));
    const double now = ratios_[block[0]];
    const auto gain = [&](double ratio) {
      return ratio * plain_squares < kMostSignal &&
                     (ratio - now) * candidate_.sparsity.maxCoeff() > -1
                 ? candidate_.gain(ratio - now)
                 : -kInfinity;
    };
    const double others = used_ - (now > 0 ? 1 : 0);
    // More columns than half the rows could fit the noise.
    if (now == 0 && others + 1 > problem_.freedom / 2 && all_ > problem_.freedom / 2) return;
    const double log_odds = std::log((others + 1) / (all_ - others));
    const double next = flips && now > 0 ? 0 : slab_draw();
    if (accepts(gain(next) + (flips ? (now > 0 ? -log_odds : log_odds) : 0))) set(block, next);
  }

  void move_shared() {
    constexpr double kReach = 4;
    const auto log_density = [&](double shared) {
      const double odds = std::abs(shared - unit_ + std::log(std::min(all_, kUsualColumns)));
      double sum = -odds - 2 * std::log1p(std::exp(-odds));
      for (const ColumnBlock& block : blocks_)
        sum += ratios_[block[0]] > 0 ? slab(shared).log_density(std::log(ratios_[block[0]])) : 0;
      return sum;
    };
    const double next = shared_ + kReach * (2 * uniform() - 1) / std::sqrt(1 + used_);
    if (accepts(log_density(next) - log_density(shared_))) shared_ = next;
  }

  void move_noise() {
    constexpr double kReach = 2.5;
    const double squares = white_.col(ratios_.size()).squaredNorm() + problem_.leftover;
    const auto log_density = [&](double level) {
      return -problem_.freedom * level - squares * std::exp(-2 * level) / 2 +
             (problem_.noise.has_prior() ? prior_or(problem_.noise, {}).log_density(level) : 0);
    };
    const double next = level_ + kReach * (2 * uniform() - 1) / std::sqrt(problem_.freedom);
    if (problem_.noise_range.clamp(std::exp(next)) == std::exp(next) &&
        accepts(log_density(next) - log_density(level_)))
      level_ = next;
  }

  // The signal is taken to be shared by this many columns.
  static constexpr double kUsualColumns = 4;

  const InclusionProblem& problem_;
  std::vector<ColumnBlock> blocks_;
  Matrix plain_, white_;
  // Kept so that a move allocates nothing.
  Matrix products_;
  Candidate candidate_;
  // The log noise SD; each column's prior variance over the noise's; and the logs of such ratios
  // that a typical column has, and at which it equals the noise.
  double level_;
  Vector ratios_;
  double shared_ = 0, unit_ = 0;
  double all_, used_ = 0;
  std::uint64_t key_ = 0;
};

// A block of several columns is always among them.
std::vector<Index> candidates(const InclusionProblem& problem, const Vector& start) {
  std::vector<Index> columns;
  std::vector<bool> is_taken(start.size());
  for (const ColumnBlock& block : blocks_of(problem.owners)) {
    if (!(start[block[0]] > 0 || block.size() > 1 || start.size() <= kMostCandidates)) continue;
    columns.insert(columns.end(), block.begin(), block.end());
    for (const Index j : block) is_taken[j] = true;
  }
  if (start.size() > kMostCandidates) {
    const Vector residuals = InclusionChain(problem, columns, start).whitened().rightCols(1);
    const Vector fits = Vector(product(transposed(problem.columns), plain(residuals))).cwiseAbs();
    for (const int j : order_by(-fits)) {
      if (!is_taken[j] && length(columns) < kMostCandidates) columns.push_back(j);
    }
  }
  std::sort(columns.begin(), columns.end());
  return columns;
}

}  // namespace

Inclusions draw_inclusions(const InclusionProblem& problem, const Vector& start, bool always) {
  constexpr Index kSweepsBetweenRefreshes = 16;
  // A sweep changes about every column in use, and a few more.
  constexpr double kSpareChanges = 8;
  const double changes = static_cast<double>((start.array() > 0).count()) + kSpareChanges;
  const double cells =
      static_cast<double>(problem.columns.rows() * std::min(start.size(), kMostCandidates));
  const double affordable = kAffordableWork / (2 * cells * changes);
  if ((affordable < kLeastChainSweeps && !always) || problem.columns.squaredNorm() == 0) return {};
  const auto sweeps =
      static_cast<Index>(std::clamp(affordable, kLeastChainSweeps, kMostChainSweeps));
  Inclusions result{candidates(problem, start), {}};
  InclusionChain chain(problem, result.columns, start);
  const Index dropped = sweeps / 5;
  result.sds.resize(length(result.columns) + 1, sweeps - dropped);
  for (Index sweep = 0; sweep < sweeps; ++sweep) {
    chain.sweep();
    if (sweep % kSweepsBetweenRefreshes == 0) chain.refresh();
    if (sweep >= dropped) result.sds.col(sweep - dropped) = chain.sds();
  }
  return result.sds.allFinite() ? result : Inclusions();
}

}  // namespace woodbury
