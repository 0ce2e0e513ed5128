#include "inference/starts.h"

#include "kernel/periodogram.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// One length scale has two kinds of rival maxima: a wiggly function with little noise, and a
// nearly polynomial one. There is a start in each, a few times to either side of the plain one.
constexpr Recipe kWiggly{0.2, 1, 1, 0.1};
constexpr Recipe kPolynomial{3, 1, 1, 0.03};
// In a sum the rivals are the ways to share the variation among the terms. These cover ratios of
// 1 to 10 between successive terms, from first terms a third to three times the typical reach.
constexpr Recipe kSharings[] = {{1, 0.2, 0.3, 0.1},   {3, 0.15, 0.1, 0.02}, kPlainRecipe,
                                {0.3, 0.3, 0.3, 0.1}, {3, 0.4, 0.3, 0.1},   {1, 0.1, 0.2, 0.01}};
// A column's range is about this many of its SDs.
constexpr double kSdsInRange = 4;
// A start at the rows' spacing is a new one only if it is well short of the wiggly start.
constexpr double kDistinctShare = 0.6;

// Frequencies to the width of a peak, so that a start lies within a tenth of a cycle over the
// range.
constexpr double kOversampling = 10;
constexpr Index kPeaksTried = 3;
// A trend leaks into all low frequencies, so a parabola is removed, at ten rows for each degree.
constexpr Index kTrendDegree = 2;
constexpr Index kRowsForDegree = 10;
// The other candidates for a period are tried from the first recipes only.
constexpr Index kRecipesForCandidates = 2;

double spacing_of(const Space& space, double count) {
  return std::pow(count, -1 / static_cast<double>(space.scales().varying_columns()));
}

// `x` increases from 0 to 1.
Vector less_trend(const Vector& x, Vector response) {
  Matrix basis(x.size(), 1 + std::min(kTrendDegree, x.size() / kRowsForDegree));
  for (Index j = 0; j < basis.cols(); ++j) {
    auto column = basis.col(j);
    column = (2 * x.array() - 1).pow(static_cast<double>(j));
    const double before = column.norm();
    for (Index k = 0; k < j; ++k) column -= basis.col(k) * basis.col(k).dot(column);
    column *= column.norm() > std::sqrt(kRounding) * before ? 1 / column.norm() : 0;
    response -= column * column.dot(response);
  }
  return response;
}

// The periods at which the response has most power.
std::vector<double> strongest_periods(const ConstVectorView& input, const Vector& response,
                                      const Range& range) {
  Rows rows = order_by(input);
  rows.resize(std::min(length(rows), kPeriodogramRows));
  const Vector x = take_rows(input, rows).array() - input[rows[0]];
  const double span = x[x.size() - 1];
  const double fallback = std::sqrt(range.lower * range.upper);
  if (span == 0) return {fallback};
  const double step = 1 / (kOversampling * span);
  const auto count = static_cast<Index>(
      std::min(std::ceil(1 / (range.lower * step)), kOversampling * static_cast<double>(x.size())));
  const Vector power = periodogram(x, less_trend(x / span, take_rows(response, rows)), step, count);
  std::vector<double> periods;
  for (const int k : order_by(-power)) {
    const double period = 1 / (step * (k + 1));
    const bool is_peak =
        k > 0 && power[k] > power[k - 1] && power[k] >= (k + 1 < count ? power[k + 1] : 0);
    if (is_peak && period == range.clamp(period)) periods.push_back(period);
    if (length(periods) == kPeaksTried) break;
  }
  if (periods.empty()) return {fallback};
  // The strongest line may be an overtone of the true period.
  if (2 * periods[0] < range.upper) periods.push_back(2 * periods[0]);
  return periods;
}

}  // namespace

std::vector<Recipe> start_recipes(const Space& space, double count) {
  if (space.scales().distance_leaves().size() > 1)
    return {std::begin(kSharings), std::end(kSharings)};
  std::vector<Recipe> recipes{kPlainRecipe, kWiggly, kPolynomial};
  const double spacing = kSdsInRange * spacing_of(space, count);
  if (spacing < kDistinctShare * kWiggly.reach)
    recipes.push_back({spacing, 1, 1, kWiggly.noise_share});
  return recipes;
}

Recipe fine_recipe(const Space& space, Index count) {
  // Neighbours must still be well correlated, or the gradient sees only noise.
  constexpr double kSpacings = 2.5;
  const double reach = kSpacings * kSdsInRange * spacing_of(space, static_cast<double>(count));
  if (space.scales().distance_leaves().size() < 2) return {reach, 1, 1, kWiggly.noise_share};
  const auto steps = static_cast<double>(std::max<Index>(length(space.kernel().products()) - 1, 1));
  // Short terms start strong enough for the gradient to see them.
  constexpr double kWeakening = 0.5;
  return {1, std::pow(reach, 1 / steps), kWeakening, kWiggly.noise_share};
}

std::vector<Vector> all_starts(const Space& space, const Sample& sample, Index count) {
  std::vector<std::pair<Index, std::vector<double>>> candidates;
  Index options = 1;
  for (const Index position : space.free_with(Role::kPeriod)) {
    if (!std::isnan(space.given(position).start)) continue;
    const auto input = sample.rows->inputs.col(space.scales().parameters[position].column);
    candidates.emplace_back(space.kernel().slot(position),
                            strongest_periods(input, sample.working, space.ranges()[position]));
    options = std::max(options, length(candidates.back().second));
  }
  const std::vector<Recipe> recipes = start_recipes(space, static_cast<double>(count));
  std::vector<Vector> starts;
  for (Index option = 0; option < options; ++option) {
    for (Index number = 0; number < (option == 0 ? length(recipes) : kRecipesForCandidates);
         ++number) {
      Vector at = space.start(recipes[number]);
      // With several periods to find, each starts from a different peak.
      for (Index k = 0; k < length(candidates); ++k) {
        const auto& [slot, periods] = candidates[k];
        at[slot] = std::log(periods[(option + k) % length(periods)]);
      }
      at = space.box().clamp(at);
      if (std::find(starts.begin(), starts.end(), at) == starts.end()) starts.push_back(at);
    }
  }
  return starts;
}

}  // namespace woodbury
