#include "neighbours/kd_tree.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "linalg/routines.h"
#include "support/parallel.h"
#include "support/scramble.h"

namespace woodbury {
namespace {

Index nodes_for(Index count, Index leaf_size) {
  if (count <= leaf_size) return 1;
  const Index first = nodes_for(count / 2, leaf_size);
  return 1 + first + (count % 2 == 0 ? first : nodes_for(count - count / 2, leaf_size));
}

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

KdTree::KdTree(const Matrix& coordinates, Vector caps, Index leaf_size)
    : caps_(std::move(caps)),
      is_capped_(caps_.minCoeff() < kInfinity),
      points_(coordinates.cols()),
      ranks_(coordinates.cols(), 0),
      stored_(coordinates.cols() + kPointsAtOnce, caps_.size()),
      nodes_(nodes_for(coordinates.cols(), leaf_size)),
      boxes_(2 * caps_.size() * nodes_.size()) {
  std::iota(points_.begin(), points_.end(), 0);
  stored_.bottomRows(kPointsAtOnce).setZero();
  build(coordinates, 0, {0, static_cast<int>(coordinates.cols())}, leaf_size);
}

void KdTree::build(const Matrix& coordinates, Index node, Node range, Index leaf_size) {
  constexpr Index kWorthAThread = 2000;
  const Index dimensions = caps_.size();
  const int begin = range.begin, end = range.end, middle = begin + (end - begin) / 2;
  nodes_[node] = range;
  Eigen::Map<Matrix> box(&boxes_[2 * dimensions * node], dimensions, 2);
  for (Index k = 0; k < dimensions; ++k) {
    double least = kInfinity, most = -kInfinity;
    for (int i = begin; i < end; ++i) {
      least = std::min(least, coordinates(k, points_[i]));
      most = std::max(most, coordinates(k, points_[i]));
    }
    box.row(k) << least, most;
  }
  if (end - begin <= leaf_size) {
    for (int i = begin; i < end; ++i) stored_.row(i) = coordinates.col(points_[i]);
    return;
  }
  Index widest = 0;
  (box.col(1) - box.col(0)).cwiseAbs2().cwiseMin(caps_).maxCoeff(&widest);
  {
    std::vector<Found> keys(end - begin);
    for (int i = begin; i < end; ++i)
      keys[i - begin] = {coordinates(widest, points_[i]), points_[i]};
    select_least(keys, middle - begin);
    for (int i = begin; i < end; ++i) points_[i] = keys[i - begin].second;
  }
  nodes_[node].right = static_cast<int>(node + 1 + nodes_for(middle - begin, leaf_size));
  const auto build_child = [&](Index child) {
    build(coordinates, child == 0 ? node + 1 : nodes_[node].right,
          child == 0 ? Node{begin, middle} : Node{middle, end}, leaf_size);
  };
  if (end - begin > kWorthAThread) return parallel_for(2, build_child);
  build_child(0);
  build_child(1);
}

inline double KdTree::distance_to_box(Index node, const double* query) const {
  const Index dimensions = caps_.size();
  const ConstVectorMap point(query, dimensions);
  const ConstMap box(&boxes_[2 * dimensions * node], dimensions, 2);
  const auto gaps = point - point.cwiseMax(box.col(0)).cwiseMin(box.col(1));
  return std::min(gaps.cwiseAbs2().cwiseMin(caps_).sum(), kFarthest);
}

Scan KdTree::scan_of(Index begin, Index count, const double* query) const {
  return {stored_.data() + begin, stored_.rows(), count,
          caps_.size(),           query,          is_capped_ ? caps_.data() : nullptr};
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
  const Routines& run = routines();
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
  Index end = leaf.begin;
  while (end < leaf.end && ranks_[end] < state.rank_limit) end += kPointsAtOnce;
  end = std::min<Index>(end, leaf.end);
  std::array<double, kPointsMeasured> distances;
  for (Index begin = leaf.begin; begin < end; begin += kPointsMeasured) {
    const Scan part = scan_of(begin, std::min(kPointsMeasured, end - begin), state.query);
    for (std::uint64_t within = state.run.measure(part, state.radius, distances.data());
         within != 0; within &= within - 1) {
      const int i = __builtin_ctzll(within);
      if (ranks_[begin + i] >= state.rank_limit) break;
      state.found.emplace_back(distances[i], points_[begin + i]);
    }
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
  std::array<double, kPointsMeasured> distances;
  Found farthest{-1, here.begin};
  for (Index begin = here.begin; begin < here.end; begin += kPointsMeasured) {
    const Scan part =
        scan_of(begin, std::min(kPointsMeasured, here.end - begin), state.query.data());
    routines().measure(part, 0, distances.data());
    for (Index i = 0; i < part.count; ++i) {
      const double gap = state.gaps[begin + i] = std::min(state.gaps[begin + i], distances[i]);
      if (gap > farthest.first) farthest = {gap, static_cast<int>(begin + i)};
    }
  }
  state.farthest[node] = farthest;
  state.measured += here.end - here.begin;
}

Rows KdTree::maximin_order() const {
  // Distances for each point. In many inputs they soon run out, and that is seen at a quarter.
  constexpr Index kMostForOrder = 700, kHopelessShare = 20;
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
  } while (state.farthest[0].first > 0 &&
           state.measured <
               kMostForOrder * count / (length(order) < count / kHopelessShare ? 4 : 1));
  const Index ordered = length(order);
  for (Index i = 0; i < count; ++i) {
    if (state.gaps[i] >= 0) order.push_back(points_[i]);
  }
  std::sort(order.begin() + ordered, order.end(),
            [](int a, int b) { return scramble(a) < scramble(b); });
  return order;
}

}  // namespace woodbury
