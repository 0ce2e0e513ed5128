#include "support/rows.h"

namespace woodbury {
namespace {

using Keyed = std::pair<double, int>;

// Deals the keys into equal stretches of their range, which leaves a few in each unless they bunch.
void sort_keyed(Keyed* first, Index count, int deals_left) {
  constexpr Index kLeastToDeal = 64;
  constexpr Index kKeysInStretch = 2;
  // The stretches' write positions then stay in the cache.
  constexpr Index kMostStretches = 1 << 12;
  if (std::is_sorted(first, first + count)) return;
  if (count < kLeastToDeal || deals_left == 0) return std::sort(first, first + count);
  const auto [least, most] = std::minmax_element(first, first + count);
  const Index stretches = std::min(count / kKeysInStretch, kMostStretches);
  const double origin = least->first;
  const double scale = static_cast<double>(stretches - 1) / (most->first - origin);
  if (!(scale > 0 && scale < kInfinity)) return std::sort(first, first + count);
  const auto stretch_of = [&](const Keyed& item) {
    const double place = (item.first - origin) * scale;
    return place > 0 ? std::min(static_cast<Index>(place), stretches - 1) : 0;
  };
  std::vector<Index> ends(stretches + 1);
  const std::vector<Keyed> items(first, first + count);
  for (const Keyed& item : items) ++ends[stretch_of(item) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (const Keyed& item : items) first[ends[stretch_of(item)]++] = item;
  for (Index k = 0, begin = 0; k < stretches; begin = ends[k++])
    sort_keyed(first + begin, ends[k] - begin, deals_left - 1);
}

}  // namespace

Rows order_by(const ConstVectorView& keys) {
  constexpr int kMostDeals = 4;
  Rows rows = first_rows(keys.size());
  if (std::is_sorted(keys.data(), keys.data() + keys.size())) return rows;
  std::vector<Keyed> items(keys.size());
  // NaN has no place in an order, and would take a sort out of bounds.
  for (const int row : rows) items[row] = {given_or(keys[row], kInfinity), row};
  sort_keyed(items.data(), length(items), kMostDeals);
  for (Index k = 0; k < length(items); ++k) rows[k] = items[k].second;
  return rows;
}

Rows find_pools(const ConstView& values, Index most) {
  // Rows that are equal have one key, so a share of the keys shows that share of the pools. That is
  // right to a few percent from so many rows on, and saves a large table.
  constexpr Index kRowsForSample = 50000;
  constexpr double kSampled = 1.0 / 16;
  constexpr double kSamplingError = 1.1;
  const Vector keys = scramble_rows(values);
  if (keys.size() > kRowsForSample) {
    std::vector<double> some;
    std::copy_if(keys.data(), keys.data() + keys.size(), std::back_inserter(some),
                 [](double key) { return key < kSampled; });
    const Vector sorted = take_rows(ConstVectorMap(some.data(), length(some)),
                                    order_by(ConstVectorMap(some.data(), length(some))));
    Index distinct = 0;
    for (Index k = 1; k < sorted.size(); ++k) distinct += sorted[k] != sorted[k - 1] ? 1 : 0;
    if (static_cast<double>(distinct) > kSamplingError * kSampled * static_cast<double>(most))
      return {};
  }
  Rows pools(keys.size()), firsts(2 * keys.size() + 1, -1);
  int count = 0;
  for (int row = 0; row < keys.size(); ++row) {
    auto place = static_cast<Index>(keys[row] * static_cast<double>(firsts.size()));
    while (firsts[place] >= 0 && values.row(firsts[place]) != values.row(row))
      place = (place + 1) % length(firsts);
    if (firsts[place] < 0) firsts[place] = row;
    pools[row] = firsts[place] == row ? count++ : pools[firsts[place]];
    if (count > most) return {};
  }
  return pools;
}

Rows first_of_pools(const Rows& pools) {
  Rows firsts;
  for (int row = 0; row < length(pools); ++row) {
    require(pools[row] >= 0 && pools[row] <= length(firsts), "pools must be numbered in order");
    if (pools[row] == length(firsts)) firsts.push_back(row);
  }
  return firsts;
}

}  // namespace woodbury
