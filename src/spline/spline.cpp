#include "spline/spline.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The factor of a singular matrix, whose diagonal is raised by as small a share as rounding allows.
Matrix raised_factor(const Matrix& matrix, const Vector& sizes) {
  constexpr int kFirstRaise = -14;
  for (int power = kFirstRaise; power < 0; ++power) {
    Matrix lower = matrix;
    lower.diagonal() += std::pow(10.0, power) * sizes;
    if (cholesky(lower)) return lower.triangularView<Eigen::Lower>();
  }
  throw Refusal("unfactorised");
}

}  // namespace

// Terms share the constant, and some splines may have no rows.
StandIns::StandIns(const Grid& grid, SplineSums all) : sums(std::move(all)) {
  constexpr double kLeastSum = 1e-50;
  require(sums.products.rows() > grid.size() && sums.products.rows() == sums.products.cols(),
          "the sums must match the grid");
  const Vector sizes = sums.products.diagonal();
  lower = raised_factor(sums.products, sizes.cwiseMax(kLeastSum * sizes[0] + kLeastSum));
  on_nodes = grid.on_nodes(lower.topRows(grid.size()).transpose());
}

SplineSolver::SplineSolver(Kernel kernel, SharedRows rows, Grid grid,
                           std::optional<SplineSums> earlier)
    : KernelSolver(std::move(kernel), std::move(rows)),
      grid_(std::move(grid)),
      nodes_(grid_.nodes()),
      earlier_(std::move(earlier)) {}

SplineSolver::SplineSolver(Kernel kernel, SharedRows rows, Grid grid,
                           std::shared_ptr<const StandIns> held)
    : SplineSolver(std::move(kernel), std::move(rows), std::move(grid)) {
  is_held_ = held != nullptr;
  stand_ins_ = std::move(held);
}

Matrix SplineSolver::flat_stand_ins() const {
  return stand_ins_->lower.middleRows(size(), flat_count()).transpose();
}

double SplineSolver::condition(const Sites& sites) {
  if (is_held_) {
    scale_ = sites.scale + sites.jitter;
  } else {
    observe(sites);
    require(!has_gaps(), "the spline solver needs a response without gaps");
    SplineSums sums = spline_rows().sum(noise_.cwiseInverse());
    if (earlier_) sums += *earlier_;
    stand_ins_ = std::make_shared<const StandIns>(grid_, std::move(sums));
  }
  require(columns() > 0, "the sums must match the flat columns");
  const Matrix& on_nodes = stand_ins_->on_nodes;
  const Index count = on_nodes.rows();
  points_ = kernel().features(nodes_);
  prior_.resize(size(), size());
  fill_lower(kernel(), points_, prior_);
  mirror_lower(prior_);
  lower_.resize(count, count);
  set_product(lower_, plain(product(plain(on_nodes), plain(prior_))), transposed(on_nodes), 1,
              Shape::kLower);
  lower_.diagonal().array() += scale_;
  if (!extend_cholesky(lower_, 0)) {
    lower_ = Matrix();
    return kNaN;
  }
  fit_ = solve_gls(lower_, flat_stand_ins(), stand_ins_->lower.bottomRows(columns()).transpose());
  const double unseen = stand_ins_->sums.count - static_cast<double>(count);
  return fit_.log_evidence() +
         static_cast<double>(columns()) *
             (stand_ins_->sums.log_precisions - unseen * (kLogTwoPi + std::log(scale_))) / 2;
}

// As in the dense solver, on the stand-ins.
Derivatives SplineSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  require(!wanted.by_inputs && !wanted.by_points, "a grid needs fixed inputs");
  require(!is_held_ || wanted.noise_basis.cols() <= 1, "held sums have one level of noise");
  Derivatives result;
  result.value = condition(sites);
  if (std::isnan(result.value)) return result;
  const Matrix& on_nodes = stand_ins_->on_nodes;
  const auto times = static_cast<double>(columns());
  const Matrix root = inverse_root(lower_), flat_part = fit_.flat_part(root);
  const Matrix solved = product(plain(root), plain(fit_.whitened));
  const Matrix low_rank = side_by_side(solved, std::sqrt(times) * flat_part);
  const Matrix low_at_nodes = product(transposed(on_nodes), plain(low_rank));
  Matrix whitened = on_nodes.transpose(), by_prior(size(), size());
  solve_rows(whitened, lower_);
  set_product(by_prior, plain(whitened), transposed(whitened), -times / 2, Shape::kLower);
  add_product(by_prior, plain(low_at_nodes), transposed(low_at_nodes), 0.5, Shape::kLower);
  const Contraction sums = contract_symmetric(kernel(), points_, by_prior,
                                              low_at_nodes.leftCols(columns()).rowwise().sum(), 0);
  Vector by_noise;
  // dC a for the noise, in the stand-ins' coordinates, and the squares of what those miss.
  Matrix by_level, missed = Matrix::Zero(wanted.noise_basis.cols(), wanted.noise_basis.cols());
  if (wanted.noise_basis.cols() == 0) {
    by_level.resize(root.rows(), 0);
  } else if (is_held_) {
    const double unseen = stand_ins_->sums.count - static_cast<double>(root.rows());
    by_noise = Vector::Constant(
        1, scale_ * (low_rank.squaredNorm() - times * root.squaredNorm()) - times * unseen);
    by_level = 2 * scale_ * solved.rowwise().sum();
  } else {
    const ResponsePrecision own = row_precision();
    const Vector by_rows = noise_.cwiseProduct(row_squares(own.weights) - times * own.diagonal);
    by_noise = product(transposed(wanted.noise_basis), plain(by_rows));
    const Matrix weighted = 2 * own.weights.rowwise().sum().asDiagonal() * wanted.noise_basis;
    Matrix gathered = spline_rows().gather(weighted).transpose();
    solve_rows(gathered, stand_ins_->lower);
    by_level = gathered.transpose();
    missed = product(transposed(weighted), plain(Matrix(noise_.asDiagonal() * weighted))) -
             outer_square(plain(gathered));
  }
  result.gradient = join(sums.parameters, by_noise);
  if (!wanted.information) return result;
  const Matrix moved = side_by_side(product(plain(on_nodes), plain(sums.row_products)), by_level);
  result.information = outer_square(transposed(product(transposed(root), plain(moved)))) -
                       outer_square(transposed(product(transposed(flat_part), plain(moved))));
  result.information.bottomRightCorner(missed.rows(), missed.cols()) += missed;
  result.information /= 2;
  return result;
}

Matrix SplineSolver::weights() const {
  require(lower_.size() > 0, "the solver must be conditioned");
  return product(transposed(stand_ins_->on_nodes), plain(fit_.weights(lower_)));
}

std::pair<Matrix, Matrix> SplineSolver::whitened_posterior() const {
  Matrix lower =
      raised_factor(prior_, Vector::Constant(size(), prior_.diagonal().mean() + kTinyVariance));
  const Matrix design =
      side_by_side(product(plain(stand_ins_->on_nodes), plain(lower)), flat_stand_ins());
  Matrix precision = outer_square(transposed(design)) / scale_;
  precision.diagonal().head(size()).array() += 1;
  if (!cholesky(precision)) throw Refusal("unfactorised");
  return {std::move(lower), inverse_root(precision)};
}

Matrix SplineSolver::residual_coefficients() const {
  const Matrix fitted =
      stacked(grid_.coefficients(product(plain(prior_), plain(weights()))), fit_.coefficients);
  return stacked(-fitted, Matrix::Identity(columns(), columns()));
}

Matrix SplineSolver::coefficient_covariance() const {
  auto [lower, root] = whitened_posterior();
  root.topRows(size()) = grid_.coefficients(product(plain(lower), plain(root.topRows(size()))));
  return outer_square(plain(root));
}

ResponsePrecision SplineSolver::row_precision() const {
  require(!is_held_, "held sums have no rows");
  const Eigen::ArrayXd precisions = noise_.cwiseInverse();
  const Matrix residuals = spline_rows().combine(residual_coefficients());
  return {precisions.matrix().asDiagonal() * residuals,
          precisions * (1 - precisions * spline_rows().variances(coefficient_covariance()).array()),
          precisions};
}

Moments SplineSolver::leave_out(const Sites& sites) const {
  return row_precision().leave_out(sites);
}

Record SplineSolver::posterior() {
  if (stand_ins_ == nullptr) return {};
  // One piece of the data may not determine the flat coefficients.
  Record sums = stand_ins_->sums.scaled(scale_).record(grid_);
  if (lower_.size() == 0 || std::isnan(fit_.log_evidence())) return Record::list({{"sums", sums}});
  auto [lower, restoring] = whitened_posterior();
  return Record::list({{"sums", std::move(sums)},
                       {"inputs", nodes_},
                       {"lower", std::move(lower)},
                       {"weights", weights()},
                       {"coefficients", fit_.coefficients},
                       {"restoring", std::move(restoring)}});
}

}  // namespace woodbury
