#include "inference/scales.h"

#include <map>

#include "inference/periods.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Beyond these, a shape has reached its limiting form.
constexpr Range kShapeRange{1, 1e-2, 1e4};
// Of exp(atanh(correlation)): within 2e-8 of -1 and of 1.
constexpr Range kCorrelationRange{1, 1e-4, 1e4};
// Of the odds of a graph's spatial share.
constexpr Range kShareRange{1, 1e-4, 1e4};
// At this many ranges a column changes the kernel by 1e-8, and no longer matters.
constexpr double kLongestRanges = 1e4;
// Far below the spacing of the data, a kernel is only another name for noise.
constexpr double kShortestGaps = 0.2;
// A start may be a fifth of the typical length scale, so the bound leaves room below that.
constexpr double kRoomBelow = 10;
// A Matern kernel is nearly white noise below these, and nearly the RBF kernel above.
constexpr Range kSmoothnessRange{1.5, 0.1, 25};
// R puts a change's input between the logarithms 0 and 10.
constexpr double kPlaces = 10;
// A change starts wide enough to feel the rows far from it, and may narrow to a step between two.
constexpr double kWidthsInRange = 50;
constexpr double kWidthsInGap = 10;
constexpr Index kCellsInTask = 1 << 13;

// Two different levels are 1 apart, so this is the SD that gives the same mean squared distance.
ColumnScale level_scale(const ConstVectorView& codes) {
  std::map<double, double> counts;
  for (Index i = 0; i < codes.size(); ++i) ++counts[codes[i]];
  if (counts.size() < 2) return {};
  double alike = 0;
  for (const auto& level : counts)
    alike += square(level.second / static_cast<double>(codes.size()));
  return {std::sqrt((1 - alike) / 2), 1, 1};
}

void scale_measure(const Leaf& leaf, Index LeafInput::*member, Index position, Scales& scales) {
  double squares = 0, gap = kInfinity, least_gap = kInfinity, range = 0, own = 0, all = 0;
  for (const LeafInput& input : leaf.inputs) {
    const ColumnScale& column = scales.columns[input.column];
    if (column.range == 0) continue;
    ++all;
    if (input.*member != position) continue;
    ++own;
    squares += square(column.sd);
    gap = std::min(gap, column.gap);
    least_gap = std::min(least_gap, column.least_gap);
    range = std::max(range, column.range);
  }
  ParameterScale& scale = scales.parameters[position];
  if (own == 0) {
    scale.role = Role::kIdle;
  } else if (member == &LeafInput::period) {
    scale.role = Role::kPeriod;
    scale.typical = period_range(least_gap, gap, range);
  } else if (leaf.gate != 0) {
    scale.role = Role::kWidth;
    scale.typical = {range / kWidthsInRange, std::min(gap / kWidthsInGap, range / kWidthsInRange),
                     range / kPlaces};
  } else if (leaf.kind != LeafKind::kPeriodic) {
    scale.role = Role::kDistance;
    // Distances add up over columns, so more columns need longer scales to stay correlated.
    const double typical = std::sqrt(squares / own * all);
    scale.typical = {typical, std::min(kShortestGaps * gap, typical / kRoomBelow),
                     kLongestRanges * range};
  }
}

}  // namespace

// The gap is the lower quartile of the gaps, and the SD is at most the width of the middle 80%.
ColumnScale number_scale(const ConstVectorView& column) {
  const Index count = column.size();
  const bool is_sorted = std::is_sorted(column.data(), column.data() + count);
  const Vector sorted = is_sorted ? Vector() : take_rows(column, order_by(column));
  const ConstVectorMap x(is_sorted ? column.data() : sorted.data(), count);
  const double range = x[count - 1] - x[0];
  if (range <= kRounding * std::abs(x[0])) return {};
  std::vector<double> gaps;
  gaps.reserve(count);
  for (Index i = 1; i < count; ++i) {
    if (x[i] > x[i - 1]) gaps.push_back(x[i] - x[i - 1]);
  }
  const auto quartile = gaps.begin() + block_count(length(gaps), 4) - 1;
  std::nth_element(gaps.begin(), quartile, gaps.end());
  const Index tenth = block_count(count, 10);
  const double middle = x[count - tenth] - x[tenth - 1];
  const auto shares = (x.array() - x[0]) / range;
  const double sd = range * std::sqrt((shares - shares.mean()).square().mean());
  return {middle > 0 ? std::min(sd, middle) : sd, *quartile, range,
          *std::min_element(gaps.begin(), gaps.end())};
}

Index Scales::varying_columns() const {
  const auto varies = [](const ColumnScale& column) {
    return column.range > 0 && column.is_measured;
  };
  return std::max<Index>(1, std::count_if(columns.begin(), columns.end(), varies));
}

std::vector<Index> Scales::distance_leaves() const {
  std::vector<Index> leaves;
  for (const ParameterScale& scale : parameters) {
    if (scale.role == Role::kDistance && (leaves.empty() || leaves.back() != scale.leaf)) {
      leaves.push_back(scale.leaf);
    }
  }
  return leaves;
}

bool has_curve(const Kernel& kernel, const Product& product) {
  return std::any_of(product.leaves.begin(), product.leaves.end(), [&](Index leaf) {
    return kernel.leaves()[leaf].kind != LeafKind::kLinear && !kernel.leaves()[leaf].is_group();
  });
}

Scales measure_scales(const Kernel& kernel, const ConstView& inputs) {
  Scales scales{
      std::vector<ColumnScale>(inputs.cols()),
      std::vector<ParameterScale>(kernel.parameters().size(), {Role::kShape, 0, 0, kShapeRange})};
  require(inputs.cols() >= kernel.columns_needed(), "the inputs must have the kernel's columns");
  parallel_blocks(inputs.cols(), 1 + kCellsInTask / inputs.rows(), [&](Index first, Index count) {
    for (Index j = first; j < first + count; ++j) {
      scales.columns[j] =
          kernel.holds_levels(j) ? level_scale(inputs.col(j)) : number_scale(inputs.col(j));
    }
  });
  for (const Product& product : kernel.products()) {
    if (!has_curve(kernel, product)) continue;
    for (const Index leaf : product.leaves) {
      for (const LeafInput& input : kernel.leaves()[leaf].inputs)
        scales.columns[input.column].is_measured |= !kernel.leaves()[leaf].has_effects();
    }
  }
  for (Index number = 0; number < length(kernel.leaves()); ++number) {
    const Leaf& leaf = kernel.leaves()[number];
    if (leaf.sd != kNoParameter) scales.parameters[leaf.sd].role = Role::kSd;
    if (leaf.profile.source == Profile::Source::kMaternTable)
      scales.parameters[leaf.shape].typical = kSmoothnessRange;
    if (leaf.precision && leaf.shape != kNoParameter)
      scales.parameters[leaf.shape].typical = kShareRange;
    if (leaf.gate != 0)
      scales.parameters[leaf.shape] = {Role::kPlace,
                                       number,
                                       leaf.inputs[0].column,
                                       {std::exp(kPlaces / 2), 1, std::exp(kPlaces)}};
    for (Index k = leaf.is_rotated() ? length(leaf.inputs) : 0; k < length(leaf.mixing); ++k) {
      ParameterScale& scale = scales.parameters[leaf.mixing[k]];
      scale.role = k < length(leaf.inputs) ? Role::kSd : Role::kCorrelation;
      scale.typical = kCorrelationRange;
    }
    for (const auto member : {&LeafInput::lengthscale, &LeafInput::period}) {
      Index last = kNoParameter;
      for (const LeafInput& input : leaf.inputs) {
        if (input.*member == last) continue;
        last = input.*member;
        scales.parameters[last].leaf = number;
        scales.parameters[last].column = input.column;
        scale_measure(leaf, member, last, scales);
      }
    }
  }
  return scales;
}

Vector with_sds_for(const Kernel& kernel, Vector parameters, const Vector& sizes) {
  std::vector<Index> open;
  for (const Leaf& leaf : kernel.leaves()) {
    if (kernel.slot(leaf.sd) != kNoParameter) open.push_back(leaf.sd);
  }
  for (const Index position : open) parameters[position] = 1;
  for (Index k = 0; k < sizes.size(); ++k) {
    for (const Index number : kernel.products()[k].leaves) {
      const Leaf& leaf = kernel.leaves()[number];
      for (Index j = 0; leaf.has_effects() && j < leaf.root.rows(); ++j) {
        if (kernel.slot(leaf.mixing[j]) != kNoParameter)
          parameters[leaf.mixing[j]] =
              sizes[k] / std::sqrt(static_cast<double>(leaf.root.rows()) * leaf.mean_square);
      }
    }
  }
  for (const Index position : open) {
    const Vector variances = kernel.with_parameters(parameters).product_variances();
    double logs = 0, count = 0;
    for (Index k = 0; k < variances.size(); ++k) {
      if (!kernel.scales_product(position, kernel.products()[k])) continue;
      logs += std::log(sizes[k] / std::sqrt(variances[k]));
      ++count;
    }
    parameters[position] = std::exp(logs / count);
  }
  return parameters;
}

}  // namespace woodbury
