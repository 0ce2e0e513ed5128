#include "term/graph.h"

#include "kernel/groups.h"

namespace woodbury {
namespace {

constexpr LeafInput kNoFeature{0, false, 0, 1, kNoParameter, kNoParameter, -1};

// One part of a kernel's only product, at its parameters. An effect is `sd` times its coordinate.
struct GraphPart {
  GraphPart(const Kernel& kernel, bool is_tied) : slopes(Vector::Zero(kernel.free_count())) {
    const auto add_slope = [&](Index position, double slope) {
      if (kernel.slot(position) != kNoParameter) slopes[kernel.slot(position)] += slope;
    };
    for (const Index number : kernel.products()[0].leaves) {
      const Leaf& leaf = kernel.leaves()[number];
      sd *= kernel.parameter(leaf.sd);
      add_slope(leaf.sd, 1);
      if (leaf.kind == LeafKind::kLinear) feature = leaf.inputs[0];
      if (!leaf.precision) continue;
      precision = leaf.precision;
      column = leaf.inputs[0].column;
      has_share = leaf.shape != kNoParameter;
      const auto [tied, loose] = kernel.graph_shares(leaf);
      sd *= std::sqrt(is_tied ? tied : loose);
      add_slope(leaf.shape, (is_tied ? loose : -tied) / 2);
    }
  }

  std::shared_ptr<const SparsePrecision> precision;
  Index column = 0;
  LeafInput feature = kNoFeature;
  bool has_share = false;
  double sd = 1;
  // Of its logarithm.
  Vector slopes;
};

class GraphPrior final : public TermPrior {
 public:
  // A tie's contrast gives its cell, and each level's own makes up the rest of the diagonal.
  GraphPrior(GraphPart part, bool is_tied) : part_(std::move(part)), is_tied_(is_tied) {
    root = Matrix::Constant(1, 1, part_.sd);
    if (!is_tied) return;
    const SparsePrecision& given = *part_.precision;
    const Index count = given.values().size();
    Vector rest = given.diagonal();
    contrasts.setZero(2, count + rest.size());
    for (Index k = 0; k < count; ++k) {
      const double size = std::abs(given.values()[k]);
      contrasts.col(k) << std::sqrt(size), std::copysign(std::sqrt(size), given.values()[k]);
      rest[given.ties()(0, k)] -= size;
      rest[given.ties()(1, k)] -= size;
    }
    contrasts.row(0).tail(rest.size()) = rest.cwiseAbs().cwiseSqrt();
    signs = join(Vector::Ones(count), rest.cwiseSign());
    log_determinant = given.log_determinant();
  }

  void differentiate(const TermPosterior& posterior, Vector& gradient, View moves) const override {
    const SparsePrecision& given = *part_.precision;
    const auto squares = [&](const Matrix& vectors) {
      return is_tied_ ? given.quadratic(vectors) : vectors.squaredNorm();
    };
    const double spread = is_tied_ ? posterior.covariance.cwiseProduct(contrasts).sum()
                                   : posterior.covariance.trace();
    const auto free = static_cast<double>(given.size() - (is_tied_ ? count_pieces(given.pieces()) : 0));
    gradient += part_.slopes * (squares(posterior.means) +
                                static_cast<double>(posterior.means.rows()) *
                                    (spread + squares(posterior.flat_effects) - free));
    moves = 2 * part_.slopes.lazyProduct(posterior.means.colwise().sum().eval());
  }

  Record store(View /*means*/) const override { return Record::list({{"sd", part_.sd}}); }

 private:
  GraphPart part_;
  bool is_tied_;
};

class GraphView final : public TermView {
 public:
  explicit GraphView(Vector values) : values_(std::move(values)) { has_leftover = false; }

  void values(Index top, View result) const override {
    result = values_.segment(top, result.rows());
  }
  void whiten(View /*values*/) const override {}
  Vector leftover_variances(Index /*top*/, const ConstView& whitened) const override {
    return Vector::Zero(whitened.rows());
  }
  void for_each_leftover(const LeftoverVisitor& /*visit*/) const override {}

 private:
  Vector values_;
};

class GraphTerm final : public Term {
 public:
  GraphTerm(const Kernel& kernel, Index product, bool is_tied)
      : Term(kernel, product), part_(kernel, is_tied), is_tied_(is_tied) {
    constexpr double kForTie = 300;
    const auto ties = static_cast<double>(part_.precision->values().size() + part_.precision->size());
    shape_ = {1, 1, 1, kForTie * ties, 10 * ties};
  }

  std::vector<Index> key_columns() const override { return {part_.column}; }

  TermLevels find_levels(const Matrix& inputs) const override {
    const SparsePrecision& given = *part_.precision;
    TermLevels levels{given.size(), levels_of(inputs)};
    if (!is_tied_) return levels;
    const Index count = given.ties().cols();
    levels.ties.setConstant(2, count + given.size(), -1);
    levels.ties.leftCols(count) = given.ties();
    for (int level = 0; level < given.size(); ++level) levels.ties(0, count + level) = level;
    levels.pieces = given.pieces();
    return levels;
  }

  void locate(const Matrix& inputs, Index top, int shift, Eigen::Ref<RowMatrix> places,
              View values) const override {
    places.setConstant(shift);
    for (Index i = 0; i < values.cols(); ++i)
      values(0, i) = part_.feature.feature(inputs(top + i, part_.feature.column));
  }

  std::unique_ptr<TermPrior> prior(const Vector& parameters,
                                   const TermLevels& /*levels*/) const override {
    return std::make_unique<GraphPrior>(GraphPart(kernel().with_parameters(parameters), is_tied_),
                                        is_tied_);
  }

  Index count_levels(const Record& /*stored*/) const override { return part_.precision->size(); }

  std::unique_ptr<TermView> view(const Record& stored, TargetRequest request) const override {
    const LeafInput& input = part_.feature;
    RowMatrix levels = levels_of(request.inputs);
    const Vector values =
        request.directions.size() > 0
            ? (request.directions.col(input.column) * (input.indicates == 0 ? 1 / input.divisor : 0))
                  .eval()
            : request.inputs.col(input.column)
                  .unaryExpr([&](double value) { return input.feature(value); })
                  .eval();
    auto own = std::make_unique<GraphView>(request.included[0] * stored["sd"].number() * values);
    own->levels = std::move(levels);
    return own;
  }

 private:
  RowMatrix levels_of(const Matrix& inputs) const {
    require(inputs.cols() >= kernel().columns_needed(), "the inputs must have the kernel's columns");
    const auto codes = inputs.col(part_.column).array();
    require((codes >= 1 && codes <= static_cast<double>(part_.precision->size())).all(),
            "a known covariance must have every level");
    return (codes - 1).cast<int>().transpose();
  }

  GraphPart part_;
  bool is_tied_;
};

}  // namespace

bool has_graph_form(const Kernel& kernel, const Product& product) {
  Index graphs = 0, numbers = 0;
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    const bool is_number = leaf.kind == LeafKind::kLinear && leaf.gate == 0 &&
                           leaf.mixing.empty() && leaf.inputs.size() == 1 &&
                           !leaf.inputs[0].is_level;
    if (!leaf.precision && !is_number && !(leaf.is_group() && leaf.inputs.empty())) return false;
    graphs += leaf.precision ? 1 : 0;
    numbers += is_number ? 1 : 0;
  }
  return graphs == 1 && numbers <= 1;
}

void add_graph_terms(const Kernel& kernel, Index product, Terms& terms) {
  const Kernel own = only_product(kernel, product);
  terms.push_back(std::make_shared<const GraphTerm>(own, product, true));
  if (GraphPart(own, true).has_share)
    terms.push_back(std::make_shared<const GraphTerm>(own, product, false));
}

}  // namespace woodbury
