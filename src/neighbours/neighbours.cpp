#include "neighbours/neighbours.h"

#include <algorithm>
#include <cmath>

#include "support/parallel.h"
#include "support/rows.h"
#include "support/scramble.h"

namespace woodbury {
namespace {

// The squared distance between groups, which are independent under their own product.
constexpr double kFarApart = 1e6;
// Gridded inputs tie. Moving each point by this share of the range breaks the ties in the same
// way whatever the units, where rounding would not.
constexpr double kTieBreak = 1e-8;

double variance_of(const Kernel& kernel, const Product& product) {
  double variance = 1;
  for (const Index leaf : product.leaves) variance *= kernel.total_variance(kernel.leaves()[leaf]);
  return variance;
}

// The first feature that holds the same values, so that a column makes one axis, not several.
Index first_alike(const Kernel& kernel, const Leaf& leaf, Index input) {
  for (const Leaf& other : kernel.leaves()) {
    if (leaf.kind != LeafKind::kStationary || other.kind != LeafKind::kStationary ||
        leaf.is_rotated() || other.is_rotated())
      continue;
    for (Index k = 0; k < length(other.inputs); ++k) {
      const LeafInput& own = leaf.inputs[input];
      if (other.inputs[k].column == own.column && other.inputs[k].is_level == own.is_level) {
        return other.feature(k);
      }
    }
  }
  return leaf.feature(input);
}

}  // namespace

void NeighbourIndex::add_axes(const Kernel& kernel, const Product& product, double share,
                              double group_gap, std::vector<Axis>& axes) {
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    for (Index k = 0; k < leaf.feature_count(); ++k) {
      const Index input = k / leaf.features_per_input();
      const Index feature = first_alike(kernel, leaf, input) + k % leaf.features_per_input();
      const double scale =
          kernel.scales()[leaf.first_feature + k] / (leaf.has_effects() ? leaf.root.norm() : 1);
      const bool is_group = leaf.is_group();
      const double weight = std::sqrt(share * (is_group ? group_gap : scale * scale));
      const auto same = std::find_if(axes.begin(), axes.end(),
                                     [&](const Axis& axis) { return axis.feature == feature; });
      if (same == axes.end()) {
        axes.push_back({feature, weight, leaf.inputs[input].is_level});
      } else {
        same->weight = std::hypot(same->weight, weight);
      }
    }
  }
}

KdTree NeighbourIndex::tree_of(const Features& points, const std::vector<Axis>& axes,
                               Index leaf_size) {
  const Index dimensions = std::max<Index>(length(axes), 1);
  Matrix coordinates = Matrix::Zero(dimensions, points.cols());
  Vector caps = Vector::Constant(dimensions, kInfinity);
  for (Index k = 0; k < length(axes); ++k) {
    const Axis& axis = axes[k];
    const auto values = points.row(axis.feature);
    if (axis.is_level) caps[k] = axis.weight * axis.weight;
    const double nudge = axis.is_level ? 0 : kTieBreak * (values.maxCoeff() - axis.origin);
    for (Index i = 0; i < points.cols(); ++i) {
      coordinates(k, i) =
          axis.weight * (values[i] - axis.origin + nudge * scrambled_uniform(i * dimensions + k));
    }
  }
  require(coordinates.allFinite(), "scaled inputs must be finite");
  return {coordinates, caps, leaf_size};
}

void NeighbourIndex::add_space(const Features& points, std::vector<Axis> axes, bool split) {
  for (Axis& axis : axes) axis.origin = points.row(axis.feature).minCoeff();
  // With more axes, less is pruned.
  const Index leaf_size = axes.size() <= 3 ? 32 : std::min<Index>(64 * length(axes), 512);
  KdTree tree = tree_of(points, axes, split ? leaf_size : points.cols());
  spaces_.push_back({std::move(axes), std::move(tree)});
}

Rows NeighbourIndex::in_order_of_place(const Features& points) const {
  constexpr Index kRun = 8;
  if (points.cols() <= kRun) return first_rows(points.cols());
  return tree_of(points, spaces_[0].axes, kRun).points();
}

NeighbourIndex::NeighbourIndex(const Kernel& kernel, const Features& points, Index queries) {
  require(points.cols() > 0, "there must be a point to search among");
  // Building a tree costs about as much as this many plain scans.
  constexpr Index kScansForTree = 32;
  const bool split = queries > kScansForTree;
  const std::vector<Product>& products = kernel.products();
  double total = 1e-300;
  for (const Product& product : products) total += variance_of(kernel, product);
  std::vector<Axis> combined;
  for (const Product& product : products) {
    add_axes(kernel, product, variance_of(kernel, product) / total,
             products.size() > 1 ? 2 : kFarApart, combined);
  }
  add_space(points, combined, split);
  for (const Product& product : products) {
    std::vector<Axis> own;
    add_axes(kernel, product, 1, kFarApart, own);
    // A distance that is a multiple of the combined one finds nothing new.
    const auto proportional = [&](const Axis& a, const Axis& b) {
      return a.feature == b.feature &&
             std::abs(a.weight * combined[0].weight / (b.weight * own[0].weight) - 1) < 1e-6;
    };
    if (own.empty() ||
        std::equal(own.begin(), own.end(), combined.begin(), combined.end(), proportional))
      continue;
    add_space(points, own, split);
  }
}

void NeighbourIndex::set_order(const Rows& order) {
  const Index count = length(points_by_place());
  require(length(order) == count, "an ordering must list every point");
  Rows ranks(count, -1);
  for (Index rank = 0; rank < count; ++rank) {
    const int point = order[rank];
    require(point >= 0 && point < count && ranks[point] < 0,
            "an ordering must list each point once");
    ranks[point] = static_cast<int>(rank);
  }
  for (Space& space : spaces_) space.tree.set_ranks(ranks);
}

void NeighbourIndex::find(const double* features, Index count, int rank_limit, Buffers& buffers,
                          Rows& result) const {
  const Index spaces = length(spaces_);
  buffers.found.resize(spaces);
  for (Index s = 0; s < spaces; ++s) {
    const std::vector<Axis>& axes = spaces_[s].axes;
    buffers.query.setZero(std::max<Index>(length(axes), 1));
    for (Index k = 0; k < length(axes); ++k) {
      buffers.query[k] = axes[k].weight * (features[axes[k].feature] - axes[k].origin);
    }
    spaces_[s].tree.nearest(buffers.query.data(), count, rank_limit, buffers.found[s]);
    std::vector<Found>& found = buffers.found[s];
    if (spaces > 1) {
      std::sort(found.begin(), found.end());
    } else if (!found.empty()) {
      std::iter_swap(found.begin(), std::min_element(found.begin(), found.end()));
    }
  }
  const Index available = length(buffers.found[0]);
  const Index from_combined = spaces > 1 ? (available + 1) / 2 : available;
  result.clear();
  for (Index i = 0; i < from_combined; ++i) result.push_back(buffers.found[0][i].second);
  for (Index i = 0; i < available && length(result) < available; ++i) {
    for (Index s = 0; s < spaces && length(result) < available; ++s) {
      if (i >= length(buffers.found[s])) continue;
      const int point = buffers.found[s][i].second;
      if (std::find(result.begin(), result.end(), point) == result.end()) result.push_back(point);
    }
  }
}

Conditioning condition_in_order(const Kernel& kernel, const Features& points, Index neighbours,
                                Index terms, Rows order) {
  const Index count = points.cols();
  terms = std::min(terms, count);
  require(neighbours >= 0 && terms > 0, "there must be a term to condition");
  NeighbourIndex index(kernel, points, kAnyRank);
  if (order.empty()) order = index.maximin_order();
  index.set_order(order);
  Rows ranks(count, -1);
  // One term in this many goes to the start of the order, whose few rows carry the long distances.
  constexpr Index kTermsForEarly = 8;
  const Index early = terms / kTermsForEarly;
  for (Index term = 0; term < terms; ++term) {
    const Index rank =
        term < early ? term : early + (term - early) * (count - early) / (terms - early);
    ranks[order[rank]] = static_cast<int>(rank);
  }
  Conditioning sets{
      std::move(order), {}, RowMatrix::Constant(std::min(neighbours, count - 1), terms, -1)};
  // Targets that are near each other follow each other, and find their neighbours in the cache.
  for (const int point : index.points_by_place()) {
    if (ranks[point] >= 0) sets.targets.push_back(point);
  }
  parallel_blocks(terms, 256, [&](Index first, Index size) {
    NeighbourIndex::Buffers buffers;
    Rows found;
    for (Index term = first; term < first + size; ++term) {
      const int point = sets.targets[term];
      index.find(points.col(point).data(), sets.neighbours.rows(), ranks[point], buffers, found);
      std::copy(found.begin(), found.end(), sets.neighbours.col(term).data());
    }
  });
  return sets;
}

}  // namespace woodbury
