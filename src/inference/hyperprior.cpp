#include "inference/hyperprior.h"

#include "likelihood/special.h"
#include "optimise/smoothed.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A length scale's median is 0.7 of the inputs' joint range, which is this many typical ones, and
// 95% lie within a factor of 13 of that.
constexpr double kUsualReach = 2.5;
constexpr double kReachSpread = 1.3;
// Classes say too little to set each length scale apart, so a leaf's share that spread, and differ
// from each other by this.
constexpr double kKinSpread = 0.75;
// An SD's tails leave room for a term that is absent, and for one that stands in for a polynomial.
constexpr double kSdSpread = 1.5;
constexpr double kSdFreedom = 3;
constexpr double kMostWallRise = 3;
// Of atanh(correlation), which makes a correlation nearly uniform.
constexpr double kCorrelationSpread = 0.8;
// The data say where a period is, if they say anything.
constexpr double kPeriodSpread = 2;
// Coordinates feel a bound from a few times this far.
constexpr double kSoftness = 0.2;
constexpr double kLeastSoftness = 1e-6;

LogPrior usual_prior(const Space& space, Index position) {
  const ParameterScale& scale = space.scales().parameters[position];
  const double typical = scale.typical.start;
  switch (scale.role) {
    case Role::kSd: {
      const auto products = static_cast<double>(space.kernel().products().size());
      LogPrior prior{std::log(typical / std::sqrt(products)), kSdSpread, kSdFreedom};
      prior.wall = std::log(typical * space.likelihood().link().wall);
      return prior;
    }
    case Role::kDistance:
      return {std::log(kUsualReach * typical), kReachSpread};
    case Role::kPeriod:
      return {std::log(typical), kPeriodSpread};
    case Role::kPlace:
      return {std::log(typical), 2 * std::log(typical)};
    case Role::kCorrelation:
      return {0, kCorrelationSpread};
    default:
      return {std::log(typical), kReachSpread};
  }
}

// For each leaf. A length scale with a prior of the user's stays its own.
std::vector<std::vector<Index>> may_be_tied(const Space& space) {
  std::vector<std::vector<Index>> positions(space.kernel().leaves().size());
  for (const Index position : space.free_with(Role::kDistance)) {
    if (!space.given(position).has_prior())
      positions[space.scales().parameters[position].leaf].push_back(position);
  }
  return positions;
}

}  // namespace

double most_tied(const Space& space) {
  Index most = 0;
  for (const std::vector<Index>& own : may_be_tied(space)) most = std::max(most, length(own));
  return static_cast<double>(most);
}

Hyperprior::Hyperprior(const Space& space, double most_untied, const Vector& precisions,
                       const Vector& maximum, const Rows& varied) {
  const Kernel& kernel = space.kernel();
  const Box whole = space.box().extended(precisions.size(), kSmoothedReach);
  std::vector<LogPrior> all(kernel.free_count());
  for (Index position = 0; position < kernel.parameters().size(); ++position) {
    const Index slot = kernel.slot(position);
    if (slot == kNoParameter) continue;
    all[slot] = prior_or(space.given(position), usual_prior(space, position));
  }
  for (const LogPrior& own : space.likelihood().priors()) all.push_back(own);
  for (Index k = 0; k < precisions.size(); ++k) all.push_back({0, 1 / std::sqrt(precisions[k])});

  Rows leaders = first_rows(length(all));
  for (const std::vector<Index>& own : may_be_tied(space)) {
    if (static_cast<double>(own.size()) <= most_untied) continue;
    for (const Index position : own) leaders[kernel.slot(position)] = leaders[kernel.slot(own[0])];
  }
  origin_.resize(length(all));
  box_ = {Vector::Constant(length(all), -kInfinity), Vector::Constant(length(all), kInfinity)};
  for (Index i = 0; i < length(all); ++i) {
    if (!varied.empty() && std::count(varied.begin(), varied.end(), i) == 0) {
      owners_.push_back(-1);
      origin_[i] = maximum[i];
      continue;
    }
    owners_.push_back(leaders[i] == i ? static_cast<int>(size()) : owners_[leaders[i]]);
    origin_[i] = std::clamp(all[i].centre, whole.lower[i], whole.upper[i]);
    if (leaders[i] == i) {
      priors_.push_back(all[i]);
      priors_.back().centre = all[i].is_given ? all[i].centre - origin_[i] : 0;
      // The rows may have shown the function to be larger than the wall, as by a stretch of zeros.
      // Few rows can also leave the maximum with no bound.
      const double shown =
          std::min(i < maximum.size() ? maximum[i] : -kInfinity,
                   varied.empty() ? all[i].wall + std::log(kMostWallRise) : kInfinity);
      priors_.back().wall = std::max(all[i].wall, shown) - origin_[i];
    }
    box_.lower[owners_[i]] = std::max(box_.lower[owners_[i]], whole.lower[i] - origin_[i]);
    box_.upper[owners_[i]] = std::min(box_.upper[owners_[i]], whole.upper[i] - origin_[i]);
  }
  box_ = {box_.lower.head(size()), box_.upper.head(size())};
  if (std::isinf(space.likelihood().link().class_noise)) return;
  for (const std::vector<Index>& own : may_be_tied(space)) {
    if (own.size() < 2 || static_cast<double>(own.size()) > most_untied ||
        owners_[kernel.slot(own[0])] < 0)
      continue;
    kin_.emplace_back();
    for (const Index position : own) {
      kin_.back().push_back(owners_[kernel.slot(position)]);
      priors_[kin_.back().back()].scale = kKinSpread;
    }
  }
}

Score Hyperprior::shared_part(const Vector& at) const {
  Score score{0, Vector::Zero(size()), Matrix::Zero(size(), size())};
  for (const Rows& kin : kin_) {
    const double ratio = square(kReachSpread / kKinSpread);
    const double widening = 1 + ratio * static_cast<double>(kin.size());
    const double pull = ratio / widening / square(kKinSpread), sum = take_rows(at, kin).sum();
    score.value += (pull * square(sum) - std::log(widening)) / 2;
    for (const int k : kin) {
      score.gradient[k] = pull * sum;
      for (const int other : kin) score.information(k, other) = -pull;
    }
  }
  return score;
}

bool Hyperprior::has_given() const {
  return std::any_of(priors_.begin(), priors_.end(),
                     [](const LogPrior& own) { return own.is_given; });
}

Vector Hyperprior::point(const Vector& coordinates) const {
  Vector result = origin_;
  for (Index i = 0; i < result.size(); ++i)
    result[i] += owners_[i] < 0 ? 0 : coordinates[owners_[i]];
  return result;
}

Vector Hyperprior::coordinates(const Vector& point) const {
  Vector sums = Vector::Zero(size()), counts = sums;
  for (Index i = 0; i < std::min(point.size(), origin_.size()); ++i) {
    if (owners_[i] < 0) continue;
    sums[owners_[i]] += point[i] - origin_[i];
    ++counts[owners_[i]];
  }
  return box_.clamp(sums.cwiseQuotient(counts.cwiseMax(1.0)));
}

Score Hyperprior::gathered(const Score& score) const {
  if (!score.usable()) return {};
  Score result{score.value, Vector::Zero(size()), Matrix::Zero(size(), size())};
  for (Index j = 0; j < origin_.size(); ++j) {
    if (owners_[j] < 0) continue;
    result.gradient[owners_[j]] += score.gradient[j];
    for (Index i = 0; i < origin_.size(); ++i) {
      if (owners_[i] >= 0) result.information(owners_[i], owners_[j]) += score.information(i, j);
    }
  }
  return result;
}

double Hyperprior::softness(Index k) const {
  return std::clamp((box_.upper[k] - box_.lower[k]) / 4, kLeastSoftness, kSoftness);
}

Vector Hyperprior::bounded(const Vector& free) const {
  Vector result = free;
  for (Index k = 0; k < size(); ++k) {
    const double soft = softness(k);
    result[k] += soft * (softplus((box_.lower[k] - free[k]) / soft) -
                         softplus((free[k] - box_.upper[k]) / soft));
  }
  return result;
}

double Hyperprior::log_density(const Vector& free) const {
  const Vector at = bounded(free);
  double sum = kin_.empty() ? 0 : shared_part(at).value;
  for (Index k = 0; k < size(); ++k) {
    sum += priors_[k].log_density(at[k]) - softplus((box_.lower[k] - free[k]) / softness(k)) -
           softplus((free[k] - box_.upper[k]) / softness(k));
  }
  return sum;
}

Score Hyperprior::posterior(const Vector& free, const Score& evidence) const {
  Score score = gathered(evidence);
  if (!score.usable()) return score;
  const Vector at = bounded(free);
  score.value += log_density(free);
  const Score shared = shared_part(at);
  score.gradient += shared.gradient;
  score.information += shared.information;
  for (Index k = 0; k < size(); ++k) {
    const double soft = softness(k);
    const double below = logistic((box_.lower[k] - free[k]) / soft);
    const double above = logistic((free[k] - box_.upper[k]) / soft);
    const double stretch = 1 - below - above, turn = (below - above) / soft;
    const double slope = stretch * (score.gradient[k] + priors_[k].slope(at[k]));
    score.information(k, k) += priors_[k].curvature(at[k]);
    score.information.row(k) *= stretch;
    score.information.col(k) *= stretch;
    score.information(k, k) +=
        (below * (1 - below) + above * (1 - above)) / square(soft) + std::abs(slope * turn);
    score.gradient[k] = slope + turn;
  }
  return score;
}

}  // namespace woodbury
