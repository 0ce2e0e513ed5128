// Which points count as near under a kernel.
//
// A product of kernels has one scaled distance, over all its features. A sum has none, so half of
// the neighbours come from the products' distances added up in proportion to their variances (the
// variogram near zero), and the rest from each product's own distance in turn.
#pragma once

#include <algorithm>

#include "kernel/kernel.h"
#include "neighbours/kd_tree.h"

namespace woodbury {

class NeighbourIndex {
 public:
  // `queries` is how many searches will follow.
  NeighbourIndex(const Kernel& kernel, const Features& points, Index queries);

  Rows maximin_order() const { return spaces_[0].tree.maximin_order(); }
  void set_order(const Rows& order);
  const Rows& points_by_place() const { return spaces_[0].tree.points(); }

  // Other points, with those that are near each other mostly in a run.
  Rows in_order_of_place(const Features& points) const;

  // Working memory for one thread.
  struct Buffers {
    std::vector<std::vector<Found>> found;
    Vector query;
  };

  // The `count` points nearest to a point with these features, among those of rank below the limit.
  // The nearest is first, and the rest are in no order.
  void find(const double* features, Index count, int rank_limit, Buffers& buffers,
            Rows& result) const;

 private:
  struct Axis {
    Index feature;
    double weight;
    bool is_level;
    double origin = 0;
  };
  struct Space {
    std::vector<Axis> axes;
    KdTree tree;
  };

  static void add_axes(const Kernel& kernel, const Product& product, double share, double group_gap,
                       std::vector<Axis>& axes);
  static KdTree tree_of(const Features& points, const std::vector<Axis>& axes, Index leaf_size);
  void add_space(const Features& points, std::vector<Axis> axes, bool split);

  std::vector<Space> spaces_;
};

// For each target, its nearest points among those before it in `order`, padded with -1.
struct Conditioning {
  Rows order;
  Rows targets;
  RowMatrix neighbours;

  // A term's neighbours, and then its target.
  Rows members(Index term) const {
    const int* first = neighbours.data() + term * neighbours.rows();
    Rows rows;
    rows.reserve(neighbours.rows() + 1);
    rows.assign(first, std::find(first, first + neighbours.rows(), -1));
    rows.push_back(targets[term]);
    return rows;
  }
};

// An empty `order` is replaced by the maximin order. With fewer `terms` than points, the targets
// are the first few in the order, which carry the long distances, and an even sample of the rest.
Conditioning condition_in_order(const Kernel& kernel, const Features& points, Index neighbours,
                                Index terms, Rows order = {});

}  // namespace woodbury
