#include "sparse/solver.h"

#include "linalg/cholesky.h"
#include "sparse/rows.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A difference of sums that are this many times as large has only six digits left.
constexpr double kMostCancelling = 1e9;
// A search needs fewer of them, the more rows it has.
constexpr double kMostCancellingForRow = 1e6;
constexpr Index kRowsInCopy = 256;

}  // namespace

TermSolver::TermSolver(Kernel kernel, SharedLayout layout, std::optional<TermSums> earlier)
    : KernelSolver(std::move(kernel), layout->rows()),
      layout_(std::move(layout)),
      earlier_(std::move(earlier)),
      factor_(layout_->pattern()) {}

TermSolver::TermSolver(Kernel kernel, SharedLayout layout, SharedSums held)
    : TermSolver(std::move(kernel), std::move(layout)) {
  is_held_ = true;
  sums_ = std::move(held);
}

bool TermSolver::read_sites(const Sites& sites) {
  if (is_held_) {
    const double before = std::exchange(scale_, sites.scale + sites.jitter);
    return scale_ != before;
  }
  observe(sites);
  require(!has_gaps(), "a sum of terms needs a response without gaps");
  // The sums are for a scale of 1 if they can be, so that they serve any other.
  const bool is_scaled = sites.jitter == 0 && !earlier_;
  const double before = std::exchange(scale_, is_scaled ? sites.scale : 1);
  Vector precisions = !is_scaled                    ? noise_.cwiseInverse().eval()
                      : sites.precisions.size() > 0 ? sites.precisions
                                                    : Vector::Ones(noise_.size()).eval();
  precisions = with_leftover(*layout_, std::move(precisions), scale_);
  if (sums_ && sums_->dense.cols() == flat_count() + response_.cols() &&
      sums_->precisions == precisions && sums_->dense.rightCols(response_.cols()) == response_) {
    return scale_ != before;
  }
  sums_ = nullptr;
  TermSums sums = sum_rows(*layout_, response_, std::move(precisions));
  if (earlier_) sums += *earlier_;
  sums_ = std::make_shared<const TermSums>(std::move(sums));
  return true;
}

double TermSolver::condition(const Sites& sites) {
  const bool has_new_sites = read_sites(sites);
  const bool has_moved = priors_.empty() || parameters_ != kernel().parameters();
  if (!has_new_sites && !has_moved) return log_evidence_;
  if (has_moved) {
    std::vector<bool> stays =
        layout_->unmoved(kernel(), std::exchange(parameters_, kernel().parameters()));
    priors_ = layout_->priors(kernel(), std::move(priors_), stays);
    if (stays != stays_) partly_whitened_.reset();
    stays_ = std::move(stays);
  }
  inverse_.reset();
  return log_evidence_ = priors_.empty() ? kNaN : solve();
}

// An integral over a weak term moves it alone, while whitening the others is most of a pass.
TermMatrix TermSolver::whitened_sums() {
  if (!is_held_ || std::count(stays_.begin(), stays_.end(), true) == 0)
    return layout_->transformed(sums_->products, priors_, Towards::kCoordinates);
  if (!partly_whitened_) {
    std::vector<bool> moves = stays_;
    moves.flip();
    partly_whitened_ = layout_->transformed(sums_->products, priors_, Towards::kCoordinates, moves);
  }
  return layout_->transformed(*partly_whitened_, priors_, Towards::kCoordinates, stays_);
}

double TermSolver::solve() {
  TermMatrix sums = whitened_sums();
  sums *= 1 / scale_;
  const Index corner = layout_->corner_size(), given = sums.corner.rows() - corner;
  const Index flat = flat_count(), responses = given - flat;
  require(responses > 0, "the sums must match the flat columns");
  if (!layout_->factorise(sums, priors_, factor_)) return kNaN;

  // The weights' means for each dense column, and what those leave of the columns' products.
  Matrix solved =
      side_by_side(sums.border.bottomRows(given), sums.corner.bottomLeftCorner(given, corner));
  factor_.solve_forward(solved);
  Matrix left = sums.corner.bottomRightCorner(given, given) - outer_square(plain(solved));
  factor_.solve_backward(solved);
  // The evidence has the logarithm of a flat column's square, but the response's square itself.
  Eigen::ArrayXd sizes = left.diagonal();
  sizes.tail(responses) = 1;
  sizes *= std::max(kMostCancelling, is_held_ ? kMostCancellingForRow * sums_->count : 0);
  if (sums_->has_rows && (sums.corner.diagonal().tail(given).array() > sizes).any())
    left = left_by_rows(solved);

  Matrix lower = left.topLeftCorner(flat, flat);
  double of_priors = 0;
  for (const auto& prior : priors_) of_priors += prior->log_determinant;
  shrinkage_.setZero(flat);
  for (const auto& [column, position, mean_square] : rows().shrunk) {
    shrinkage_[column] = 1 / square(kernel().parameter(position));
    of_priors += std::log(shrinkage_[column]) - kLogTwoPi;
  }
  lower.diagonal() += shrinkage_;
  if (!extend_cholesky(lower, 0)) return kNaN;
  restoring_ = inverse_root(lower);
  const Matrix along = product(transposed(restoring_), plain(left.topRightCorner(flat, responses)));
  coefficients_ = product(plain(restoring_), plain(along));
  flat_effects_ = product(transposed(restoring_), plain(solved.topRows(flat)));
  effects_ = solved.bottomRows(responses);
  add_product(effects_, transposed(along), plain(flat_effects_), -1);
  unexplained_ = left.bottomRightCorner(responses, responses) - outer_square(transposed(along));
  const double each = (sums_->count - static_cast<double>(flat)) * kLogTwoPi +
                      sums_->count * std::log(scale_) - sums_->log_precisions +
                      factor_.log_determinant() + log_determinant(lower) - of_priors;
  return -(static_cast<double>(responses) * each + unexplained_.trace()) / 2;
}

// A sum of two squares, where Woodbury's difference cancels under little noise.
Matrix TermSolver::left_by_rows(const Matrix& solved) const {
  Matrix weights = solved;
  layout_->transform(weights, priors_, Towards::kWeights);
  const Matrix residuals = (sums_->precisions / scale_).cwiseSqrt().asDiagonal() *
                           (sums_->dense - TermRows(*layout_).combine(weights).mean);
  Matrix left = outer_square(transposed(residuals));
  add_product(left, plain(layout_->times_precision(solved, priors_)), transposed(solved));
  left.bottomRightCorner(1, 1).array() += sums_->scatter / scale_;
  return left;
}

const TermMatrix& TermSolver::inverse() const {
  if (!inverse_) inverse_ = layout_->inverse(factor_);
  return *inverse_;
}

Moments TermSolver::residuals(const TermMatrix* covariance) const {
  require(std::isfinite(log_evidence_) && sums_->dense.cols() > 0, "the solver must have its rows");
  Matrix weights = -stacked(flat_effects_, effects_);
  layout_->transform(weights, priors_, Towards::kWeights);
  Moments result = TermRows(*layout_).combine(weights, covariance);
  const auto flat = sums_->dense.leftCols(flat_count());
  add_product(result.mean.leftCols(flat_count()), plain(flat), plain(restoring_));
  result.mean.rightCols(columns()) += sums_->dense.rightCols(columns());
  add_product(result.mean.rightCols(columns()), plain(flat), plain(coefficients_), -1);
  return result;
}

Matrix TermSolver::weighted_residuals() const {
  return (sums_->precisions / scale_).asDiagonal() * residuals(nullptr).mean.rightCols(columns());
}

ResponsePrecision TermSolver::row_precision() const {
  const TermMatrix covariance = layout_->transformed(inverse(), priors_, Towards::kWeights);
  const auto [all, variances] = residuals(&covariance);
  const Eigen::ArrayXd precisions = sums_->precisions / scale_;
  const Eigen::ArrayXd unrestricted = precisions * (1 - precisions * variances.array());
  return {precisions.matrix().asDiagonal() * all.rightCols(columns()),
          unrestricted - precisions.square() * row_squares(all.leftCols(flat_count())).array(),
          unrestricted};
}

Moments TermSolver::leave_out(const Sites& sites) const {
  require(!is_held_, "held sums have no cavities");
  return row_precision().leave_out(sites);
}

double TermSolver::differentiate_terms(Vector& gradient, Matrix& moves) const {
  double freedom =
      static_cast<double>(layout_->free_size()) -
      layout_->times_precision(flat_effects_, priors_).cwiseProduct(flat_effects_).sum();
  for (Index term = 0; term < length(priors_); ++term) {
    const TermPrior& prior = *priors_[term];
    const Index first = layout_->first(term), count = layout_->weight_count(term);
    TermPosterior own = layout_->own_covariances(inverse(), term, prior);
    own.means = effects_.middleCols(first, count);
    own.flat_effects = flat_effects_.middleCols(first, count);
    prior.differentiate(own, gradient, moves.middleCols(first, count));
    freedom -= own.covariance.trace();
  }
  return freedom;
}

double TermSolver::differentiate_coefficients(Vector& gradient, Matrix& moves) const {
  const Vector open = shrinkage_.cwiseProduct(row_squares(restoring_));
  for (const auto& [column, position, mean_square] : rows().shrunk) {
    const Index slot = kernel().slot(position);
    if (slot == kNoParameter) continue;
    gradient[slot] += shrinkage_[column] * coefficients_.row(column).squaredNorm() +
                      static_cast<double>(columns()) * (open[column] - 1);
    moves(slot, column) = 2 * coefficients_.row(column).sum();
  }
  return static_cast<double>(flat_count()) - open.sum();
}

// The direction is twice the residuals r, and the means v solve Z' Lambda r = Q v.
TermSolver::NoiseChanges TermSolver::level_changes(double freedom) const {
  const Matrix means = side_by_side(effects_, coefficients_.transpose());
  const Matrix pulls = side_by_side(layout_->times_precision(effects_, priors_),
                                    coefficients_.transpose() * shrinkage_.asDiagonal());
  const Matrix total = pulls.colwise().sum();
  const double of_total = total.cwiseProduct(means.colwise().sum()).sum();
  return {Vector::Constant(1, unexplained_.trace() - pulls.cwiseProduct(means).sum() -
                                  static_cast<double>(columns()) * (sums_->count - freedom)),
          2 * total.leftCols(layout_->size()), 2 * total.rightCols(flat_count()),
          Matrix::Constant(1, 1, 4 * (unexplained_.sum() - of_total))};
}

TermSolver::NoiseChanges TermSolver::row_changes(const Matrix& basis) const {
  const ResponsePrecision own = row_precision();
  const Vector by_rows =
      noise_.cwiseProduct(row_squares(own.weights) - static_cast<double>(columns()) * own.diagonal);
  const Vector moved = 2 * own.weights.rowwise().sum().cwiseProduct(noise_);
  const Vector pulls = moved.cwiseProduct(sums_->precisions / scale_);
  Matrix gathered = TermRows(*layout_).gather(basis, pulls);
  layout_->transform(gathered, priors_, Towards::kCoordinates);
  // With the flat columns and then with themselves, from copies that stay in the cache.
  const Matrix products = parallel_sum(basis.rows(), kRowsInCopy, [&](Index begin, Index end) {
    Matrix sums = Matrix::Zero(basis.cols(), flat_count() + basis.cols());
    for (Index top = begin; top < end; top += kRowsInCopy) {
      const Index count = std::min(kRowsInCopy, end - top);
      const Matrix weighted = pulls.segment(top, count).asDiagonal() * basis.middleRows(top, count);
      const Matrix others =
          side_by_side(rows().flat_columns.middleRows(top, count),
                       moved.segment(top, count).asDiagonal() * basis.middleRows(top, count));
      add_product(sums, transposed(weighted), plain(others));
    }
    return sums;
  });
  return {product(transposed(basis), plain(by_rows)), std::move(gathered),
          products.leftCols(flat_count()), products.rightCols(basis.cols())};
}

// The information is the average one, as in the dense solver: half of the products, under the
// response's precision, of what each parameter does to the fitted values.
Derivatives TermSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  const Index count = parameter_count(), directions = wanted.noise_basis.cols();
  require(!wanted.by_inputs && !wanted.by_points, "a basis needs fixed inputs");
  require(!is_held_ || directions <= 1, "held sums have one level of noise");
  Derivatives result;
  result.value = condition(sites);
  if (std::isnan(result.value)) return result;
  Vector by_kernel = Vector::Zero(count);
  Matrix moves = Matrix::Zero(count, layout_->size()), shifts = Matrix::Zero(count, flat_count());
  const double freedom =
      differentiate_terms(by_kernel, moves) + differentiate_coefficients(by_kernel, shifts);
  const NoiseChanges noise =
      directions == 0 ? NoiseChanges{{}, Matrix(0, moves.cols()), Matrix(0, flat_count()), {}}
      : is_held_      ? level_changes(freedom)
                      : row_changes(wanted.noise_basis);
  result.gradient = join(by_kernel, noise.gradient);
  if (!wanted.information) return result;

  const Matrix pulls = layout_->times_precision(moves, priors_);
  const Matrix shrunk = shifts * shrinkage_.asDiagonal();
  Matrix vectors = stacked(-pulls, noise.with_weights);
  Matrix along = product(plain(stacked(-shrunk, noise.with_flat)), plain(restoring_));
  add_product(along, plain(vectors), transposed(flat_effects_), -1);
  factor_.solve_forward(vectors);
  result.information = -outer_square(plain(vectors)) - outer_square(plain(along));
  add_product(result.information.topLeftCorner(count, count), plain(pulls), transposed(moves));
  add_product(result.information.topLeftCorner(count, count), plain(shrunk), transposed(shifts));
  result.information.bottomRightCorner(directions, directions) += noise.squares;
  result.information /= 2;
  if (is_held_ && directions > 0)
    result.residual_freedom = static_cast<double>(columns()) * (sums_->count - freedom);
  return result;
}

Record TermSolver::posterior() {
  Record result = Record::list({{"forms", forms_record(layout_->forms())}});
  if (sums_ && layout_->grouped_size() == 0)
    result.set("sums", sums_->scaled(scale_).record(layout_->forms()));
  // One piece of the data may not determine the flat coefficients.
  if (std::isnan(log_evidence_)) return result;
  Matrix weights = effects_;
  std::vector<Record::Field> terms;
  for (Index term = 0; term < length(priors_); ++term) {
    const View own = weights.middleCols(layout_->first(term), layout_->weight_count(term));
    terms.emplace_back("", priors_[term]->store(own));
  }
  return result.set("terms", Record::list(std::move(terms)))
      .set("factor", factor_.record())
      .set("weights", std::move(weights))
      .set("flat_effects", flat_effects_)
      .set("coefficients", coefficients_)
      .set("restoring", restoring_);
}

}  // namespace woodbury
