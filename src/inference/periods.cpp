#include "inference/periods.h"

#include <map>

#include "inference/scales.h"
#include "linalg/product.h"
#include "optimise/line.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Frequencies to the width of a peak, at which a peak loses at most a twentieth of its power.
constexpr double kOversampling = 4;
// Rows times frequencies.
constexpr double kMostWork = 2e9;
// Each view spans this many times the last, and still has many bins in the longest cycle of that.
constexpr Index kViewGrowth = 32;
// A trend leaks into all low frequencies, so a parabola is removed, at ten rows for each degree.
constexpr Index kTrendDegree = 2;
constexpr Index kRowsForDegree = 10;
// The noise at a frequency is read from this many peaks' widths to either side, or from this share
// of the frequency if that is more.
constexpr double kLeastNeighbours = 10;
constexpr double kNeighbourShare = 0.3;
constexpr Index kPeaksRefined = 4;
constexpr Index kRivals = 3;
constexpr Index kMostHarmonics = 12;
constexpr int kMostOvertone = 4;

// |sum of values * exp(2 pi i f t)|^2 at f = first, first + step, ...
Vector periodogram(const Vector& times, const Vector& values, double first, double step,
                   Index count) {
  constexpr Index kFrequenciesInTask = 512;
  const Eigen::ArrayXd angle = kTwoPi * times;
  const Eigen::ArrayXd cosine = (step * angle).cos(), sine = (step * angle).sin();
  Vector power(count);
  // Each frequency's phases are the last one's, rotated.
  parallel_blocks(count, kFrequenciesInTask, [&](Index top, Index size) {
    const double frequency = first + step * static_cast<double>(top);
    Eigen::ArrayXd real = values.array() * (frequency * angle).cos();
    Eigen::ArrayXd imaginary = values.array() * (frequency * angle).sin(), next(times.size());
    for (Index k = top; k < top + size; ++k) {
      power[k] = square(real.sum()) + square(imaginary.sum());
      next = real * cosine - imaginary * sine;
      imaginary = real * sine + imaginary * cosine;
      real.swap(next);
    }
  });
  return power;
}

// The geometric mean of the power nearby, which a peak hardly raises, as the mean that it implies.
Vector background(const Vector& power, double first, double step) {
  constexpr double kMeanOverGeometric = 1.781;
  const double least = std::max(kRounding * power.maxCoeff(), kTinyVariance);
  Vector sums = Vector::Zero(power.size() + 1), result(power.size());
  for (Index k = 0; k < power.size(); ++k) sums[k + 1] = sums[k] + std::log(power[k] + least);
  for (Index k = 0; k < power.size(); ++k) {
    const auto wanted =
        static_cast<Index>(std::max(kLeastNeighbours * kOversampling,
                                    kNeighbourShare * (first / step + static_cast<double>(k))));
    // Red noise falls steeply at low frequencies, so there the window stays centred.
    const Index reach = std::clamp<Index>(
        k, std::min<Index>(2 * static_cast<Index>(kOversampling), wanted), wanted);
    const Index low = std::max<Index>(k - reach, 0), high = std::min(k + reach + 1, power.size());
    result[k] =
        kMeanOverGeometric * std::exp((sums[high] - sums[low]) / static_cast<double>(high - low));
  }
  return result;
}

Matrix powers_of(const ConstVectorView& values, Index degree) {
  const double low = values.minCoeff(), range = values.maxCoeff() - low;
  Matrix powers(values.size(), range > 0 ? degree : 0);
  for (Index j = 0; j < powers.cols(); ++j)
    powers.col(j) = (2 * (values.array() - low) / range - 1).pow(static_cast<double>(j + 1));
  return powers;
}

// For the first rows in `order`, in bins: each level's share of the weight. Levels that would use
// up over a third of the bins, or more work than that, are all left in the residuals.
Matrix level_shares(const ConstVectorView& codes, const ConstVectorView& weights, const Rows& order,
                    Index in_bin, Index count) {
  constexpr Index kMostLevels = 200;
  const Index used = std::min(count * in_bin, length(order));
  std::map<double, Index> places;
  for (Index rank = 0; rank < used; ++rank) {
    places.try_emplace(codes[order[rank]], static_cast<Index>(places.size()));
    if (static_cast<Index>(places.size()) > std::min(kMostLevels, count / 3)) return {};
  }
  Matrix shares = Matrix::Zero(count, static_cast<Index>(places.size()));
  for (Index rank = 0; rank < used; ++rank) {
    const int row = order[rank];
    shares(rank / in_bin, places[codes[row]]) += weights.size() > 0 ? weights[row] : 1;
  }
  const Vector totals = shares.rowwise().sum();
  return totals.cwiseInverse().asDiagonal() * shares;
}

}  // namespace

Range period_range(double least_gap, double usual_gap, double span) {
  constexpr double kTypicalCycles = 4;
  constexpr double kMostUndersampling = 10;
  const double shortest = 2 * std::max(least_gap, usual_gap / kMostUndersampling);
  return {span / kTypicalCycles, shortest, 2 * std::max(span, shortest)};
}

// Orthonormal columns for what these add to those explained.
Matrix CycleFinder::View::own_part(Matrix columns) const {
  // Of a column's length. Less is an alias of the others.
  constexpr double kLeastOwn = 1e-3;
  const double least = kLeastOwn * roots.norm();
  columns = roots.asDiagonal() * columns;
  if (explained.cols() > 0)
    add_product(columns, plain(explained), plain(product(transposed(explained), plain(columns))),
                -1);
  Index kept = 0;
  for (Index j = 0; j < columns.cols(); ++j) {
    Vector column = columns.col(j);
    for (Index k = 0; k < kept; ++k) column -= columns.col(k) * columns.col(k).dot(column);
    if (column.norm() > least) columns.col(kept++) = column.normalized();
  }
  return columns.leftCols(kept);
}

Matrix CycleFinder::View::waves(double period, Index harmonics) const {
  Matrix columns(times.size(), 2 * harmonics);
  const Eigen::ArrayXd angle = kTwoPi / period * times;
  columns.col(0) = angle.cos();
  columns.col(1) = angle.sin();
  const auto cosine = columns.col(0).array(), sine = columns.col(1).array();
  for (Index j = 2; j < columns.cols(); j += 2) {
    columns.col(j) = columns.col(j - 2).array() * cosine - columns.col(j - 1).array() * sine;
    columns.col(j + 1) = columns.col(j - 2).array() * sine + columns.col(j - 1).array() * cosine;
  }
  return columns;
}

void CycleFinder::View::explain(Matrix columns) {
  Matrix own = own_part(std::move(columns));
  // A third of the rows are left to tell what is next.
  own = own.leftCols(std::clamp<Index>(2 * times.size() / 3 - explained.cols(), 0, own.cols()))
            .eval();
  for (Index j = 0; j < own.cols(); ++j) residuals -= own.col(j) * own.col(j).dot(residuals);
  explained = side_by_side(explained, own);
}

// The sum of squares that a cycle explains.
double CycleFinder::View::gain(double period, Index harmonics) const {
  const Matrix own = own_part(waves(period, harmonics));
  double sum = 0;
  for (Index j = 0; j < own.cols(); ++j) sum += square(own.col(j).dot(residuals));
  return sum;
}

std::vector<Cycle> CycleFinder::View::find(Range periods) const {
  const double span = times[times.size() - 1];
  if (!(span > 0) || periods.upper < shortest) return {};
  const double step = 1 / (kOversampling * span);
  const double highest = 1 / std::max(periods.lower, shortest), lowest = 1 / periods.upper;
  // The grid goes beyond the bounds, for the noise about a peak near them.
  const double margin = kLeastNeighbours * kOversampling * step;
  const double first = std::max(lowest - margin, step);
  const auto count = static_cast<Index>(std::min((highest + margin - first) / step + 1,
                                                 kMostWork / static_cast<double>(times.size())));
  if (count < 3) return {};
  const Vector power =
      periodogram(times, roots.cwiseProduct(residuals), first, step, count) / roots.squaredNorm();
  const Vector noise = background(power, first, step);
  const auto frequency = [&](Index k) { return first + step * static_cast<double>(k); };
  const auto noise_at = [&](double own) {
    return noise[std::clamp<Index>(std::lround((own - first) / step), 0, count - 1)];
  };
  const auto peaks_by = [&](const Vector& heights) {
    std::vector<Index> peaks;
    for (const int k : order_by(-heights)) {
      const bool is_peak =
          k > 0 && k + 1 < count && power[k] > power[k - 1] && power[k] >= power[k + 1];
      if (is_peak && frequency(k) > lowest - step && frequency(k) < highest + step)
        peaks.push_back(k);
      if (length(peaks) == kPeaksRefined) break;
    }
    return peaks;
  };
  // Uneven times spread a strong line over its whole background, so the tallest peaks count too.
  std::vector<Index> peaks = peaks_by(power);
  for (const Index k : peaks_by(power.cwiseQuotient(noise))) {
    if (std::count(peaks.begin(), peaks.end(), k) == 0) peaks.push_back(k);
  }

  const double total = residuals.squaredNorm();
  const auto freedom = static_cast<double>(times.size() - explained.cols());
  // Under white noise of unknown size, and under the noise about that frequency, if that is louder.
  const auto log_odds = [&](double own, double explains) {
    const double white = -freedom / 2 * std::log(std::max(1 - explains / total, kRounding));
    const double usual = std::max(median(noise), total / freedom);
    return std::min(white, noise_at(own) > 2 * usual
                               ? explains / (2 * noise_at(own))
                               : std::max(white, explains / (2 * noise_at(own))));
  };
  std::vector<Cycle> cycles;
  for (const Index k : peaks) {
    const double best =
        maximise_on_line([&](double at) { return gain(1 / (step * at), 1); },
                         std::clamp(frequency(k - 1), lowest, highest) / step,
                         std::clamp(frequency(k + 1), lowest, highest) / step, 1e-2);
    const double own = step * best;
    // Periods are as likely in each doubling, so a high frequency is one of many.
    const double search = std::log1p(own * span * std::log1p(highest / lowest));
    Cycle cycle{1 / own, log_odds(own, gain(1 / own, 1)) - search};
    // It is an overtone if a line stands at a whole fraction of it, or between its multiples.
    for (int times_longer = kMostOvertone; times_longer > 1; --times_longer) {
      const double base = own / times_longer;
      if (base < lowest || base * span < 2) continue;
      int lines = 0;
      for (int harmonic = 1; harmonic <= times_longer + 1; ++harmonic) {
        constexpr double kPlainLine = 6;
        const double at = base * harmonic;
        const bool is_own = harmonic != times_longer && (times_longer != 4 || harmonic != 2);
        if (is_own && at <= highest && gain(1 / at, 1) > 2 * kPlainLine * noise_at(at)) ++lines;
      }
      if (lines < (times_longer == 2 ? 1 : 2)) continue;
      cycles.push_back(
          {1 / base, cycle.strength + kRounding + 1e-9 * times_longer * std::abs(cycle.strength)});
      break;
    }
    cycles.push_back(cycle);
  }
  return cycles;
}

CycleFinder::CycleFinder(const ConstVectorView& times, const ConstVectorView& response,
                         const ConstVectorView& weights, const ConstView& numbers,
                         const ConstView& levels) {
  const Rows order = order_by(times);
  for (Index in_bin = 1;; in_bin *= kViewGrowth) {
    in_bin = std::min(in_bin, block_count(length(order), kPeriodogramRows));
    const Index count = std::min(block_count(length(order), in_bin), kPeriodogramRows);
    Matrix sums = Matrix::Zero(count, 3 + numbers.cols());
    for (Index rank = 0; rank < std::min(count * in_bin, length(order)); ++rank) {
      const int row = order[rank];
      const double weight = weights.size() > 0 ? weights[row] : 1;
      auto bin = sums.row(rank / in_bin);
      bin.head(3) += weight * Eigen::RowVector3d(1, times[row] - times[order[0]], response[row]);
      if (numbers.cols() > 0) bin.tail(numbers.cols()) += weight * numbers.row(row);
    }
    const Vector totals = sums.col(0);
    sums = totals.cwiseInverse().asDiagonal() * sums;
    View view{sums.col(1).array() - sums(0, 1), totals.cwiseSqrt(),
              totals.cwiseSqrt().cwiseProduct(sums.col(2)), Matrix(count, 0), 0};
    constexpr double kBinsInCycle = 8;
    if (in_bin > 1)
      view.shortest = kBinsInCycle * view.times[count - 1] / static_cast<double>(count);
    view.explain(Matrix::Ones(count, 1));
    view.explain(powers_of(view.times, std::min(kTrendDegree, count / kRowsForDegree)));
    for (Index j = 0; j < levels.cols(); ++j) {
      Matrix shares = level_shares(levels.col(j), weights, order, in_bin, count);
      if (shares.size() > 0) view.explain(std::move(shares));
    }
    for (Index j = 0; j < numbers.cols(); ++j)
      view.explain(powers_of(sums.col(3 + j),
                             std::min(kTrendDegree + 1, count / kRowsForDegree / numbers.cols())));
    views_.push_back(std::move(view));
    if (count * in_bin >= length(order)) break;
  }
}

std::vector<Cycle> CycleFinder::find(const Range& periods) const {
  std::vector<Cycle> all, distinct;
  double span = 0;
  for (const View& view : views_) {
    // A later view tells better what is too slow to repeat a few times in this one.
    constexpr double kLeastCycles = 8;
    span = view.times[view.times.size() - 1];
    Range own = periods;
    if (&view != &views_.back()) own.upper = std::min(own.upper, span / kLeastCycles);
    if (own.upper < own.lower) continue;
    for (const Cycle& cycle : view.find(own)) all.push_back(cycle);
  }
  std::stable_sort(all.begin(), all.end(),
                   [](const Cycle& a, const Cycle& b) { return a.strength > b.strength; });
  for (const Cycle& cycle : all) {
    const auto is_same = [&](const Cycle& other) {
      return std::abs(1 / cycle.period - 1 / other.period) * span < 0.5;
    };
    if (length(distinct) < kRivals && std::none_of(distinct.begin(), distinct.end(), is_same))
      distinct.push_back({periods.clamp(cycle.period), cycle.strength});
  }
  if (!distinct.empty() && 2 * distinct[0].period < periods.upper)
    distinct.push_back({2 * distinct[0].period, -kInfinity});
  return distinct;
}

// Only the harmonics that stand out go, so that a line near one of the others is still found.
void CycleFinder::take_out(double period) {
  for (View& view : views_) {
    if (period < view.shortest) continue;
    view.explain(view.waves(period, 1));
    const Matrix all = view.waves(period, kMostHarmonics);
    for (Index j = 1, misses = 0; j < kMostHarmonics && misses < 3; ++j) {
      const double noise = view.residuals.squaredNorm() /
                           static_cast<double>(view.times.size() - view.explained.cols());
      misses = view.gain(period / static_cast<double>(j + 1), 1) > 2 * noise ? 0 : misses + 1;
      view.explain(all.middleCols(2 * j, 2));
    }
  }
}

Record find_cycles(const Record& rows) {
  const ConstVectorMap times = rows["times"].vector();
  require(times.size() > 0 && times.size() == rows["response"].vector().size(),
          "each time must have a response");
  const ColumnScale scale = number_scale(times);
  CycleFinder finder(times, rows["response"].vector(), rows["weights"].vector(),
                     rows["numbers"].matrix(), rows["levels"].matrix());
  Range range = period_range(scale.least_gap, scale.gap, scale.range);
  range.upper = scale.range / rows["least_cycles"].number();
  const ConstVectorMap known = rows["known"].vector();
  for (Index k = 0; k < known.size(); ++k) finder.take_out(known[k]);
  Vector periods, strengths;
  while (periods.size() < rows["most"].count() && range.lower < range.upper) {
    const std::vector<Cycle> found = finder.find(range);
    if (found.empty() || !(found[0].strength > 0)) break;
    periods = join(periods, Vector::Constant(1, found[0].period));
    strengths = join(strengths, Vector::Constant(1, found[0].strength));
    finder.take_out(found[0].period);
  }
  return Record::list({{"periods", periods}, {"strengths", strengths}});
}

}  // namespace woodbury
