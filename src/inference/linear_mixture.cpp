#include "inference/linear_mixture.h"

#include "linear/inclusion.h"
#include "optimise/cloud.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Gauss-Hermite rules, whose nodes are carried to a distribution's quantiles.
struct Node {
  double score;
  double weight;
};
constexpr Node kRatioNodes[] = {{-3.750440, 0.000548}, {-2.366759, 0.030757}, {-1.154405, 0.240123},
                                {0, 0.457143},         {1.154405, 0.240123},  {2.366759, 0.030757},
                                {3.750440, 0.000548}};
constexpr Node kNoiseNodes[] = {{-2.856970, 0.011257},
                                {-1.355626, 0.222076},
                                {0, 0.533333},
                                {1.355626, 0.222076},
                                {2.856970, 0.011257}};
// From this many degrees of freedom, Student's t stands in for the noise's nodes.
constexpr double kFreedomForStudent = 50;
// Integration fades in as the uncertainty about the model's effective size passes this share of it.
constexpr double kMatteringUncertainty = 0.02;
// The grids reach down this far in log density.
constexpr double kDepth = 12;
constexpr Index kFineRatios = 48;
constexpr Index kNoiseLevels = 32;
constexpr Index kRelevanceComponents = 64;

Record held_noise(double sd) { return Record::list({{"sd", sd}}); }

Range logs_of(const Range& range) {
  return {std::log(range.start), std::log(range.lower), std::log(range.upper)};
}

// The share of the variance that is signal is uniform, and the noise is flat in its logarithm.
class ScalePosterior {
 public:
  ScalePosterior(const LinearScales& found, const NoiseProblem& noise)
      : scan_(*found.scan),
        noise_(noise),
        noise_logs_(logs_of(found.noise_range)),
        prior_logs_(logs_of(scan_.prior_range)),
        log_unit_(std::log(scan_.unit)),
        wall_(std::max(found.prior_sd, noise.wall)) {}

  bool is_plain() const { return !scan_.prior.has_prior() && !noise_.given.has_prior(); }
  bool has_free_level() const { return scan_.prior.is_free() && noise_.given.is_free(); }

  // The log density of a log ratio and a log noise SD, less the determinant's part.
  double log_density(double ratio, double level, double quadratic) const {
    const double odds = ratio - log_unit_;
    double value = -noise_.freedom * level - quadratic * std::exp(-2 * level) / 2;
    if (noise_.given.has_prior()) value += prior_or(noise_.given, {}).log_density(level);
    if (scan_.prior.has_prior())
      return value + prior_or(scan_.prior, {}).log_density(level + ratio / 2);
    if (std::isfinite(wall_)) value -= std::exp(2 * level + ratio) / square(wall_) / 2;
    return value -
           (scan_.prior.is_free() ? std::abs(odds) + 2 * std::log1p(std::exp(-std::abs(odds))) : 0);
  }

  // The log noise SDs that the ranges allow at a ratio, with the best, by Newton's method.
  Range levels(double ratio, double quadratic) const {
    constexpr int kSteps = 30;
    Range own{std::log(quadratic / std::max(noise_.freedom, 1.0)) / 2,
              std::max(noise_logs_.lower, prior_logs_.lower - ratio / 2),
              std::min(noise_logs_.upper, prior_logs_.upper - ratio / 2)};
    own.start = own.clamp(own.start);
    for (int step = 0; step < kSteps && !is_plain(); ++step) {
      const double squares = quadratic * std::exp(-2 * own.start);
      double slope = squares - noise_.freedom, curvature = 2 * squares;
      for (const auto& [given, at] :
           {std::pair(noise_.given, own.start), std::pair(scan_.prior, own.start + ratio / 2)}) {
        if (!given.has_prior()) continue;
        const LogPrior prior = prior_or(given, {});
        slope += prior.slope(at);
        curvature += prior.curvature(at);
      }
      own.start = own.clamp(own.start + std::clamp(slope / curvature, -1.0, 1.0));
    }
    return own;
  }

  // With the level at its best.
  Vector profile(const Vector& ratios, const EvidenceParts& parts) const {
    Vector values(ratios.size());
    for (Index k = 0; k < ratios.size(); ++k) {
      values[k] =
          log_density(ratios[k], levels(ratios[k], parts.quadratic[k]).start, parts.quadratic[k]) -
          parts.log_determinant[k] / 2;
    }
    return values;
  }

  // Log noise SDs at a ratio, with their mass.
  Cloud given_ratio(double ratio, double quadratic) const {
    const Range own = levels(ratio, quadratic);
    if (!has_free_level()) {
      return {Matrix::Constant(1, 1, own.start),
              Vector::Constant(1, log_density(ratio, own.start, quadratic))};
    }
    const double top = log_density(ratio, own.start, quadratic);
    const auto edge = [&](double side) {
      constexpr double kGrowth = 1.5;
      double reach = 0.1 / std::sqrt(noise_.freedom + 1);
      while (own.clamp(own.start + side * reach) == own.start + side * reach &&
             log_density(ratio, own.start + side * reach, quadratic) > top - kDepth)
        reach *= kGrowth;
      return own.clamp(own.start + side * reach);
    };
    const double lower = edge(-1), step = std::max(edge(1) - lower, kRounding) / kNoiseLevels;
    Cloud cloud{Matrix(1, kNoiseLevels), Vector(kNoiseLevels)};
    for (Index k = 0; k < kNoiseLevels; ++k) {
      cloud.points(k) = lower + step * (static_cast<double>(k) + 0.5);
      cloud.log_weights[k] = log_density(ratio, cloud.points(k), quadratic) + std::log(step);
    }
    return cloud;
  }

 private:
  const RatioScan& scan_;
  const NoiseProblem& noise_;
  Range noise_logs_, prior_logs_;
  double log_unit_, wall_;
};

// The effective number of coefficients is the log determinant's slope by the log ratio.
double size_uncertainty(const RatioScan& scan, const Vector& shares, double best, bool is_linked) {
  const Vector& logs = scan.parts.log_determinant;
  const double step = scan.log_ratios[1] - scan.log_ratios[0];
  const auto size_at = [&](Index k) {
    k = std::clamp<Index>(k, 1, logs.size() - 2);
    return (logs[k + 1] - logs[k - 1]) / (2 * step);
  };
  const double plugged = size_at(std::lround((best - scan.log_ratios[0]) / step));
  double squares = 0, mean = kRounding;
  for (Index k = 0; k < logs.size(); ++k) {
    squares += shares[k] * square(size_at(k) - plugged);
    mean += shares[k] * size_at(k);
  }
  // Iterated sites follow the prior, so wherever that shrinks at all, its size matters.
  return std::max(std::sqrt(squares), is_linked ? size_at(logs.size()) - plugged : 0) / mean;
}

// Over the ratios that have mass.
Vector finer_ratios(const Vector& ratios, const Vector& values) {
  Index first = 0, last = ratios.size() - 1;
  const double least = values.maxCoeff() - kDepth;
  while (first + 1 < last && values[first + 1] < least) ++first;
  while (last - 1 > first && values[last - 1] < least) --last;
  return Vector::LinSpaced(kFineRatios, ratios[first], ratios[last]);
}

}  // namespace

Record integrate_normal(const LinearScales& found, const NoiseProblem& noise, bool always) {
  const RatioScan& scan = *found.scan;
  if (scan.log_ratios.size() == 1 || scan.curve.trace == 0 || !(scan.parts.quadratic[0] > 0))
    return {};
  const ScalePosterior posterior(found, noise);
  const Cloud coarse{{}, posterior.profile(scan.log_ratios, scan.parts)};
  const double best = 2 * std::log(found.prior_sd / found.noise_sd);
  const double share =
      always || !posterior.is_plain()
          ? 1
          : std::max(
                noise.given.is_free() ? fading(noise.freedom, kFreedomForStudent / 2) : 0,
                1 - fading(size_uncertainty(scan, coarse.shares(), best, std::isfinite(noise.wall)),
                           kMatteringUncertainty));
  if (!(share > 0)) return {};

  const Vector ratios = finer_ratios(scan.log_ratios, coarse.log_weights);
  const EvidenceParts parts = scan.curve.parts(ratios.array().exp());
  const bool is_student =
      noise.freedom >= kFreedomForStudent && posterior.is_plain() && posterior.has_free_level();
  Cloud marginal{{}, -parts.log_determinant / 2};
  if (posterior.is_plain()) marginal.log_weights = posterior.profile(ratios, parts);
  for (Index k = 0; k < ratios.size() && !posterior.is_plain(); ++k) {
    const Cloud levels = posterior.given_ratio(ratios[k], parts.quadratic[k]);
    marginal.log_weights[k] += levels.log_weights.maxCoeff() - std::log(levels.shares().maxCoeff());
  }
  const Vector masses = marginal.shares();
  Vector nodes(std::size(kRatioNodes));
  for (Index k = 0; k < nodes.size(); ++k)
    nodes[k] =
        best +
        share * (weighted_quantile(ratios, masses, normal_below(kRatioNodes[k].score)) - best);
  const Vector quadratics = scan.curve.parts(nodes.array().exp()).quadratic;

  std::vector<double> shares, prior_sds;
  std::vector<Record::Field> likelihoods;
  const auto add = [&](Index k, double level, double weight) {
    shares.push_back(kRatioNodes[k].weight * weight);
    prior_sds.push_back(given_or(scan.prior.held, std::exp(level + nodes[k] / 2)));
    likelihoods.emplace_back("", held_noise(given_or(noise.given.held, std::exp(level))));
  };
  for (Index k = 0; k < nodes.size(); ++k) {
    if (is_student || !posterior.has_free_level()) {
      add(k, posterior.levels(nodes[k], quadratics[k]).start, 1);
      continue;
    }
    const Cloud levels = posterior.given_ratio(nodes[k], quadratics[k]);
    for (const Node& node : kNoiseNodes) {
      add(k,
          weighted_quantile(levels.points.transpose(), levels.shares(), normal_below(node.score)),
          node.weight);
    }
  }
  // For the quantiles, each ratio's levels are taken to lie about its best as the median ratio's
  // do.
  const Index middle = nodes.size() / 2;
  const Cloud levels = posterior.given_ratio(nodes[middle], quadratics[middle]);
  const Vector steps =
      levels.points.transpose().array() - posterior.levels(nodes[middle], quadratics[middle]).start;
  const Vector level_shares = levels.shares();
  constexpr Index kStrides = 4;
  Cloud all{Matrix(2, kStrides * ratios.size()), Vector(kStrides * ratios.size())};
  for (Index k = 0; k < ratios.size(); ++k) {
    const Range own = posterior.levels(ratios[k], parts.quadratic[k]);
    for (Index j = 0; j < kStrides; ++j) {
      constexpr double kGolden = 0.6180339887498949;
      const double probability =
          (static_cast<double>(j) + std::fmod(kGolden * static_cast<double>(k + 1), 1)) / kStrides;
      const double level =
          own.clamp(own.start + weighted_quantile(steps, level_shares, probability));
      all.points.col(kStrides * k + j) << level + ratios[k] / 2, level;
      all.log_weights[kStrides * k + j] = marginal.log_weights[k];
    }
  }
  const ConstVectorMap weights(shares.data(), length(shares));
  return Record::list({{"shares", Vector(weights / weights.sum())},
                       {"prior_sd", Vector(ConstVectorMap(prior_sds.data(), length(prior_sds)))},
                       {"likelihoods", Record::list(std::move(likelihoods))},
                       {"quantiles", Matrix(all.quantiles().array().exp())},
                       {"is_student", is_student}});
}

Record integrate_relevances(const Shortened& problem, const LinearScales& found,
                            const NoiseProblem& noise, bool always) {
  // With less noise than this share of the response there is no uncertainty, and rounding takes
  // over.
  constexpr double kLeastNoiseForUncertainty = 1e-4;
  if (problem.columns.cols() == 0 || found.noise_sd < kLeastNoiseForUncertainty * noise.size)
    return {};
  Range range = found.noise_range;
  range.start = found.noise_sd;
  range.lower = std::max(range.lower, kLeastNoiseForUncertainty * noise.size);
  const Inclusions draws = draw_inclusions({problem.columns, problem.owners, problem.response,
                                            problem.leftover, noise.freedom, noise.given, range},
                                           found.relevances, always || noise.given.has_prior());
  if (draws.sds.cols() == 0) return {};
  const Matrix few = take_rows(draws.sds.transpose(),
                               evenly_spaced(first_rows(draws.sds.cols()), kRelevanceComponents));
  const Index last = few.cols() - 1;
  std::vector<Record::Field> likelihoods;
  for (Index k = 0; k < few.rows(); ++k) likelihoods.emplace_back("", held_noise(few(k, last)));
  std::vector<Index> used;
  for (Index j = 0; j < last; ++j) {
    if (few.col(j).any()) used.push_back(j);
  }
  std::vector<Index> columns = used;
  for (Index& column : columns) column = draws.columns[column];
  Matrix relevances = take_rows(few.transpose(), used);
  used.push_back(last);
  const Cloud all{take_rows(draws.sds, used), Vector::Zero(draws.sds.cols())};
  return Record::list(
      {{"shares", Vector(Vector::Constant(few.rows(), 1 / static_cast<double>(few.rows())))},
       {"columns", Record::of_positions(columns)},
       {"relevances", std::move(relevances)},
       {"likelihoods", Record::list(std::move(likelihoods))},
       {"quantiles", all.quantiles()}});
}

}  // namespace woodbury
