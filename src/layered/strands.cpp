#include "layered/strands.h"

#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The share of a periodic leaf's variance that the harmonics may leave out.
constexpr double kLeftOut = 1e-12;
// Beyond this many e-foldings nothing is left, and going on would give slow subnormal numbers.
constexpr double kForgotten = 100;
constexpr Index kRowsInTimelineTask = 8192;

// exp(c (cos x - 1)) has the variance 2 exp(-c) I_j(c) at harmonic j, and half that at 0 (Solin and
// Sarkka 2014). The Bessel functions' ratios come from their recurrence, which is stable downwards.
struct Harmonics {
  Vector variances;
  // Of their logs, by the log of the length scale.
  Vector slopes;
};

Harmonics harmonics_of(double lengthscale) {
  // The variances fall as a normal curve with variance c, or faster.
  constexpr double kSds = 12;
  constexpr Index kLeastTerms = 30;
  const double c = 1 / square(std::max(lengthscale, 1 / kMostStates));
  const Index count = kLeastTerms + static_cast<Index>(kSds * std::sqrt(c));
  Vector ratios = Vector::Zero(count + 1), variances(count), slopes(count);
  for (Index j = count - 1; j > 0; --j)
    ratios[j] = c / (2 * static_cast<double>(j) + c * ratios[j + 1]);
  for (Index j = 0; j < count; ++j) {
    variances[j] = j == 0 ? 1 : variances[j - 1] * ratios[j] * (j == 1 ? 2 : 1);
    slopes[j] = -2 * (static_cast<double>(j) + c * (ratios[j + 1] - 1));
  }
  variances /= variances.sum();
  Index kept = count;
  for (double left = 0; kept > 2 && (left += variances[kept - 1]) < kLeftOut;) --kept;
  return {variances.head(kept), slopes.head(kept)};
}

std::vector<Loading> loading_factors(const Kernel& kernel, const Product& product,
                                     const InputColumns& common, const ConstView& inputs) {
  std::vector<Loading> factors;
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    if (leaf.kind == LeafKind::kLinear) {
      factors.push_back({number, leaf.feature_count(), {}, 0, {}});
    } else if (leaf.kind == LeafKind::kPeriodic) {
      const Vector sds =
          harmonics_of(kernel.parameter(leaf.inputs[0].lengthscale)).variances.cwiseSqrt();
      factors.push_back({number, 2 * sds.size() - 1, sds, 0, {}});
    }
  }
  for (const Index column : group_columns(kernel, product)) {
    if (std::binary_search(common.begin(), common.end(), column)) continue;
    std::vector<double> levels = distinct_values(inputs.col(column));
    factors.push_back({kNoParameter, length(levels), {}, column, std::move(levels)});
  }
  return factors;
}

// Polynomials here are in powers of a, without the factorials.
Vector times_polynomial(const Vector& first, const Vector& second) {
  Vector result = Vector::Zero(first.size() + second.size() - 1);
  for (Index j = 0; j < second.size(); ++j) result.segment(j, first.size()) += second[j] * first;
  return result;
}

Vector with_factorials(const Vector& polynomial, Index size) {
  Vector result = Vector::Zero(size);
  double factorial = 1;
  for (Index j = 0; j < polynomial.size(); factorial *= static_cast<double>(++j))
    result[j] = factorial * polynomial[j];
  return result;
}

double matern_rate(const Kernel& kernel, const Leaf& leaf) {
  const LeafInput& input = leaf.inputs[0];
  return std::sqrt(static_cast<double>(2 * leaf.profile.matern_degree + 1)) /
         (kernel.parameter(input.lengthscale) * input.divisor);
}

// For a leaf whose own exponent is `share` times a: its polynomial, or its derivative's.
Vector matern_polynomial(Index degree, double share, bool is_changed) {
  constexpr double kValues[3][4] = {{1}, {1, 1}, {1, 1, 1.0 / 3}};
  constexpr double kChanges[3][4] = {{0, 1}, {0, 0, 1}, {0, 0, 1.0 / 3, 1.0 / 3}};
  Vector result(degree + (is_changed ? 2 : 1));
  for (Index j = 0; j < result.size(); ++j) {
    result[j] =
        (is_changed ? kChanges : kValues)[degree][j] * std::pow(share, static_cast<double>(j));
  }
  return result;
}

// The product's polynomial, with the length scale of its `changed`-th leaf differentiated.
Vector product_polynomial(const Kernel& kernel, const Product& product, double unit,
                          Index changed) {
  Vector result = Vector::Ones(1);
  for (Index k = 0; k < length(product.leaves); ++k) {
    const Leaf& leaf = kernel.leaves()[product.leaves[k]];
    result *= kernel.variance(leaf);
    if (leaf.profile.matern_degree < 0) continue;
    result =
        times_polynomial(result, matern_polynomial(leaf.profile.matern_degree,
                                                   matern_rate(kernel, leaf) / unit, k == changed));
  }
  return result;
}

// The matrix that acts as `own` on one factor of the loadings, and leaves the others.
Matrix on_factor(const Strand& strand, Index factor, const Matrix& own) {
  Index inner = 1;
  for (Index k = factor + 1; k < length(strand.factors); ++k) inner *= strand.factors[k].width;
  Matrix whole = Matrix::Zero(strand.width, strand.width);
  for (Index column = 0; column < strand.width; ++column) {
    const Index j = column / inner % own.cols();
    for (Index i = 0; i < own.rows(); ++i) whole(column + (i - j) * inner, column) = own(i, j);
  }
  return whole;
}

void add_changes(const Kernel& kernel, const Product& product, Strand& strand) {
  const auto add = [&](Index position, const Vector& polynomial, Index factor, const Matrix& own) {
    if (kernel.slot(position) == kNoParameter) return;
    strand.changes.push_back({kernel.slot(position),
                              with_factorials(polynomial, strand.powers() + 1),
                              own.size() > 0 ? on_factor(strand, factor, own) : own});
  };
  const Vector same = product_polynomial(kernel, product, strand.unit, -1);
  for (Index k = 0; k < length(product.leaves); ++k) {
    const Leaf& leaf = kernel.leaves()[product.leaves[k]];
    add(leaf.sd, 2 * same, 0, {});
    if (leaf.profile.matern_degree >= 0)
      add(leaf.inputs[0].lengthscale, product_polynomial(kernel, product, strand.unit, k), 0, {});
  }
  for (Index k = 0; k < length(strand.factors); ++k) {
    const Loading& factor = strand.factors[k];
    if (factor.leaf == kNoParameter) continue;
    const Leaf& leaf = kernel.leaves()[factor.leaf];
    for (Index j = 0; j < length(leaf.mixing); ++j) add(leaf.mixing[j], same, k, leaf.changes[j]);
    if (leaf.kind != LeafKind::kPeriodic) continue;
    const LeafInput& input = leaf.inputs[0];
    const Vector slopes = harmonics_of(kernel.parameter(input.lengthscale)).slopes;
    const double frequency = kTwoPi / (kernel.parameter(input.period) * strand.unit);
    Matrix scaling = Matrix::Zero(factor.width, factor.width), turning = scaling;
    for (Index j = 0; j < factor.width; ++j) scaling(j, j) = slopes[(j + 1) / 2];
    for (Index j = 1; j < slopes.size(); ++j)
      turning(2 * j, 2 * j - 1) = frequency * static_cast<double>(j);
    add(input.lengthscale, same, k, scaling);
    add(input.period, times_polynomial(same, Vector::Unit(2, 1)), k, turning - turning.transpose());
  }
}

// A factor's values at some points, and their derivatives as the points move: a column for each.
struct Jet {
  Matrix values, slopes;
};

Jet factor_jet(const Kernel& kernel, const Loading& factor, const ConstView& inputs,
               const Features& points, const ConstView& directions) {
  const bool moves = directions.size() > 0;
  Jet jet{Matrix::Zero(factor.width, inputs.rows()),
          Matrix::Zero(factor.width, moves ? inputs.rows() : 0)};
  if (factor.leaf == kNoParameter) {
    for (Index i = 0; i < inputs.rows(); ++i) {
      const auto first = factor.levels.begin();
      jet.values(std::lower_bound(first, factor.levels.end(), inputs(i, factor.column)) - first,
                 i) = 1;
    }
    return jet;
  }
  const Leaf& leaf = kernel.leaves()[factor.leaf];
  if (leaf.kind == LeafKind::kLinear) {
    jet.values = points.middleRows(leaf.first_feature, factor.width);
    for (Index k = 0; moves && k < factor.width; ++k)
      jet.slopes.row(k) = kernel.velocity(leaf, k, points.transpose(), directions);
    return jet;
  }
  const double frequency = kTwoPi / kernel.parameter(leaf.inputs[0].period);
  jet.values.row(0).setConstant(factor.harmonics[0]);
  for (Index i = 0; i < inputs.rows(); ++i) {
    const double cosine = points(leaf.first_feature, i), sine = points(leaf.first_feature + 1, i);
    double real = 1, imaginary = 0;
    for (Index j = 1; j < factor.harmonics.size(); ++j) {
      const double turned = real * cosine - imaginary * sine;
      imaginary = real * sine + imaginary * cosine;
      real = turned;
      jet.values(2 * j - 1, i) = factor.harmonics[j] * real;
      jet.values(2 * j, i) = factor.harmonics[j] * imaginary;
      if (!moves) continue;
      const double speed =
          static_cast<double>(j) * frequency * directions(i, leaf.inputs[0].column);
      jet.slopes(2 * j - 1, i) = -speed * jet.values(2 * j, i);
      jet.slopes(2 * j, i) = speed * jet.values(2 * j - 1, i);
    }
  }
  return jet;
}

// The Kronecker product of each column of one with that of the other.
Matrix column_products(const Matrix& outer, const Matrix& inner) {
  Matrix result(outer.rows() * inner.rows(), outer.cols());
  for (Index k = 0; k < outer.rows(); ++k) {
    result.middleRows(k * inner.rows(), inner.rows()) =
        inner.array().rowwise() * outer.row(k).array();
  }
  return result;
}

}  // namespace

Index time_column(const Kernel& kernel, const Product& product) {
  Index time = kNoParameter;
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    // A chain has no derivatives by a change's place or width.
    if (leaf.gate != 0 &&
        std::max(kernel.slot(leaf.shape), kernel.slot(leaf.inputs[0].lengthscale)) >= 0)
      return kNoStrand;
    if (leaf.kind == LeafKind::kLinear || leaf.is_group()) continue;
    if ((leaf.kind != LeafKind::kPeriodic && leaf.profile.matern_degree < 0) ||
        leaf.inputs.size() != 1 || leaf.inputs[0].is_level ||
        (time != kNoParameter && time != leaf.inputs[0].column)) {
      return kNoStrand;
    }
    time = leaf.inputs[0].column;
  }
  return time;
}

bool has_matern(const Kernel& kernel, const Product& product) {
  return std::any_of(product.leaves.begin(), product.leaves.end(),
                     [&](Index leaf) { return kernel.leaves()[leaf].profile.matern_degree >= 0; });
}

double count_states(const Kernel& kernel, const ConstView& inputs) {
  const InputColumns common = common_group_columns(kernel);
  double states = 0;
  for (const Product& product : kernel.products()) {
    auto own = static_cast<double>(product_polynomial(kernel, product, 1, -1).size());
    for (const Loading& factor : loading_factors(kernel, product, common, inputs))
      own *= static_cast<double>(factor.width);
    states += own;
  }
  return states;
}

InputColumns chain_order(const Kernel& kernel) {
  Index time = kNoParameter;
  for (const Product& product : kernel.products()) {
    const Index own = time_column(kernel, product);
    require(own != kNoStrand && (own == kNoParameter || time == kNoParameter || own == time),
            "a chain's products must all be on one time");
    time = std::max(time, own);
  }
  require(time != kNoParameter, "a chain must have a time");
  InputColumns columns = common_group_columns(kernel);
  columns.push_back(time);
  return columns;
}

Timeline::Timeline(const Kernel& kernel, const ConstMap& inputs, const ConstView& other)
    : kernel_(kernel), inputs_(inputs), time_(chain_order(kernel).back()) {
  require(inputs.cols() >= kernel.columns_needed(), "the inputs must have the kernel's columns");
  times_ = inputs.col(time_).data();
  const InputColumns groups = common_group_columns(kernel);
  for (const Product& product : kernel.products()) {
    Strand strand;
    for (const Index number : product.leaves) {
      const Leaf& leaf = kernel.leaves()[number];
      if (leaf.profile.matern_degree >= 0) strand.rate += matern_rate(kernel, leaf);
    }
    if (strand.rate > 0) strand.unit = strand.rate;
    const Vector polynomial = product_polynomial(kernel, product, strand.unit, -1);
    strand.polynomial = with_factorials(polynomial, polynomial.size());
    strand.factors = other.size() > 0
                         ? loading_factors(kernel, product, groups, stacked(inputs, other))
                         : loading_factors(kernel, product, groups, inputs);
    for (const Loading& factor : strand.factors) strand.width *= factor.width;
    strand.first_loading = std::exchange(loading_count_, loading_count_ + strand.width);
    strand.first_state = std::exchange(states_, states_ + strand.width * strand.powers());
    add_changes(kernel, product, strand);
    strands_.push_back(std::move(strand));
  }
  set_decays(groups);
  if (!is_plain()) loadings_ = loadings_at(inputs, Matrix());
}

Matrix Timeline::level_rows() const {
  Matrix rows = inputs_.topRows(1);
  for (const Strand& strand : strands_) {
    for (const Loading& factor : strand.factors) {
      if (factor.levels.empty()) continue;
      Matrix own = rows.topRows(1).replicate(factor.width, 1);
      own.col(factor.column) = ConstVectorMap(factor.levels.data(), factor.width);
      rows = stacked(rows, own);
    }
  }
  return rows;
}

void Timeline::set_decays(const InputColumns& groups) {
  is_even_ = groups.empty() && count() > 1;
  for (Index row = 2; is_even_ && row < count(); ++row) is_even_ = gap(row) == gap(1);
  decays_.resize(length(strands_), is_even_ ? 2 : count());
  parallel_blocks(decays_.cols(), kRowsInTimelineTask, [&](Index top, Index rows) {
    for (Index row = top; row < top + rows; ++row) {
      const bool goes_on = row > 0 && (groups.empty() || agree_in(inputs_, groups, row - 1, row));
      for (Index k = 0; k < decays_.rows(); ++k) {
        const double exponent = strands_[k].rate * gap(row);
        decays_(k, row) = goes_on && exponent < kForgotten ? std::exp(-exponent) : 0;
      }
    }
  });
}

Matrix Timeline::loadings_at(const ConstView& inputs, const ConstView& directions) const {
  const bool moves = directions.size() > 0;
  Matrix result(loading_count_, inputs.rows());
  parallel_blocks(inputs.rows(), kRowsInTimelineTask, [&](Index top, Index rows) {
    const Features points = kernel_.features(inputs.middleRows(top, rows));
    for (const Strand& strand : strands_) {
      Jet whole{Matrix::Ones(1, rows), Matrix::Zero(1, rows)};
      for (const Loading& factor : strand.factors) {
        const Jet own = factor_jet(kernel_, factor, inputs.middleRows(top, rows), points,
                                   directions.middleRows(moves ? top : 0, moves ? rows : 0));
        if (moves) {
          whole.slopes =
              column_products(whole.slopes, own.values) + column_products(whole.values, own.slopes);
        }
        whole.values = column_products(whole.values, own.values);
      }
      result.block(strand.first_loading, top, strand.width, rows) =
          moves ? whole.slopes : whole.values;
    }
  });
  return result;
}

}  // namespace woodbury
