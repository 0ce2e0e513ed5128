// For one point, let e be minus its weights and then 1, and g = dC e over its sources and itself.
// Then the variance changes by e' g, and the weights by C_sources^-1 g.
#include "neighbours/regressions.h"

#include "kernel/groups.h"
#include "linalg/cholesky.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kPointsInTask = 256;

// A source from another group has no weight, and would only fill in a sparse factor.
RowMatrix within_groups(RowMatrix sources, const Kernel& kernel, const Matrix& nodes,
                        const Matrix& inputs) {
  const InputColumns groups = common_group_columns(kernel);
  if (groups.empty()) return sources;
  Index most = std::min<Index>(sources.rows(), 1);
  for (Index row = 0; row < inputs.rows(); ++row) {
    int* first = sources.data() + row * sources.rows();
    int* last = std::remove_if(first, first + sources.rows(), [&](int source) {
      return source < 0 || compare_rows(nodes, source, inputs, row, groups) != 0;
    });
    std::fill(last, first + sources.rows(), -1);
    most = std::max<Index>(most, last - first);
  }
  return sources.topRows(most);
}

}  // namespace

// The covariance of one point's sources and then itself, on one thread.
class Regressions::Block {
 public:
  Block(const Kernel& kernel, const Features& points, const Vector& noise, const RowMatrix& sources)
      : points_(points),
        noise_(noise),
        sources_(sources),
        tile_(kernel),
        cells_(Matrix::Zero(padded(), padded())),
        moved_(padded()) {}

  Index padded() const { return round_up(sources_.rows() + 1, kGranule); }
  const Rows& members() const { return members_; }
  Index size() const { return length(members_) - 1; }

  bool factorise(Index point, Order order) {
    if (point % kPointsInTask == 0 || sources_.rows() > kTileSize) poll();
    const int* first = sources_.data() + point * sources_.rows();
    members_.assign(first, std::find(first, first + sources_.rows(), -1));
    members_.push_back(static_cast<int>(point));
    tile_.set_lower(points_, listed(members_));
    tile_.evaluate(order);
    tile_.copy_to(cells_);
    const Index height = round_up(size() + 1, kGranule);
    for (Index i = 0; i <= size(); ++i) {
      cells_(i, i) += noise_[members_[i]];
      for (Index k = size() + 1; k < height; ++k) cells_(k, i) = 0;
    }
    return size() == 0 || routines().factorise(cells_.data(), cells_.rows(), height, size());
  }

  // Sets the weights, and returns the variance.
  double regress(VectorView weights) const {
    weights = cells_.row(size()).head(size());
    const double variance = cells_(size(), size()) - weights.squaredNorm();
    solve_backward(cells_.topLeftCorner(size(), size()), weights);
    return variance;
  }

  void solve(VectorView values) const {
    solve_forward(cells_.topLeftCorner(size(), size()), values);
    solve_backward(cells_.topLeftCorner(size(), size()), values);
  }

  // Calls visit(slot, dC e). `contrast` is e, padded with zeros.
  template <typename Visit>
  void for_each_change(const Vector& contrast, const Visit& visit) {
    tile_.for_each_derivative([&](Index slot, const double* cells, double scale) {
      moved_.setZero();
      tile_.run().apply(tile_.layout(), cells, scale, contrast.data(), moved_.data(),
                        contrast.data(), moved_.data());
      visit(slot, moved_.head(size() + 1));
    });
  }

 private:
  const Features& points_;
  const Vector& noise_;
  const RowMatrix& sources_;
  Tile tile_;
  Rows members_;
  Matrix cells_;
  Vector moved_;
};

Regressions::Regressions(RowMatrix sources, Rows order)
    : sources_(std::move(sources)), order_(std::move(order)) {}

Regressions Regressions::nearest_earlier(const Kernel& kernel, const Matrix& inputs,
                                         Index neighbours) {
  Conditioning sets =
      condition_in_order(kernel, kernel.features(inputs), neighbours, inputs.rows());
  RowMatrix sources(sets.neighbours.rows(), inputs.rows());
  for (Index term = 0; term < sources.cols(); ++term)
    sources.col(sets.targets[term]) = sets.neighbours.col(term);
  return {within_groups(std::move(sources), kernel, inputs, inputs), std::move(sets.order)};
}

RowMatrix nearest_sources(const Kernel& kernel, const Matrix& nodes, const Matrix& inputs,
                          Index neighbours, bool are_nodes) {
  const Features points = kernel.features(inputs);
  NeighbourIndex index(kernel, kernel.features(nodes), inputs.rows());
  if (are_nodes) index.set_order(first_rows(nodes.rows()));
  RowMatrix sources = RowMatrix::Constant(std::min(neighbours, nodes.rows()), points.cols(), -1);
  parallel_blocks(points.cols(), kPointsInTask, [&](Index first, Index count) {
    NeighbourIndex::Buffers buffers;
    Rows found;
    for (Index point = first; point < first + count; ++point) {
      index.find(points.col(point).data(), sources.rows(),
                 are_nodes ? static_cast<int>(point) : kAnyRank, buffers, found);
      std::copy(found.begin(), found.end(), sources.col(point).data());
    }
  });
  return within_groups(std::move(sources), kernel, nodes, inputs);
}

bool Regressions::fit(const Kernel& kernel, const Features& points, const Vector& noise) {
  require(points.cols() == count() && noise.size() == count(), "each point must have its sources");
  weights_.setZero(sources_.rows(), count());
  variances_.resize(count());
  parallel_blocks(count(), kPointsInTask, [&](Index first, Index size) {
    Block block(kernel, points, noise, sources_);
    for (Index point = first; point < first + size; ++point) {
      variances_[point] = block.factorise(point, Order::kValue)
                              ? block.regress(weights_.col(point).head(block.size()))
                              : kNaN;
    }
  });
  return (variances_.array() > 0).all();
}

template <typename Visit>
void Regressions::for_each_source(Index point, const Visit& visit) const {
  if (point % kPointsInTask == 0) poll();
  for (Index k = 0; k < sources_.rows() && sources_(k, point) >= 0; ++k)
    visit(sources_(k, point), weights_(k, point));
}

Matrix Regressions::errors(const Matrix& values) const {
  Matrix result = values;
  parallel_blocks(count(), kPointsInTask, [&](Index first, Index size) {
    for (Index point = first; point < first + size; ++point) {
      for_each_source(point, [&](Index source, double weight) {
        add_column(result, point, -weight, values, source);
      });
    }
  });
  return result;
}

Matrix Regressions::errors_transposed(const Matrix& values) const {
  Matrix result = values;
  for (Index point = 0; point < count(); ++point) {
    for_each_source(point, [&](Index source, double weight) {
      add_column(result, source, -weight, values, point);
    });
  }
  return result;
}

Matrix Regressions::build(Matrix errors) const {
  for (const int point : order_) {
    for_each_source(point, [&](Index source, double weight) {
      add_column(errors, point, weight, errors, source);
    });
  }
  return errors;
}

Matrix Regressions::build_transposed(Matrix values) const {
  for (auto point = order_.rbegin(); point != order_.rend(); ++point) {
    for_each_source(*point, [&](Index source, double weight) {
      add_column(values, source, weight, values, *point);
    });
  }
  return values;
}

// With s = B^-T a and z = C a,  a' dC a / 2 = s' dW z + s' dD s / 2,  and
//   dC a = B^-1 (dW z + dD s + D B^-T dW' s).
CovarianceDerivatives Regressions::contract(const Kernel& kernel, const Features& points,
                                            const Vector& noise, const Slopes& slopes,
                                            const Matrix& a, const Vector& probe) const {
  struct Sums {
    Vector gradient, by_noise;
    Matrix spread;

    Sums& operator+=(const Sums& other) {
      gradient += other.gradient;
      by_noise += other.by_noise;
      spread += other.spread;
      return *this;
    }
  };
  const Index free = kernel.free_count(), width = a.rows(), moving = probe.size() > 0 ? free : 0;
  const Matrix shares = build_transposed(moving > 0 ? stacked(a, probe.transpose()) : a);
  const Matrix values = build(shares * variances_.asDiagonal());
  Matrix moved = Matrix::Zero(moving, count());
  const auto sum_part = [&](Index begin, Index end) {
    Sums sums{Vector::Zero(free), Vector::Zero(count()), Matrix::Zero(moving, count())};
    Block block(kernel, points, noise, sources_);
    Vector contrast(block.padded()), slope(block.padded());
    for (Index point = begin; point < end; ++point) {
      block.factorise(point, Order::kSlope);
      const Rows& members = block.members();
      const Index size = block.size();
      const auto share = shares.col(point).head(width);
      contrast.setZero();
      contrast.head(size) = -weights_.col(point).head(size);
      contrast[size] = 1;
      slope.setZero();
      for (Index k = 0; k < size; ++k)
        slope[k] = slopes.by_weights(k, point) + share.dot(values.col(members[k]).head(width));
      block.solve(slope.head(size));
      slope += (slopes.by_variances[point] + share.squaredNorm() / 2) * contrast;
      for (Index k = 0; k <= size; ++k) sums.by_noise[members[k]] += 2 * slope[k] * contrast[k];
      block.for_each_change(contrast, [&](Index slot, VectorView change) {
        sums.gradient[slot] += change.dot(slope.head(size + 1));
        if (moving == 0) return;
        moved(slot, point) = change.dot(contrast.head(size + 1)) * shares(width, point);
        block.solve(change.head(size));
        for (Index k = 0; k < size; ++k) {
          moved(slot, point) += change[k] * values(width, members[k]);
          sums.spread(slot, members[k]) += change[k] * shares(width, point);
        }
      });
    }
    return sums;
  };
  // Each part has a value for every point.
  constexpr Index kMostParts = 8;
  Sums sums = parallel_sum(count(), kPointsInTask, sum_part, kMostParts);
  moved += build_transposed(std::move(sums.spread)) * variances_.asDiagonal();
  return {std::move(sums.gradient), build(std::move(moved)).transpose(), std::move(sums.by_noise)};
}

}  // namespace woodbury
