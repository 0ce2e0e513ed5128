// The typical sizes and the bounds of a kernel's parameters. All come from the data, so that a fit
// follows its units.
#pragma once

#include "kernel/kernel.h"
#include "support/range.h"

namespace woodbury {

// All are 0 for a constant column.
struct ColumnScale {
  // An SD that outliers do not inflate.
  double sd = 0;
  // A small distance between distinct values.
  double gap = 0;
  double range = 0;
  double least_gap = 0;
  // A column that only linear and group terms read adds no dimension to the inputs.
  bool is_measured = false;
};

ColumnScale number_scale(const ConstVectorView& column);

enum class Role {
  kSd,
  // A length scale in its columns' units.
  kDistance,
  kPeriod,
  // Has no units.
  kShape,
  kCorrelation,
  // Where a change is, and how wide.
  kPlace,
  kWidth,
  // Measures only constant columns.
  kIdle
};

struct ParameterScale {
  Role role = Role::kShape;
  Index leaf = 0;
  // The first column that it measures.
  Index column = 0;
  Range typical{};
};

struct Scales {
  std::vector<ColumnScale> columns;
  std::vector<ParameterScale> parameters;

  Index varying_columns() const;
  // The leaves that have a distance, in order.
  std::vector<Index> distance_leaves() const;
};

// Whether the product is more than linear and group effects.
bool has_curve(const Kernel& kernel, const Product& product);

// An sd gets no range here, as that depends on the response.
Scales measure_scales(const Kernel& kernel, const ConstView& inputs);

// `parameters` with the free sds set to give each product the prior SD in `sizes`, as far as the
// held ones allow.
Vector with_sds_for(const Kernel& kernel, Vector parameters, const Vector& sizes);

}  // namespace woodbury
