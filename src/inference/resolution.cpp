#include "inference/resolution.h"

#include "kernel/matrices.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The share of what is lost that a cell's rows could have told. Means are then within a few percent
// of an SD of the exact ones, and predictions add the lost variance back.
constexpr double kMostTold = 0.03;
// The SD of the error in the log evidence, which adds up over the cells.
constexpr double kMostEvidenceError = 0.5;
// The integral of a cubic B-spline's square, over cells of width 1.
constexpr double kSplineSquare = 151.0 / 315;

// Nodes on cells of width 1, and then the middle of a cell; with the weights that give the error of
// interpolating there.
struct Probe {
  Vector places, contrast;
};

Probe make_probe() {
  // A node's weight falls by a factor of 3.7 with each cell, so the ends of these do not matter.
  constexpr double kCells = 11;
  const Axis axis(Vector::LinSpaced(2 * static_cast<Index>(kCells), -kCells / 2, kCells / 2), 0, 0,
                  false, 1);
  Eigen::Vector4d weights;
  const Index first = axis.locate(0, weights.data());
  return {join(axis.nodes(), Vector::Zero(1)),
          join(axis.interpolator().middleRows<4>(first).transpose().lazyProduct(weights),
               -Vector::Ones(1))};
}

// Rows of a level, and of a value on each exact axis, come together. Within those they follow a
// Z-order curve, so that a run of rows is compact at any scale, however they cluster. Or else
// they run `along` one axis, within each cell of the others.
Rows neighbour_order(const TermLayout& layout, Index number, const Axis* along) {
  constexpr int kBits = 30;
  const BasisTerm& term = *as_basis(layout.term(number));
  const Matrix& inputs = layout.rows()->inputs;
  Vector keys = Vector::Zero(inputs.rows());
  const Grouping& grouping = layout.grouping();
  for (Index i = 0; i < keys.size() && term.has_levels(); ++i)
    keys[i] = grouping.levels[number].of_rows(grouping.combinations[i]);
  const auto is_followed = [&](const Axis& axis) {
    return along != nullptr ? &axis == along : !axis.is_exact();
  };
  for (const Axis& axis : term.axes()) {
    double weights[4];
    for (Index i = 0; i < keys.size() && !is_followed(axis); ++i) {
      keys[i] = keys[i] * static_cast<double>(axis.size()) +
                static_cast<double>(axis.locate(inputs(i, axis.column()), weights));
    }
  }
  const auto splines = static_cast<int>(along != nullptr ? 1 : term.spline_count());
  const int bits = kBits / splines;
  double unit = std::ldexp(1, -bits * splines);
  for (const Axis& axis : term.axes()) {
    if (!is_followed(axis)) continue;
    for (Index i = 0; i < keys.size(); ++i) {
      const double share = std::clamp(axis.share(inputs(i, axis.column())), 0.0, 1.0);
      const auto place = static_cast<std::uint32_t>(share * ((1 << bits) - 1));
      std::uint32_t spread = splines == 1 ? place : 0;
      for (int bit = 0; bit < bits && splines > 1; ++bit)
        spread |= (place >> bit & 1) << bit * splines;
      keys[i] += unit * spread;
    }
    unit *= 2;
  }
  return order_by(keys);
}

}  // namespace

InterpolationLoss::InterpolationLoss(const TermLayout& layout, Index term, const TermSums& sums,
                                     double scale, const Vector& parameters)
    : term_(*as_basis(layout.term(term))), kernel_(term_.kernel().with_parameters(parameters)) {
  const Features nodes = kernel_.features(term_.nodes(first_rows(term_.size())));
  Tile tile(kernel_);
  const Vector variances = kernel_diagonal(tile, nodes, all_points(nodes)) /
                           (scale * std::pow(kSplineSquare, term_.spline_count()));
  const ConstView blocks = layout.own_blocks(sums.products, term);
  for (Index j = 0; j < blocks.cols(); ++j) {
    const double ratio = blocks(j % term_.size(), j) * variances[j % term_.size()];
    ratios_ += ratio;
    squares_ += square(ratio);
  }
}

// The loss is greatest in the middle of a cell, and averages half of that.
double InterpolationLoss::relative_loss(Index axis, double step) const {
  static const Probe probe = make_probe();
  // Linear factors make it depend on where it is measured.
  constexpr Index kPlaces = 3;
  const Matrix places = term_.nodes(evenly_spaced(first_rows(term_.size()), kPlaces));
  Matrix covariance(probe.places.size(), probe.places.size());
  double lost = 0, whole = kTinyVariance;
  for (Index k = 0; k < places.rows(); ++k) {
    Matrix line = places.row(k).replicate(probe.places.size(), 1);
    line.col(axis) += step * probe.places;
    const Features points = kernel_.features(line);
    fill_cross(kernel_, points, points, covariance);
    lost += probe.contrast.dot(covariance.lazyProduct(probe.contrast)) / 2;
    whole += covariance.diagonal().mean();
  }
  return std::max(lost, 0.0) / whole;
}

Vector InterpolationLoss::shares(const Vector& cells) const {
  Vector losses = Vector::Zero(cells.size());
  // Each cell's rows, as a share of what they are now.
  double rows = 1;
  for (Index k = 0; k < cells.size(); ++k) {
    const Axis& axis = term_.axes()[k];
    if (axis.is_exact()) continue;
    const double width = static_cast<double>(axis.cells()) / cells[k];
    losses[k] = relative_loss(k, width * axis.step());
    rows *= width;
  }
  const double told = rows * squares_ / (ratios_ + kTinyVariance);
  return losses * std::max(told / kMostTold, std::sqrt(rows * squares_ / 2) / kMostEvidenceError);
}

// The score test for a triangular correlation along the order. Windows are joined two at a time,
// and each join adds its pairs of rows to the means over all windows.
double missed_detail(const TermLayout& layout, Index term, const ConstVectorView& weighted,
                     const Axis* along) {
  constexpr Index kWindowsInWidth = 4;
  const BasisTerm& own = *as_basis(layout.term(term));
  const Rows order = neighbour_order(layout, term, along);
  const Matrix features = own.own_inputs(layout.rows()->inputs).rightCols(own.feature_count());
  const Index cells = layout.weight_count(term) / own.feature_count();
  double most = 0;
  for (Index k = 0; k < features.cols(); ++k) {
    Eigen::ArrayXd sums = take_rows(Vector(weighted.cwiseProduct(features.col(k))), order);
    Eigen::ArrayXd squares = sums.square();
    double agreement = 0, variance = kTinyVariance;
    for (Index width = 2, lag = 1; sums.size() > lag; width *= 2) {
      const Index count = sums.size() - lag;
      agreement = 2 * agreement + (sums.head(count) * sums.tail(count)).mean();
      variance = 2 * variance + (squares.head(count) * squares.tail(count)).mean();
      // Windows that overlap count each pair with a weight under 1.
      const auto span = static_cast<double>(width);
      const double windows = static_cast<double>(order.size()) / span;
      most = std::max(most, agreement * std::sqrt(windows / variance * 3 * span / (2 * span - 1)));
      if (windows < static_cast<double>(cells)) break;
      // Of wide windows, a few that start within each one's width are as good as all.
      const Index stride = lag < kWindowsInWidth ? 1 : 2, kept = block_count(count, stride);
      for (Index i = 0; i < kept; ++i) {
        sums[i] = sums[stride * i] + sums[stride * i + lag];
        squares[i] = squares[stride * i] + squares[stride * i + lag];
      }
      sums.conservativeResize(kept);
      squares.conservativeResize(kept);
      lag = 2 * lag / stride;
    }
  }
  return most;
}

}  // namespace woodbury
