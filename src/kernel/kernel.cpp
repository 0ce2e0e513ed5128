#include "kernel/kernel.h"

#include <algorithm>
#include <cmath>

#include "support/parallel.h"

namespace woodbury {

Kernel::Kernel(std::vector<Leaf> leaves, std::vector<Product> products, Vector parameters,
               const std::vector<bool>& is_free)
    : leaves_(std::move(leaves)),
      products_(std::move(products)),
      parameters_(std::move(parameters)) {
  require(length(is_free) == parameters_.size(), "each kernel parameter must be free or held");
  require(parameters_.allFinite(), "kernel parameters must be finite");
  for (const bool free : is_free) slots_.push_back(free ? free_count_++ : kNoParameter);
  for (Leaf& leaf : leaves_) lay_out(leaf);
  for (const Product& product : products_) {
    require(!product.leaves.empty(), "a kernel product must have a factor");
    for (const Index leaf : product.leaves) {
      require(leaf >= 0 && leaf < length(leaves_), "a kernel product must refer to a leaf");
    }
  }
}

void Kernel::lay_out(Leaf& leaf) {
  const auto check = [this](Index position) {
    require(position >= kNoParameter && position < parameters_.size(),
            "a kernel must refer to its own parameters");
  };
  check(leaf.sd);
  check(leaf.shape);
  leaf.first_feature = feature_count();
  for (const LeafInput& input : leaf.inputs) {
    check(input.lengthscale);
    check(input.period);
    require(input.column >= 0, "a kernel must refer to input columns");
    columns_needed_ = std::max(columns_needed_, input.column + 1);
    scales_.insert(scales_.end(), leaf.features_per_input(),
                   leaf.is_rotated() || leaf.gate != 0 ? 1 : 1 / parameter(input.lengthscale));
    is_level_.resize(scales_.size(), static_cast<char>(input.is_level));
  }
  for (const Index position : leaf.mixing) check(position);
  if (!leaf.mixing.empty()) set_mixing(leaf);
  if (leaf.profile.source == Profile::Source::kMaternTable)
    leaf.table = matern_table(parameter(leaf.shape));
  require((leaf.gate == 0 && !leaf.is_known()) || leaf.inputs.size() == 1,
          "a change or a known covariance must have one input");
  if (leaf.kind == LeafKind::kPeriodic || leaf.gate != 0) {
    scales_.resize(scales_.size() + (leaf.gate != 0 ? 2 : leaf.inputs.size()), 0);
    is_level_.resize(scales_.size(), 0);
  }
}

Kernel Kernel::reweighted(const ConstVectorView& weights) const {
  require(weights.size() == length(products_), "each kernel product must have one weight");
  Kernel copy = *this;
  copy.products_.clear();
  for (Index p = 0; p < weights.size(); ++p) {
    if (weights[p] != 0) copy.products_.push_back({products_[p].leaves, weights[p]});
  }
  return copy;
}

std::vector<bool> Kernel::free_flags() const {
  std::vector<bool> flags;
  for (const Index slot : slots_) flags.push_back(slot != kNoParameter);
  return flags;
}

Kernel Kernel::with_parameters(const Vector& parameters) const {
  return {leaves_, products_, parameters, free_flags()};
}

Kernel Kernel::with_free_logs(const ConstVectorView& logs) const {
  require(logs.size() >= free_count_, "each free kernel parameter must have a value");
  Vector parameters = parameters_;
  for (Index k = 0; k < parameters.size(); ++k) {
    if (slots_[k] != kNoParameter) parameters[k] = std::exp(logs[slots_[k]]);
  }
  return with_parameters(parameters);
}

Vector Kernel::free_logs(const Vector& parameters) const {
  Vector logs(free_count_);
  for (Index k = 0; k < parameters.size(); ++k) {
    if (slots_[k] != kNoParameter) logs[slots_[k]] = std::log(parameters[k]);
  }
  return logs;
}

Vector Kernel::product_variances() const {
  Vector variances = Vector::Ones(length(products_));
  for (Index k = 0; k < variances.size(); ++k) {
    for (const Index leaf : products_[k].leaves) {
      variances[k] *= total_variance(leaves_[leaf]) * leaves_[leaf].mean_square;
    }
  }
  return variances;
}

bool Kernel::scales_product(Index position, const Product& product) const {
  return std::any_of(product.leaves.begin(), product.leaves.end(),
                     [&](Index leaf) { return leaves_[leaf].sd == position; });
}

bool Kernel::holds_levels(Index column) const {
  for (const Leaf& leaf : leaves_) {
    for (const LeafInput& input : leaf.inputs) {
      if (input.column == column && !input.is_level && input.indicates == 0) return false;
    }
  }
  return true;
}

void Kernel::set_gate(const Leaf& leaf, double input, double* features) const {
  // Further out, products of the feature would be subnormal, and slow.
  constexpr double kReach = 100;
  const LeafInput& own = leaf.inputs[0];
  const double past = input - own.divisor * std::log(parameter(leaf.shape));
  const double width = parameter(own.lengthscale), score = leaf.gate * past / width;
  if (own.lengthscale == kNoParameter || std::abs(score) > kReach) {
    features[0] = (past >= 0) == (leaf.gate > 0) ? 1 : 0;
    features[1] = features[2] = 0;
    return;
  }
  features[0] = 1 / (1 + std::exp(-score));
  const double slope = features[0] * (1 - features[0]);
  features[1] = -slope * leaf.gate * own.divisor / width;
  features[2] = -slope * score;
}

Features Kernel::features(const ConstView& inputs) const {
  require(inputs.cols() >= columns_needed_, "the inputs must have the kernel's columns");
  Features features(feature_count(), inputs.rows());
  parallel_blocks(inputs.rows(), 16384, [&](Index top, Index count) {
    for (const Leaf& leaf : leaves_) {
      for (Index k = 0; k < length(leaf.inputs); ++k) {
        const LeafInput& input = leaf.inputs[k];
        const double period = parameter(input.period);
        const Index feature = leaf.feature(k);
        if (leaf.gate == 0 && leaf.kind != LeafKind::kPeriodic) {
          features.row(feature).segment(top, count) =
              inputs.col(input.column).segment(top, count).unaryExpr([input](double value) {
                return input.feature(value);
              });
          continue;
        }
        for (Index i = top; i < top + count; ++i) {
          const double x = inputs(i, input.column) - input.centre;
          if (leaf.gate != 0) {
            set_gate(leaf, x, &features(feature, i));
            continue;
          }
          const double angle = kTwoPi * std::remainder(x, period) / period;
          features(feature, i) = std::cos(angle);
          features(feature + 1, i) = std::sin(angle);
          features(leaf.phase(k), i) = kTwoPi * x / period;
        }
      }
      // The root is lower triangular, so each feature needs only the later ones.
      auto own = features.block(leaf.first_feature, top, leaf.root.rows(), count);
      for (Index k = 0; k < own.rows(); ++k) {
        own.row(k) *= leaf.root(k, k);
        for (Index j = k + 1; j < own.rows(); ++j) own.row(k) += leaf.root(j, k) * own.row(j);
      }
    }
  });
  return features;
}

void Kernel::for_each_slope(const Leaf& leaf, Index k, const ConstView& points,
                            const SlopeVisitor& visit) const {
  if (leaf.kind == LeafKind::kPeriodic) {
    const LeafInput& source = leaf.inputs[k / 2];
    const double frequency = kTwoPi / parameter(source.period);
    const bool is_cosine = k % 2 == 0;
    visit(source.column, points.col(leaf.first_feature + k + (is_cosine ? 1 : -1)) *
                             (is_cosine ? -frequency : frequency));
    return;
  }
  if (leaf.gate != 0)
    return visit(leaf.inputs[0].column,
                 points.col(leaf.first_feature + 1) / -leaf.inputs[0].divisor);
  for (Index j = k; j < std::max(k + 1, leaf.root.rows()); ++j) {
    const LeafInput& source = leaf.inputs[j];
    if (source.is_level || source.indicates != 0) continue;
    const double weight = leaf.mixing.empty() ? 1 : leaf.root(j, k);
    visit(source.column, Vector::Constant(points.rows(), weight / source.divisor));
  }
}

Vector Kernel::velocity(const Leaf& leaf, Index k, const ConstView& points,
                        const ConstView& directions) const {
  require(directions.rows() == points.rows() && directions.cols() >= columns_needed_,
          "each point must have one direction");
  Vector sum = Vector::Zero(points.rows());
  for_each_slope(leaf, k, points, [&](Index column, const Vector& slopes) {
    sum += slopes.cwiseProduct(directions.col(column));
  });
  return sum;
}

}  // namespace woodbury
