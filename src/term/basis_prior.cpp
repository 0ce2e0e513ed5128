// With v a level's whitened mean, V its covariance and L L' the covariance at the nodes, a change
// dK there moves the evidence by tr(L^-1 dK L^-T (v v' + V - I)) / 2.
#include "kernel/matrices.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/rows.h"
#include "term/basis.h"

namespace woodbury {
namespace {

class BasisPrior final : public TermPrior {
 public:
  BasisPrior(Kernel kernel, const Matrix& nodes, const Matrix& keys)
      : kernel_(std::move(kernel)), nodes_(kernel_.features(nodes)), keys_(keys) {}

  // A smooth kernel's covariance is singular but for rounding, which grows with its size. The
  // diagonal is raised by as small a share as that allows, from the `least` on.
  bool factorise(double least) {
    constexpr double kMostRaise = 1e-6;
    Matrix covariance = Matrix::Zero(nodes_.cols(), nodes_.cols());
    fill_lower(kernel_, nodes_, covariance);
    for (double raise = least;; raise *= 10) {
      if (raise > kMostRaise) return false;
      lower_ = covariance;
      lower_.diagonal().array() = (1 + raise) * covariance.diagonal().array() + kTinyVariance;
      if (cholesky(lower_)) break;
    }
    lower_.triangularView<Eigen::StrictlyUpper>().setZero();
    return true;
  }

  const Matrix& lower() const { return lower_; }

  void differentiate(const TermPosterior& posterior, Vector& gradient, View moves) const override {
    const Index size = lower_.rows(), levels = posterior.means.cols() / size;
    // A column for each level of each row of the `vectors`.
    const auto by_level = [&](const Matrix& vectors) {
      Matrix own = vectors.transpose();
      own.resize(size, levels * vectors.rows());
      return own;
    };
    Matrix excess = posterior.covariance + outer_square(plain(by_level(posterior.flat_effects)));
    excess.diagonal().array() -= static_cast<double>(levels);
    excess = static_cast<double>(posterior.means.rows()) * excess +
             outer_square(plain(by_level(posterior.means)));
    const Matrix inverse = inverse_root(lower_);
    Matrix by_nodes(size, size);
    set_product(by_nodes, plain(inverse), plain(product(plain(excess), transposed(inverse))), 0.5,
                Shape::kLowerFromUpper);
    mirror_lower(by_nodes);
    const Matrix solved = product(plain(inverse), plain(by_level(posterior.means.colwise().sum())));
    const std::vector<Matrix> changes = kernel_derivatives(kernel_, nodes_);
    for (Index slot = 0; slot < length(changes); ++slot) {
      if (changes[slot].size() == 0) continue;
      gradient[slot] += cells_of(by_nodes).dot(cells_of(changes[slot]));
      const Matrix moved = product(plain(changes[slot]), plain(solved));
      moves.row(slot) = cells_of(product(transposed(inverse), plain(moved)));
    }
  }

  // Means are stored for covariances with the nodes, which spares a target its solve.
  Record store(View means) const override {
    times_each(means, transposed(inverse_root(lower_)));
    Record stored = Record::list({{"lower", lower_}});
    return keys_.size() > 0 ? stored.set("levels", keys_) : stored;
  }

 private:
  Kernel kernel_;
  Features nodes_;
  const Matrix& keys_;
  Matrix lower_;
};

}  // namespace

std::unique_ptr<TermPrior> BasisTerm::prior(const Vector& parameters,
                                            const TermLevels& levels) const {
  std::call_once(is_prepared_, [this] {
    order_ = node_order();
    ordered_nodes_ = nodes(order_);
    for (const Axis& axis : axes_)
      interpolators_.push_back(axis.is_exact() ? Matrix() : axis.interpolator());
  });
  auto own = std::make_unique<BasisPrior>(kernel().with_parameters(parameters), ordered_nodes_,
                                          levels.keys);
  if (!own->factorise(axes_.empty() ? kRounding / 10 : kRounding * static_cast<double>(size())))
    return nullptr;

  // Each step interpolates along the index that moves fastest, and makes that the slowest.
  Matrix& root = own->root;
  root.resize(size(), size());
  for (Index j = 0; j < size(); ++j) {
    for (Index i = 0; i < size(); ++i) root(order_[i], j) = own->lower()(i, j);
  }
  for (Index k = length(axes_) - 1; k >= -1; --k) {
    const Index side =
        k < 0 ? feature_count() * std::max<Index>(points_.rows(), 1) : axes_[k].size();
    root.resize(side, size() * size() / side);
    root = k < 0 || interpolators_[k].size() == 0
               ? Matrix(root.transpose())
               : woodbury::product(transposed(root), transposed(interpolators_[k]));
  }
  root.resize(size(), size());
  return own;
}

}  // namespace woodbury
