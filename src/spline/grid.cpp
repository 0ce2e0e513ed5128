#include "spline/grid.h"

#include "kernel/matrices.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// An axis with more nodes than this is never used, so it need not be made.
constexpr double kMostAxisNodes = 1e5;
// A grid that new rows have grown to this size takes seconds and a gigabyte.
constexpr double kMostGridNodes = 4000;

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

Matrix kronecker(const Matrix& outer, const Matrix& inner) {
  Matrix result(outer.rows() * inner.rows(), outer.cols() * inner.cols());
  for (Index j = 0; j < outer.cols(); ++j) {
    for (Index i = 0; i < outer.rows(); ++i) {
      result.block(i * inner.rows(), j * inner.cols(), inner.rows(), inner.cols()) =
          outer(i, j) * inner;
    }
  }
  return result;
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
    const std::vector<double> all = few_values(join(nodes_, values), kMostGridNodes);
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
  if (cells > kMostGridNodes) throw Refusal("large_grid");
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

std::vector<std::vector<Index>> tied_columns(const Kernel& kernel) {
  Rows sets(kernel.columns_needed(), -1);
  for (int number = 0; number < length(kernel.products()); ++number) {
    for (const Index leaf : kernel.products()[number].leaves) {
      for (const LeafInput& input : kernel.leaves()[leaf].inputs) {
        const int earlier = std::exchange(sets[input.column], number);
        if (earlier >= 0) std::replace(sets.begin(), sets.end(), earlier, number);
      }
    }
  }
  std::vector<std::vector<Index>> tied(kernel.products().size());
  for (Index column = 0; column < length(sets); ++column) {
    if (sets[column] >= 0) tied[sets[column]].push_back(column);
  }
  tied.erase(std::remove(tied.begin(), tied.end(), std::vector<Index>()), tied.end());
  return tied;
}

Grid::Grid(const Kernel& kernel, const ConstView& inputs, const ConstVectorView& steps) {
  require(steps.size() == inputs.cols() && inputs.cols() >= kernel.columns_needed() &&
              inputs.rows() > 0,
          "a grid must have a step for each input");
  corner_ = inputs.row(0);
  for (const std::vector<Index>& columns : tied_columns(kernel)) {
    std::vector<GridAxis>& axes = terms_.emplace_back();
    for (const Index column : columns)
      axes.emplace_back(inputs, column, kernel.holds_levels(column), steps[column]);
  }
  require(!terms_.empty(), "a grid must have an input");
}

Grid::Grid(const Kernel& kernel, const Record& stored) : corner_(stored["corner"].vector()) {
  const std::vector<Record::Field>& all = stored["axes"].fields();
  auto next = all.begin();
  for (const std::vector<Index>& columns : tied_columns(kernel)) {
    std::vector<GridAxis>& axes = terms_.emplace_back();
    for (const Index column : columns) {
      require(next != all.end() && column < corner_.size(),
              "a grid must have an axis for each input");
      axes.emplace_back(column, (next++)->second);
    }
  }
  require(!terms_.empty(), "a grid must have an input");
}

Record Grid::record() const {
  std::vector<Record::Field> all;
  for (const std::vector<GridAxis>& axes : terms_) {
    for (const GridAxis& axis : axes) all.emplace_back("", axis.record());
  }
  return Record::list({{"corner", corner_}, {"axes", Record::list(std::move(all))}});
}

Grid Grid::covering(const ConstView& inputs) const {
  require(inputs.cols() == corner_.size(), "a grid must have an axis for each input");
  Grid grown = *this;
  for (std::vector<GridAxis>& axes : grown.terms_) {
    for (GridAxis& axis : axes) axis = axis.covering(inputs.col(axis.column()));
  }
  if (grown.node_count() > kMostGridNodes) throw Refusal("large_grid");
  return grown;
}

Rows Grid::places_in(const Grid& larger) const {
  Rows places;
  Index first = 0;
  for (Index term = 0; term < length(terms_); ++term) {
    std::vector<Index> own{0};
    Index size = 1;
    for (Index k = 0; k < length(terms_[term]); ++k) {
      const GridAxis &axis = terms_[term][k], &grown = larger.terms_[term][k];
      for (const Index outer : std::exchange(own, {})) {
        for (Index place = 0; place < axis.size(); ++place)
          own.push_back(outer * grown.size() + axis.place_in(grown, place));
      }
      size *= grown.size();
    }
    for (const Index place : own) places.push_back(static_cast<int>(first + place));
    first += size;
  }
  return places;
}

double Grid::node_count() const {
  double count = 0;
  for (const std::vector<GridAxis>& axes : terms_) {
    double own = 1;
    for (const GridAxis& axis : axes) own *= static_cast<double>(axis.size());
    count += own;
  }
  return count;
}

Index Grid::width() const {
  Index width = 0;
  for (const std::vector<GridAxis>& axes : terms_) {
    Index own = 1;
    for (const GridAxis& axis : axes) own *= axis.width();
    width += own;
  }
  return width;
}

// A term's last axis moves fastest.
Matrix Grid::nodes() const {
  Vector corner = corner_;
  for (const std::vector<GridAxis>& axes : terms_) {
    for (const GridAxis& axis : axes) corner[axis.column()] = axis.lower();
  }
  Matrix all(0, corner.size());
  for (const std::vector<GridAxis>& axes : terms_) {
    Matrix own = corner.transpose();
    for (const GridAxis& axis : axes) {
      const Index count = own.rows();
      own = kronecker(own, Vector::Ones(axis.size()));
      own.col(axis.column()) = axis.nodes().replicate(count, 1);
    }
    all = stacked(all, own);
  }
  return all;
}

void Grid::locate(const Matrix& inputs, Index row, int* places, double* weights) const {
  Index first = 0;
  for (const std::vector<GridAxis>& axes : terms_) {
    Index count = 1, size = 1;
    places[0] = 0;
    weights[0] = 1;
    for (const GridAxis& axis : axes) {
      double own[4];
      const Index cell = axis.locate(inputs(row, axis.column()), own), width = axis.width();
      for (Index k = count - 1; k >= 0; --k) {
        const Index place = places[k] * axis.size() + cell;
        const double weight = weights[k];
        for (Index j = 0; j < width; ++j) {
          places[k * width + j] = static_cast<int>(place + j);
          weights[k * width + j] = weight * own[j];
        }
      }
      count *= width;
      size *= axis.size();
    }
    for (Index k = 0; k < count; ++k) places[k] += static_cast<int>(first);
    places += count;
    weights += count;
    first += size;
  }
}

// Every term's first node is the corner, whose value only the first term may count.
void Grid::for_each_interpolator(const std::function<void(Index, const Matrix&)>& visit) const {
  Index first = 0;
  for (const std::vector<GridAxis>& axes : terms_) {
    Matrix own = Matrix::Ones(1, 1);
    for (const GridAxis& axis : axes) own = kronecker(own, axis.interpolator());
    if (first > 0) own.col(0).array() -= 1;
    visit(first, own);
    first += own.rows();
  }
}

Matrix Grid::on_nodes(const ConstView& left) const {
  Matrix result(left.rows(), left.cols());
  for_each_interpolator([&](Index first, const Matrix& own) {
    set_product(result.middleCols(first, own.rows()), plain(left.middleCols(first, own.rows())),
                plain(own));
  });
  return result;
}

Matrix Grid::coefficients(const ConstView& right) const {
  Matrix result(right.rows(), right.cols());
  for_each_interpolator([&](Index first, const Matrix& own) {
    set_product(result.middleRows(first, own.rows()), plain(own),
                plain(right.middleRows(first, own.rows())));
  });
  return result;
}

// The loss is greatest in the middle of a cell, and averages half of that.
double interpolation_loss(const Kernel& kernel, const ConstVectorView& point, Index column,
                          double step) {
  // A node's weight falls by a factor of 3.7 with each cell, so the ends of these do not matter.
  constexpr Index kCells = 11;
  Matrix line = point.transpose().replicate(kCells + 4, 1);
  const double reach = step * kCells / 2;
  line.col(column).array() += Eigen::ArrayXd::LinSpaced(line.rows(), -reach, reach);
  const GridAxis axis(line, column, false, step);
  if (axis.size() != kCells + 3) return 0;
  line.col(column) << axis.nodes(), point[column];
  Eigen::Vector4d weights;
  const Index first = axis.locate(point[column], weights.data());
  const Vector contrast = join(
      axis.interpolator().middleRows<4>(first).transpose().lazyProduct(weights), -Vector::Ones(1));
  const Features points = kernel.features(line);
  Matrix covariance(line.rows(), line.rows());
  fill_cross(kernel, points, points, covariance);
  return contrast.dot(covariance.lazyProduct(contrast)) / 2;
}

}  // namespace woodbury
