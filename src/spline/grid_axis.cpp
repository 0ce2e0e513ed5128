// Cubic splines along one input, or its few values as they are.
#include "spline/grid.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// An axis with more nodes than this is never used, so it need not be made.
constexpr double kMostAxisNodes = 1e5;

// The column's values in order, or none if it has more than `most`.
std::vector<double> few_values(const ConstVectorView& column, double most) {
  std::vector<double> values;
  for (Index i = 0; i < column.size(); ++i) {
    const auto place = std::lower_bound(values.begin(), values.end(), column[i]);
    if (place != values.end() && *place == column[i]) continue;
    if (static_cast<double>(values.size()) >= most) return {};
    values.insert(place, column[i]);
  }
  return values;
}

}  // namespace

// The nodes are the cells' edges, and one more in each end cell.
GridAxis::GridAxis(const ConstView& inputs, Index column, bool is_level, double step)
    : column_(column) {
  require(column < inputs.cols() && inputs.rows() > 0 && step > 0, "a grid must have its inputs");
  const double lower = inputs.col(column).minCoeff(), upper = inputs.col(column).maxCoeff();
  require(std::isfinite(upper - lower), "a grid's inputs must be finite");
  // A step that was found by dividing the range gives the same cells again.
  constexpr double kRoundedUp = 1 - 1e-9;
  const double cells =
      std::clamp(std::ceil(kRoundedUp * (upper - lower) / step), 1.0, kMostAxisNodes);
  const std::vector<double> values =
      few_values(inputs.col(column), is_level ? kMostAxisNodes : cells + 3);
  if (!values.empty()) {
    nodes_ = ConstVectorMap(values.data(), length(values));
    return;
  }
  set_cells(lower, upper, cells);
}

GridAxis::GridAxis(Index column, const Record& stored)
    : column_(column), nodes_(stored["nodes"].vector()) {
  const double cells = stored["cells"].number();
  require(size() > 0 && nodes_.allFinite() &&
              std::is_sorted(nodes_.data(), nodes_.data() + size()) &&
              (cells == 0 ||
               (cells > 0 && cells + 3 == static_cast<double>(size()) && upper() > lower())),
          "a grid's nodes must match its cells");
  if (cells > 0) set_cells(lower(), upper(), cells);
}

Record GridAxis::record() const {
  return Record::list({{"nodes", nodes_}, {"cells", static_cast<int>(cells_)}});
}

GridAxis GridAxis::covering(const ConstVectorView& values) const {
  GridAxis grown = *this;
  if (values.size() == 0) return grown;
  require(values.allFinite(), "a grid's inputs must be finite");
  if (is_exact()) {
    const std::vector<double> all = few_values(join(nodes_, values), kMostGrownNodes);
    if (all.empty()) throw Refusal("large_grid");
    grown.nodes_ = ConstVectorMap(all.data(), length(all));
    return grown;
  }
  constexpr double kRoundedCells = 1e-6;
  const auto cells_for = [&](double reach) {
    return std::max(std::ceil(reach * per_step_ - kRoundedCells), 0.0);
  };
  const double below = cells_for(lower() - values.minCoeff());
  const double above = cells_for(values.maxCoeff() - upper());
  const double cells = below + static_cast<double>(cells_) + above;
  if (cells > kMostGrownNodes) throw Refusal("large_grid");
  grown.set_cells(lower() - below / per_step_, upper() + above / per_step_, cells);
  return grown;
}

Index GridAxis::place_in(const GridAxis& larger, Index place) const {
  require(is_exact() == larger.is_exact(), "the sums must match the grid");
  double weight = 0;
  const Index found = is_exact() ? larger.locate(nodes_[place], &weight)
                                 : place + std::lround((lower() - larger.lower()) * per_step_);
  require(found >= 0 && found < larger.size(), "the sums must match the grid");
  return found;
}

void GridAxis::set_cells(double lower, double upper, double cells) {
  cells_ = static_cast<Index>(cells);
  per_step_ = cells / (upper - lower);
  nodes_.resize(cells_ + 3);
  nodes_.segment(1, cells_ + 1) = Vector::LinSpaced(cells_ + 1, lower, upper);
  nodes_.head(2) << lower, lower + 1 / (3 * per_step_);
  nodes_.tail(2) << upper - 1 / (3 * per_step_), upper;
}

Index GridAxis::locate(double value, double* weights) const {
  if (is_exact()) {
    weights[0] = 1;
    return std::lower_bound(nodes_.data(), nodes_.data() + size() - 1, value) - nodes_.data();
  }
  const double place = (value - lower()) * per_step_;
  const Index cell = std::clamp<Index>(static_cast<Index>(place), 0, cells_ - 1);
  const double t = place - static_cast<double>(cell), s = 1 - t;
  constexpr double kSixth = 1.0 / 6;
  weights[0] = kSixth * s * s * s;
  weights[1] = 4 * kSixth + t * t * (t / 2 - 1);
  weights[2] = 4 * kSixth + s * s * (s / 2 - 1);
  weights[3] = kSixth * t * t * t;
  return cell;
}

// The splines' values at the nodes form a totally positive band, which needs no pivoting.
Matrix GridAxis::interpolator() const {
  Matrix inverse = Matrix::Identity(size(), size());
  if (is_exact()) return inverse;
  constexpr Index kReach = 3;
  Matrix band = Matrix::Zero(size(), size());
  for (Index i = 0; i < size(); ++i) {
    Eigen::Vector4d weights;
    const Index first = locate(nodes_[i], weights.data());
    band.col(i).segment<4>(first) = weights;
  }
  for (Index i = 0; i < size(); ++i) {
    for (Index k = i + 1; k < std::min(size(), i + kReach + 1); ++k) {
      const double share = band(i, k) / band(i, i);
      band.col(k) -= share * band.col(i);
      inverse.col(k) -= share * inverse.col(i);
    }
  }
  for (Index i = size() - 1; i >= 0; --i) {
    for (Index k = i + 1; k < std::min(size(), i + kReach + 1); ++k)
      inverse.col(i) -= band(k, i) * inverse.col(k);
    inverse.col(i) /= band(i, i);
  }
  // Far cells fall geometrically, and their products would be slow subnormal numbers.
  return (inverse.array().abs() > square(kRounding)).select(inverse, 0).transpose();
}

}  // namespace woodbury
