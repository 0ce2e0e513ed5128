#include "likelihood/smooth.h"

#include "support/parallel.h"

namespace woodbury {
namespace {

// Each step below at least halves an interval or doubles a step, and doubles span 2^11 of those.
constexpr int kMostSteps = 2200;
// Three nodes, or seven, are within 1e-6 where the log density changes by the root of this over the
// cavity.
constexpr double kNarrowCavity = 0.01;
constexpr double kFairCavity = 0.4;

LogDensity with_cavity(const LogDensity& density, double gap, double variance) {
  return density + LogDensity{-square(gap) / variance / 2, -gap / variance, -1 / variance};
}

// Newton's method from 0, where the log density is `here`, which it updates. Its steps are limited
// until it has a bracket, and then it bisects when a step fails to halve the last.
template <typename Function>
double find_mode(const Function& log_density, LogDensity& here) {
  // In SDs. The mode only places the rule.
  constexpr double kClose = 0.2;
  double at = 0, below = -kInfinity, above = kInfinity, last = 1;
  for (int count = 0; count < kMostSteps; ++count) {
    double step = here.curvature < 0 ? -here.slope / here.curvature : kNaN;
    if (std::abs(here.slope) < kClose * std::sqrt(-here.curvature) && std::abs(step) < 1) break;
    (here.slope > 0 ? below : above) = at;
    if (std::isfinite(above - below)) {
      if (!(std::abs(step) < last / 2 && at + step > below && at + step < above))
        step = (below + above) / 2 - at;
    } else if (!(std::abs(step) < (count == 0 ? 2 : last / 2))) {
      step = (here.slope > 0 ? 2 : -2) * last;
    }
    if (at + step == at || std::isnan(here.slope)) break;
    at += step;
    last = std::abs(step);
    here = log_density(at);
  }
  return at;
}

// Sums over nodes, weighted by the tilted density over exp(top).
class TiltedSums {
 public:
  TiltedSums(double top, double slope) : top_(top), slope_(slope) {}

  double top() const { return top_; }

  void add(const QuadratureNode& node, double logarithm, const LogDensity& own) {
    if (logarithm > top_ + 1) {
      sums_ *= std::exp(top_ - logarithm);
      top_ = logarithm;
    }
    const double share = node.width * std::exp(logarithm - top_), turn = own.slope - slope_;
    if (!(share > 0)) return;
    sums_[0] += share;
    sums_[1] += share * node.gap;
    sums_[2] += share * square(node.gap);
    sums_[3] += share * turn;
    sums_[4] += share * (square(turn) + own.curvature);
  }

  double log_mass() const { return top_ + std::log(sums_[0]); }

  // The log integral's slope by the cavity's mean, and the site's precision. That is a difference
  // of moments, which cancels when the likelihood adds little to the cavity. The derivatives of the
  // log integral give the same, and cancel in the opposite case.
  std::pair<double, double> site(double origin, double variance) const {
    const Sums means = sums_ / sums_[0];
    const double narrowed = means[2] - square(means[1]);
    if (narrowed < variance / 2)
      return {(origin + means[1]) / variance, 1 / narrowed - 1 / variance};
    const double curvature = means[4] - square(means[3]);
    return {slope_ + means[3], -curvature / (1 + variance * curvature)};
  }

 private:
  using Sums = Eigen::Array<double, 5, 1>;

  double top_, slope_;
  Sums sums_ = Sums::Zero();
};

}  // namespace

Sites Smooth::guesses(const Outcomes& outcomes) const {
  constexpr Index kRowsInTask = 4096;
  Sites sites{Matrix(outcomes.count(), 1), Vector(outcomes.count())};
  parallel_blocks(outcomes.count(), kRowsInTask, [&](Index top, Index count) {
    for (Index i = top; i < top + count; ++i) {
      const Row row = row_of(outcomes[i]);
      sites.response(i, 0) = row.peak;
      sites.precisions[i] =
          std::max(-log_density(row, row.peak).curvature, least_precision(row, row.peak, 0, 0));
    }
  });
  return sites;
}

// An outlier's site would have a negative precision, which no solver takes. At zero it would pull
// however far the function moved. So it is at least a share of what would put it at its peak.
double Smooth::least_precision(const Row& row, double mean, double variance, double slope) const {
  constexpr double kLeastShare = 0.2;
  const double least = kLeastPrecision * unit_precision(row);
  if (!has_heavy_tails()) return least;
  const double pull = slope / (row.peak - mean - variance * slope);
  return std::fmax(least, kLeastShare * std::min(pull, -log_density(row, row.peak).curvature));
}

void Smooth::set_parameter(Index k, double value) {
  Iterated::set_parameter(k, value);
  has_moved_ = true;
}

double Smooth::expected_information(const Row& row, double f) const {
  const double own = information(row, f);
  return std::isnan(own) ? std::max(-log_density(row, f).curvature, 0.0) : own;
}

// By a difference, which spares each family its derivatives.
double Smooth::slope_by(Index k, const Row& row, double f, double value) {
  constexpr double kStep = 1e-6;
  const double held = parameter(k);
  set_parameter(k, held * (1 + kStep));
  const double moved = whole_density(row, f).value;
  set_parameter(k, held);
  return (moved - value) / kStep;
}

Index Smooth::leading_information(const Row& row, double f, View into) {
  into.row(0).setZero();
  into(0, 0) = expected_information(row, f);
  if (into.cols() > 1) into(0, 1) = cross_information(row, f);
  return 1;
}

void Smooth::guess_all(const Outcome& outcome, VectorView values, VectorView precisions) const {
  const Row row = row_of(outcome);
  values[0] = row.peak;
  precisions[0] = std::max(-log_density(row, row.peak).curvature, kLeastPrecision);
}

std::unique_ptr<Smooth> make_smooth(const LikelihoodSettings& settings) {
  std::unique_ptr<Likelihood> made = make_likelihood(settings);
  require(dynamic_cast<Smooth*>(made.get()) != nullptr, "this family must have a log density");
  return std::unique_ptr<Smooth>(static_cast<Smooth*>(made.release()));
}

double Smooth::largest_sd(const Outcomes& outcomes) const {
  if (std::isinf(link().wall)) return kInfinity;
  if (std::isfinite(link().most_sd)) return link().most_sd;
  return 1 / std::sqrt(kLeastNoiseShare * guesses(outcomes).precisions.maxCoeff());
}

std::optional<LogDensity> Smooth::tabulated(const Row& row, double mean, double variance) const {
  if (has_moved_ || has_heavy_tails() || row.weight != 1 || row.upper > row.value ||
      (row.value != 0 && row.value != 1))
    return std::nullopt;
  const auto which = static_cast<std::size_t>(row.value);
  std::call_once(filled_[which], [&] {
    tables_[which].fill(bend(row), [&](double f) { return log_density(row, f); });
  });
  return tables_[which].integral(mean, variance);
}

// Places are distances from the cavity's mean, which keep their digits however narrow it is.
Tilted Smooth::tilted(const Outcome& outcome, double mean, double variance) const {
  const Row row = row_of(outcome);
  const auto finish = [&](double logarithm, std::pair<double, double> site) {
    return site_for(constant(row) + logarithm, mean, variance, site.first,
                    std::max(site.second, least_precision(row, mean, variance, site.first)));
  };
  const LogDensity centre = log_density(row, mean);
  if (!(variance > 0))
    return finish(centre.value,
                  {centre.slope, given_or(information(row, mean), -centre.curvature)});
  const Bend shape = bend(row);
  const double change =
      variance * (square(centre.slope) + 2 * std::abs(centre.curvature) + 1 / square(shape.step));
  const double sd = std::sqrt(variance);
  if (change < kFairCavity) {
    TiltedSums sums(centre.value, centre.slope);
    over_hermite(change < kNarrowCavity ? 3 : 7, [&](double score, double share) {
      const LogDensity own = score == 0 ? centre : log_density(row, mean + score * sd);
      sums.add({score * sd, share}, own.value, own);
    });
    return finish(sums.log_mass(), sums.site(0, variance));
  }

  if (const auto own = tabulated(row, mean, variance))
    return finish(own->value, {own->slope, -own->curvature / (1 + variance * own->curvature)});

  LogDensity peak = with_cavity(centre, 0, variance);
  const auto whole = [&](double gap) {
    return with_cavity(log_density(row, mean + gap), gap, variance);
  };
  const bool is_heavy = has_heavy_tails();
  const double origin = is_heavy ? 0 : find_mode(whole, peak);
  // A sharp peak leaves no mass where the cavity alone would set the step.
  const double width = is_heavy ? kNaN : 1 / std::sqrt(-peak.curvature);
  const bool is_compact = width < 2 * shape.step || (width < sd && sd < 4 * shape.step);
  const Trapezoid rule(mean + origin, is_compact ? width : sd, shape);
  const double ceiling = is_heavy ? log_density(row, row.peak).value : kNaN;
  TiltedSums sums(peak.value, peak.slope + origin / variance);
  for (const int side : {-1, 1}) {
    for (int k = std::min(side, 0);; k += side) {
      const QuadratureNode node = rule[k];
      const double gap = origin + node.gap, cavity = -square(gap) / variance / 2;
      const LogDensity own = log_density(row, mean + gap);
      sums.add(node, own.value + cavity, own);
      const bool may_rise = is_heavy && side * (row.peak - mean - gap) > 0;
      if (!((may_rise ? ceiling : own.value) + cavity > sums.top() - kFall) ||
          std::abs(k) > kMostSteps)
        break;
    }
  }
  return finish(sums.log_mass() + normal_log_density(0, variance), sums.site(origin, variance));
}

double Smooth::cumulative(const Outcome& outcome, double mean, double variance) const {
  const Row row = row_of(outcome);
  // The probability falls from 1 to 0 over the likelihood's own width.
  constexpr double kStepForWidth = 0.6;
  const double width = 1 / std::sqrt(std::abs(log_density(row, row.peak).curvature));
  Bend shape = bend(row);
  if (kStepForWidth * width < shape.step) shape = {row.peak, kStepForWidth * width};
  double probability = 0, total = 0;
  over_normal(mean, variance, shape, [&](double f, double share) {
    probability += share * below(row, f);
    total += share;
  });
  return probability / total;
}

ResponseMoments logistic_moments(double mean, double variance) {
  // On the side of the rarer outcome, no digits cancel.
  ResponseMoments moments =
      averaged_moments(-std::abs(mean), variance, {0, kLogisticStep}, [](double f) {
        const double probability = logistic(f);
        return ResponseMoments{probability, 0, probability * (1 - probability)};
      });
  if (mean > 0) moments.mean = 1 - moments.mean;
  return moments;
}

ResponseMoments exponential_moments(double mean, double variance, double linear, double squared) {
  const double rate = std::exp(mean + variance / 2);
  const double epistemic = square(rate) * std::expm1(variance);
  return {
      rate, epistemic,
      (linear > 0 ? linear * rate : 0) + (squared > 0 ? squared * (square(rate) + epistemic) : 0)};
}

}  // namespace woodbury
