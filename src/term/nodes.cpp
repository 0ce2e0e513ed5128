// With e a node's error given its sources and d its variance, its contrast is c = e / sqrt(d).
#include "term/nodes.h"

#include "kernel/groups.h"
#include "linalg/cholesky.h"
#include "neighbours/regressions.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kTargetsInNodeTask = 256;

// A target at a node is left with the jitter of both, which stands for nothing.
Vector beyond_jitter(const Vector& variances, double jitter) {
  return (variances.array() > 2 * jitter).select(variances, 0);
}

class NodePrior final : public TermPrior {
 public:
  NodePrior(Kernel kernel, const Matrix& nodes, double jitter, const RowMatrix& ties)
      : kernel_(std::move(kernel)),
        points_(kernel_.features(nodes)),
        jitters_(Vector::Constant(nodes.rows(), jitter)),
        regressions_(ties.topRows(ties.rows() - 1), first_rows(nodes.rows())) {}

  bool factorise() {
    if (!regressions_.fit(kernel_, points_, jitters_)) return false;
    const Vector& variances = regressions_.variances();
    root = Matrix::Ones(1, 1);
    contrasts = stacked(-regressions_.weights(), Matrix::Ones(1, variances.size())) *
                variances.cwiseSqrt().cwiseInverse().asDiagonal();
    log_determinant = -variances.array().log().sum();
    return true;
  }

  void differentiate(const TermPosterior& posterior, Vector& gradient, View moves) const override {
    const auto times = static_cast<double>(posterior.means.rows());
    const Vector precisions = regressions_.variances().cwiseInverse();
    const Eigen::ArrayXd own = posterior.by_ties.cwiseProduct(contrasts).colwise().sum();
    const Regressions::Slopes of_determinants{posterior.by_ties.topRows(contrasts.rows() - 1) *
                                                  (times * precisions.cwiseSqrt()).asDiagonal(),
                                              -times / 2 * (1 - own) * precisions.array()};
    const Matrix solved = regressions_.errors_transposed(
        regressions_.errors(stacked(posterior.means, std::sqrt(times) * posterior.flat_effects)) *
        precisions.asDiagonal());
    const CovarianceDerivatives found =
        regressions_.contract(kernel_, points_, jitters_, of_determinants, solved,
                              solved.topRows(posterior.means.rows()).colwise().sum());
    gradient += found.gradient;
    if (found.moved.size() > 0) moves = found.moved.transpose();
  }

  Record store(View /*means*/) const override {
    return Record::list({{"count", static_cast<int>(points_.cols())}});
  }

 private:
  Kernel kernel_;
  Features points_;
  Vector jitters_;
  Regressions regressions_;
};

class NodeView final : public TermView {
 public:
  NodeView(const Kernel& kernel, const Nodes& nodes, double jitter, TargetRequest request,
           RowMatrix sources)
      : kernel_(kernel), nodes_(nodes), jitter_(jitter), request_(std::move(request)) {
    const Features known = kernel.features(nodes.inputs);
    own_ = regress_on(Target(kernel, request_, known), kernel, known, jitter, std::move(sources));
    own_.variances = beyond_jitter(own_.variances, jitter);
    levels = own_.weights.rows;
    has_leftover = !own_.variances.isZero(0);
  }

  void values(Index top, View result) const override {
    result = own_.weights.weights.middleCols(top, result.rows()).transpose();
  }

  void whiten(View /*values*/) const override {}

  Vector leftover_variances(Index top, const ConstView& whitened) const override {
    return own_.variances.segment(top, whitened.rows());
  }

  void for_each_leftover(const LeftoverVisitor& visit) const override {
    Rows rows;
    for (int row = 0; row < own_.variances.size(); ++row) {
      if (own_.variances[row] > 0) rows.push_back(row);
    }
    const TargetRequest request = plain_request(take_rows(request_.inputs, rows), request_.included,
                                                take_rows(request_.directions, rows));
    visit(rows,
          LocalErrors(kernel_, request, nodes_.inputs, Vector::Constant(nodes_.size(), jitter_),
                      {{take_columns(levels, rows), take_columns(own_.weights.weights, rows)},
                       take_rows(own_.variances, rows)}));
  }

 private:
  const Kernel& kernel_;
  const Nodes& nodes_;
  double jitter_;
  TargetRequest request_;
  LocalRegression own_;
};

class NodeTerm final : public Term {
 public:
  NodeTerm(const Kernel& kernel, Index product, Nodes nodes)
      : Term(kernel, product),
        nodes_(std::move(nodes)),
        chain_(nodes_.is_chain ? chain_columns(kernel) : InputColumns()) {
    require(nodes_.neighbours > 0 && nodes_.is_chain == !chain_.empty(),
            "a term's nodes must suit its kernel");
    // Setting up a node's kernel, and each cell of its regression with its gradient.
    constexpr double kForNode = 6e4;
    constexpr double kForCell = 1e3;
    // The largest set of nodes that cuts the field in two ends up dense, as do the next ones.
    constexpr double kForCut = 150;
    const auto count = static_cast<double>(nodes_.size());
    const auto sources = static_cast<double>(nodes_.neighbours);
    const double inputs = std::max(count_numbers(kernel), 1.0);
    const double cut = std::pow(sources, 1 / inputs) * std::pow(count, 1 - 1 / inputs);
    shape_ = {1,
              1,
              nodes_.neighbours + (nodes_.is_chain ? nodes_.neighbours % 2 : 0),
              count * (kForNode + kForCell * square(sources)),
              count * square(sources + 4),
              std::min(kForCut * std::pow(cut, 3), std::pow(count, 3))};
  }

  std::vector<Index> key_columns() const override { return product_columns(kernel()); }

  TermLevels find_levels(const Matrix& inputs) const override {
    const Kernel metric = kernel().with_parameters(nodes_.metric);
    RowMatrix ties = nodes_.is_chain ? last_nodes()
                                     : nearest_sources(metric, nodes_.inputs, nodes_.inputs,
                                                       nodes_.neighbours, true);
    ties.conservativeResize(ties.rows() + 1, nodes_.size());
    for (int node = 0; node < nodes_.size(); ++node) ties(ties.rows() - 1, node) = node;
    return {nodes_.size(), sources_of(metric, inputs, false), std::move(ties)};
  }

  LevelShares share_out(const Matrix& inputs, const TermLevels& levels,
                        const Vector& parameters) const override {
    const Kernel own = kernel().with_parameters(parameters);
    const Features known = own.features(nodes_.inputs);
    const TargetRequest request = plain_request(inputs, Vector::Ones(1), {});
    LocalRegression found =
        regress_on(Target(own, request, known), own, known, jitter(), levels.of_rows);
    return {std::move(found.weights.weights), beyond_jitter(found.variances, jitter())};
  }

  std::unique_ptr<TermPrior> prior(const Vector& parameters,
                                   const TermLevels& levels) const override {
    auto own = std::make_unique<NodePrior>(kernel().with_parameters(parameters), nodes_.inputs,
                                           jitter(), levels.ties);
    return own->factorise() ? std::move(own) : nullptr;
  }

  Index count_levels(const Record& /*stored*/) const override { return nodes_.size(); }

  std::unique_ptr<TermView> view(const Record& /*stored*/, TargetRequest request) const override {
    RowMatrix sources = sources_of(kernel(), request.inputs, request.directions.size() > 0);
    return std::make_unique<NodeView>(kernel(), nodes_, jitter(), std::move(request),
                                      std::move(sources));
  }

 private:
  double jitter() const { return node_jitter(kernel().with_parameters(nodes_.metric)); }

  // A value at a node needs no other, and would only fill in the factor. A derivative does.
  RowMatrix sources_of(const Kernel& metric, const Matrix& inputs, bool is_derivative) const {
    require(nodes_.inputs.cols() == inputs.cols() && inputs.cols() >= metric.columns_needed(),
            "the nodes must have the inputs' columns");
    RowMatrix sources =
        nodes_.is_chain ? nodes_around(inputs)
                        : nearest_sources(metric, nodes_.inputs, inputs, nodes_.neighbours, false);
    const InputColumns columns = key_columns();
    Index reach = 1;
    for (Index row = 0; row < inputs.rows(); ++row) {
      auto own = sources.col(row);
      for (Index k = 0; k < own.size() && own[k] >= 0 && !is_derivative; ++k) {
        if (compare_rows(nodes_.inputs, own[k], inputs, row, columns) != 0) continue;
        own[0] = own[k];
        own.tail(own.size() - 1).setConstant(-1);
      }
      reach = std::max(reach, (own.array() >= 0).count());
    }
    return sources.topRows(reach);
  }

  RowMatrix last_nodes() const {
    const InputColumns groups(chain_.begin(), chain_.end() - 1);
    RowMatrix sources = RowMatrix::Constant(nodes_.neighbours, nodes_.size(), -1);
    for (int node = 0; node < nodes_.size(); ++node) {
      for (int k = 0; k < std::min<Index>(sources.rows(), node); ++k) {
        if (agree_in(nodes_.inputs, groups, node, node - k - 1)) sources(k, node) = node - k - 1;
      }
    }
    return sources;
  }

  // As many on each side, where the row's group has them.
  RowMatrix nodes_around(const Matrix& inputs) const {
    const InputColumns groups(chain_.begin(), chain_.end() - 1);
    const Index reach = shape_.reach;
    RowMatrix sources = RowMatrix::Constant(reach, inputs.rows(), -1);
    parallel_blocks(inputs.rows(), kTargetsInNodeTask, [&](Index top, Index count) {
      for (Index row = top; row < top + count; ++row) {
        Index first = first_not_before(nodes_.inputs, inputs, row, chain_), end = first;
        const auto is_own = [&](Index node) {
          return node >= 0 && node < nodes_.size() && end - first < reach &&
                 compare_rows(nodes_.inputs, node, inputs, row, groups) == 0;
        };
        for (Index step = 0; step < reach; ++step) {
          if (is_own(end)) ++end;
          if (is_own(first - 1)) --first;
        }
        std::iota(&sources(0, row), &sources(0, row) + (end - first), first);
      }
    });
    return sources;
  }

  Nodes nodes_;
  InputColumns chain_;
};

}  // namespace

std::shared_ptr<const Term> node_term(const Kernel& kernel, Index product, const Nodes& nodes) {
  return std::make_shared<const NodeTerm>(kernel, product, nodes);
}

std::vector<Index> chain_columns(const Kernel& kernel) {
  InputColumns columns = common_group_columns(kernel);
  const Index groups = length(columns);
  for (const Index number : kernel.products()[0].leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    if (leaf.is_group()) continue;
    if (leaf.profile.matern_degree < 0 || leaf.inputs.size() != 1 || leaf.inputs[0].is_level)
      return {};
    columns.push_back(leaf.inputs[0].column);
  }
  return length(columns) == groups + 1 ? columns : InputColumns();
}

LocalRegression regress_on(const Target& target, const Kernel& kernel, const Features& known,
                           double jitter, RowMatrix sources) {
  const Index most = sources.rows(), height = round_up(most + 1, kGranule);
  Matrix weights = Matrix::Zero(most, target.count());
  Vector variances(target.count());
  parallel_blocks(target.count(), kTargetsInNodeTask, [&](Index top, Index count) {
    Tile known_tile(kernel), target_tile(target.kernel());
    variances.segment(top, count) = target.prior_variances(target_tile, {top, count});
    Matrix block = Matrix::Zero(height, height), cross(1, most);
    for (Index row = top; row < top + count; ++row) {
      const Index size = (sources.col(row).array() >= 0).count();
      if (size == 0) continue;
      const Selection own{0, size, &sources(0, row)};
      fill_lower(known_tile, known, own, block);
      target.cross(target_tile, {row, 1}, own, cross.leftCols(size));
      block.diagonal().head(size).array() += jitter;
      block.bottomRows(height - size).setZero();
      block.row(size).head(size) = cross.leftCols(size);
      if (!routines().factorise(block.data(), height, round_up(size + 1, kGranule), size))
        throw Refusal("unfactorised");
      auto found = weights.col(row).head(size);
      found = block.row(size).head(size);
      variances[row] = std::max(variances[row] - found.squaredNorm(), 0.0);
      solve_backward(block.topLeftCorner(size, size), found);
    }
  });
  return {{std::move(sources), std::move(weights)}, std::move(variances)};
}

}  // namespace woodbury
