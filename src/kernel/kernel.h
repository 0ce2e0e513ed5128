// A kernel is a weighted sum of products of leaves. A leaf maps some input columns to features,
// and is a profile of their scaled distance or their inner product. A periodic leaf is the RBF
// profile on the cosine and sine of the phase, whose squared distance is 4 sin^2(pi d / period).
#pragma once

#include <algorithm>
#include <functional>

#include "kernel/precision.h"
#include "kernel/table.h"
#include "support/record.h"

namespace woodbury {

enum class LeafKind { kStationary, kPeriodic, kLinear };

// Parameters are positions in the kernel's flat parameter vector, or this.
constexpr Index kNoParameter = -1;

struct LeafInput {
  Index column = 0;
  bool is_level = false;
  // Linear leaves use (x - centre) / divisor, and periodic ones count the phase from `centre`.
  double centre = 0;
  double divisor = 1;
  // Inputs that share a length scale or a period must be next to each other.
  Index lengthscale = kNoParameter;
  Index period = kNoParameter;
  // In a mixed leaf: a level whose indicator is used in place of the number, or -1 for a constant.
  int indicates = 0;

  // Of a value in its column, unless the leaf is periodic or a gate, and before any mixing.
  double feature(double value) const {
    if (indicates == 0) return (value - centre) / divisor;
    return indicates < 0 || value - centre == indicates ? 1 : 0;
  }
};

struct Leaf {
  LeafKind kind = LeafKind::kStationary;
  Profile profile = profile_named("rbf");
  std::vector<LeafInput> inputs;
  Index sd = kNoParameter;
  Index shape = kNoParameter;
  // The leaf's average value at the training rows when its sd is 1.
  double mean_square = 1;
  // A linear leaf may be mixed, so that its inputs' coefficients have any covariance. These are
  // their sds, and then exp(atanh()) of their partial correlations, a row after another.
  // A stationary leaf is mixed to rotate its axes, with its length scales in place of the sds.
  std::vector<Index> mixing;
  // Set by Kernel: that covariance's root, by which the features are mixed; and for each of those
  // parameters the N with dK = features' N features, or d r2 = differences' N differences.
  Matrix root;
  std::vector<Matrix> changes;
  // A linear leaf with a `gate` of 1 has one feature, which rises from 0 to 1 about a place on its
  // input, over the length scale or else at once. That place is centre + divisor * log(shape). With
  // -1 it falls. Its derivatives by the logs of the shape and of the length scale follow it.
  int gate = 0;
  ProfileTable table;
  // The covariances of a known profile's levels, or else their precision. With that, a `shape` is
  // the odds of the share of the variance that it has, and the rest is independent.
  Record known;
  std::shared_ptr<const SparsePrecision> precision;
  // Set by Kernel. A periodic input has two features, and its unwrapped phase after all of them.
  Index first_feature = 0;

  bool has_parameter(Index position) const {
    const auto measures = [&](const LeafInput& own) {
      return own.lengthscale == position || own.period == position;
    };
    return sd == position || shape == position ||
           std::count(mixing.begin(), mixing.end(), position) > 0 ||
           std::any_of(inputs.begin(), inputs.end(), measures);
  }
  bool is_group() const { return profile.source == Profile::Source::kGroups; }
  bool is_known() const { return profile.source == Profile::Source::kGivenMatrix; }
  bool is_rotated() const { return kind == LeafKind::kStationary && !mixing.empty(); }
  bool has_effects() const { return kind == LeafKind::kLinear && !mixing.empty(); }
  Index features_per_input() const { return kind == LeafKind::kPeriodic ? 2 : 1; }
  Index feature_count() const { return length(inputs) * features_per_input(); }
  Index feature(Index input) const { return first_feature + input * features_per_input(); }
  Index phase(Index input) const { return first_feature + feature_count() + input; }
};

struct Product {
  std::vector<Index> leaves;
  double weight = 1;
};

// A column for each point, so that gathering scattered points reads whole cache lines.
using Features = Matrix;

class Kernel {
 public:
  // Gradients are taken by the logarithms of the parameters for which `is_free` holds.
  Kernel(std::vector<Leaf> leaves, std::vector<Product> products, Vector parameters,
         const std::vector<bool>& is_free);

  // The same kernel, with the same features, but with new weights on its products.
  Kernel reweighted(const ConstVectorView& weights) const;

  // The same kernel with all its parameters replaced, and with the logarithms of its free ones.
  Kernel with_parameters(const Vector& parameters) const;
  Kernel with_free_logs(const ConstVectorView& logs) const;
  Vector free_logs(const Vector& parameters) const;
  std::vector<bool> free_flags() const;

  // The typical prior variance of each product.
  Vector product_variances() const;
  bool scales_product(Index position, const Product& product) const;

  // `inputs` has a row for each point.
  Features features(const ConstView& inputs) const;

  const std::vector<Leaf>& leaves() const { return leaves_; }
  const std::vector<Product>& products() const { return products_; }
  const Vector& parameters() const { return parameters_; }
  double parameter(Index position) const {
    return position == kNoParameter ? 1 : parameters_[position];
  }
  double variance(const Leaf& leaf) const { return parameter(leaf.sd) * parameter(leaf.sd); }
  // With what the leaf's mixing adds, for inputs of size 1.
  double total_variance(const Leaf& leaf) const {
    return variance(leaf) * (leaf.has_effects() ? leaf.root.squaredNorm() : 1);
  }
  // Of a leaf with a precision: the share that has it, and the rest.
  std::pair<double, double> graph_shares(const Leaf& leaf) const {
    if (leaf.shape == kNoParameter) return {1, 0};
    return {1 / (1 + 1 / parameter(leaf.shape)), 1 / (1 + parameter(leaf.shape))};
  }
  // A parameter's place in the gradient, or kNoParameter if it is held.
  Index slot(Index position) const {
    return position == kNoParameter ? kNoParameter : slots_[position];
  }
  Index free_count() const { return free_count_; }
  // Whether no leaf reads the column as a number.
  bool holds_levels(Index column) const;
  Index columns_needed() const { return columns_needed_; }
  Index feature_count() const { return length(scales_); }
  const std::vector<double>& scales() const { return scales_; }
  const std::vector<char>& is_level() const { return is_level_; }

  // Calls visit(column, slopes) with the derivatives of a leaf's k-th feature by each input column
  // that it reads, for points whose features are stored a row for each point.
  using SlopeVisitor = std::function<void(Index column, const Vector& slopes)>;
  void for_each_slope(const Leaf& leaf, Index k, const ConstView& points,
                      const SlopeVisitor& visit) const;
  // The feature's derivative as each point moves along its row of `directions`.
  Vector velocity(const Leaf& leaf, Index k, const ConstView& points,
                  const ConstView& directions) const;

 private:
  void lay_out(Leaf& leaf);
  void set_mixing(Leaf& leaf) const;
  void set_gate(const Leaf& leaf, double input, double* features) const;

  std::vector<Leaf> leaves_;
  std::vector<Product> products_;
  Vector parameters_;
  std::vector<Index> slots_;
  Index free_count_ = 0;
  Index columns_needed_ = 0;
  std::vector<double> scales_;
  std::vector<char> is_level_;
};

// From the `leaves`, `products`, `values` and `free` that R compiles a kernel to.
Kernel read_kernel(const Record& covariance);

}  // namespace woodbury
