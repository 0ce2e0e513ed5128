#include "term/panel.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/rows.h"
#include "term/basis.h"
#include "term/nodes.h"
#include "term/slices.h"

namespace woodbury {
namespace {

// The leaf by which it is Markov in the column, unless another leaf reads that too.
const Leaf* time_leaf(const Kernel& kernel, Index column) {
  const Leaf* leaf = matern_leaf_in(kernel, kernel.products()[0], column);
  return leaf != nullptr && is_markov_leaf(*leaf) ? leaf : nullptr;
}

class PanelPrior final : public TermPrior {
 public:
  PanelPrior(std::unique_ptr<TermPrior> within, const Slices& slices, Index slot)
      : within_(std::move(within)), in_time_(slices), slot_(slot) {
    root = within_->root;
    contrasts = in_time_.steps();
    log_determinant = static_cast<double>(root.rows()) * in_time_.log_determinant();
  }

  // The slices' contrasts are independent levels of the basis.
  void differentiate(const TermPosterior& posterior, Vector& gradient, View moves) const override {
    const TermPosterior own{posterior.covariance,
                            {},
                            contrasts_of(posterior.means, contrasts),
                            contrasts_of(posterior.flat_effects, contrasts)};
    Matrix moved = Matrix::Zero(moves.rows(), moves.cols());
    within_->differentiate(own, gradient, moved);
    in_time_.undo_contrasts(by_slice(moved));
    moves = moved;
    if (slot_ == kNoParameter) return;
    const Matrix& changes = in_time_.changes();
    gradient[slot_] +=
        static_cast<double>(own.means.rows()) *
            (static_cast<double>(root.rows()) * in_time_.determinant_slope() -
             posterior.by_ties.cwiseProduct(changes).sum() -
             own.flat_effects.cwiseProduct(contrasts_of(posterior.flat_effects, changes)).sum()) -
        own.means.cwiseProduct(contrasts_of(posterior.means, changes)).sum();
    Matrix total = posterior.means.colwise().sum();
    moves.row(slot_) = cells_of(in_time_.moved(by_slice(total)));
  }

  Record store(View means) const override { return within_->store(means); }

 private:
  Eigen::Map<Matrix> by_slice(Matrix& vectors) const {
    return {vectors.data(), vectors.rows() * root.rows(), contrasts.cols()};
  }

  Matrix contrasts_of(Matrix vectors, const Matrix& weights) const {
    by_slice(vectors) = SlicePrior::contrasts_of(by_slice(vectors), weights);
    return vectors;
  }

  std::unique_ptr<TermPrior> within_;
  SlicePrior in_time_;
  Index slot_;
};

class PanelView final : public TermView {
 public:
  PanelView(const BasisTerm& basis, const Record& stored, Slices slices, Index time,
            TargetRequest request)
      : basis_(basis),
        lower_(stored["lower"].matrix()),
        request_(basis.own_request(request)),
        in_time_(std::move(slices), request.inputs.col(time)) {
    request.inputs.col(time).setZero();
    within_ = basis.view(stored, std::move(request));
    levels = in_time_.sources;
  }

  void values(Index top, View result) const override {
    within_->values(top, result.leftCols(size()));
    for (Index k = levels.rows() - 1; k >= 0; --k) {
      result.middleCols(k * size(), size()) =
          in_time_.weights.row(k).segment(top, result.rows()).asDiagonal() *
          result.leftCols(size());
    }
  }

  void whiten(View values) const override {
    for (Index left = 0; left < values.cols(); left += size())
      within_->whiten(values.middleCols(left, size()));
  }

  // The first slice's values tell what the sites explain.
  Vector leftover_variances(Index top, const ConstView& whitened) const override {
    const auto first = in_time_.weights.row(0).segment(top, whitened.rows()).transpose().array();
    const Vector scales = (1 - in_time_.left.segment(top, whitened.rows()).array()).max(0).sqrt() /
                          first.max(kTinyVariance);
    return within_->leftover_variances(top, scales.asDiagonal() * whitened.leftCols(size()));
  }

  void for_each_leftover(const LeftoverVisitor& visit) const override {
    Matrix weights(levels.cols(), levels.rows() * size());
    values(0, weights);
    whiten(weights);
    const Vector variances = leftover_variances(0, weights);
    Rows rows;
    for (int row = 0; row < variances.size(); ++row) {
      if (variances[row] > node_jitter(basis_.kernel())) rows.push_back(row);
    }
    weights = take_rows(weights, rows);
    RowMatrix sources = RowMatrix::Constant(weights.cols(), weights.rows(), -1);
    for (Index k = 0; k < levels.rows(); ++k) {
      solve_rows_backward(weights.middleCols(k * size(), size()), lower_);
      for (Index i = 0; i < sources.cols(); ++i) {
        int* own = &sources(k * size(), i);
        if (levels(k, rows[i]) >= 0) std::iota(own, own + size(), levels(k, rows[i]) * size());
      }
    }
    const Matrix& times = in_time_.known.keys;
    Matrix nodes = basis_.nodes(basis_.node_order()).replicate(times.rows(), 1);
    nodes.col(length(basis_.axes()) - 1) = cells_of(times.transpose().replicate(size(), 1));
    const TargetRequest request = plain_request(take_rows(request_.inputs, rows), request_.included,
                                                take_rows(request_.directions, rows));
    visit(rows,
          LocalErrors(basis_.kernel(), request, nodes, Vector::Zero(nodes.rows()),
                      {{std::move(sources), weights.transpose()}, take_rows(variances, rows)}));
  }

 private:
  Index size() const { return basis_.size(); }

  const BasisTerm& basis_;
  ConstMap lower_;
  // In the basis's own inputs.
  TargetRequest request_;
  SliceRegression in_time_;
  std::unique_ptr<TermView> within_;
};

class PanelTerm final : public Term {
 public:
  PanelTerm(const Kernel& kernel, Index product, PanelGrid grid)
      : Term(kernel, product), grid_(std::move(grid)) {
    const Leaf* leaf = time_leaf(kernel, grid_.time);
    require(leaf != nullptr, "a panel must suit its kernel");
    lengthscale_ = leaf->inputs[0].lengthscale;
    InputColumns columns = grid_.columns;
    columns.push_back(grid_.time);
    Matrix points = grid_.sites;
    points.col(grid_.time).setZero();
    basis_ = basis_on_points(kernel, columns, points);
    // A slice's small products and solves, and its panel of the factor.
    constexpr double kForSlice = 3e5;
    const auto size = static_cast<double>(basis_->size());
    const auto times = static_cast<double>(grid_.times.size());
    shape_ = basis_->shape();
    shape_.reach = 1;
    shape_.operations += times * kForSlice;
    shape_.fill = times * square(size) * (600 + 30 * size);
  }

  std::vector<Index> key_columns() const override { return {grid_.time}; }

  TermLevels find_levels(const Matrix& inputs) const override {
    const Vector& times = grid_.times;
    TermLevels levels{times.size(), RowMatrix(1, inputs.rows()), RowMatrix(2, times.size())};
    for (int k = 0; k < times.size(); ++k) levels.ties.col(k) << k, k - 1;
    for (Index row = 0; row < inputs.rows(); ++row) {
      const double* last = times.data() + times.size() - 1;
      const double* found = std::lower_bound(times.data(), last, inputs(row, grid_.time));
      levels.of_rows(row) = static_cast<int>(found - times.data());
    }
    return levels;
  }

  void locate(const Matrix& inputs, Index top, int shift, Eigen::Ref<RowMatrix> places,
              View values) const override {
    basis_->locate(inputs, top, shift, places, values);
    const auto earlier = grid_.sites.topRows(grid_.sites.rows() - 1);
    for (Index i = 0; i < places.cols(); ++i) {
      places.col(i).array() +=
          static_cast<int>(first_not_before(earlier, inputs, top + i, grid_.columns));
    }
  }

  std::unique_ptr<TermPrior> prior(const Vector& parameters,
                                   const TermLevels& levels) const override {
    std::unique_ptr<TermPrior> within = basis_->prior(parameters, levels);
    if (!within) return nullptr;
    return std::make_unique<PanelPrior>(std::move(within),
                                        Slices{grid_.times, parameters[lengthscale_]},
                                        kernel().slot(lengthscale_));
  }

  Index count_levels(const Record& /*stored*/) const override { return grid_.times.size(); }

  std::unique_ptr<TermView> view(const Record& stored, TargetRequest request) const override {
    require(request.inputs.cols() > grid_.time, "the inputs must have the kernel's columns");
    return std::make_unique<PanelView>(*basis_, stored,
                                       Slices{grid_.times, kernel().parameter(lengthscale_)},
                                       grid_.time, std::move(request));
  }

 private:
  PanelGrid grid_;
  Index lengthscale_;
  // On the sites, at the time 0.
  std::shared_ptr<const BasisTerm> basis_;
};

}  // namespace

std::optional<PanelGrid> find_panel(const Kernel& kernel, const Matrix& inputs) {
  // A slice's factor would take a second.
  constexpr Index kMostSites = 1000;
  InputColumns all;
  bool has_features = false;
  for (const Index number : kernel.products()[0].leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    if (leaf.gate != 0 || leaf.precision) return std::nullopt;
    const bool has_levels = std::any_of(leaf.inputs.begin(), leaf.inputs.end(),
                                        [](const LeafInput& own) { return own.is_level; });
    if (leaf.kind == LeafKind::kLinear && !has_levels && !std::exchange(has_features, true))
      continue;
    for (const LeafInput& input : leaf.inputs) {
      if (std::count(all.begin(), all.end(), input.column) == 0) all.push_back(input.column);
    }
  }
  if (!chain_columns(kernel).empty()) return std::nullopt;
  std::optional<PanelGrid> best;
  for (const Index time : all) {
    InputColumns columns = all;
    columns.erase(std::find(columns.begin(), columns.end(), time));
    const Index most = best ? best->sites.rows() - 1 : kMostSites;
    if (time_leaf(kernel, time) != nullptr && !distinct_rows(inputs, columns, most).empty())
      best = PanelGrid{columns, time, Matrix(0, inputs.cols()), {}}.covering(inputs);
  }
  return best;
}

std::shared_ptr<const Term> panel_term(const Kernel& kernel, Index product, const PanelGrid& grid) {
  return std::make_shared<const PanelTerm>(kernel, product, grid);
}

}  // namespace woodbury
