// For one block, with the target last and covariance L L', let Z = L^-1 [H, y], z its last row,
// u = L^-T e_last and t = L^-1 dC u. Then
//   d log(conditional variance) = t_last
//   d(z z') = t_last z z' - z (Z' t)' - (Z' t) z'
//   Fisher information = t_j' t_k - t_j,last t_k,last / 2.
// Summing these for all columns of Z lets the mean be estimated after the sweep.
#include "gp/vecchia.h"

#include <cmath>

#include "kernel/tile.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

constexpr Index kBlocksInBatch = 16;

struct Sums {
  double log_variances = 0;
  // Of z z'
  Matrix gram;
  Vector by_log_variances;
  // Row j holds a matrix M, column after column, with d(gram) / d(parameter j) = -(M + M').
  Matrix by_gram;
  Matrix information;

  Sums& operator+=(const Sums& other) {
    log_variances += other.log_variances;
    gram += other.gram;
    by_log_variances += other.by_log_variances;
    by_gram += other.by_gram;
    information += other.information;
    return *this;
  }
};

class Sweep {
 public:
  Sweep(const Kernel& kernel, const Features& points, const Observations& data, Index largest,
        Index parameters)
      : kernel_(kernel),
        points_(points),
        data_(data),
        tile_(kernel),
        flat_(data.mean_columns.cols()),
        parameters_(parameters),
        padded_(round_up(parameters, kGranule)),
        block_(Matrix::Zero(round_up(largest + flat_ + 1, kGranule), round_up(largest, kGranule))),
        last_(block_.cols()),
        moved_(block_.cols()),
        projected_(padded_, flat_ + 1),
        batch_(Matrix::Zero(padded_, kBlocksInBatch * largest)) {
    sums_ = {0, Matrix::Zero(flat_ + 1, flat_ + 1), Vector::Zero(padded_),
             Matrix::Zero(padded_, (flat_ + 1) * (flat_ + 1)), Matrix::Zero(padded_, padded_)};
  }

  // `members` are the neighbours and then the target.
  bool add(const Rows& members) {
    const Index size = length(members);
    tile_.set_lower(points_, listed(members));
    tile_.evaluate(parameters_ > 0 ? Order::kSlope : Order::kValue);
    tile_.copy_to(block_);
    // Rows under the covariance come out of the factorisation already solved.
    const Index height = round_up(size + flat_ + 1, kGranule);
    for (Index i = 0; i < size; ++i) {
      block_(i, i) += data_.noise_variances[members[i]];
      for (Index k = 0; k < flat_; ++k) block_(size + k, i) = data_.mean_columns(members[i], k);
      block_(size + flat_, i) = data_.response[members[i]];
      for (Index k = size + flat_ + 1; k < height; ++k) block_(k, i) = 0;
    }
    if (!routines().factorise(block_.data(), block_.rows(), height, size)) return false;
    sums_.log_variances += 2 * std::log(block_(size - 1, size - 1));
    const double* z = &block_(size, size - 1);
    for (Index j = 0; j <= flat_; ++j) {
      for (Index i = j; i <= flat_; ++i) sums_.gram(i, j) += z[i] * z[j];
    }
    if (parameters_ > 0) add_derivatives(members);
    return true;
  }

  Sums finish() {
    flush();
    return std::move(sums_);
  }

 private:
  void add_derivatives(const Rows& members) {
    const Index size = length(members);
    if (batched_ + size > batch_.cols()) flush();
    auto t = batch_.middleCols(batched_, size);
    batched_ += size;
    last_.setZero();
    last_[size - 1] = 1;
    solve_backward(block_.topLeftCorner(size, size), last_.head(size));
    tile_.for_each_derivative(
        [this](Index slot, const double* cells, double scale) { move_last(slot, cells, scale); });
    for (Index k = 0; k < data_.noise_basis.cols(); ++k) {
      for (Index i = 0; i < size; ++i) {
        t(kernel_.free_count() + k, i) =
            2 * data_.noise_variances[members[i]] * data_.noise_basis(members[i], k) * last_[i];
      }
    }
    routines().solve(t.data(), padded_, padded_, block_.data(), block_.rows(), size);

    const double* z = &block_(size, size - 1);
    for (Index k = 0; k <= flat_; ++k) {
      for (Index j = 0; j < padded_; j += kGranule) {
        Eigen::Vector4d sum = t.col(size - 1).segment<kGranule>(j) * (-z[k] / 2);
        for (Index i = 0; i < size; ++i) sum += t.col(i).segment<kGranule>(j) * block_(size + k, i);
        projected_.col(k).segment<kGranule>(j) = sum;
      }
    }
    for (Index k = 0; k <= flat_; ++k) {
      routines().add_scaled(sums_.by_gram.col(k * (flat_ + 1)).data(), z[k], projected_.data(),
                            projected_.size());
    }
    sums_.by_log_variances += t.col(size - 1);
    t.col(size - 1) *= std::sqrt(0.5);
    current_ = batched_;
  }

  // Stores dC u in the batch, as a row of the current block.
  void move_last(Index slot, const double* cells, double scale) {
    moved_.setZero();
    tile_.run().apply(tile_.layout(), cells, scale, last_.data(), moved_.data(), last_.data(),
                      moved_.data());
    batch_.row(slot).segment(current_, batched_ - current_) = moved_.head(batched_ - current_);
  }

  void flush() {
    const auto used = batch_.leftCols(batched_);
    add_product(sums_.information, plain(used), transposed(used));
    batched_ = current_ = 0;
  }

  const Kernel& kernel_;
  const Features& points_;
  const Observations& data_;
  Tile tile_;
  Index flat_, parameters_, padded_;
  Matrix block_;
  Vector last_, moved_;
  Matrix projected_;
  // The t of several blocks side by side, so that one matrix product adds their information.
  Matrix batch_;
  Index batched_ = 0;
  Index current_ = 0;
  Sums sums_;
};

VecchiaFit conclude(const Sums& sums, Index terms, Index parameters) {
  const Index flat = sums.gram.rows() - 1;
  VecchiaFit fit;
  Matrix lower = sums.gram.topLeftCorner(flat, flat);
  if (std::isnan(sums.log_variances) || !cholesky(lower)) return fit;
  fit.coefficients = sums.gram.row(flat).head(flat);
  solve_forward(lower, fit.coefficients);
  fit.score.value =
      -(static_cast<double>(terms - flat) * kLogTwoPi + sums.log_variances +
        log_determinant(lower) + sums.gram(flat, flat) - fit.coefficients.squaredNorm()) /
      2;
  solve_backward(lower, fit.coefficients);
  fit.spread = inverse_root(lower);

  // Minus twice the derivative of the restricted likelihood by the Gram matrix.
  Vector residual(flat + 1);
  residual.head(flat) = -fit.coefficients;
  residual[flat] = 1;
  Matrix weights = outer_square(plain(residual));
  weights.topLeftCorner(flat, flat) += outer_square(plain(fit.spread));
  const Vector gradient =
      product(plain(sums.by_gram), plain(ConstVectorMap(weights.data(), weights.size()))) -
      sums.by_log_variances / 2;
  fit.score.gradient = gradient.head(parameters);
  fit.score.information = sums.information.topLeftCorner(parameters, parameters);
  return fit;
}

}  // namespace

VecchiaFit vecchia_score(const Kernel& kernel, const Observations& data,
                         const Eigen::Ref<const Eigen::VectorXi>& targets,
                         const Eigen::Ref<const RowMatrix>& neighbours, bool with_gradient) {
  data.check();
  require(targets.size() > 0 && neighbours.cols() == targets.size() && targets.minCoeff() >= 0 &&
              targets.maxCoeff() < data.count() &&
              (neighbours.size() == 0 || neighbours.maxCoeff() < data.count()),
          "targets and neighbours must be rows of the data");
  const Features points = kernel.features(data.inputs);
  const Index parameters = with_gradient ? kernel.free_count() + data.noise_basis.cols() : 0;
  const auto sum_part = [&](Index begin, Index end) {
    Sweep sweep(kernel, points, data, neighbours.rows() + 1, parameters);
    Rows members;
    bool factorised = true;
    for (Index term = begin; term < end && factorised; ++term) {
      if (term % 16 == 0) poll();
      members.clear();
      for (Index i = 0; i < neighbours.rows() && neighbours(i, term) >= 0; ++i)
        members.push_back(neighbours(i, term));
      members.push_back(targets[term]);
      factorised = sweep.add(members);
    }
    Sums sums = sweep.finish();
    if (!factorised) sums.log_variances = std::numeric_limits<double>::quiet_NaN();
    return sums;
  };
  return conclude(parallel_sum(targets.size(), 128, sum_part, 32), targets.size(), parameters);
}

}  // namespace woodbury
