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
        slices_(slices),
        keys_(part_.keys_of(request.inputs)),
        sizes_(keys_.rows()),
        places_(keys_.rows()),
        left_(keys_.rows()),
        weights_(Matrix::Zero(2, keys_.rows())) {
    levels.setConstant(2, keys_.rows(), -1);
    const LeafInput& input = part_.feature;
    const double slope = input.indicates == 0 ? 1 / input.divisor : 0;
    for (Index row = 0; row < keys_.rows(); ++row) {
      sizes_[row] =
          request.included[0] * part_.sd *
          (request.directions.size() > 0 ? slope * request.directions(row, input.column)
                                         : input.feature(request.inputs(row, input.column)));
      places_[row] = request.inputs(row, part_.column);
      regress(row, part_.level_of(request.inputs, row));
    }
    has_leftover = !left_.isZero(0);
    if (!has_leftover) levels = RowMatrix(levels.topRows(1));
  }

  void values(Index top, View result) const override {
    result = sizes_.segment(top, result.rows()).asDiagonal() *
             weights_.block(0, top, levels.rows(), result.rows()).transpose();
  }

  void whiten(View /*values*/) const override {}

  Vector leftover_variances(Index top, const ConstView& whitened) const override {
    Vector own = left_.segment(top, whitened.rows())
                     .cwiseProduct(sizes_.segment(top, whitened.rows()).cwiseAbs2());
    for (Index i = 0; i < own.size() && part_.is_tied; ++i)
      own[i] *= part_.precision->variances()[static_cast<Index>(places_[top + i]) - 1];
    return own;
  }

  void for_each_leftover(const LeftoverVisitor& visit) const override {
    Rows rows;
    for (int row = 0; row < left_.size(); ++row) {
      if (left_[row] > 0) rows.push_back(row);
    }
    const Vector places = take_rows(places_, rows);
    Matrix cells = part_.is_tied ? part_.precision->covariances(places, places)
                                 : Matrix(length(rows), length(rows));
    for (Index j = 0; j < cells.cols(); ++j) {
      for (Index i = 0; i < cells.rows(); ++i) {
        if (!part_.is_tied) cells(i, j) = places[i] == places[j] ? 1 : 0;
        cells(i, j) *= sizes_[rows[i]] * sizes_[rows[j]] * left_between(rows[i], rows[j]);
      }
    }
    visit(rows, DenseSpread(std::move(cells)));
  }

 private:
  void regress(Index row, Index level) {
    const Index next = first_not_before(slices_, keys_, row, all_columns(keys_));
    const auto kept_by = [&](Index slice) {
      const bool exists = slice >= 0 && slice < slices_.rows();
      return exists ? std::exp(-part_.distance(slices_, slice, keys_, row)) : 0;
    };
    const double kept[] = {kept_by(next), kept_by(next - 1)};
    for (Index side = 0, used = 0; side < 2; ++side) {
      const double weight = kept[side] * (1 - square(kept[1 - side])) /
                            std::max(1 - square(kept[0] * kept[1]), kTinyVariance);
      if (weight == 0) continue;
      levels(used, row) = static_cast<int>((next - side) * part_.precision->size() + level);
      weights_(used++, row) = weight;
    }
    left_[row] = std::max(left_between(row, row), 0.0);
  }

  double left_between(Index first, Index second) const {
    double left = std::exp(-part_.distance(keys_, first, keys_, second));
    for (Index k = 0; k < levels.rows() && levels(k, first) >= 0; ++k) {
      const Index slice = levels(k, first) / part_.precision->size();
      left -= weights_(k, first) * std::exp(-part_.distance(slices_, slice, keys_, second));
    }
    return left;
  }

  GraphPart part_;
  Matrix slices_, keys_;
  // For each target: what multiplies its effect, its level from 1, the share of the variance that
  // the slices leave, and its weights on them.
  Vector sizes_, places_, left_;
  Matrix weights_;
};

}  // namespace

std::unique_ptr<TermView> graph_view(GraphPart part, const ConstView& keys,
                                     const TargetRequest& request) {
  return std::make_unique<GraphView>(std::move(part), keys, request);
}

}  // namespace woodbury
