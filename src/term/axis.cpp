#include "term/axis.h"

#include "support/rows.h"

namespace woodbury {
namespace {

// An axis with more nodes than this is never used, so it need not be made.
constexpr double kMostAxisNodes = 1e4;

}  // namespace

Axis::Axis(const ConstView& inputs, Index column, double period, bool is_level, double step)
    : column_(column), period_(period) {
  require(column < inputs.cols() && inputs.rows() > 0, "an axis must have its input");
  const double lower = period > 0 ? 0 : inputs.col(column).minCoeff();
  const double upper = period > 0 ? period : inputs.col(column).maxCoeff();
  require(std::isfinite(upper - lower), "an axis's input must be finite");
  // A step that was found by dividing the range gives the same cells again.
  constexpr double kRoundedUp = 1 - 1e-9;
  const double cells =
      is_level || !(step > 0)
          ? kMostAxisNodes
          : std::clamp(std::ceil(kRoundedUp * (upper - lower) / step), 1.0, kMostAxisNodes);
  nodes_ = few_values(inputs.col(column), cells + 3);
  if (size() == 0) set_cells(lower, upper, cells);
}

Axis::Axis(const Record& stored)
    : column_(stored["column"].count() - 1),
      period_(stored["period"].number()),
      nodes_(stored["nodes"].vector()) {
  const double cells = stored["cells"].number();
  require(column_ >= 0 && period_ >= 0 && size() > 0 && nodes_.allFinite() &&
              std::is_sorted(nodes_.data(), nodes_.data() + size()) &&
              (cells == 0 ||
               (cells > 0 && cells + 3 == static_cast<double>(size()) && upper() > lower())),
          "an axis's nodes must match its cells");
  if (cells > 0) set_cells(lower(), upper(), cells);
}

Record Axis::record() const {
  return Record::list({{"column", static_cast<int>(column_ + 1)},
                       {"period", period_},
                       {"nodes", nodes_},
                       {"cells", static_cast<int>(cells_)}});
}

Vector Axis::few_values(const ConstVectorView& values, double most) const {
  std::vector<double> seen;
  for (Index i = 0; i < values.size(); ++i) {
    const double value = phase(values[i]);
    const auto place = std::lower_bound(seen.begin(), seen.end(), value);
    if (place != seen.end() && *place == value) continue;
    if (static_cast<double>(seen.size()) >= most) return {};
    seen.insert(place, value);
  }
  return ConstVectorMap(seen.data(), length(seen));
}

Axis Axis::covering(const ConstVectorView& values) const {
  Axis grown = *this;
  if (values.size() == 0) return grown;
  require(values.allFinite(), "an axis's input must be finite");
  if (is_exact()) {
    grown.nodes_ = few_values(join(nodes_, values), kMostGrownNodes);
    if (grown.size() == 0) throw Refusal("large_grid");
    return grown;
  }
  if (period_ > 0) return grown;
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

Index Axis::place_in(const Axis& larger, Index place) const {
  require(is_exact() == larger.is_exact(), "the sums must match the grid");
  double weight = 0;
  const Index found = is_exact() ? larger.locate_phase(nodes_[place], &weight)
                                 : place + std::lround((lower() - larger.lower()) * per_step_);
  require(found >= 0 && found < larger.size(), "the sums must match the grid");
  return found;
}

// The nodes are the cells' edges, and one more in each end cell.
void Axis::set_cells(double lower, double upper, double cells) {
  cells_ = static_cast<Index>(cells);
  per_step_ = cells / (upper - lower);
  nodes_.resize(cells_ + 3);
  nodes_.segment(1, cells_ + 1) = Vector::LinSpaced(cells_ + 1, lower, upper);
  nodes_.head(2) << lower, lower + 1 / (3 * per_step_);
  nodes_.tail(2) << upper - 1 / (3 * per_step_), upper;
}

// The splines' values at the nodes form a totally positive band, which needs no pivoting.
Matrix Axis::interpolator() const {
  Matrix inverse = Matrix::Identity(size(), size());
  if (is_exact()) return inverse;
  constexpr Index kReach = 3;
  Matrix band = Matrix::Zero(size(), size());
  for (Index i = 0; i < size(); ++i) {
    Eigen::Vector4d weights;
    const Index first = locate_phase(nodes_[i], weights.data());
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
