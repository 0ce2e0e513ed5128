#include "inference/space.h"

#include "linalg/product.h"
#include "linear/basis.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A length scale so long that its column has no effect. R reports it as infinite.
constexpr double kIgnoredLengthscale = 1e200;
// An sd's bounds beside its typical value. At the lower one a term is at the noise's floor. The
// upper one is reached by a smooth kernel that stands in for a polynomial.
constexpr double kLeastSd = 1e-5;
constexpr double kMostSd = 1e4;
// Whatever the sites' precision, the bound leaves room for the response's own size.
constexpr double kAmpleSd = 3;
// A kernel that multiplies a periodic one lets the cycle drift, which it does slowly.
constexpr double kDriftReach = 3;
// Ties in the response are broken by this many inputs; rows equal in all of them are near enough.
constexpr Index kTieBreakers = 5;

// The columns that the rows tell apart from those before them, at most one for two rows.
Rows identified(const Matrix& columns) {
  // Of a column's sum of squares. Less would leave its coefficient to rounding.
  constexpr double kLeastOwnShare = 1e-10;
  Matrix left = outer_square(transposed(columns));
  const Vector squares = left.diagonal();
  Rows kept;
  for (Index j = 0; j < columns.cols() && length(kept) < columns.rows() / 2; ++j) {
    if (!(left(j, j) > kLeastOwnShare * squares[j])) continue;
    kept.push_back(static_cast<int>(j));
    const Vector own = left.col(j) / std::sqrt(left(j, j));
    add_product(left, plain(own), transposed(own), -1);
  }
  return kept;
}

bool same_columns(const Leaf& first, const Leaf& second) {
  return std::equal(first.inputs.begin(), first.inputs.end(), second.inputs.begin(),
                    second.inputs.end(),
                    [](const LeafInput& a, const LeafInput& b) { return a.column == b.column; });
}

bool modulates_cycle(const Kernel& kernel, Index leaf) {
  const auto is_periodic = [&](Index other) {
    return kernel.leaves()[other].kind == LeafKind::kPeriodic;
  };
  return std::any_of(kernel.products().begin(), kernel.products().end(),
                     [&](const Product& product) {
                       const std::vector<Index>& own = product.leaves;
                       return std::count(own.begin(), own.end(), leaf) > 0 &&
                              std::any_of(own.begin(), own.end(), is_periodic);
                     });
}

}  // namespace

Sample make_sample(ProcessRows rows, Outcomes outcomes, const Likelihood& likelihood) {
  Vector working = likelihood.first_sites(outcomes, {}, 0).response;
  if (!outcomes.pools.empty()) {
    Vector sums = Vector::Zero(rows.count()), counts = sums;
    for (Index i = 0; i < working.size(); ++i) {
      sums[outcomes.pools[i]] += working[i];
      ++counts[outcomes.pools[i]];
    }
    working = sums.cwiseQuotient(counts);
  }
  require(rows.count() == working.size(), "the inputs and the response must have the same rows");
  working -= rows.baseline;
  return {std::make_shared<const ProcessRows>(std::move(rows)), std::move(outcomes),
          std::move(working)};
}

Rows Sample::representative(Index size) const {
  if (ranked.empty()) {
    const Matrix& inputs = rows->inputs;
    const auto comes_first = [&](int a, int b) {
      for (Index j = 0; j < std::min(inputs.cols(), kTieBreakers); ++j) {
        if (inputs(a, j) != inputs(b, j)) return inputs(a, j) < inputs(b, j);
      }
      return false;
    };
    ranked = order_by(working);
    for (auto first = ranked.begin(); first != ranked.end();) {
      const auto last = std::find_if(first + 1, ranked.end(),
                                     [&](int row) { return working[row] != working[*first]; });
      if (last - first > 1) std::stable_sort(first, last, comes_first);
      first = last;
    }
  }
  return evenly_spaced(ranked, size);
}

SharedRows Sample::identified_by(const Rows& picked) const {
  if (rows->flat_columns.cols() < 2) return rows;
  const Rows kept = identified(take_rows(rows->flat_columns, picked));
  return std::make_shared<const ProcessRows>(ProcessRows{
      rows->inputs, take_rows(rows->flat_columns.transpose(), kept).transpose(), rows->baseline});
}

Sample Sample::subset(const Rows& picked) const {
  Sample part{std::make_shared<const ProcessRows>(ProcessRows{take_rows(rows->inputs, picked),
                                                              take_rows(rows->flat_columns, picked),
                                                              take_rows(rows->baseline, picked)}),
              outcomes.subset(picked), take_rows(working, picked)};
  part.rows = part.identified_by(first_rows(part.count()));
  return part;
}

Rows Sample::scrambled_order() const {
  const Rows all = representative(count());
  Rows order = order_by(scramble_rows(Vector::LinSpaced(count(), 1, static_cast<double>(count()))));
  for (int& row : order) row = all[row];
  return order;
}

Space::Space(const Kernel& kernel, std::vector<Given> given, Likelihood& likelihood,
             const Sample& sample, double size)
    : kernel_(kernel),
      likelihood_(likelihood),
      scales_(measure_scales(kernel, sample.rows->inputs)),
      size_(size),
      given_(std::move(given)) {
  Vector values =
      with_sds_for(kernel, kernel.parameters(), Vector::Constant(length(kernel.products()), size));
  // The columns that have a normal prior start as one more product.
  double squares = 0;
  for (const ShrunkColumn& own : sample.rows->shrunk) squares += own.mean_square;
  for (const ShrunkColumn& own : sample.rows->shrunk) {
    scales_.parameters[own.position].role = Role::kSd;
    values[own.position] = size / std::sqrt(squares > 0 ? squares : 1);
  }
  const double most_sd =
      std::clamp(likelihood.largest_sd(sample.outcomes) / size, kAmpleSd, kMostSd);
  std::vector<bool> free = kernel.free_flags();
  Vector lower(values.size());
  Vector upper(values.size());
  for (Index k = 0; k < values.size(); ++k) {
    ParameterScale& scale = scales_.parameters[k];
    if (scale.role == Role::kSd)
      scale.typical = {values[k], kLeastSd * values[k], most_sd * values[k]};
    ranges_.push_back(search_range(given_[k], scale.typical));
    const bool ignored = free[k] && scale.role == Role::kIdle;
    values[k] = ignored ? kIgnoredLengthscale : ranges_[k].start;
    free[k] = free[k] && !ignored;
    lower[k] = ranges_[k].lower;
    upper[k] = ranges_[k].upper;
  }
  kernel_ = Kernel(kernel.leaves(), kernel.products(), values, free);

  // The rows of a pool may differ far more than the pools do.
  const Vector working = sample.outcomes.pools.empty()
                             ? sample.working
                             : likelihood.first_sites(sample.outcomes, {}, 0).response -
                                   take_rows(sample.rows->baseline, sample.outcomes.pools);
  const double sd = std::sqrt(
      ((working.array() - working[0]) - (working.array() - working[0]).mean()).square().mean());
  response_scale_ = scale_of(sample.outcomes, size, response_size(sd, size));
  const Box own = likelihood.limits(response_scale_);
  box_ = {join(kernel_.free_logs(lower), own.lower), join(kernel_.free_logs(upper), own.upper)};
}

std::vector<Index> Space::free_with(Role role) const {
  std::vector<Index> positions;
  for (Index k = 0; k < length(scales_.parameters); ++k) {
    if (scales_.parameters[k].role == role && kernel_.slot(k) != kNoParameter)
      positions.push_back(k);
  }
  return positions;
}

// Like kernels in a sum go from long to short in formula order, so that a term named "trend" stays
// the trend.
Vector Space::start(const Recipe& recipe) const {
  if (start_.size() > 0) return start_;
  const std::vector<Leaf>& leaves = kernel_.leaves();
  Vector ranks = Vector::Zero(length(leaves));
  Vector reaches = Vector::Constant(length(leaves), kDriftReach);
  std::vector<Index> earlier;
  for (const Index leaf : scales_.distance_leaves()) {
    if (modulates_cycle(kernel_, leaf)) {
      ranks[leaf] = 1;
      continue;
    }
    for (const Index other : earlier)
      ranks[leaf] += same_columns(leaves[leaf], leaves[other]) ? 1 : 0;
    reaches[leaf] = recipe.reach * std::pow(recipe.shortening, ranks[leaf]);
    earlier.push_back(leaf);
  }
  for (const Index leaf : earlier) {
    const auto is_like = [&](Index other) { return same_columns(leaves[leaf], leaves[other]); };
    const auto steps =
        static_cast<double>(std::count_if(earlier.begin(), earlier.end(), is_like) - 1);
    reaches[leaf] *= std::pow(recipe.finest, steps > 0 ? ranks[leaf] / steps : 1);
  }
  Vector sizes(length(kernel_.products()));
  for (Index k = 0; k < sizes.size(); ++k) {
    sizes[k] = size_ * std::pow(recipe.weakening,
                                take_rows(ranks, kernel_.products()[k].leaves).maxCoeff());
  }
  Vector values = with_sds_for(kernel_, kernel_.parameters(), sizes);
  for (Index k = 0; k < values.size(); ++k) {
    const ParameterScale& scale = scales_.parameters[k];
    if (scale.role != Role::kSd) {
      values[k] = scale.typical.start * (scale.role == Role::kDistance ? reaches[scale.leaf] : 1);
    }
    values[k] = given_or(given_[k].start, values[k]);
  }
  return box_.clamp(join(kernel_.free_logs(values), likelihood_.start(recipe.noise_share)));
}

Vector Space::with_periods_of(Vector at, const Vector& known) const {
  for (const Role role : {Role::kPeriod, Role::kPlace}) {
    for (const Index position : free_with(role))
      at[kernel_.slot(position)] = known[kernel_.slot(position)];
  }
  return at;
}

}  // namespace woodbury
