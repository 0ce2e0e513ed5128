// Where a positive hyperparameter is looked for, and its prior.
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
  // The 95% limits of a log-normal prior.
  double prior_lower = kNaN;
  double prior_upper = kNaN;
  // If it is present, the prior is that table's instead (see LogPrior), with those limits.
  Record prior_table{};

  bool is_free() const { return std::isnan(held); }
  bool has_prior() const { return !std::isnan(prior_lower); }
};

// Entry `position` of the record's vectors of those names.
inline Given read_given(const Record& table, Index position = 0) {
  const auto entry = [&](const char* name) {
    const ConstVectorMap values = table[name].vector();
    return position < values.size() ? values[position] : kNaN;
  };
  Given given{entry("held"),  entry("start"),       entry("lower"),
              entry("upper"), entry("prior_lower"), entry("prior_upper")};
  const Record& tables = table["prior_table"];
  if (tables.present() && position < length(tables.fields()))
    given.prior_table = tables.fields()[position].second;
  return given;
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
  // An open bound makes way for a start, a prior, or for the other bound, by this factor.
  constexpr double kRoom = 100;
  const double lower = given.lower > 0 ? given.lower : kNaN;
  const double upper = std::isfinite(given.upper) ? given.upper : kNaN;
  range.lower = given_or(
      lower,
      std::fmin(range.lower, std::fmin(std::fmin(given.start, given.prior_lower), upper) / kRoom));
  range.upper = given_or(
      upper,
      std::fmax(range.upper, std::fmax(std::fmax(given.start, given.prior_upper), lower) * kRoom));
  range.start = range.clamp(given_or(given.start, range.start));
  return range;
}

// The prior of a logarithm: normal, Student's t with finite `freedom`, or a user's `table`.
struct LogPrior {
  double centre;
  double scale;
  double freedom = kInfinity;
  bool is_given = false;
  // Beyond this the density falls as a half-normal one's does.
  double wall = kInfinity;
  // Evenly spaced distances from the centre, beside the log densities there.
  Record table{};

  // Less a constant that depends on the freedom and the wall, and is 0 for a normal.
  double log_density(double at) const {
    if (table.present()) return tabulated(at).first;
    const double squared = square((at - centre) / scale);
    return -std::log(scale) - (kLogTwoPi + push(at)) / 2 -
           (std::isinf(freedom) ? squared : (freedom + 1) * std::log1p(squared / freedom)) / 2;
  }
  double slope(double at) const {
    return table.present() ? tabulated(at).second : pull(at) * (centre - at) - push(at);
  }
  // A positive stand-in for minus the second derivative.
  double curvature(double at) const { return pull(at) + 2 * push(at); }

 private:
  // The value and the slope of the line through the two nearest points.
  std::pair<double, double> tabulated(double at) const {
    const ConstMap points = table.matrix();
    require(points.rows() > 1 && points.cols() == 2, "a prior's table must have two columns");
    const double step = points(1, 0) - points(0, 0), place = (at - centre - points(0, 0)) / step;
    const auto left = static_cast<Index>(
        std::fmin(std::fmax(place, 0.0), static_cast<double>(points.rows() - 2)));
    const double rise = points(left + 1, 1) - points(left, 1);
    return {points(left, 1) + (place - static_cast<double>(left)) * rise, rise / step};
  }
  double pull(double at) const {
    return (1 + 1 / freedom) / (square(scale) + square(at - centre) / freedom);
  }
  double push(double at) const { return std::isinf(wall) ? 0 : std::exp(2 * (at - wall)); }
};

// The user's prior if there is one.
inline LogPrior prior_or(const Given& given, const LogPrior& usual) {
  constexpr double kSdsInLimits = 3.919928;
  if (!given.has_prior()) return usual;
  const double lower = std::log(given.prior_lower), upper = std::log(given.prior_upper);
  return {(lower + upper) / 2, (upper - lower) / kSdsInLimits, kInfinity, true, kInfinity,
          given.prior_table};
}

// 1 up to `full`, and falling in a line to 0 at twice that.
inline double fading(double value, double full) { return std::clamp(2 - value / full, 0.0, 1.0); }

}  // namespace woodbury
