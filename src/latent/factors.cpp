#include "latent/factors.h"

#include "latent/column_family.h"
#include "latent/principal.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linear/sparse_columns.h"
#include "optimise/lbfgs.h"

namespace woodbury {
namespace {

// Its points are the logarithms of the noise variances.
class FactorProfile {
 public:
  explicit FactorProfile(const Record& problem)
      : rows_(problem["count"].number()),
        ndim_(problem["ndim"].count()),
        varies_(problem["varies"].vector()) {
    const Record& columns = problem["columns"];
    if (is_sparse(columns) || columns["rows"].count() < varies_.size()) {
      axes_ = read_axes(columns);
      return;
    }
    // A root of the columns' cross-products has the same axes, and no more rows than columns.
    const Matrix gram = column_gram(read_columns(columns));
    require(gram.rows() == varies_.size(), "each column must be said to vary or not");
    Matrix root = Matrix::Zero(gram.rows(), gram.rows());
    const Matrix found = semidefinite_root(gram);
    root.topRows(found.cols()) = found.transpose();
    axes_ = dense_axes(columns_of(std::move(root)));
    Matrix lower = gram / rows_;
    lower.diagonal().array() += 1 - varies_.array();
    if (extend_cholesky(lower, 0)) unexplained_ = row_squares(inverse_root(lower)).cwiseInverse();
  }

  // The likelihood has several maxima. The first start is Joreskog's, from what a regression on
  // the other columns leaves; the second is what the principal components leave.
  std::vector<Vector> starts() const {
    const double share = 1 - static_cast<double>(ndim_) / static_cast<double>(2 * varies_.size());
    std::vector<Vector> all;
    if (unexplained_.size() > 0) all.emplace_back(share * unexplained_);
    const Principal found = axes_({ndim_, varies_});
    all.emplace_back(varies_ -
                     row_squares(found.axes * found.squares.cwiseSqrt().asDiagonal()) / rows_);
    constexpr double kLeastStart = 1e-3;
    for (Vector& own : all) own = (own.cwiseProduct(varies_)).cwiseMax(kLeastStart).array().log();
    return all;
  }

  Score score(const Vector& logs, Matrix* loadings = nullptr) const {
    const Vector scale = (logs.array() / -2).exp() * varies_.array();
    const Principal found = axes_({ndim_, scale});
    const Eigen::ArrayXd values = found.squares / rows_, kept = values.max(1);
    const Matrix whitened = found.axes * (kept - 1).sqrt().matrix().asDiagonal();
    if (loadings != nullptr) *loadings = (logs / 2).array().exp().matrix().asDiagonal() * whitened;
    return {-(rows_ * (static_cast<double>(logs.size()) * kLogTwoPi + logs.sum() +
                       (kept.log() + values / kept).sum()) +
              found.leftover) /
                2,
            rows_ / 2 * (scale.array().square() - 1 - row_squares(whitened).array()),
            {}};
  }

 private:
  double rows_;
  Index ndim_;
  Vector varies_, unexplained_;
  AxesFinder axes_;
};

}  // namespace

Record fit_factors(const Record& problem) {
  // For each cell. A noise that goes to zero gains ever less, and must get far enough to be seen.
  constexpr double kFactorTolerance = 1e-10;
  constexpr int kMostFactorSteps = 1000;
  const FactorProfile profile(problem);
  const ConstVectorMap varies = problem["varies"].vector();
  const double least = 2 * std::log(kLeastColumnNoise), rows = problem["count"].number();
  const Box box{Vector::Constant(varies.size(), least), least * (1 - varies.array())};
  const double tolerance = problem["tolerance"].number_or(kFactorTolerance * rows * varies.sum());
  Maximum best{{}, {-kInfinity, {}, {}}};
  for (const Vector& start : profile.starts()) {
    Maximum found =
        maximise_lbfgs([&](const Vector& at) { return profile.score(at); }, box.clamp(start), box,
                       [](const Vector& own) { return own; }, {tolerance, kMostFactorSteps});
    // Two searches that end at one maximum must not be told apart by rounding.
    constexpr double kSameMaximum = 1e3 * kFactorTolerance;
    if (found.score.value > best.score.value + kSameMaximum * rows * varies.sum())
      best = std::move(found);
  }
  if (!best.found()) throw Refusal("low_rank");
  Matrix loadings;
  profile.score(best.at, &loadings);
  return Record::list({{"loadings", std::move(loadings)},
                       {"noise_sds", Vector((best.at / 2).array().exp())},
                       {"log_evidence", best.score.value},
                       {"converged", best.converged}});
}

}  // namespace woodbury
