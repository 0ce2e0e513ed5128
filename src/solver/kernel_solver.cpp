#include "solver/kernel_solver.h"

namespace woodbury {

KernelSolver::KernelSolver(Kernel kernel, SharedRows rows)
    : kernel_(std::move(kernel)), rows_(std::move(rows)) {
  require(rows_->flat_columns.rows() == rows_->count() &&
              (rows_->baseline.size() == 0 || rows_->baseline.size() == rows_->count()),
          "the inputs and the mean must have the same rows");
}

PriorSize KernelSolver::prior_size() const {
  const Vector variances = kernel_.product_variances();
  PriorSize size{variances.sum(), Vector::Zero(kernel_.free_count())};
  const auto variance_of = [this](const ShrunkColumn& own) {
    return own.mean_square * square(kernel_.parameter(own.position));
  };
  for (const ShrunkColumn& own : rows_->shrunk) size.variance += variance_of(own);
  for (const ShrunkColumn& own : rows_->shrunk) {
    const Index slot = kernel_.slot(own.position);
    if (slot != kNoParameter) size.slopes[slot] += variance_of(own) / size.variance;
  }
  for (Index k = 0; k < variances.size(); ++k) {
    for (const Index leaf : kernel_.products()[k].leaves) {
      const Index slot = kernel_.slot(kernel_.leaves()[leaf].sd);
      if (slot != kNoParameter) size.slopes[slot] += variances[k] / size.variance;
      const Leaf& own = kernel_.leaves()[leaf];
      for (Index j = 0; own.has_effects() && j < own.root.rows(); ++j) {
        const double share = own.root.row(j).squaredNorm() / own.root.squaredNorm();
        const Index mixed = kernel_.slot(own.mixing[j]);
        if (mixed != kNoParameter) size.slopes[mixed] += share * variances[k] / size.variance;
      }
    }
  }
  return size;
}

Expansion KernelSolver::expansion() {
  throw std::invalid_argument("this method has no one set of points for all new rows");
}

void KernelSolver::observe(const Sites& sites) {
  require(sites.response.rows() == rows().count() && sites.response.cols() > 0,
          "the inputs and the response must have the same rows");
  noise_ = sites.variances();
  response_ = sites.response;
  if (rows().baseline.size() > 0) response_.colwise() -= rows().baseline;
  missing_.clear();
  if (!response_.hasNaN()) return;
  missing_.resize(response_.cols());
  for (Index j = 0; j < response_.cols(); ++j) {
    for (Index i = 0; i < response_.rows(); ++i) {
      if (!std::isnan(response_(i, j))) continue;
      response_(i, j) = 0;
      missing_[j].push_back(static_cast<int>(i));
    }
  }
}

double KernelSolver::observed_cells() const {
  Index cells = response_.size();
  for (const Rows& missing : missing_) cells -= length(missing);
  return static_cast<double>(cells);
}

Moments KernelSolver::with_baseline(Moments moments) const {
  if (rows().baseline.size() > 0) moments.mean.colwise() += rows().baseline;
  return moments;
}

}  // namespace woodbury
