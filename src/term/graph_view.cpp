// A target at a time or in a group that has no slice is a regression on the slices to either side,
// plus a leftover with the levels' own covariance.
#include "linalg/product.h"
#include "term/graph.h"

namespace woodbury {
namespace {

class DenseSpread final : public JointSpread {
 public:
  explicit DenseSpread(Matrix cells) : cells_(std::move(cells)) {}

  Matrix covariance() const override { return cells_; }
  Matrix covariances_with(const ConstView& weights) const override {
    return product(plain(cells_), plain(weights));
  }
  Matrix deviations(Index draws, const NormalSource& normals) const override {
    return dense_deviations(cells_, draws, normals);
  }

 private:
  Matrix cells_;
};

class GraphView final : public TermView {
 public:
  GraphView(GraphPart part, const ConstView& slices, const TargetRequest& request)
      : part_(std::move(part)),
        in_time_({slices, part_.lengthscale}, part_.keys_of(request.inputs)),
        sizes_(request.inputs.rows()),
        places_(request.inputs.rows()) {
    levels = in_time_.sources;
    const LeafInput& input = part_.feature;
    const double slope = input.indicates == 0 ? 1 / input.divisor : 0;
    for (Index row = 0; row < sizes_.size(); ++row) {
      sizes_[row] =
          request.included[0] * part_.sd *
          (request.directions.size() > 0 ? slope * request.directions(row, input.column)
                                         : input.feature(request.inputs(row, input.column)));
      places_[row] = request.inputs(row, part_.column);
      const Index level = part_.level_of(request.inputs, row);
      for (Index k = 0; k < levels.rows() && levels(k, row) >= 0; ++k)
        levels(k, row) = static_cast<int>(levels(k, row) * part_.precision->size() + level);
    }
    has_leftover = !in_time_.left.isZero(0);
  }

  void values(Index top, View result) const override {
    result = sizes_.segment(top, result.rows()).asDiagonal() *
             in_time_.weights.middleCols(top, result.rows()).transpose();
  }

  void whiten(View /*values*/) const override {}

  Vector leftover_variances(Index top, const ConstView& whitened) const override {
    Vector own = in_time_.left.segment(top, whitened.rows())
                     .cwiseProduct(sizes_.segment(top, whitened.rows()).cwiseAbs2());
    for (Index i = 0; i < own.size() && part_.is_tied; ++i)
      own[i] *= part_.precision->variances()[static_cast<Index>(places_[top + i]) - 1];
    return own;
  }

  void for_each_leftover(const LeftoverVisitor& visit) const override {
    Rows rows;
    for (int row = 0; row < in_time_.left.size(); ++row) {
      if (in_time_.left[row] > 0) rows.push_back(row);
    }
    const Vector places = take_rows(places_, rows);
    Matrix cells = part_.is_tied ? part_.precision->covariances(places, places)
                                 : Matrix(length(rows), length(rows));
    for (Index j = 0; j < cells.cols(); ++j) {
      for (Index i = 0; i < cells.rows(); ++i) {
        if (!part_.is_tied) cells(i, j) = places[i] == places[j] ? 1 : 0;
        cells(i, j) *= sizes_[rows[i]] * sizes_[rows[j]] * in_time_.left_between(rows[i], rows[j]);
      }
    }
    visit(rows, DenseSpread(std::move(cells)));
  }

 private:
  GraphPart part_;
  SliceRegression in_time_;
  // For each target: what multiplies its effect, and its level from 1.
  Vector sizes_, places_;
};

}  // namespace

std::unique_ptr<TermView> graph_view(GraphPart part, const ConstView& keys,
                                     const TargetRequest& request) {
  return std::make_unique<GraphView>(std::move(part), keys, request);
}

}  // namespace woodbury
