#include "sparse/cost.h"

namespace woodbury {
namespace {

using PairCount = std::function<double(Index first, Index second)>;

TermCost cost_with(const Terms& terms, const std::vector<double>& levels,
                   const PairCount& pairs_of) {
  // A small product, one of single cells, and a cell that is reached through its index.
  constexpr double kForBlock = 3e3;
  constexpr double kForSingle = 300;
  constexpr double kForRowCell = 20;
  // The levels' blocks are too small to be multiplied at full speed.
  constexpr double kForSmall = 3;
  TermCost cost;
  double corner = 0, grouped = 0, sizes = 0, width = 2, clique = 0;
  for (Index k = 0; k < length(terms); ++k) {
    const TermShape& shape = terms[k]->shape();
    const auto size = static_cast<double>(shape.size);
    (shape.reach > 0 ? grouped : corner) += levels[k] * size;
    sizes += levels[k] * square(size);
    width += static_cast<double>(shape.width * std::max<Index>(shape.reach, 1));
    clique += shape.reach > 0 ? size : 0;
    cost.operations += shape.operations;
    cost.cells += shape.cells;
  }
  cost.operations +=
      corner * (square(corner) + 3 * sizes + 6 * grouped * (corner + kForSmall * clique));
  cost.cells += 6 * (corner + 2) * (corner + grouped);
  for (Index first = 0; first < length(terms); ++first) {
    for (Index second = 0; second <= first; ++second) {
      if (!terms[first]->has_levels() || !terms[second]->has_levels()) continue;
      const auto down = static_cast<double>(terms[first]->size());
      const auto across = static_cast<double>(terms[second]->size());
      const double pairs = pairs_of(first, second);
      cost.operations += pairs * ((down * across > 1 ? kForBlock : kForSingle) +
                                  4 * kForSmall * down * across * (down + across + corner));
      cost.cells += 7 * pairs * down * across;
    }
  }
  cost.row_operations = kForRowCell * square(width);
  return cost;
}

}  // namespace

TermCost term_cost(const Terms& terms, const Grouping& grouping) {
  std::vector<double> levels;
  levels.reserve(terms.size());
  for (const TermLevels& own : grouping.levels) levels.push_back(static_cast<double>(own.count));
  // Crossings are in the order that they are asked for.
  auto crossing = grouping.crossings.begin();
  return cost_with(terms, levels, [&](Index /*first*/, Index /*second*/) {
    return static_cast<double>((crossing++)->pairs.cols());
  });
}

TermCost guess_cost(const Terms& terms, const std::vector<double>& levels) {
  TermCost cost = cost_with(terms, levels, [&](Index first, Index second) {
    return std::max(levels[first] * static_cast<double>(terms[second]->shape().reach),
                    levels[second] * static_cast<double>(terms[first]->shape().reach));
  });
  for (const auto& term : terms) cost.operations += term->shape().fill;
  return cost;
}

}  // namespace woodbury
