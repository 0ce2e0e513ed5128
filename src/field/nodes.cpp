// With c a term's contrast and v its variance, P = sum of c c' / v, and
//   log |L| = sum of log v + log |P|.
#include "field/nodes.h"

#include "layered/layered.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kTermsInTask = 512;

double node_jitter(const Kernel& product) {
  constexpr double kJitterShare = 1e-9;
  return kJitterShare * product.product_variances().sum();
}

class NodesLayer final : public Layer {
 public:
  NodesLayer(const ConstMap& inputs, Record settings)
      : inputs_(inputs), settings_(std::move(settings)) {}

  double factorise(const Kernel& kernel, const Vector& noise) override {
    if (!system_) system_ = std::make_unique<NodeSystem>(kernel, inputs_, settings_, RowMatrix());
    return system_->factorise(kernel, noise);
  }
  void release() override { system_.reset(); }
  Matrix whiten(Matrix columns) const override {
    return system().whiten(columns.transpose()).transpose();
  }
  Matrix solve_whitened(Matrix columns) const override { return system().solve_whitened(columns); }
  Matrix keep(Matrix whitened) const override {
    return system().means_from_whitened(whitened.transpose()).transpose();
  }
  Vector inverse_diagonal() const override { return system().inverse_diagonal(); }

  LayerDerivatives contract(const Matrix& a, double times, const ConstVectorView& probe,
                            Index spare) const override {
    LayerDerivatives result = system().contract(a, times, probe);
    result.moved.conservativeResize(probe.size(), result.gradient.size() + spare);
    return result;
  }

  std::unique_ptr<LayerPosterior> given(const Kernel& kernel, const ConstVectorView& noise,
                                        const TargetRequest& request) override {
    return nodes_posterior(kernel, inputs_, settings_, noise, request);
  }

 private:
  const NodeSystem& system() const {
    require(system_ != nullptr, "the layer must be factorised");
    return *system_;
  }

  ConstMap inputs_;
  Record settings_;
  // Made at the first pass, as a prediction of the mean does not need it.
  std::unique_ptr<NodeSystem> system_;
};

}  // namespace

Field::Field(const Kernel& whole, Index product, const Record& settings, Index first)
    : nodes(settings["nodes"].fields()[product].second.matrix()),
      first(first),
      jitter(
          node_jitter(only_product(whole, product).with_parameters(settings["metric"].vector()))) {
  require(size() > 0 && nodes.cols() >= whole.columns_needed(), "a field must have its nodes");
}

std::vector<Field> read_fields(const Kernel& kernel, const Record& settings) {
  require(settings["nodes"].fields().size() == kernel.products().size() &&
              settings["neighbours"].count() > 0,
          "each field must have its nodes");
  std::vector<Field> fields;
  for (Index k = 0, first = 0; k < length(kernel.products()); ++k)
    first += fields.emplace_back(kernel, k, settings, first).size();
  return fields;
}

NodeSystem::NodeSystem(const Kernel& kernel, const ConstMap& inputs, const Record& settings,
                       const RowMatrix& extra)
    : kernel_(kernel), rows_(inputs.rows()) {
  const Kernel metric = kernel.with_parameters(settings["metric"].vector());
  Index top = 0;
  for (Field& field : read_fields(kernel, settings)) {
    require(field.nodes.cols() == inputs.cols(), "the nodes must have the inputs' columns");
    Matrix all = stacked(field.nodes, inputs);
    Regressions regressions = Regressions::nearest_nodes(
        only_product(metric, length(parts_)), all, settings["neighbours"].count(), field.size());
    nodes_ += field.size();
    parts_.push_back({std::move(field), std::move(all), std::move(regressions), top});
    top += parts_.back().regressions.sources().rows();
  }
  Index width = top;
  for (const Part& part : parts_) width = std::max(width, part.regressions.sources().rows() + 1);
  cliques_.setConstant(width, nodes_ + rows_, -1);
  lay_out(extra);
}

// A node's clique has its sources and, in the last place, itself.
void NodeSystem::lay_out(const RowMatrix& extra) {
  for (const Part& part : parts_) {
    const Field& field = part.field;
    const auto first = static_cast<int>(field.first);
    const RowMatrix& sources = part.regressions.sources();
    const RowMatrix own = (sources.array() < 0).select(sources, sources.array() + first);
    cliques_.block(0, first, own.rows(), field.size()) = own.leftCols(field.size());
    cliques_.block(part.top, nodes_, own.rows(), rows_) = own.rightCols(rows_);
    for (int node = first; node < first + field.size(); ++node)
      cliques_(cliques_.rows() - 1, node) = node;
  }
  RowMatrix all = RowMatrix::Constant(std::max(cliques_.rows(), extra.rows()),
                                      cliques_.cols() + extra.cols(), -1);
  all.topLeftCorner(cliques_.rows(), cliques_.cols()) = cliques_;
  all.topRightCorner(extra.rows(), extra.cols()) = extra;
  all = filled(std::move(all));
  cliques_ = all.topLeftCorner(cliques_.rows(), cliques_.cols());
  places_ = fill_reducing_places(all, nodes_);
  factor_ = std::make_unique<SparseFactor>(renumbered(std::move(all), places_), nodes_, kInfinity);
}

bool NodeSystem::regress(const Kernel& kernel) {
  kernel_ = kernel;
  contrasts_.setZero(cliques_.rows(), cliques_.cols());
  contrasts_.bottomLeftCorner(1, nodes_).setOnes();
  left_.setZero(nodes_ + rows_);
  for (Index k = 0; k < length(parts_); ++k) {
    Part& part = parts_[k];
    const Kernel own = only_product(kernel, k);
    part.points = own.features(part.inputs);
    if (!part.regressions.fit(own, part.points, part.jitters())) return false;
    const Matrix& weights = part.regressions.weights();
    const Index size = part.field.size();
    contrasts_.block(0, part.field.first, weights.rows(), size) = -weights.leftCols(size);
    contrasts_.block(part.top, nodes_, weights.rows(), rows_) = -weights.rightCols(rows_);
    left_.segment(part.field.first, size) = part.regressions.variances().head(size);
    left_.tail(rows_) += part.regressions.variances().tail(rows_);
  }
  return true;
}

double NodeSystem::factorise(const Kernel& kernel, const Vector& noise) {
  if (!is_regressed_ || kernel.parameters() != kernel_.parameters())
    is_regressed_ = regress(kernel);
  if (!is_regressed_) return kNaN;
  precisions_ = (left_ + join(Vector::Zero(nodes_), noise)).cwiseInverse();
  if (!factor_->factorise(renumbered(cliques_, places_), contrasts_, precisions_)) return kNaN;
  return factor_->log_determinant() - precisions_.array().log().sum();
}

Matrix NodeSystem::in_factor_order(const Matrix& vectors) const {
  Matrix result(vectors.rows(), nodes_);
  for (Index node = 0; node < nodes_; ++node) result.col(places_[node]) = vectors.col(node);
  return result;
}

Matrix NodeSystem::in_node_order(const Matrix& vectors) const {
  Matrix result(vectors.rows(), nodes_);
  for (Index node = 0; node < nodes_; ++node) result.col(node) = vectors.col(places_[node]);
  return result;
}

Matrix NodeSystem::times_root(const Matrix& vectors) const {
  Matrix result = in_factor_order(vectors);
  factor_->solve_forward(result);
  return result;
}

Matrix NodeSystem::root_times(Matrix vectors) const {
  factor_->solve_backward(vectors);
  return in_node_order(vectors);
}

Matrix NodeSystem::solve(const Matrix& vectors) const { return root_times(times_root(vectors)); }

Matrix NodeSystem::solve_within(const RowMatrix& cliques, const Matrix& values) const {
  return factor_->solve_within(renumbered(cliques, places_), values);
}

Matrix NodeSystem::means(const Matrix& columns) const {
  constexpr Index kMostParts = 4;
  const auto gather = [&](Index begin, Index end) {
    Matrix sums = Matrix::Zero(columns.rows(), nodes_);
    for (Index row = begin; row < end; ++row) {
      if (row % kTermsInTask == 0) poll();
      const Index term = nodes_ + row;
      for (Index k = 0; k < cliques_.rows(); ++k)
        add_column(sums, cliques_(k, term), -precisions_[term] * contrasts_(k, term), columns, row);
    }
    return sums;
  };
  return solve(parallel_sum(rows_, kTermsInTask, gather, kMostParts));
}

Matrix NodeSystem::whiten(const Matrix& columns) const {
  const Matrix at_nodes = means(columns);
  Matrix errors = side_by_side(Matrix::Zero(columns.rows(), nodes_), columns);
  parallel_blocks(errors.cols(), kTermsInTask, [&](Index first, Index count) {
    for (Index term = first; term < first + count; ++term) {
      for (Index k = 0; k < cliques_.rows(); ++k)
        add_column(errors, term, contrasts_(k, term), at_nodes, cliques_(k, term));
      errors.col(term) *= std::sqrt(precisions_[term]);
    }
  });
  return errors;
}

Matrix NodeSystem::means_from_whitened(const Matrix& whitened) const {
  Matrix result = whitened.leftCols(nodes_) * left_.head(nodes_).cwiseSqrt().asDiagonal();
  for (Index node = 0; node < nodes_; ++node) {
    for (Index k = 0; k + 1 < cliques_.rows(); ++k)
      add_column(result, node, -contrasts_(k, node), result, cliques_(k, node));
  }
  return result;
}

Matrix NodeSystem::solve_whitened(const Matrix& whitened) const {
  return precisions_.tail(rows_).cwiseSqrt().asDiagonal() * whitened.bottomRows(rows_);
}

// d log |L| / d(each term's variance), which for a row is its cell of L^-1.
Vector NodeSystem::diagonal_from(const Matrix& solved) const {
  const Eigen::ArrayXd forms = solved.cwiseProduct(contrasts_).colwise().sum();
  return precisions_.array() * (1 - precisions_.array() * forms);
}

Vector NodeSystem::inverse_diagonal() const {
  return diagonal_from(solve_within(cliques_, contrasts_)).tail(rows_);
}

LayerDerivatives NodeSystem::contract(const Matrix& a, double times,
                                      const ConstVectorView& probe) const {
  Matrix by_weights = solve_within(cliques_, contrasts_);
  const Vector diagonal = diagonal_from(by_weights);
  by_weights *= (times * precisions_).asDiagonal();
  const Index free = kernel_.free_count();
  LayerDerivatives result{Vector::Zero(free), Matrix::Zero(probe.size(), free),
                          noise_slopes(a, times, diagonal.tail(rows_))};
  for (Index k = 0; k < length(parts_); ++k) {
    const Part& part = parts_[k];
    const Index first = part.field.first, size = part.field.size();
    const Index width = part.regressions.sources().rows();
    const Regressions::Slopes slopes{
        side_by_side(by_weights.block(0, first, width, size),
                     by_weights.block(part.top, nodes_, width, rows_)),
        -times / 2 * join(diagonal.segment(first, size), diagonal.tail(rows_))};
    const LayerDerivatives own =
        part.regressions.contract(only_product(kernel_, k), part.points, part.jitters(), slopes,
                                  side_by_side(Matrix::Zero(a.cols(), size), a.transpose()),
                                  probe.size() > 0 ? join(Vector::Zero(size), probe) : Vector());
    result.gradient += own.gradient;
    if (probe.size() > 0) result.moved += own.moved.bottomRows(rows_);
  }
  return result;
}

std::unique_ptr<Layer> nodes_layer(const Kernel& /*kernel*/, const ConstMap& inputs,
                                   const Record& settings) {
  return std::make_unique<NodesLayer>(inputs, settings);
}

// A row in maximin order stands for the later ones that are nearest to it, and for theirs.
NodeRanking rank_nodes(const Kernel& kernel, const Matrix& inputs, const Vector& noise,
                       Index neighbours) {
  Regressions regressions = Regressions::nearest_earlier(kernel, inputs, neighbours);
  const double jitter = node_jitter(kernel);
  regressions.fit(kernel, kernel.features(inputs), Vector::Constant(inputs.rows(), jitter));
  const Rows& order = regressions.order();
  const RowMatrix& sources = regressions.sources();
  Vector precisions = noise.cwiseInverse();
  for (auto row = order.rbegin(); row != order.rend() && sources.rows() > 0; ++row) {
    if (sources(0, *row) >= 0) precisions[sources(0, *row)] += precisions[*row];
  }
  // A row that repeats a node has the jitter of both.
  const Vector own = regressions.variances().array() - 2 * jitter;
  return {order, own.cwiseProduct(precisions)};
}

Rows NodeRanking::above(double gain) const {
  Rows kept;
  std::copy_if(order.begin(), order.end(), std::back_inserter(kept),
               [&](int row) { return row == order[0] || gains[row] > gain; });
  return kept;
}

}  // namespace woodbury
