#include "latent/neighbour_map.h"

#include <queue>

#include "linalg/product.h"
#include "linalg/spectrum.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

namespace {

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

// t-SNE with every edge alike, from a `map` whose SD is 1.
Matrix embed_edges(const Graph& graph, Matrix map) {
  // The edges pull harder at first, so that clusters can pass through each other.
  constexpr int kEarlySteps = 50;
  constexpr int kEmbeddingSteps = 200;
  constexpr double kExaggeration = 4;
  constexpr double kMomentum = 0.8;
  constexpr Index kRowsInTask = 64;
  const Index count = map.rows();
  Matrix move = Matrix::Zero(count, map.cols()), pulls = move, pushes = move;
  Vector totals(count);
  constexpr double kOutOfReach = 1e30;
  Matrix padded = Matrix::Constant(round_up(count, kPointsAtOnce), map.cols(), kOutOfReach);
  double edges = 0;
  for (const auto& own : graph) edges += static_cast<double>(own.size());
  for (int step = 0; step < kEmbeddingSteps; ++step) {
    poll();
    padded.topRows(count) = map;
    parallel_blocks(count, kRowsInTask, [&](Index top, Index rows) {
      Vector near(padded.rows()), point, push(map.cols());
      for (Index i = top; i < top + rows; ++i) {
        point = map.row(i);
        const Scan all{padded.data(), padded.rows(), padded.rows(),
                       map.cols(),    point.data(),  nullptr};
        totals[i] = routines().repel(all, near.data(), push.data()) - 1;
        pushes.row(i) = push;
        for (Index k = 0; k < map.cols(); ++k) {
          double pull = 0;
          for (const auto& edge : graph[i])
            pull += near[edge.first] * (map(edge.first, k) - map(i, k));
          pulls(i, k) = pull;
        }
      }
    });
    const double exaggeration = step < kEarlySteps ? kExaggeration : 1;
    move = kMomentum * move +
           static_cast<double>(count) * (pulls / edges + pushes / (exaggeration * totals.sum()));
    map += move;
  }
  return map;
}

Matrix standard_map(Matrix map, const ConstView& principal) {
  map.rowwise() -= map.colwise().mean();
  map *= std::sqrt(static_cast<double>(map.rows())) / map.col(0).norm();
  for (Index k = 0; k < map.cols(); ++k) {
    if (!(map.col(k).norm() > 0)) map.col(k) = principal.col(k);
    if (map.col(k).dot(principal.col(k)) < 0) map.col(k) *= -1;
  }
  return map;
}

}  // namespace

Matrix neighbour_map(const ConstView& values, const ConstView& principal) {
  const Index dimensions = principal.cols();
  require(principal.rows() == values.rows() && dimensions <= values.rows(),
          "the components must have the data's rows");
  // Enough to join a sheet up, and few enough not to jump across its folds.
  const Index near = std::min<Index>(4 * dimensions, 12);
  const Graph graph = graph_of(distances_between(values, values), near);
  const Matrix by_paths = standard_map(scale_paths(graph, dimensions), principal);
  return standard_map(embed_edges(graph, by_paths), principal);
}

}  // namespace woodbury
