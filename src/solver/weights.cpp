#include "solver/weights.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/qr.h"
#include "solver/dense.h"
#include "support/rows.h"

namespace woodbury {

WeightSolver::WeightSolver(Basis basis, const Columns& columns, double prior_sd)
    : basis_(std::move(basis)), columns_(basis_.centred(columns)), prior_sd_(prior_sd) {}

void WeightSolver::set_parameters(const ConstVectorView& logs) {
  if (!is_flat()) prior_sd_ = std::exp(logs[0]);
}

void WeightSolver::observe(const Sites& sites) {
  require(sites.response.rows() == columns_.rows &&
              (sites.precisions.size() == 0 || sites.precisions.size() == columns_.rows),
          "the columns and the response must have the same rows");
  require(sites.scale > 0 && sites.jitter == 0 && !sites.response.hasNaN(),
          "a linear model needs some noise, and a response without gaps");
  scale_ = sites.scale;
}

Matrix WeightSolver::less_baseline(const Sites& sites) const {
  return sites.response.colwise() - basis_.baseline(columns_);
}

Derivatives WeightSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  require(!wanted.by_inputs && !wanted.by_points, "a linear model's inputs are fixed");
  const double value = condition(sites);
  if (std::isnan(value)) return {};
  Derivatives result = derivatives(sites, wanted.noise_basis);
  result.value = value;
  return result;
}

// `left` is 1 - leverage. The information keeps only the diagonal of the hat matrix.
Derivatives WeightSolver::derivatives(const Sites& sites, const Matrix& noise_basis) const {
  const ResponsePrecision own = precision(sites);
  const Vector noise = sites.variances();
  const Vector left = own.diagonal.cwiseProduct(noise);
  const auto columns = static_cast<double>(sites.response.cols());
  const Vector by_rows = row_squares(own.weights).cwiseProduct(noise) - columns * left;
  const Index count = parameter_count() + noise_basis.cols();
  Derivatives result;
  result.gradient =
      join(Vector(parameter_count()), Vector(product(transposed(noise_basis), plain(by_rows))));
  result.information = Matrix::Zero(count, count);
  result.information.bottomRightCorner(noise_basis.cols(), noise_basis.cols()) =
      2 * columns * outer_square(transposed(Matrix(left.asDiagonal() * noise_basis)));
  if (is_flat()) return result;
  const double determined =
      columns * ((1 - left.array()).sum() - static_cast<double>(flat_count()));
  result.gradient[0] =
      (coefficients_.bottomRows(basis_.size()) / prior_sd_).squaredNorm() - determined;
  result.information(0, 0) = 2 * std::max(determined, 0.0);
  return result;
}

Matrix weighted_rows(const Basis& basis, const Columns& columns, const Sites& sites) {
  Matrix rows = side_by_side(basis.with_constant(columns),
                             sites.response.colwise() - basis.baseline(columns));
  if (sites.precisions.size() > 0) rows.array().colwise() *= sites.precisions.array().sqrt();
  return rows;
}

double PrimalSolver::condition(const Sites& sites) {
  observe(sites);
  if (known_["summary"].present())
    return condition(basis_.kept_part(read_summary(known_["summary"])), sites.scale);
  // A summary has as many rows as columns, so it would only lengthen a few new rows.
  if (columns_.rows <= basis_.size()) {
    return absorb(weighted_rows(basis_, columns_, sites), static_cast<double>(columns_.rows),
                  sites.precisions.array().log().sum());
  }
  return condition(
      summarise(append(select(columns_, basis_.kept), sites.response), sites.precisions),
      sites.scale);
}

double PrimalSolver::condition(const Summary& summary, double scale) {
  scale_ = scale;
  const Index width = summary.means.size();
  const Vector origins =
      join(take_rows(basis_.origin, basis_.kept).head(length(basis_.kept)),
           Vector::Constant(width - length(basis_.kept), basis_.response_origin));
  const double root = std::sqrt(summary.weight);
  const Matrix rows = side_by_side(root * (summary.means - origins), summary.lower).transpose();
  Matrix constant = Matrix::Zero(rows.rows(), basis_.constants());
  constant.row(0).setConstant(root);
  return absorb(side_by_side(constant, basis_.transform(rows)), summary.count, summary.log_weights);
}

double PrimalSolver::absorb(Matrix rows, double count, double log_precisions) {
  const Index width = basis_.constants() + basis_.size();
  const Index responses = rows.cols() - width;
  count_ = count;
  log_precisions_ = log_precisions;
  if (known_["triangle"].present()) {
    triangle_ = known_["triangle"].matrix();
    count_ += known_["count"].number();
    log_precisions_ += known_["log_precisions"].number();
  } else {
    triangle_ = Matrix::Zero(rows.cols(), rows.cols());
    triangle_.diagonal()
        .segment(basis_.constants(), basis_.size())
        .setConstant(1 / std::sqrt(ratio()));
  }
  absorb_rows(triangle_, rows);
  const auto lower = triangle_.topLeftCorner(width, width);
  coefficients_ = triangle_.bottomLeftCorner(responses, width).transpose();
  for (Index j = 0; j < responses; ++j) solve_backward(lower, coefficients_.col(j));
  const double prior_part = is_flat() ? 0 : static_cast<double>(basis_.size()) * std::log(ratio());
  const double each =
      (count_ - static_cast<double>(flat_count())) * (kLogTwoPi + std::log(scale_)) +
      log_determinant(lower) + prior_part - log_precisions_;
  return -(static_cast<double>(responses) * each +
           triangle_.bottomRightCorner(responses, responses).squaredNorm() / scale_) /
         2;
}

ResponsePrecision PrimalSolver::precision(const Sites& sites) const {
  const Index width = coefficients_.rows();
  const Columns coordinates = basis_.coordinates(columns_);
  const Eigen::ArrayXd precisions = sites.variances().cwiseInverse();
  Matrix weights = less_baseline(sites);
  const auto weigh = [&](Index top, const ConstView& block) {
    auto own = weights.middleRows(top, block.rows());
    add_product(own, plain(block), plain(coefficients_), -1);
    own.array().colwise() *= precisions.segment(top, block.rows());
  };
  const Eigen::ArrayXd variances =
      scale_ * solved_row_squares(coordinates, 1, triangle_.topLeftCorner(width, width), weigh);
  return {std::move(weights), precisions * (1 - variances * precisions), precisions};
}

Record PrimalSolver::posterior() {
  return Record::list({{"coefficients", coefficients_},
                       {"triangle", std::move(triangle_)},
                       {"scale", scale_},
                       {"count", count_},
                       {"log_precisions", log_precisions_}});
}

double DualSolver::condition(const Sites& sites) {
  const Columns all = basis_.coordinates(columns_);
  const Index done = known_["lower"].matrix().rows();
  require(done <= all.rows, "the factor must match the rows");
  if (done == 0) return condition(sites, row_gram(all));
  Columns added = all;
  added.rows -= done;
  for (const double*& values : added.values) values += done;
  return condition(sites, row_products(added, all));
}

double DualSolver::condition(const Sites& sites, const Matrix& products) {
  observe(sites);
  const Index count = columns_.rows;
  const Index added = products.rows();
  const ConstMap done = known_["lower"].matrix();
  require(!is_flat() && done.cols() == done.rows() && done.rows() + added == count,
          "the dual form needs a normal prior, and a factor that matches the rows");
  noise_ = sites.variances() / scale_;
  lower_.resize(count, count);
  lower_.topLeftCorner(done.rows(), done.rows()) = done;
  lower_.bottomRows(added) = ratio() * products;
  lower_.diagonal().tail(added) += noise_.tail(added);
  if (!extend_cholesky(lower_, done.rows())) throw Refusal("dual_singular");
  fit_ = solve_gls(lower_, Matrix::Ones(count, basis_.constants()), less_baseline(sites));
  const Matrix weights = fit_.weights(lower_);
  const Columns coordinates = basis_.coordinates(columns_);
  coefficients_.resize(basis_.constants() + basis_.size(), weights.cols());
  for (Index j = 0; j < weights.cols(); ++j) {
    coefficients_.col(j) =
        join(fit_.coefficients.col(j), ratio() * correlate(coordinates, weights.col(j)));
  }
  return fit_.log_evidence(scale_);
}

ResponsePrecision DualSolver::precision(const Sites& /*sites*/) const {
  return response_precision(inverse_root(lower_), fit_, scale_);
}

Record DualSolver::posterior() {
  return Record::list({{"coefficients", coefficients_},
                       {"lower", std::move(lower_)},
                       {"restoring", fit_.restoring},
                       {"scale", scale_},
                       {"ratio", ratio()},
                       {"noise", noise_}});
}

}  // namespace woodbury
