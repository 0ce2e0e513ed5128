// Given the rows, a panel's covariance is the prior's less what a solve explains, and the prior's
// products take a sweep through time. Derivatives have no sweep, and take a kernel value for each
// row.
#include "layered/panel.h"
#include "linalg/product.h"
#include "predict/predictor.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Solves take so many cells at a time.
constexpr Index kCellsInSolve = 1 << 24;

class PanelPosterior final : public LayerPosterior {
 public:
  PanelPosterior(const Kernel& kernel, const ConstMap& inputs, const ConstVectorView& noise,
                 const TargetRequest& request)
      : kernel_(kernel),
        inputs_(inputs),
        noise_(noise),
        request_(request),
        time_(panel_order(kernel).at(0)),
        points_(stacked(request.inputs, request.reference.topRows(
                                            request.has_average() ? request.reference.rows() : 0))),
        order_(order_by(points_.col(time_))),
        panel_(kernel, inputs, request.inputs.col(time_)) {
    points_ = take_rows(points_, order_);
    for (const Product& product : kernel.products()) parts_.emplace_back(kernel, product, time_);
    if (request.directions.size() == 0) return;
    known_ = kernel.features(inputs);
    derivative_.emplace(kernel, request, known_);
  }

  Matrix combine(const ConstView& weights) const override {
    require(weights.rows() == inputs_.rows(), "the parts of the posterior must agree in size");
    if (derivative_) return with_no_average(derivative_->cross_times(weights));
    const Matrix turned = weights.transpose();
    return over_parts(weights.cols(), [&](Index k) {
      return panel_product(parts_[k], time_, points_, inputs_, turned);
    });
  }

  Matrix explain(Matrix columns) const override {
    return combine(factor().solve_whitened(factor().whiten(std::move(columns))));
  }

  Vector variances() const override {
    Vector result(count());
    if (derivative_) {
      Tile tile(derivative_->kernel());
      in_batches(count(), [&](Index first, Index width) {
        Matrix cross(width, inputs_.rows());
        derivative_->cross(tile, {first, width}, all_points(known_), cross);
        result.segment(first, width) =
            derivative_->prior_variances(tile, {first, width}) -
            factor().whiten(cross.transpose()).colwise().squaredNorm().transpose();
      });
      return result;
    }
    Rows places;
    for (int k = 0; k < length(order_); ++k) {
      if (order_[k] < count()) places.push_back(k);
    }
    const Vector sorted = factor().variances(take_rows(points_, places), request_.included);
    for (Index k = 0; k < count(); ++k) result[order_[places[k]]] = sorted[k];
    return result;
  }

  Matrix covariance() const override {
    return covariances_with(Matrix::Identity(count() + 1, count() + 1));
  }

  Matrix covariances_with(const ConstView& weights) const override {
    Matrix result(count() + 1, weights.cols());
    in_batches(weights.cols(), [&](Index first, Index width) {
      const auto own = weights.middleCols(first, width);
      if (derivative_) {
        result.middleCols(first, width) =
            with_no_average(derivative_->prior_times(own.topRows(count()))) -
            explain(derivative_->known_times(own.topRows(count())));
        return;
      }
      Matrix at_rows = Matrix::Zero(width, inputs_.rows());
      const Matrix prior = over_parts(width, [&](Index k) {
        Matrix spread(width, points_.rows());
        for (Index i = 0; i < spread.cols(); ++i)
          spread.col(i) = weight(k, i) * own.row(quantity(i));
        at_rows += panel_product(parts_[k], time_, inputs_, points_, spread);
        return panel_product(parts_[k], time_, points_, points_, spread);
      });
      result.middleCols(first, width) = prior - explain(at_rows.transpose());
    });
    return result;
  }

  // A draw from the prior, less what its values at the rows would explain of it.
  Matrix deviations(Index draws, const NormalSource& normals) const override {
    if (derivative_) return dense_deviations(covariance(), draws, normals);
    const Matrix all = stacked(inputs_, points_);
    const Rows order = order_by(all.col(time_));
    const Matrix sorted = take_rows(all, order);
    Matrix result(count() + 1, draws);
    in_batches(draws, [&](Index first, Index width) {
      Matrix at_rows = normals(width, inputs_.rows()) * noise_.cwiseSqrt().asDiagonal();
      const Matrix prior = over_parts(width, [&](Index k) {
        const Matrix drawn = panel_draws(parts_[k], time_, sorted, width, normals);
        Matrix own(width, all.rows());
        for (Index i = 0; i < all.rows(); ++i) own.col(order[i]) = drawn.col(i);
        at_rows += own.leftCols(inputs_.rows());
        return Matrix(own.rightCols(points_.rows()));
      });
      result.middleCols(first, width) = prior - explain(at_rows.transpose());
    });
    return result;
  }

 private:
  Index count() const { return request_.inputs.rows(); }
  // Which of the quantities a point is in, and its weight there for a part.
  Index quantity(Index point) const { return std::min<Index>(order_[point], count()); }
  double weight(Index part, Index point) const {
    return order_[point] < count()
               ? request_.included[part]
               : request_.averaged[part] / static_cast<double>(points_.rows() - count());
  }

  static Matrix with_no_average(const Matrix& targets) {
    return stacked(targets, Matrix::Zero(1, targets.cols()));
  }

  // The quantities, from each part's values with a column for each point.
  Matrix over_parts(Index width, const std::function<Matrix(Index)>& at_points) const {
    Matrix sums = Matrix::Zero(width, count() + 1);
    for (Index k = 0; k < length(parts_); ++k) {
      const Matrix own = at_points(k);
      for (Index i = 0; i < own.cols(); ++i) sums.col(quantity(i)) += weight(k, i) * own.col(i);
    }
    return sums.transpose();
  }

  void in_batches(Index columns, const std::function<void(Index, Index)>& visit) const {
    const Index step = 1 + kCellsInSolve / (inputs_.rows() + points_.rows());
    for (Index first = 0; first < columns; first += step)
      visit(first, std::min(step, columns - first));
  }

  // Means need none.
  const Panel& factor() const {
    if (!std::exchange(is_factorised_, true) && std::isnan(panel_.factorise(kernel_, noise_)))
      throw Refusal("unfactorised");
    return panel_;
  }

  const Kernel& kernel_;
  ConstMap inputs_;
  Vector noise_;
  const TargetRequest& request_;
  Index time_;
  // The targets and the reference points in the order of their times, and where each came from.
  Matrix points_;
  Rows order_;
  std::vector<PanelPart> parts_;
  mutable Panel panel_;
  mutable bool is_factorised_ = false;
  Features known_;
  std::optional<Target> derivative_;
};

}  // namespace

std::unique_ptr<LayerPosterior> Panel::given(const Kernel& kernel, const ConstVectorView& noise,
                                             const TargetRequest& request) {
  return std::make_unique<PanelPosterior>(kernel, inputs_, noise, request);
}

}  // namespace woodbury
