// Learning a linear model's noise and prior SDs, with no further pass over its rows.
#pragma once

#include <functional>
#include <optional>

#include "linear/evidence.h"
#include "support/range.h"

namespace woodbury {

// The problem in no more rows than columns, and the sum of squares that those rows leave out.
struct Shortened {
  Matrix columns;
  Vector response;
  double leftover;
  // Columns with the same owner share a relevance.
  std::vector<Index> owners;
};

// The evidence's parts at ratios of the prior's variance to the noise's.
struct EvidenceCurve {
  std::function<EvidenceParts(const Vector& ratios)> parts;
  // Of the coordinates' cross-products.
  double trace;
};

// From the rows' products with each other. One reduction makes each ratio cost O(rows).
EvidenceCurve curve_of_products(Matrix products, Vector response, double leftover);
EvidenceCurve curve_of(const Shortened& problem);

// Columns of such different sizes that products of rows would lose the small ones.
bool is_graded(const ConstVectorView& sizes);

struct NoiseProblem {
  Given given;
  // The response's SD, times the root of a typical precision.
  double size;
  double freedom;
  // Through a link, in units of the prior's SD (see LinkScale): its wall, its usual size, and the
  // size at which a class starts to hide how wide the function is (see Evidence::discount_width).
  double wall = kInfinity;
  double usual = kNaN;
  double class_noise = kInfinity;
  // Iterated sites hold only near the prior that they were made under, which is this.
  double last_sd = kNaN;
};

// What the search for a normal prior's SD saw.
struct RatioScan {
  EvidenceCurve curve;
  Given prior;
  Range prior_range;
  // The ratio at which signal and noise have the same variance.
  double unit;
  Vector log_ratios;
  EvidenceParts parts;
};

struct LinearScales {
  // Infinite for a flat prior.
  double prior_sd;
  double noise_sd;
  Range noise_range;
  // Of the logarithms.
  double prior_error = kNaN;
  double noise_error = kNaN;
  // A prior SD for each column, where each has its own.
  Vector relevances;
  bool converged = true;
  std::optional<RatioScan> scan{};
};

// Only a `saturated` model, which can fit every row, can do without noise.
LinearScales learn_normal(const EvidenceCurve& curve, const Given& prior, const NoiseProblem& noise,
                          bool saturated);
LinearScales learn_flat(double residual_squares, const NoiseProblem& noise);
LinearScales learn_relevances(const Shortened& shortened, const NoiseProblem& noise);

}  // namespace woodbury
