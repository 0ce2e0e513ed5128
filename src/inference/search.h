// Finding a kernel's parameters with few full-size passes: many starts on a small subset, where a
// pass is nearly free, and then the best few on more rows.
#pragma once

#include <optional>

#include "inference/space.h"
#include "optimise/smoothed.h"
#include "solver/neighbours.h"

namespace woodbury {

using SolverMaker = std::function<std::unique_ptr<Solver>(const Kernel& kernel, SharedRows rows)>;

// For a stage that only gives the next its start: half a log unit is one standard error away.
constexpr Effort kRoughEffort{0.5, 30};

class Search {
 public:
  // If `settled` there is nothing to learn, and each stage returns its start.
  Search(const Space& space, const Sample& sample, bool settled)
      : space_(space), sample_(sample), settled_(settled) {}

  const Space& space() const { return space_; }
  const Sample& sample() const { return sample_; }
  bool settled() const { return settled_; }

  // A start for an exact solver, from subsets that double in size.
  Vector grown_start(const SolverMaker& make) const;
  // A start for an approximation, from a few thousand terms of Vecchia's likelihood.
  Vector local_start() const;
  Maximum climb(std::shared_ptr<Solver> solver, const Sample& sample, const Vector& start,
                const Effort& effort) const;
  // The last stage, which also learns the likelihood's smoothed coefficients. By default its
  // tolerance grows with the rows.
  SmoothedMaximum finish(std::shared_ptr<Solver> solver, const Sample& sample, const Vector& start,
                         double tolerance = kNaN) const;

  // Neighbours under the kernel at `at`, for at most `terms` rows.
  std::shared_ptr<const Conditioning> neighbours_at(const Vector& at, Index neighbours, Index terms,
                                                    Rows order) const;
  std::unique_ptr<Solver> vecchia_on(std::shared_ptr<const Conditioning> sets) const;

 private:
  Index pilot_size() const;
  std::vector<Maximum> climb_all(const SolverMaker& make, Index size,
                                 const std::vector<Vector>& starts, double tolerance) const;
  std::vector<Maximum> pilot() const;
  std::optional<Vector> finer_start(const Vector& best) const;
  std::optional<Vector> restart_of_dropped_inputs(const Vector& best) const;

  const Space& space_;
  const Sample& sample_;
  bool settled_;
};

}  // namespace woodbury
