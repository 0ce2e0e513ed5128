#include "spline/grid.h"

#include "kernel/matrices.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {
namespace {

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
  if (grown.node_count() > kMostGrownNodes) throw Refusal("large_grid");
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
