#include "kernel/table.h"

#include <cstring>
#include <deque>
#include <mutex>

namespace woodbury {
namespace {

constexpr int kMantissaBits = 52;
constexpr Index kValuePowers = 6;
constexpr Index kShapePowers = 4;

// They give a Matern kernel to 1e-11, from 3e-11 length scales to where nothing is left of it.
constexpr int kMaternBits = 4;
constexpr int kMaternFirst = -70;
constexpr double kNothingLeft = 42;

// A Matern kernel is the mean of exp(-r2 / (2 s)), for s from a gamma distribution with the mean 1
// and the shape nu. The trapezoidal rule in log(s) gives it, and its derivatives, as sums.
struct MaternMixture {
  Eigen::ArrayXd rates, weights, by_log_shape;
};

MaternMixture matern_mixture(double nu) {
  const double step = std::min(0.3, 0.6 / std::sqrt(nu));
  const auto log_weight = [nu](double u) { return nu * (u - std::expm1(u)); };
  // Below this, a component is white noise at every distance in the table.
  const double shortest = std::log(std::ldexp(1.0, kMaternFirst) / (2 * kNothingLeft));
  double low = 0, high = 0;
  while (log_weight(low) - std::min(low, 0.0) > -kNothingLeft && low > shortest) low -= step;
  while (log_weight(high) > -kNothingLeft) high += step;
  const Eigen::ArrayXd logs =
      Eigen::ArrayXd::LinSpaced(1 + std::lround((high - low) / step), low, high);
  Eigen::ArrayXd scores = logs.unaryExpr(log_weight), weights = scores.exp();
  // The components that were left out fall off as a geometric series.
  if (low <= shortest) {
    weights[0] /= -std::expm1(-nu * step);
    scores[0] -= nu * step / std::expm1(nu * step);
  }
  weights /= weights.sum();
  return {(-logs).exp() / 2, weights, weights * (scores - (weights * scores).sum())};
}

// One less the profile with two derivatives by r2, and by the log shape with one.
Eigen::Array<double, 5, 1> matern_at(const MaternMixture& mixture, double r2) {
  constexpr double kSmall = 1e-4;
  Eigen::Array<double, 5, 1> sums = Eigen::Array<double, 5, 1>::Zero();
  for (Index j = 0; j < mixture.rates.size(); ++j) {
    const double rate = mixture.rates[j], x = r2 * rate;
    double lost = 1, kept = 0;
    if (x < kSmall) {
      lost = x * (1 - x * (0.5 - x * (1.0 / 6 - x / 24)));
      kept = 1 - lost;
    } else if (x < kNothingLeft) {
      lost = -std::expm1(-x);
      kept = 1 - lost;
    }
    sums[0] += mixture.weights[j] * lost;
    sums[1] += mixture.weights[j] * rate * kept;
    sums[2] -= mixture.weights[j] * rate * rate * kept;
    sums[3] += mixture.by_log_shape[j] * lost;
    sums[4] += mixture.by_log_shape[j] * rate * kept;
  }
  return sums;
}

ProfileTable make_matern_table(double nu) {
  const MaternMixture mixture = matern_mixture(nu);
  constexpr Index kInDoubling = Index{1} << kMaternBits;
  const double reach = kNothingLeft / mixture.rates.minCoeff();
  const Index count = kInDoubling * (std::ilogb(reach) + 1 - kMaternFirst);
  const auto edge = [](Index k) {
    return std::ldexp(1 + static_cast<double>(k % kInDoubling) / kInDoubling,
                      kMaternFirst + static_cast<int>(k / kInDoubling));
  };
  Matrix powers(kValuePowers + kShapePowers, count);
  auto left = matern_at(mixture, edge(0));
  for (Index k = 0; k < count; ++k) {
    const auto right = matern_at(mixture, edge(k + 1));
    const double width = edge(k + 1) - edge(k);
    // Hermite's polynomials, which match the derivatives at both ends.
    const double slope = width * left[1], bend = square(width) * left[2] / 2;
    const double rise = right[0] - left[0] - slope - bend;
    const double turn = width * right[1] - slope - 2 * bend;
    const double twist = square(width) * right[2] / 2 - bend;
    const double own_rise = right[3] - left[3] - width * left[4];
    const double own_turn = width * (right[4] - left[4]);
    powers.col(k) << left[0], slope, bend, 10 * rise - 4 * turn + twist,
        -15 * rise + 7 * turn - 2 * twist, 6 * rise - 3 * turn + twist, left[3], width * left[4],
        3 * own_rise - own_turn, own_turn - 2 * own_rise;
    left = right;
  }
  return ProfileTable(Record::list(
      {{"coefficients", std::move(powers)}, {"bits", kMaternBits}, {"first", kMaternFirst}}));
}

std::uint64_t bits_of(double value) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

double from_bits(std::uint64_t bits) {
  double value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace

ProfileTable::ProfileTable(const Record& table)
    : coefficients_(table["coefficients"]),
      bits_(static_cast<int>(table["bits"].count())),
      first_(static_cast<int>(table["first"].count())) {
  constexpr int kMostBits = 10;
  constexpr int kMostExponent = 500;
  const ConstMap powers = coefficients_.matrix();
  require(powers.rows() >= kValuePowers && powers.cols() > 0 && bits_ >= 0 && bits_ <= kMostBits &&
              std::abs(first_) + (powers.cols() >> bits_) < kMostExponent,
          "a kernel's table must be whole");
}

void ProfileTable::evaluate(const ProfileTask& task) const {
  const ConstMap powers = coefficients_.matrix();
  require(task.by_log_shape == nullptr || powers.rows() == kValuePowers + kShapePowers,
          "a kernel's table must have its shape");
  const int shift = kMantissaBits - bits_;
  const std::uint64_t origin = bits_of(std::ldexp(1.0, first_));
  const std::uint64_t last = origin + (static_cast<std::uint64_t>(powers.cols()) << shift) - 1;
  const std::uint64_t within = (std::uint64_t{1} << shift) - 1;
  const double unit = std::ldexp(1.0, -shift), segments = std::ldexp(1.0, bits_);
  for (Index i = 0; i < task.cells; ++i) {
    const double r2 = task.distances[i];
    const std::uint64_t bits = std::clamp(bits_of(r2), origin, last);
    const double* own =
        powers.data() + powers.rows() * static_cast<Index>((bits - origin) >> shift);
    const double t = unit * static_cast<double>(static_cast<std::int64_t>(bits & within)),
                 t2 = t * t;
    const double lost =
        own[0] + own[1] * t + t2 * (own[2] + own[3] * t + t2 * (own[4] + own[5] * t));
    task.value[i] = r2 == 0 ? task.variance : task.variance * (1 - lost);
    if (task.slope == nullptr) continue;
    // The power of two below r2 is a doubling's width. Beyond the table the profile is flat.
    const double pace =
        bits == last ? 0 : segments / from_bits(bits >> kMantissaBits << kMantissaBits);
    task.slope[i] =
        -task.variance * pace *
        (own[1] + 2 * own[2] * t + t2 * (3 * own[3] + 4 * own[4] * t + 5 * own[5] * t2));
    if (task.curvature != nullptr) {
      task.curvature[i] = -task.variance * square(pace) *
                          (2 * own[2] + 6 * own[3] * t + t2 * (12 * own[4] + 20 * own[5] * t));
    }
    if (task.by_log_shape != nullptr) {
      const double* by_shape = own + kValuePowers;
      task.by_log_shape[i] = r2 == 0 ? 0
                                     : -task.variance * (by_shape[0] + by_shape[1] * t +
                                                         t2 * (by_shape[2] + by_shape[3] * t));
    }
  }
}

ProfileTable matern_table(double smoothness) {
  constexpr std::size_t kKept = 80;
  // Beyond, it is the RBF kernel to rounding; below, it is white noise to several digits.
  const double nu = std::clamp(smoothness, 1e-8, 1e14);
  static std::mutex lock;
  static std::deque<std::pair<double, ProfileTable>> kept;
  {
    const std::lock_guard<std::mutex> held(lock);
    for (const auto& [own, table] : kept) {
      if (own == nu) return table;
    }
  }
  ProfileTable table = make_matern_table(nu);
  const std::lock_guard<std::mutex> held(lock);
  if (kept.size() == kKept) kept.pop_back();
  kept.emplace_front(nu, table);
  return table;
}

}  // namespace woodbury
