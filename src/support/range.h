// Where a positive hyperparameter is looked for.
#pragma once

#include <algorithm>
#include <cmath>

#include "support/record.h"

namespace woodbury {

// What the user said about it. NaN is left to the data.
struct Given {
  double held = kNaN;
  double start = kNaN;
  double lower = kNaN;
  double upper = kNaN;

  bool is_free() const { return std::isnan(held); }
};

// Entry `position` of the record's vectors `held`, `start`, `lower` and `upper`.
inline Given read_given(const Record& table, Index position = 0) {
  const auto entry = [&](const char* name) {
    const ConstVectorMap values = table[name].vector();
    return position < values.size() ? values[position] : kNaN;
  };
  return {entry("held"), entry("start"), entry("lower"), entry("upper")};
}

struct Range {
  double start;
  double lower;
  double upper;

  double clamp(double value) const { return std::min(std::max(value, lower), upper); }
  Record record() const { return Record::list({{"lower", lower}, {"upper", upper}}); }
};

// Fills in what the user left open. The user's start and bounds win over those from the data.
inline Range search_range(const Given& given, Range range) {
  if (!given.is_free()) return {given.held, given.held, given.held};
  // An open bound makes way for a start, or for the other bound, by this factor.
  constexpr double kRoom = 100;
  const double lower = given.lower > 0 ? given.lower : kNaN;
  const double upper = std::isfinite(given.upper) ? given.upper : kNaN;
  range.lower = given_or(lower, std::fmin(range.lower, std::fmin(given.start, upper) / kRoom));
  range.upper = given_or(upper, std::fmax(range.upper, std::fmax(given.start, lower) * kRoom));
  range.start = range.clamp(given_or(given.start, range.start));
  return range;
}

}  // namespace woodbury
