#include "latent/neighbour_map.h"

#include <queue>

#include "linalg/product.h"
#include "linalg/spectrum.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

namespace {

// All the distances between so many rows cost less than a step of the search.
constexpr Index kMostVertices = 2000;
constexpr Index kLandmarks = 60;
// A dimension narrower than this beside the first is rounding, or nearly.
constexpr double kLeastSpread = 1e-3;

using Graph = std::vector<std::vector<std::pair<Index, double>>>;

Matrix distances_between(const ConstView& rows, const ConstView& columns) {
  Matrix squares = -2 * product(plain(rows), transposed(columns));
  squares.colwise() += row_squares(rows);
  squares.rowwise() += row_squares(columns).transpose();
  return squares.cwiseMax(0).cwiseSqrt();
}

Rows nearest_of(const ConstVectorView& distances, Index count) {
  Rows order = first_rows(distances.size());
  const auto end = order.begin() + std::min(count, distances.size());
  std::partial_sort(order.begin(), end, order.end(),
                    [&](int a, int b) { return distances[a] < distances[b]; });
  return {order.begin(), end};
}

// The nearest rows, and the edges of a minimum spanning tree, which join the clusters.
Graph graph_of(const Matrix& distances, Index near) {
  const Index count = distances.rows();
  Graph graph(count);
  const auto link = [&](Index a, Index b) {
    graph[a].emplace_back(b, distances(a, b));
    graph[b].emplace_back(a, distances(a, b));
  };
  Vector gaps = Vector::Constant(count, kInfinity);
  std::vector<Index> from(count, 0);
  std::vector<bool> is_joined(count, false);
  for (Index step = 0, last = 0; step < count; ++step, gaps.minCoeff(&last)) {
    poll();
    for (const int other : nearest_of(distances.col(last), near + 1)) link(last, other);
    link(last, from[last]);
    is_joined[last] = true;
    gaps[last] = kInfinity;
    for (Index i = 0; i < count; ++i) {
      if (is_joined[i] || distances(i, last) >= gaps[i]) continue;
      gaps[i] = distances(i, last);
      from[i] = last;
    }
  }
  return graph;
}

Vector path_lengths(const Graph& graph, Index start) {
  using Visit = std::pair<double, Index>;
  Vector lengths = Vector::Constant(length(graph), kInfinity);
  std::priority_queue<Visit, std::vector<Visit>, std::greater<>> open;
  lengths[start] = 0;
  for (open.emplace(0, start); !open.empty();) {
    const auto [reached, vertex] = open.top();
    open.pop();
    if (reached > lengths[vertex]) continue;
    for (const auto& [other, step] : graph[vertex]) {
      if (reached + step >= lengths[other]) continue;
      lengths[other] = reached + step;
      open.emplace(lengths[other], other);
    }
  }
  return lengths;
}

// Classical scaling of the landmarks, extended to every vertex.
Matrix scale_paths(const Graph& graph, Index dimensions) {
  const Rows landmarks =
      evenly_spaced(first_rows(length(graph)), std::max(kLandmarks, 2 * dimensions));
  Matrix squares(length(graph), length(landmarks));
  for (Index k = 0; k < squares.cols(); ++k)
    squares.col(k) = path_lengths(graph, landmarks[k]).cwiseAbs2();
  squares.rowwise() -= take_rows(squares, landmarks).colwise().mean();
  squares.colwise() -= Vector(squares.rowwise().mean());
  const Spectrum axes = dense_spectrum(take_rows(squares, landmarks) / -2, dimensions);
  const Vector scales = (axes.values.array() > square(kLeastSpread) * axes.values[0])
                            .select(axes.values.array().rsqrt(), 0);
  return product(plain(squares), plain(axes.vectors)) * scales.asDiagonal();
}

}  // namespace

Matrix neighbour_map(const ConstView& values, const ConstView& principal) {
  constexpr Index kRowsInTask = 256;
  const Index count = values.rows(), dimensions = principal.cols();
  require(principal.rows() == count && dimensions <= std::min(count, kMostVertices),
          "the components must have the data's rows");
  const Matrix vertices = take_rows(values, evenly_spaced(first_rows(count), kMostVertices));
  // Enough to join a sheet up, and few enough not to jump across its folds.
  const Index near = std::min<Index>(4 * dimensions, 12);
  Matrix map = scale_paths(graph_of(distances_between(vertices, vertices), near), dimensions);
  if (count > kMostVertices) {
    const Matrix known = std::exchange(map, Matrix(count, dimensions));
    parallel_blocks(count, kRowsInTask, [&](Index top, Index rows) {
      const Matrix distances = distances_between(vertices, values.middleRows(top, rows));
      for (Index i = 0; i < rows; ++i)
        map.row(top + i) = take_rows(known, nearest_of(distances.col(i), 3)).colwise().mean();
    });
  }
  map.rowwise() -= map.colwise().mean();
  map *= std::sqrt(static_cast<double>(count)) / map.col(0).norm();
  for (Index k = 0; k < dimensions; ++k) {
    if (!(map.col(k).norm() > 0)) map.col(k) = principal.col(k);
    if (map.col(k).dot(principal.col(k)) < 0) map.col(k) *= -1;
  }
  return map;
}

}  // namespace woodbury
