#include "inference/shifts.h"

#include "linalg/product.h"
#include "optimise/trust_region.h"
#include "support/rows.h"

namespace woodbury {
namespace {

Vector logs_of(const Likelihood& likelihood) {
  const Record held = likelihood.held_at({}, 0);
  return held["parameters"].vector().array().log();
}

}  // namespace

ParameterUncertainty parameter_uncertainty(const Matrix& information) {
  // A parameter that the rows leave open has run to where it no longer matters.
  constexpr double kMostError = 2;
  const Matrix root = error_root((information + information.transpose()) / 2);
  const Eigen::ArrayXd reach = root.colwise().norm();
  return {root.rowwise().norm(), root * (kMostError / reach.max(kMostError)).matrix().asDiagonal()};
}

Sites SettledSites::shifted(const Matrix& steps) const {
  constexpr double kStep = 1e-3;
  const Vector at = logs_of(likelihood);
  require(steps.rows() == at.size(), "each of the likelihood's parameters must have a step");
  const Eigen::ArrayXd precisions = sites.precisions, means = marginal_means(sites, cavities);
  const auto pulls_at = [&](const Vector& point) -> Eigen::ArrayXd {
    const Sites own = sites_for(*likelihood.moved_to(point), outcomes, cavities);
    return own.precisions.array() * (own.response.array() - means);
  };
  const Eigen::ArrayXd pulls = pulls_at(at);
  Sites all = sites;
  all.response = sites.response.replicate(1, 1 + steps.cols());
  for (Index k = 0; k < steps.cols(); ++k) {
    const double size = kStep / (steps.col(k).norm() + kRounding);
    all.response.col(1 + k).array() +=
        (pulls_at(at + size * steps.col(k)) - pulls) / (size * precisions);
  }
  return all;
}

// The rows' gradients are taken as their cavities drift with the parameters. That drift has a price
// under the prior, which is added.
ParameterUncertainty SettledSites::uncertainty(Solver& solver) const {
  // In degrees of freedom.
  constexpr double kNegligible = 0.05;
  const Vector at = logs_of(likelihood);
  const Sites all = shifted(Matrix::Identity(at.size(), at.size()));
  if (std::isnan(solver.condition(all))) return {};
  const Moments left_out = solver.leave_out(all);
  const auto beyond_first = [&](const Matrix& columns) -> Matrix {
    return columns.rightCols(at.size()).colwise() - columns.col(0);
  };
  const Matrix pulled = beyond_first(all.response), moved = beyond_first(left_out.mean);
  const Matrix drifts = moved.array().isFinite().select(moved, pulled);
  const Vector weights = (cavities.variance + sites.variances()).cwiseInverse();
  const Matrix weighted = weights.asDiagonal() * drifts;
  ParameterUncertainty found = parameter_uncertainty(
      score_likelihood(likelihood, outcomes, cavities, at, drifts).information +
      product(transposed(weighted), plain(Matrix(pulled - drifts))));
  // Cut points are part of every class's probability.
  const double added = weights.dot(row_squares(product(plain(drifts), plain(found.root))));
  if (added < kNegligible && std::isinf(likelihood.link().class_noise)) found.root = Matrix();
  return found;
}

}  // namespace woodbury
