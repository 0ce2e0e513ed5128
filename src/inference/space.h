// The space that a Gaussian process's hyperparameters are searched in, and the rows they are
// judged on.
#pragma once

#include <optional>

#include "inference/evidence.h"
#include "inference/scales.h"
#include "solver/kernel_solver.h"

namespace woodbury {

// For the slots of periods and of changes, logarithms to start from, the likeliest first.
using Candidates = std::vector<std::pair<Index, std::vector<double>>>;

// Its rows are the solver's, each of which may pool several outcomes.
struct Sample {
  SharedRows rows;
  Outcomes outcomes;
  // The first sites' response less the baseline, which starts and subsets are chosen by.
  Vector working;
  // The rows in its order, and what it suggests, once asked for. Only the calling thread may ask.
  mutable Rows ranked{};
  mutable std::optional<Candidates> candidates{};

  Index count() const { return rows->count(); }
  // Rows spaced evenly over the response's ranks, so that the choice does not depend on row order.
  Rows representative(Index size) const;
  // A subset may lack a rare level, so it keeps only the flat columns that it identifies.
  Sample subset(const Rows& picked) const;
  SharedRows identified_by(const Rows& picked) const;
  // Nearly as good as the maximin order, and free.
  Rows scrambled_order() const;
};

Sample make_sample(ProcessRows rows, Outcomes outcomes, const Likelihood& likelihood);

// How a start departs from the typical values.
struct Recipe {
  // A factor on the length scales.
  double reach;
  // The ratios of successive like terms of a sum: of their length scales, and of their sds.
  double shortening;
  double weakening;
  // The share of the response's SD that is given to noise.
  double noise_share;
  // A further factor on the last of like terms, which the others have in part, and the first not at
  // all unless it is alone.
  double finest = 1;
};

// The data's own scale, with the noise that explains a tenth of the variance.
constexpr Recipe kPlainRecipe{1, 1, 1, 0.3};

// Groups seldom explain most of the variance, so beside them the noise starts with half of it.
constexpr Recipe kEvenRecipe{1, 1, 1, 0.7};

// A point holds the logarithms of the kernel's free parameters, and then the likelihood's.
class Space {
 public:
  // `given` has the user's settings for each kernel parameter, and `size` is the response's.
  Space(const Kernel& kernel, std::vector<Given> given, Likelihood& likelihood,
        const Sample& sample, double size);

  const Kernel& kernel() const { return kernel_; }
  Kernel kernel_at(const Vector& at) const { return kernel_.with_free_logs(at); }
  Vector likelihood_part(const Vector& at) const {
    return at.tail(at.size() - kernel_.free_count());
  }
  const Likelihood& likelihood() const { return likelihood_; }
  const Scales& scales() const { return scales_; }
  // What the likelihood's limits were set by.
  const ResponseScale& response_scale() const { return response_scale_; }
  const Box& box() const { return box_; }
  const std::vector<Range>& ranges() const { return ranges_; }
  // The positions of the free parameters that have a role.
  std::vector<Index> free_with(Role role) const;
  const Given& given(Index position) const { return given_[position]; }

  Vector start(const Recipe& recipe) const;
  // Makes that the start, whatever the recipe.
  void start_at(const Vector& at) { start_ = at.head(box_.size()); }
  // `at` with the periods and changes that `known` has.
  Vector with_periods_of(Vector at, const Vector& known) const;

 private:
  Kernel kernel_;
  const Likelihood& likelihood_;
  Scales scales_;
  double size_;
  std::vector<Given> given_;
  std::vector<Range> ranges_;
  ResponseScale response_scale_{};
  Box box_;
  Vector start_;
};

}  // namespace woodbury
