// For one block, with the target last and covariance L L', let Z = L^-1 [H, Y], z its last row,
// u = L^-T e_last and t = L^-1 dC u. Then
//   d log(conditional variance) = t_last
//   d(z z') = t_last z z' - z (Z' t)' - (Z' t) z'
//   Fisher information = t_j' t_k - t_j,last t_k,last / 2.
// Summing these for all columns of Z lets the mean be estimated after the sweep.
#include "solver/vecchia.h"

#include <cmath>

#include "kernel/tile.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "predict/local.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kBlocksInBatch = 16;
// The first rows of the order lie far apart. Under a sum of kernels every prediction sees this many
// of them, which tells long-range terms from short ones at a third more rows than its neighbours.
constexpr Index kAnchors = 30;

// But for the rounding of a variance that has passed through its root.
bool is_same(const ConstView& first, const ConstView& second) {
  return first.rows() == second.rows() && first.cols() == second.cols() &&
         ((first - second).array().abs() <= 4 * kRounding * first.array().abs()).all();
}

}  // namespace

struct VecchiaSolver::Sums {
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

class VecchiaSolver::Sweep {
 public:
  // `columns` are [H, Y].
  Sweep(const VecchiaSolver& solver, const Features& points, const Matrix& columns,
        const Wanted* wanted, Index parameters)
      : solver_(solver),
        points_(points),
        columns_(columns),
        wanted_(wanted),
        tile_(solver.kernel()),
        width_(columns.cols()),
        largest_(solver.sets_->neighbours.rows() + 1),
        parameters_(parameters),
        padded_(round_up(parameters, kGranule)),
        block_(Matrix::Zero(round_up(largest_ + width_, kGranule), round_up(largest_, kGranule))),
        last_(block_.cols()),
        moved_(block_.cols()),
        projected_(padded_, width_),
        batch_(Matrix::Zero(padded_, kBlocksInBatch * largest_)) {
    sums_ = {0, Matrix::Zero(width_, width_), Vector::Zero(padded_),
             Matrix::Zero(padded_, width_ * width_), Matrix::Zero(padded_, padded_)};
  }

  // `members` are the neighbours and then the target.
  bool add(const Rows& members) {
    const Index size = length(members);
    tile_.set_lower(points_, listed(members));
    tile_.evaluate(parameters_ > 0 ? Order::kSlope : Order::kValue);
    tile_.copy_to(block_);
    // Rows under the covariance come out of the factorisation already solved.
    const Index height = round_up(size + width_, kGranule);
    for (Index i = 0; i < size; ++i) {
      block_(i, i) += solver_.noise_[members[i]];
      for (Index k = 0; k < width_; ++k) block_(size + k, i) = columns_(members[i], k);
      for (Index k = size + width_; k < height; ++k) block_(k, i) = 0;
    }
    if (!routines().factorise(block_.data(), block_.rows(), height, size)) return false;
    sums_.log_variances += 2 * std::log(block_(size - 1, size - 1));
    const double* z = &block_(size, size - 1);
    for (Index j = 0; j < width_; ++j) {
      for (Index i = j; i < width_; ++i) sums_.gram(i, j) += z[i] * z[j];
    }
    if (parameters_ > 0) add_derivatives(members);
    return true;
  }

  // Sets u, the target's row of the block's inverse factor. Follows add().
  const Vector& last_row(Index size) {
    last_.setZero();
    last_[size - 1] = 1;
    solve_backward(block_.topLeftCorner(size, size), last_.head(size));
    return last_;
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
    last_row(size);
    tile_.for_each_derivative(
        [this](Index slot, const double* cells, double scale) { move_last(slot, cells, scale); });
    for (Index k = 0; k < wanted_->noise_basis.cols(); ++k) {
      for (Index i = 0; i < size; ++i) {
        t(solver_.parameter_count() + k, i) =
            2 * solver_.noise_[members[i]] * wanted_->noise_basis(members[i], k) * last_[i];
      }
    }
    routines().solve(t.data(), padded_, padded_, block_.data(), block_.rows(), size);

    const double* z = &block_(size, size - 1);
    for (Index k = 0; k < width_; ++k) {
      for (Index j = 0; j < padded_; j += kGranule) {
        Eigen::Vector4d sum = t.col(size - 1).segment<kGranule>(j) * (-z[k] / 2);
        for (Index i = 0; i < size; ++i) sum += t.col(i).segment<kGranule>(j) * block_(size + k, i);
        projected_.col(k).segment<kGranule>(j) = sum;
      }
    }
    for (Index k = 0; k < width_; ++k) {
      routines().add_scaled(sums_.by_gram.col(k * width_).data(), z[k], projected_.data(),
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

  const VecchiaSolver& solver_;
  const Features& points_;
  const Matrix& columns_;
  const Wanted* wanted_;
  Tile tile_;
  Index width_, largest_, parameters_, padded_;
  Matrix block_;
  Vector last_, moved_;
  Matrix projected_;
  // The t of several blocks side by side, so that one matrix product adds their information.
  Matrix batch_;
  Index batched_ = 0;
  Index current_ = 0;
  Sums sums_;
};

VecchiaSolver::VecchiaSolver(Kernel kernel, SharedRows rows,
                             std::shared_ptr<const Conditioning> sets, Index nearest)
    : KernelSolver(std::move(kernel), std::move(rows)), sets_(std::move(sets)), nearest_(nearest) {
  require(length(sets_->order) == this->rows().count(), "the order must match the rows");
}

Derivatives VecchiaSolver::conclude(const Sums& sums, Index parameters) {
  const Index flat = flat_count();
  const Index columns = response_.cols();
  const auto times = static_cast<double>(columns);
  Derivatives result;
  Matrix lower = sums.gram.topLeftCorner(flat, flat);
  if (std::isnan(sums.log_variances) || !cholesky(lower)) return result;
  restoring_ = inverse_root(lower);
  Matrix whitened = sums.gram.bottomLeftCorner(columns, flat);
  solve_rows(whitened, lower);
  coefficients_ = product(plain(restoring_), transposed(whitened));
  const auto freedom = static_cast<double>(length(sets_->targets) - flat);
  result.value = -(times * (freedom * kLogTwoPi + sums.log_variances + log_determinant(lower)) +
                   sums.gram.diagonal().tail(columns).sum() - whitened.squaredNorm()) /
                 2;

  // Minus twice the derivative of the restricted likelihood by the Gram matrix.
  const Matrix residuals =
      side_by_side(-coefficients_.transpose(), Matrix::Identity(columns, columns));
  Matrix weights = outer_square(transposed(residuals));
  weights.topLeftCorner(flat, flat) += times * outer_square(plain(restoring_));
  const Vector gradient =
      product(plain(sums.by_gram), plain(cells_of(weights))) - times * sums.by_log_variances / 2;
  result.gradient = gradient.head(parameters);
  result.information = times * sums.information.topLeftCorner(parameters, parameters);
  return result;
}

VecchiaSolver::Sums VecchiaSolver::sum_terms(const Wanted* wanted, Index parameters,
                                             Matrix* factor) const {
  constexpr Index kTermsInPart = 128;
  // Each part has a square of the columns for every parameter, so many columns get fewer parts.
  constexpr Index kCellsInParts = 20000000;
  const Features points = kernel().features(rows().inputs);
  const Matrix columns = side_by_side(rows().flat_columns, response_);
  const auto sum_part = [&](Index begin, Index end) {
    Sweep sweep(*this, points, columns, wanted, parameters);
    bool factorised = true;
    for (Index term = begin; term < end && factorised; ++term) {
      if (term % kBlocksInBatch == 0) poll();
      const Rows members = sets_->members(term);
      factorised = sweep.add(members);
      if (factor != nullptr)
        factor->col(term) = sweep.last_row(length(members)).head(factor->rows());
    }
    Sums sums = sweep.finish();
    if (!factorised) sums.log_variances = kNaN;
    return sums;
  };
  const Index cells = (parameters + 1) * columns.cols() * columns.cols();
  return parallel_sum(length(sets_->targets), kTermsInPart, sum_part,
                      std::clamp<Index>(kCellsInParts / cells, 2, 32));
}

Derivatives VecchiaSolver::sweep(const Sites& sites, const Wanted* wanted) {
  const Vector last_noise = std::move(noise_);
  const Matrix last_response = std::move(response_);
  observe(sites);
  require(!has_gaps(), "Vecchia's likelihood needs a response without gaps");
  const Index parameters = wanted != nullptr ? parameter_count() + wanted->noise_basis.cols() : 0;
  // A search ends with a sweep at its maximum, which is where the fit is then conditioned.
  if (wanted == nullptr && is_same(swept_at_, kernel().parameters()) &&
      is_same(last_noise, noise_) && is_same(last_response, response_))
    return {swept_value_, {}, {}, {}, {}};
  swept_at_ = Vector();
  Derivatives result = conclude(sum_terms(wanted, parameters, nullptr), parameters);
  swept_at_ = kernel().parameters();
  swept_value_ = result.value;
  return result;
}

double VecchiaSolver::condition(const Sites& sites) { return sweep(sites, nullptr).value; }

Derivatives VecchiaSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  require(!wanted.by_inputs && !wanted.by_points, "Vecchia's neighbours need fixed inputs");
  return sweep(sites, &wanted);
}

Record VecchiaSolver::record() const {
  const Index anchors = kernel().products().size() > 1 ? std::min(kAnchors, rows().count()) : 0;
  return Record::list({{"inputs", rows().inputs},
                       {"columns", side_by_side(rows().flat_columns, response_)},
                       {"noise", noise_},
                       {"coefficients", coefficients_},
                       {"restoring", restoring_},
                       {"anchors", Rows(sets_->order.begin(), sets_->order.begin() + anchors)}});
}

// The likelihood's precision is the sum over terms of u u'.
std::pair<Matrix, Vector> VecchiaSolver::apply_precision(const Matrix& columns) const {
  Matrix factor(sets_->neighbours.rows() + 1, length(sets_->targets));
  sum_terms(nullptr, 0, &factor);
  const Matrix by_rows = columns.transpose();
  Matrix applied = Matrix::Zero(by_rows.rows(), by_rows.cols());
  Vector diagonal = Vector::Zero(columns.rows()), whitened(by_rows.rows());
  for (Index term = 0; term < factor.cols(); ++term) {
    if (term % kBlocksInBatch == 0) poll();
    const Rows members = sets_->members(term);
    whitened.setZero();
    for (Index k = 0; k < length(members); ++k)
      whitened += factor(k, term) * by_rows.col(members[k]);
    for (Index k = 0; k < length(members); ++k) {
      applied.col(members[k]) += factor(k, term) * whitened;
      diagonal[members[k]] += square(factor(k, term));
    }
  }
  return {applied.transpose(), diagonal};
}

// Each row is predicted from its neighbours, with the coefficients that the other rows give. With
// Q the precision, r = (Q H)[i, ] times the coefficients' root and q = Q[i, i] - |r|^2, leaving out
// row i moves the whitened coefficients by -r (Q residuals)[i] / q, and adds r r' / q to their
// covariance.
Moments VecchiaSolver::leave_out(const Sites& /*sites*/) const {
  // Less than this share of the precision is what rounding in the Gram matrix leaves of none.
  constexpr double kNothingLeft = 1e-8;
  const Vector all = Vector::Ones(length(kernel().products()));
  const Record known = record();
  auto [moments, restored] =
      LocalPredictor(kernel(), known, {rows().inputs, rows().flat_columns, all, 0 * all, {}, {}},
                     {nearest_, all, true})
          .predict_each();
  const auto [applied, diagonal] = apply_precision(
      side_by_side(product(plain(rows().flat_columns), plain(restoring_)),
                   response_ - product(plain(rows().flat_columns), plain(coefficients_))));
  const auto own = applied.leftCols(flat_count());
  const Eigen::ArrayXd left = diagonal - row_squares(own);
  const Eigen::ArrayXd overlap = restored.cwiseProduct(own).rowwise().sum();
  const Eigen::ArrayXd reach =
      (left < kNothingLeft * diagonal.array()).select(kNaN, overlap / left);
  moments.mean -= reach.matrix().asDiagonal() * applied.rightCols(response_.cols());
  moments.variance += row_squares(restored) + (reach * overlap).matrix();
  return with_baseline(std::move(moments));
}

}  // namespace woodbury
