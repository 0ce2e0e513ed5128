#include "term/graph.h"

namespace woodbury {
namespace {

bool is_number_leaf(const Leaf& leaf) {
  return leaf.kind == LeafKind::kLinear && leaf.gate == 0 && leaf.mixing.empty() &&
         leaf.inputs.size() == 1 && !leaf.inputs[0].is_level;
}

// The contrasts of one slice. A tie's gives its cell, and each level's own makes up the rest of the
// diagonal, which may be negative.
struct SliceContrasts {
  explicit SliceContrasts(const GraphPart& part) {
    const SparsePrecision& given = *part.precision;
    const Index count = part.is_tied ? given.values().size() : 0;
    Vector rest = part.is_tied ? given.diagonal() : Vector::Ones(given.size());
    ties.setConstant(2, count + rest.size(), -1);
    values.setZero(2, ties.cols());
    for (Index k = 0; k < count; ++k) {
      const double size = std::abs(given.values()[k]);
      ties.col(k) = given.ties().col(k);
      values.col(k) << std::sqrt(size), std::copysign(std::sqrt(size), given.values()[k]);
      rest[ties(0, k)] -= size;
      rest[ties(1, k)] -= size;
    }
    for (int level = 0; level < rest.size(); ++level) ties(0, count + level) = level;
    values.row(0).tail(rest.size()) = rest.cwiseAbs().cwiseSqrt();
    signs = join(Vector::Ones(count), rest.cwiseSign());
  }

  RowMatrix ties;
  Matrix values;
  Vector signs;
};

class GraphPrior final : public TermPrior {
 public:
  GraphPrior(GraphPart part, const TermLevels& levels)
      : part_(std::move(part)), levels_(levels), in_time_({levels.keys, part_.lengthscale}) {
    root = Matrix::Constant(1, 1, part_.sd);
    const SparsePrecision& given = *part_.precision;
    free_ = static_cast<double>(given.size() - (part_.is_tied ? count_pieces(given.pieces()) : 0));
    if (levels.ties.size() == 0) return;
    const SliceContrasts slice(part_);
    contrasts = over_slices(in_time_.steps(), slice.values);
    signs = slice.signs.replicate(slices(), 1);
    log_determinant = free_ * in_time_.log_determinant() +
                      (part_.is_tied ? static_cast<double>(slices()) * given.log_determinant() : 0);
  }

  void differentiate(const TermPosterior& posterior, Vector& gradient, View moves) const override {
    const auto times = static_cast<double>(posterior.means.rows());
    const Matrix vectors = stacked(posterior.means, std::sqrt(times) * posterior.flat_effects);
    const Matrix total = posterior.means.colwise().sum();
    const double squares = contrasts.size() == 0
                               ? vectors.squaredNorm() + times * posterior.covariance.trace()
                               : expected_products(vectors, posterior, contrasts);
    gradient += part_.slopes * (squares - times * free_ * static_cast<double>(slices()));
    moves = 2 * part_.slopes.lazyProduct(total);
    if (part_.time_slot == kNoParameter) return;
    gradient[part_.time_slot] +=
        times * free_ * in_time_.determinant_slope() -
        expected_products(vectors, posterior,
                          over_slices(in_time_.changes(), SliceContrasts(part_).values));
    const ConstMap by_slice(total.data(), part_.precision->size(), slices());
    moves.row(part_.time_slot) = cells_of(in_time_.moved(by_slice));
  }

  Record store(View /*means*/) const override { return Record::list({{"keys", levels_.keys}}); }

 private:
  Index slices() const { return levels_.keys.rows(); }

  // The Kronecker product of contrasts in time and within a slice.
  Matrix over_slices(const Matrix& in_time, const Matrix& within) const {
    Matrix all(levels_.ties.rows(), levels_.ties.cols());
    for (Index k = 0; k < slices(); ++k) {
      for (Index back = 0; 2 * back < all.rows(); ++back)
        all.block(2 * back, k * within.cols(), 2, within.cols()) = in_time(back, k) * within;
    }
    return all;
  }

  // The posterior's sum, over the ties, of each one's contrast times one of the `others`.
  double expected_products(const Matrix& vectors, const TermPosterior& posterior,
                           const Matrix& others) const {
    double sum =
        static_cast<double>(posterior.means.rows()) * posterior.by_ties.cwiseProduct(others).sum();
    for (Index tie = 0; tie < others.cols(); ++tie) {
      for (Index row = 0; row < vectors.rows(); ++row) {
        double own = 0, other = 0;
        for (Index a = 0; a < others.rows(); ++a) {
          const double value = levels_.ties(a, tie) < 0 ? 0 : vectors(row, levels_.ties(a, tie));
          own += contrasts(a, tie) * value;
          other += others(a, tie) * value;
        }
        sum += signs[tie] * own * other;
      }
    }
    return sum;
  }

  GraphPart part_;
  const TermLevels& levels_;
  SlicePrior in_time_;
  // The levels of a slice, less its sums of zero.
  double free_;
};

class GraphTerm final : public Term {
 public:
  GraphTerm(const Kernel& kernel, Index product, bool is_tied)
      : Term(kernel, product), part_(kernel, is_tied) {
    constexpr double kForTie = 300;
    const auto ties = static_cast<double>(part_.precision->values().size() + width());
    shape_ = {1, 1, 1, kForTie * ties, 10 * ties};
  }

  std::vector<Index> key_columns() const override {
    std::vector<Index> columns = part_.key_columns;
    columns.push_back(part_.column);
    return columns;
  }

  TermLevels find_levels(const Matrix& inputs) const override {
    // Each slice's sums take a vector over all the levels.
    constexpr double kMostCells = 5e8;
    const Matrix all = part_.keys_of(inputs);
    const Matrix keys = take_rows(all, distinct_rows(all, all_columns(all), all.rows()));
    const auto slices = static_cast<double>(keys.rows());
    const auto pieces = static_cast<int>(count_pieces(part_.precision->pieces()));
    const double cells =
        slices * (shape_.cells + 8 * pieces * slices * static_cast<double>(width()));
    if (slices > 1 && cells > kMostCells)
      throw Refusal("sparse_fill", Record::list({{"cells", cells}}));

    TermLevels levels{keys.rows() * width(), RowMatrix(1, inputs.rows()), {}, keys};
    for (Index row = 0; row < inputs.rows(); ++row) {
      const Index slice = first_not_before(keys, all, row, all_columns(keys));
      levels.of_rows(row) = static_cast<int>(slice * width() + part_.level_of(inputs, row));
    }
    if (part_.is_tied || part_.lengthscale > 0) levels.ties = ties_over(keys);
    for (int slice = 0; slice < keys.rows() && part_.is_tied && pieces > 0; ++slice) {
      for (const int piece : part_.precision->pieces())
        levels.pieces.push_back(piece < 0 ? piece : slice * pieces + piece);
    }
    return levels;
  }

  void locate(const Matrix& inputs, Index top, int shift, Eigen::Ref<RowMatrix> places,
              View values) const override {
    places.setConstant(shift);
    for (Index i = 0; i < values.cols(); ++i)
      values(0, i) = part_.feature.feature(inputs(top + i, part_.feature.column));
  }

  std::unique_ptr<TermPrior> prior(const Vector& parameters,
                                   const TermLevels& levels) const override {
    return std::make_unique<GraphPrior>(
        GraphPart(kernel().with_parameters(parameters), part_.is_tied), levels);
  }

  Index count_levels(const Record& stored) const override {
    return stored["keys"].matrix().rows() * width();
  }

  std::unique_ptr<TermView> view(const Record& stored, TargetRequest request) const override {
    require(request.inputs.cols() >= kernel().columns_needed() &&
                stored["keys"].matrix().cols() == length(part_.key_columns),
            "the parts of the posterior must agree in size");
    return graph_view(part_, stored["keys"].matrix(), request);
  }

 private:
  Index width() const { return part_.precision->size(); }

  // Each has its own slice's levels, and then those of the time before.
  RowMatrix ties_over(const Matrix& keys) const {
    const RowMatrix own = SliceContrasts(part_).ties;
    const Slices slices{keys, part_.lengthscale};
    RowMatrix ties =
        RowMatrix::Constant(part_.lengthscale > 0 ? 4 : 2, keys.rows() * own.cols(), -1);
    for (Index k = 0; k < keys.rows(); ++k) {
      const bool follows = std::isfinite(slices.gap(k));
      for (Index back = 0; back < (follows ? 2 : 1); ++back) {
        ties.block(2 * back, k * own.cols(), 2, own.cols()) =
            (own.array() < 0).select(own, own.array() + static_cast<int>((k - back) * width()));
      }
    }
    return ties;
  }

  GraphPart part_;
};

}  // namespace

GraphPart::GraphPart(const Kernel& kernel, bool is_tied)
    : is_tied(is_tied),
      key_columns(group_columns(kernel, kernel.products()[0])),
      slopes(Vector::Zero(kernel.free_count())) {
  const auto add_slope = [&](Index position, double slope) {
    if (kernel.slot(position) != kNoParameter) slopes[kernel.slot(position)] += slope;
  };
  for (const Index number : kernel.products()[0].leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    sd *= kernel.parameter(leaf.sd);
    add_slope(leaf.sd, 1);
    if (is_number_leaf(leaf)) feature = leaf.inputs[0];
    if (is_markov_leaf(leaf)) {
      key_columns.push_back(leaf.inputs[0].column);
      lengthscale = kernel.parameter(leaf.inputs[0].lengthscale);
      time_slot = kernel.slot(leaf.inputs[0].lengthscale);
    }
    if (!leaf.precision) continue;
    precision = leaf.precision;
    column = leaf.inputs[0].column;
    has_share = leaf.shape != kNoParameter;
    const auto [tied, loose] = kernel.graph_shares(leaf);
    sd *= std::sqrt(is_tied ? tied : loose);
    add_slope(leaf.shape, (is_tied ? loose : -tied) / 2);
  }
}

Index GraphPart::level_of(const ConstView& inputs, Index row) const {
  const double code = inputs(row, column);
  require(code >= 1 && code <= static_cast<double>(precision->size()),
          "a known covariance must have every level");
  return static_cast<Index>(code) - 1;
}

bool has_graph_form(const Kernel& kernel, const Product& product) {
  Index graphs = 0, numbers = 0, chains = 0, others = 0;
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    if (leaf.is_group()) continue;
    ++(leaf.precision         ? graphs
       : is_number_leaf(leaf) ? numbers
       : is_markov_leaf(leaf) ? chains
                              : others);
  }
  return graphs == 1 && numbers <= 1 && chains <= 1 && others == 0;
}

void add_graph_terms(const Kernel& kernel, Index product, Terms& terms) {
  const Kernel own = only_product(kernel, product);
  terms.push_back(std::make_shared<const GraphTerm>(own, product, true));
  if (GraphPart(own, true).has_share)
    terms.push_back(std::make_shared<const GraphTerm>(own, product, false));
}

}  // namespace woodbury
