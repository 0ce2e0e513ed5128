#include "sparse/grouping.h"

#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The cells of some lists of levels, level by level.
struct CellsByLevel {
  CellsByLevel(const RowMatrix& lists, Index count) : starts(count + 2, 0) {
    for (Index cell = 0; cell < lists.size(); ++cell) starts[lists(cell) + 2] += lists(cell) >= 0;
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    cells.resize(starts.back());
    for (int cell = 0; cell < lists.size(); ++cell) {
      if (lists(cell) >= 0) cells[starts[lists(cell) + 1]++] = cell;
    }
  }

  Rows starts, cells;
};

// Each of the first term's levels in turn numbers the levels that it meets.
Grouping::Crossing cross(const std::vector<TermLevels>& levels, Index first, Index second) {
  const TermLevels &down = levels[first], &across = levels[second];
  const bool is_own = first == second;
  const auto room_for = [&](const RowMatrix& left, const RowMatrix& right) {
    const Index count = is_own ? left.rows() * (left.rows() + 1) / 2 : left.rows() * right.rows();
    return RowMatrix::Zero(count, left.cols());
  };
  Grouping::Crossing crossing{first, second, {}, room_for(down.of_rows, across.of_rows), {}};
  if (is_own) crossing.of_ties = room_for(down.ties, down.ties);
  const CellsByLevel in_rows(down.of_rows, down.count);
  const CellsByLevel in_ties(is_own ? down.ties : RowMatrix(), down.count);

  Rows pairs, seen_by(across.count, -1), numbers(across.count);
  for (int level = 0; level < down.count && is_own; ++level) pairs.insert(pairs.end(), 2, level);
  for (int level = 0; level < down.count; ++level) {
    if (level % 1024 == 0) poll();
    const auto number = [&](const CellsByLevel& found, Index height, const RowMatrix& others,
                            RowMatrix& result) {
      for (Index at = found.starts[level]; at < found.starts[level + 1]; ++at) {
        const Index a = found.cells[at] % height, list = found.cells[at] / height;
        for (Index b = 0; b < others.rows(); ++b) {
          const int other = others(b, list);
          if (other < 0 || (is_own && other > level)) continue;
          if (std::exchange(seen_by[other], level) != level) {
            numbers[other] = static_cast<int>(length(pairs) / 2);
            pairs.insert(pairs.end(), {level, other});
          }
          const auto [low, high] = std::minmax(a, b);
          result(is_own ? low * height - low * (low + 1) / 2 + high : b * height + a, list) =
              numbers[other];
        }
      }
    };
    if (is_own) seen_by[level] = numbers[level] = level;
    number(in_rows, down.of_rows.rows(), across.of_rows, crossing.of_combinations);
    number(in_ties, down.ties.rows(), down.ties, crossing.of_ties);
  }
  if (pairs.empty()) pairs.assign(2, 0);
  crossing.pairs = Eigen::Map<RowMatrix>(pairs.data(), 2, length(pairs) / 2);
  return crossing;
}

}  // namespace

Grouping::Grouping(const Terms& terms, const ConstView& inputs)
    : levels(terms.size()), own_crossings(terms.size()) {
  std::vector<Index> columns;
  for (const auto& term : terms) {
    for (const Index column : term->key_columns()) {
      require(column < inputs.cols(), "the inputs must have the kernel's columns");
      if (std::count(columns.begin(), columns.end(), column) == 0) columns.push_back(column);
    }
  }
  if (columns.empty()) return;
  combinations = find_pools(take_columns(inputs, columns), inputs.rows());
  firsts = first_of_pools(combinations);
  const Matrix distinct = take_rows(inputs, firsts);
  for (Index first = 0; first < length(terms); ++first) {
    if (!terms[first]->has_levels()) continue;
    levels[first] = terms[first]->find_levels(distinct);
    for (Index second = 0; second <= first; ++second) {
      if (terms[second]->has_levels()) crossings.push_back(cross(levels, first, second));
    }
    own_crossings[first] = length(crossings) - 1;
  }
}

}  // namespace woodbury
