#include "neighbours/overlaps.h"

#include <algorithm>
#include <iterator>

namespace woodbury {
namespace {

// The time to evaluate a kernel's cell, and to copy one, in arithmetic operations.
constexpr double kKernelCell = 60;
constexpr double kCopiedCell = 15;

// One partial factorisation of all the rows, and for each set a whole one of what is left of it.
double cost_of_each(Index set_size, Index sets, Index in_all, Index in_any) {
  const auto cube = [](double size) { return size * size * size; };
  const auto whole = static_cast<double>(in_any), left = static_cast<double>(in_any - in_all),
             own = static_cast<double>(set_size - in_all);
  const double shared = kKernelCell * square(whole) / 2 + (cube(whole) - cube(left)) / 3;
  return shared / static_cast<double>(sets) + kKernelCell * whole + square(whole) - square(left) +
         kCopiedCell * square(own) + cube(own) / 3;
}

}  // namespace

Overlap overlap_from(const std::vector<Rows>& sets, Index first) {
  Overlap overlap{1, sets[first], {}};
  Rows in_any = sets[first], fewer, more;
  const Index size = length(in_any);
  double cost = cost_of_each(size, 1, size, size);
  for (; first + overlap.sets < length(sets); ++overlap.sets) {
    const Rows& next = sets[first + overlap.sets];
    fewer.clear();
    more.clear();
    std::set_intersection(overlap.in_all.begin(), overlap.in_all.end(), next.begin(), next.end(),
                          std::back_inserter(fewer));
    std::set_union(in_any.begin(), in_any.end(), next.begin(), next.end(),
                   std::back_inserter(more));
    const double with_next = cost_of_each(size, overlap.sets + 1, length(fewer), length(more));
    if (fewer.empty() || with_next >= cost) break;
    cost = with_next;
    overlap.in_all.swap(fewer);
    in_any.swap(more);
  }
  std::set_difference(in_any.begin(), in_any.end(), overlap.in_all.begin(), overlap.in_all.end(),
                      std::back_inserter(overlap.in_some));
  return overlap;
}

}  // namespace woodbury
