// With v a level's whitened mean, V its covariance and L L' the covariance at the nodes, a change
// dK there moves the evidence by tr(L^-1 dK L^-T (v v' + V - I)) / 2.
#include "solver/terms.h"

#include "kernel/matrices.h"
#include "linalg/cholesky.h"
#include "solver/term_rows.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A difference of sums that are this many times as large has only six digits left.
constexpr double kMostCancelling = 1e9;
// A search needs fewer of them, the more rows it has.
constexpr double kMostCancellingForRow = 1e6;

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
  if (has_moved) priors_ = layout_->priors(parameters_ = kernel().parameters());
  inverse_.reset();
  return log_evidence_ = priors_.empty() ? kNaN : solve();
}

double TermSolver::solve() {
  TermMatrix whitened = layout_->transformed(sums_->products, priors_, Towards::kWhitened);
  whitened *= 1 / scale_;
  const Index corner = layout_->corner_size(), given = whitened.corner.rows() - corner;
  const Index flat = flat_count(), responses = given - flat;
  require(responses > 0, "the sums must match the flat columns");
  if (!layout_->factorise(whitened, factor_)) return kNaN;

  // The weights' means for each dense column, and what those leave of the columns' products.
  Matrix solved = side_by_side(whitened.border.bottomRows(given),
                               whitened.corner.bottomLeftCorner(given, corner));
  factor_.solve_forward(solved);
  Matrix left = whitened.corner.bottomRightCorner(given, given) - outer_square(plain(solved));
  factor_.solve_backward(solved);
  // The evidence has the logarithm of a flat column's square, but the response's square itself.
  Eigen::ArrayXd sizes = left.diagonal();
  sizes.tail(responses) = 1;
  sizes *= std::max(kMostCancelling, is_held_ ? kMostCancellingForRow * sums_->count : 0);
  if (sums_->has_rows && (whitened.corner.diagonal().tail(given).array() > sizes).any())
    left = left_by_rows(solved);

  Matrix lower = left.topLeftCorner(flat, flat);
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
                      factor_.log_determinant() + log_determinant(lower);
  return -(static_cast<double>(responses) * each + unexplained_.trace()) / 2;
}

// A sum of two squares, where Woodbury's difference cancels under little noise.
Matrix TermSolver::left_by_rows(const Matrix& solved) const {
  Matrix weights = solved;
  layout_->transform(weights, priors_, Towards::kWeights);
  const Matrix residuals = (sums_->precisions / scale_).cwiseSqrt().asDiagonal() *
                           (sums_->dense - TermRows(*layout_).combine(weights));
  Matrix left = outer_square(plain(solved)) + outer_square(transposed(residuals));
  left.bottomRightCorner(1, 1).array() += sums_->scatter / scale_;
  return left;
}

const TermMatrix& TermSolver::inverse() const {
  if (!inverse_) inverse_ = layout_->inverse(factor_);
  return *inverse_;
}

Matrix TermSolver::residuals() const {
  require(std::isfinite(log_evidence_) && sums_->dense.cols() > 0, "the solver must have its rows");
  Matrix weights = stacked(flat_effects_, effects_);
  layout_->transform(weights, priors_, Towards::kWeights);
  Matrix result = -TermRows(*layout_).combine(weights);
  const auto flat = sums_->dense.leftCols(flat_count());
  add_product(result.leftCols(flat_count()), plain(flat), plain(restoring_));
  result.rightCols(columns()) += sums_->dense.rightCols(columns());
  add_product(result.rightCols(columns()), plain(flat), plain(coefficients_), -1);
  return result;
}

Matrix TermSolver::weighted_residuals() const {
  return (sums_->precisions / scale_).asDiagonal() * residuals().rightCols(columns());
}

ResponsePrecision TermSolver::row_precision() const {
  const Matrix all = residuals();
  const Eigen::ArrayXd precisions = sums_->precisions / scale_;
  const Vector variances =
      TermRows(*layout_).variances(layout_->transformed(inverse(), priors_, Towards::kWeights));
  const Eigen::ArrayXd unrestricted = precisions * (1 - precisions * variances.array());
  return {precisions.matrix().asDiagonal() * all.rightCols(columns()),
          unrestricted - precisions.square() * row_squares(all.leftCols(flat_count())).array(),
          unrestricted};
}

Moments TermSolver::leave_out(const Sites& sites) const {
  require(!is_held_, "held sums have no cavities");
  return row_precision().leave_out(sites);
}

double TermSolver::differentiate_term(Index term, Vector& gradient, Matrix& moves) const {
  const TermPrior& prior = priors_[term];
  const Index size = prior.lower.rows(), levels = layout_->level_count(term);
  const Index first = layout_->first(term), count = size * levels;
  // A column for each level of each row of the `vectors`.
  const auto by_level = [&](const Matrix& vectors) {
    Matrix own = vectors.middleCols(first, count).transpose();
    own.resize(size, levels * vectors.rows());
    return own;
  };
  Matrix excess = outer_square(plain(by_level(flat_effects_)));
  const ConstView blocks = layout_->own_blocks(inverse(), term);
  for (Index level = 0; level < levels; ++level) {
    for (Index j = 0; j < size; ++j) {
      add_scaled(&excess(0, j), 1, blocks.col(level * size + j).data(), size);
      --excess(j, j);
    }
  }
  const double freedom = -excess.trace();
  const Matrix means = by_level(effects_);
  excess = static_cast<double>(columns()) * excess + outer_square(plain(means));

  const Matrix root = inverse_root(prior.lower);
  Matrix by_nodes(size, size);
  set_product(by_nodes, plain(root), plain(product(plain(excess), transposed(root))), 0.5,
              Shape::kLowerFromUpper);
  mirror_lower(by_nodes);
  const Matrix solved = product(plain(root), plain(by_level(effects_.colwise().sum())));
  const std::vector<Matrix> changes = kernel_derivatives(prior.kernel, prior.nodes);
  for (Index slot = 0; slot < length(changes); ++slot) {
    if (changes[slot].size() == 0) continue;
    gradient[slot] += cells_of(by_nodes).dot(cells_of(changes[slot]));
    const Matrix moved = product(plain(changes[slot]), plain(solved));
    moves.row(slot).segment(first, count) = cells_of(product(transposed(root), plain(moved)));
  }
  return freedom;
}

// The direction is twice the residuals r, and the means solve Z' Lambda r = v.
TermSolver::NoiseChanges TermSolver::level_changes(double freedom) const {
  const Matrix total = effects_.colwise().sum();
  const double left = sums_->count - freedom - static_cast<double>(flat_count());
  return {Vector::Constant(1, unexplained_.trace() - effects_.squaredNorm() -
                                  static_cast<double>(columns()) * left),
          2 * total, Matrix::Zero(1, flat_count()),
          Matrix::Constant(1, 1, 4 * (unexplained_.sum() - total.squaredNorm()))};
}

TermSolver::NoiseChanges TermSolver::row_changes(const Matrix& basis) const {
  const ResponsePrecision own = row_precision();
  const Vector by_rows =
      noise_.cwiseProduct(row_squares(own.weights) - static_cast<double>(columns()) * own.diagonal);
  const Matrix weighted = 2 * own.weights.rowwise().sum().asDiagonal() * basis;
  Matrix gathered = TermRows(*layout_).gather(weighted);
  layout_->transform(gathered, priors_, Towards::kWhitened);
  return {product(transposed(basis), plain(by_rows)), std::move(gathered),
          product(transposed(weighted), plain(rows().flat_columns)),
          product(transposed(weighted), plain(Matrix(noise_.asDiagonal() * weighted)))};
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
  Matrix moves = Matrix::Zero(count, layout_->size());
  double freedom = 0;
  for (Index term = 0; term < length(priors_); ++term)
    freedom += differentiate_term(term, by_kernel, moves);
  const NoiseChanges noise =
      directions == 0 ? NoiseChanges{{}, Matrix(0, moves.cols()), Matrix(0, flat_count()), {}}
      : is_held_      ? level_changes(freedom)
                      : row_changes(wanted.noise_basis);
  result.gradient = join(by_kernel, noise.gradient);
  if (!wanted.information) return result;

  Matrix vectors = stacked(-moves, noise.with_weights);
  Matrix along = -product(plain(vectors), transposed(flat_effects_));
  add_product(along.bottomRows(directions), plain(noise.with_flat), plain(restoring_));
  factor_.solve_forward(vectors);
  result.information = -outer_square(plain(vectors)) - outer_square(plain(along));
  result.information.topLeftCorner(count, count) += outer_square(plain(moves));
  result.information.bottomRightCorner(directions, directions) += noise.squares;
  result.information /= 2;
  return result;
}

Record TermSolver::posterior() {
  Record result = Record::list({{"forms", forms_record(layout_->forms())}});
  if (sums_ && layout_->grouping().factors.empty())
    result.set("sums", sums_->scaled(scale_).record(layout_->forms()));
  // One piece of the data may not determine the flat coefficients.
  if (std::isnan(log_evidence_)) return result;
  Matrix weights = effects_;
  std::vector<Record::Field> terms;
  for (Index term = 0; term < length(priors_); ++term) {
    const Matrix& lower = priors_[term].lower;
    times_each(weights.middleCols(layout_->first(term), layout_->weight_count(term)),
               transposed(inverse_root(lower)));
    terms.emplace_back("", Record::list({{"lower", lower}}));
  }
  for (const auto& factor : layout_->grouping().factors)
    terms[factor.term].second.set("levels", factor.levels);
  return result.set("terms", Record::list(std::move(terms)))
      .set("factor", factor_.record())
      .set("weights", std::move(weights))
      .set("flat_effects", flat_effects_)
      .set("coefficients", coefficients_)
      .set("restoring", restoring_);
}

}  // namespace woodbury
