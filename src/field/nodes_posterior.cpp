// A target is a regression on its nearest nodes in each field, plus errors that the rows say next
// to nothing about. Those of the average cancel.
#include "field/local_share.h"
#include "field/nodes.h"
#include "layered/layered.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {
namespace {

class NodesPosterior final : public LayerPosterior {
 public:
  NodesPosterior(const Kernel& kernel, const ConstMap& inputs, const Record& settings,
                 const ConstVectorView& noise, const TargetRequest& request)
      : kernel_(kernel),
        inputs_(inputs),
        settings_(settings),
        noise_(noise),
        fields_(read_fields(kernel, settings)),
        cliques_(0, request.inputs.rows()) {
    for (Index k = 0; k < length(fields_); ++k) {
      const Field& field = fields_[k];
      require(field.nodes.cols() == inputs.cols(), "the nodes must have the inputs' columns");
      TargetRequest own = request;
      own.included = request.included.segment(k, 1);
      own.averaged = request.averaged.segment(k, 1);
      const LocalShare& share = shares_.emplace_back(only_product(kernel, k), own, field.nodes,
                                                     Vector::Constant(field.size(), field.jitter),
                                                     settings["neighbours"].count());
      append(share.weights(), static_cast<int>(field.first));
      average_ = join(average_, share.average());
    }
  }

  Matrix combine(const ConstView& kept) const override {
    require(kept.rows() == average_.size(), "the parts of the posterior must agree in size");
    Matrix result = Matrix::Zero(count() + 1, kept.cols());
    for (Index k = 0; k < length(fields_); ++k)
      result += shares_[k].apply(kept.middleRows(fields_[k].first, fields_[k].size()));
    return result;
  }

  Matrix explain(Matrix columns) const override {
    return combine(system().means(columns.transpose()).transpose());
  }

  Vector variances() const override {
    Vector result = Vector::Zero(count());
    if (cliques_.rows() == 0) return result;
    result =
        system().solve_within(filled(cliques_), weights_).cwiseProduct(weights_).colwise().sum();
    for (const LocalShare& share : shares_) result += share.variances();
    return result;
  }

  Matrix covariance() const override {
    Matrix result = outer_square(
        plain(system().times_root(spread(Matrix::Identity(count() + 1, count() + 1)))));
    for (const LocalShare& share : shares_)
      result.topLeftCorner(count(), count()) += share.covariance();
    return result;
  }

  Matrix covariances_with(const ConstView& weights) const override {
    Matrix result = combine(system().solve(spread(weights)).transpose());
    for (const LocalShare& share : shares_)
      result.topRows(count()) += share.covariances_with(weights.topRows(count()));
    return result;
  }

  Matrix deviations(Index draws, const NormalSource& normals) const override {
    Matrix result = combine(system().root_times(normals(draws, average_.size())).transpose());
    for (const LocalShare& share : shares_)
      result.topRows(count()) += share.deviations(draws, normals);
    return result;
  }

 private:
  Index count() const { return cliques_.cols(); }

  // Nodes of other groups have no weight, and are left out.
  void append(const LocalWeights& own, int first) {
    const Index top = cliques_.rows();
    cliques_.conservativeResizeLike(RowMatrix::Constant(top + own.rows.rows(), count(), -1));
    weights_.conservativeResizeLike(Matrix::Zero(cliques_.rows(), count()));
    for (Index target = 0; target < count(); ++target) {
      for (Index k = 0; k < own.rows.rows() && own.rows(k, target) >= 0; ++k) {
        weights_(top + k, target) = own.weights(k, target);
        if (own.weights(k, target) != 0) cliques_(top + k, target) = first + own.rows(k, target);
      }
    }
  }

  // The weights on all the nodes of some sums of the quantities, a row for each sum.
  Matrix spread(const ConstView& sums) const {
    Matrix result = product(transposed(sums.bottomRows(1)), transposed(average_));
    for (Index i = 0; i < count(); ++i) {
      for (Index k = 0; k < cliques_.rows(); ++k) {
        if (cliques_(k, i) >= 0)
          result.col(cliques_(k, i)) += weights_(k, i) * sums.row(i).transpose();
      }
    }
    return result;
  }

  const NodeSystem& system() const {
    if (system_) return *system_;
    system_ = std::make_unique<NodeSystem>(kernel_, inputs_, settings_, cliques_);
    if (std::isnan(system_->factorise(kernel_, noise_))) throw Refusal("unfactorised");
    return *system_;
  }

  const Kernel& kernel_;
  ConstMap inputs_;
  Record settings_;
  Vector noise_;
  std::vector<Field> fields_;
  std::vector<LocalShare> shares_;
  // Each target's nodes, padded with -1, and their weights; and each node's weight in the average.
  RowMatrix cliques_;
  Matrix weights_;
  Vector average_;
  mutable std::unique_ptr<NodeSystem> system_;
};

}  // namespace

std::unique_ptr<LayerPosterior> nodes_posterior(const Kernel& kernel, const ConstMap& inputs,
                                                const Record& settings,
                                                const ConstVectorView& noise,
                                                const TargetRequest& request) {
  return std::make_unique<NodesPosterior>(kernel, inputs, settings, noise, request);
}

}  // namespace woodbury
