#include "solver/kd_tree.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "linalg/routines.h"
#include "support/parallel.h"
#include "support/scramble.h"

namespace woodbury {
namespace {
constexpr Index kLargestLeaf = 128;

// As std::nth_element() for the `count`-th, but partitions without branches until few are left.
void select_least(std::vector<Found>& found, Index count) {
  constexpr Index kFew = 8;
  Found *low = found.data(), *high = low + found.size();
  Found* const wanted = low + count - 1;
  while (high - low > kFew) {
    const double a = low->first, b = low[(high - low) / 2].first, c = high[-1].first;
    const double pivot = std::max(std::min(a, b), std::min(std::max(a, b), c));
    Found* split = low;
    for (Found* next = low; next != high; ++next) {
      const bool is_below = next->first < pivot;
      std::swap(*next, *split);
      split += is_below ? 1 : 0;
    }
    if (split == low) break;
    (split > wanted ? high : low) = split;
  }
  std::nth_element(low, wanted, high);
}
}  // namespace

KdTree::KdTree(const Matrix& coordinates, Vector caps, bool split)
    : caps_(std::move(caps)), points_(coordinates.cols()), ranks_(coordinates.cols(), 0) {
  const Index count = coordinates.cols();
  std::iota(points_.begin(), points_.end(), 0);
  const Index leaf_size = caps_.size() <= 3 ? 32 : kLargestLeaf;
  build(coordinates, 0, static_cast<int>(count), split ? leaf_size : count);
  stored_ = Matrix::Zero(count + 8, caps_.size());
  for (Index i = 0; i < count; ++i) stored_.row(i) = coordinates.col(points_[i]);
}

void KdTree::build(const Matrix& coordinates, int begin, int end, Index leaf_size) {
  const Index dimensions = caps_.size();
  const Index node = length(nodes_);
  nodes_.push_back({begin, end});
  boxes_.insert(boxes_.end(), dimensions, kInfinity);
  boxes_.insert(boxes_.end(), dimensions, -kInfinity);
  Eigen::Map<Matrix> box(&boxes_[2 * dimensions * node], dimensions, 2);
  for (int i = begin; i < end; ++i) {
    for (Index k = 0; k < dimensions; ++k) {
      box(k, 0) = std::min(box(k, 0), coordinates(k, points_[i]));
      box(k, 1) = std::max(box(k, 1), coordinates(k, points_[i]));
    }
  }
  if (end - begin <= leaf_size) return;
  poll();
  Index widest = 0;
  (box.col(1) - box.col(0)).cwiseAbs2().cwiseMin(caps_).maxCoeff(&widest);
  const int middle = begin + (end - begin) / 2;
  {
    std::vector<Found> keys(end - begin);
    for (int i = begin; i < end; ++i)
      keys[i - begin] = {coordinates(widest, points_[i]), points_[i]};
    std::nth_element(keys.begin(), keys.begin() + (middle - begin), keys.end());
    for (int i = begin; i < end; ++i) points_[i] = keys[i - begin].second;
  }
  build(coordinates, begin, middle, leaf_size);
  nodes_[node].right = static_cast<int>(nodes_.size());
  build(coordinates, middle, end, leaf_size);
}

double KdTree::distance_to_box(Index node, const double* query) const {
  const Index dimensions = caps_.size();
  const double* box = &boxes_[2 * dimensions * node];
  double sum = 0;
  for (Index k = 0; k < dimensions; ++k) {
    const double gap = query[k] - std::min(std::max(query[k], box[k]), box[dimensions + k]);
    sum += std::min(gap * gap, caps_[k]);
  }
  return sum;
}

void KdTree::measure(Index begin, Index count, const double* query, double* distances) const {
  routines().capped_distances(stored_.data() + begin, stored_.rows(), count, query, caps_.data(),
                              caps_.size(), distances);
}

void KdTree::set_ranks(const Rows& ranks) {
  for (Index node = length(nodes_) - 1; node >= 0; --node) {
    Node& here = nodes_[node];
    if (here.right != 0) {
      here.least_rank = std::min(nodes_[node + 1].least_rank, nodes_[here.right].least_rank);
      continue;
    }
    // A leaf is sorted by rank, so that a search reads only its first entries.
    const Index count = here.end - here.begin;
    const Matrix values = stored_.middleRows(here.begin, count);
    const Rows members(points_.begin() + here.begin, points_.begin() + here.end);
    Rows order(count);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](int a, int b) { return ranks[members[a]] < ranks[members[b]]; });
    for (Index i = 0; i < count; ++i) {
      points_[here.begin + i] = members[order[i]];
      ranks_[here.begin + i] = ranks[members[order[i]]];
      stored_.row(here.begin + i) = values.row(order[i]);
    }
    here.least_rank = ranks_[here.begin];
  }
}

struct KdTree::Search {
  const double* query;
  Index count;
  int rank_limit;
  std::vector<Found>& found;
  double radius = kInfinity;
  Index measured = 0;

  // Trimming in batches is cheaper than keeping a heap.
  void trim() {
    if (length(found) < count) return;
    select_least(found, count);
    found.resize(count);
    radius = found.back().first;
  }
};

void KdTree::scan(const Node& leaf, Search& state) const {
  const auto first = ranks_.begin();
  const Index end =
      std::lower_bound(first + leaf.begin, first + leaf.end, state.rank_limit) - first;
  std::array<double, kLargestLeaf> distances;
  for (Index begin = leaf.begin; begin < end; begin += kLargestLeaf) {
    const Index count = std::min(kLargestLeaf, end - begin);
    measure(begin, count, state.query, distances.data());
    // Written without a branch, which the distances would defeat.
    std::array<int, kLargestLeaf> within;
    Index kept = 0;
    const double radius = state.radius;
    for (int i = 0; i < count; ++i) {
      within[kept] = i;
      kept += distances[i] < radius ? 1 : 0;
    }
    for (Index k = 0; k < kept; ++k)
      state.found.emplace_back(distances[within[k]], points_[begin + within[k]]);
    if (state.radius == kInfinity || length(state.found) >= 2 * state.count) state.trim();
  }
  state.measured += end - leaf.begin;
}

void KdTree::search(Index node, Search& state) const {
  const Node& here = nodes_[node];
  if (here.right == 0) return scan(here, state);
  std::array<Found, 2> children{{{kInfinity, node + 1}, {kInfinity, here.right}}};
  for (auto& [distance, child] : children) {
    if (nodes_[child].least_rank < state.rank_limit) distance = distance_to_box(child, state.query);
  }
  if (children[1].first < children[0].first) std::swap(children[0], children[1]);
  for (const auto& [distance, child] : children) {
    if (distance < state.radius && state.measured < kMostMeasured + state.count)
      search(child, state);
  }
}

void KdTree::nearest(const double* query, Index count, int rank_limit,
                     std::vector<Found>& found) const {
  found.clear();
  if (count <= 0) return;
  Search state{query, count, rank_limit, found};
  search(0, state);
  state.trim();
  std::sort(found.begin(), found.end());
}

// The state of a maximin ordering: each entry's distance to the points already taken (-1 if it
// is taken itself), and the farthest entry under each node.
struct KdTree::Sweep {
  std::vector<double> gaps;
  std::vector<Found> farthest;
  Vector query;
  Index measured = 0;
};

void KdTree::shrink(Index node, Sweep& state) const {
  const Node& here = nodes_[node];
  if (distance_to_box(node, state.query.data()) > state.farthest[node].first) return;
  if (here.right != 0) {
    shrink(node + 1, state);
    shrink(here.right, state);
    state.farthest[node] = std::max(state.farthest[node + 1], state.farthest[here.right]);
    return;
  }
  std::array<double, kLargestLeaf> distances;
  measure(here.begin, here.end - here.begin, state.query.data(), distances.data());
  Found farthest{-1, here.begin};
  for (int i = here.begin; i < here.end; ++i) {
    const double gap = state.gaps[i] = std::min(state.gaps[i], distances[i - here.begin]);
    if (gap > farthest.first) farthest = {gap, i};
  }
  state.farthest[node] = farthest;
  state.measured += here.end - here.begin;
}

Rows KdTree::maximin_order() const {
  const Index count = length(points_);
  Sweep state{std::vector<double>(count, kInfinity),
              std::vector<Found>(nodes_.size(), {kInfinity, 0}),
              stored_.topRows(count).colwise().mean()};
  std::vector<Found> central;
  nearest(state.query.data(), 1, kAnyRank, central);
  require(!central.empty(), "distances between points must be finite");
  Index entry = std::find(points_.begin(), points_.end(), central[0].second) - points_.begin();
  Rows order;
  order.reserve(count);
  do {
    if (order.size() % 64 == 0) poll();
    order.push_back(points_[entry]);
    state.gaps[entry] = -1;
    state.query = stored_.row(entry);
    shrink(0, state);
    entry = state.farthest[0].second;
  } while (state.farthest[0].first > 0 && state.measured < 3000 * count);
  const Index ordered = length(order);
  for (Index i = 0; i < count; ++i) {
    if (state.gaps[i] >= 0) order.push_back(points_[i]);
  }
  std::sort(order.begin() + ordered, order.end(),
            [](int a, int b) { return scramble(a) < scramble(b); });
  return order;
}

}  // namespace woodbury
