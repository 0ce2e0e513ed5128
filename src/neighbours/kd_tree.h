// A k-d tree for nearest neighbours and maximin ordering. Its leaves are scanned with vector
// instructions, so with many dimensions, where little can be pruned, it becomes a blocked search.
#pragma once

#include <limits>
#include <utility>

#include "linalg/routines.h"
#include "support/types.h"

namespace woodbury {

// Squared distance and point.
using Found = std::pair<double, int>;

constexpr int kAnyRank = std::numeric_limits<int>::max();

// The squared distance is the sum over dimensions of min(difference^2, cap).
class KdTree {
 public:
  // `coordinates` has a column for each point. One leaf of them all is a plain scan, which is
  // cheaper for a few queries.
  KdTree(const Matrix& coordinates, Vector caps, Index leaf_size);

  // Each point is the farthest from those before it. Where that would take more than some
  // hundreds of distances a point, as in many dimensions, the rest follow in a scrambled order.
  Rows maximin_order() const;

  // Gives each point its place in an ordering; until then all have rank 0.
  void set_ranks(const Rows& ranks);

  // The `count` nearest points of rank below `rank_limit`, in no order. The search ends early
  // once it has measured kMostMeasured points.
  void nearest(const double* query, Index count, int rank_limit, std::vector<Found>& found) const;

  // All points, with near ones mostly close together.
  const Rows& points() const { return points_; }

 private:
  static constexpr Index kMostMeasured = 50000;

  struct Node {
    int begin, end;
    // The second child; the first is the next node. Zero in a leaf.
    int right = 0;
    int least_rank = 0;
  };
  struct Search;
  struct Sweep;

  void build(const Matrix& coordinates, Index node, Node range, Index leaf_size);
  double distance_to_box(Index node, const double* query) const;
  Scan scan_of(Index begin, Index count, const double* query) const;
  void search(Index node, Search& state) const;
  void scan(const Node& leaf, Search& state) const;
  void shrink(Index node, Sweep& state) const;

  Vector caps_;
  bool is_capped_;
  Rows points_;
  Rows ranks_;
  // A row for each entry of points_, and a few spare for vector reads.
  Matrix stored_;
  std::vector<Node> nodes_;
  // For each node, the lower corner and then the upper.
  std::vector<double> boxes_;
};

}  // namespace woodbury
