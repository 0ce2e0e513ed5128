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

// The log likelihood that the last stage may leave, for so many rows.
double final_tolerance(Index count);
// The points of the best maximum and, if passes are cheap, of its closest rivals.
std::vector<Vector> contenders(const std::vector<Maximum>& found, bool is_cheap);

class Search {
 public:
  // If `settled` there is nothing to learn, and each stage returns its start.
  Search(const Space& space, const Sample& sample, bool settled)
      : space_(space), sample_(sample), settled_(settled) {}

  const Space& space() const { return space_; }
  const Sample& sample() const { return sample_; }
  bool settled() const { return settled_; }

  // The evidence for a climb with that tolerance.
  Evidence evidence(std::shared_ptr<Solver> solver, const Sample& sample,
                    double tolerance = kRoughEffort.tolerance) const;
  // Gives all the rows sites from the pilot's predictions, if they need iterating and have none.
  void guide_sites() const;
  // Sweeps a few times at `at`, learns the likelihood's part of that for the new cavities, and
  // keeps the sites. Returns what that part gained, or NaN, and sets its `information`.
  double improve_sites(std::shared_ptr<Solver> solver, const Sample& sample, Vector& at,
                       double tolerance, Matrix& information) const;

  // A start for an exact solver, from subsets that double in size.
  Vector grown_start(const SolverMaker& make) const;
  // A start for an approximation, from a few thousand terms of Vecchia's likelihood.
  Vector local_start() const;
  // The best maximum from all the starts that suit `count` points.
  Vector best_start(const SolverMaker& make, const Sample& sample, double count) const;
  // The distinct maxima, best first. A pilot's passes are small, and it has to rank its starts.
  std::vector<Maximum> climb_all(const SolverMaker& make, const Sample& subset,
                                 const std::vector<Vector>& starts, bool is_pilot) const;
  // The `start`, or one for finer detail than a subset shows, if all the rows favour that.
  Vector with_fine_detail(std::shared_ptr<Solver> solver, const Vector& start) const;
  // By the evidence of all the rows.
  Vector better_of(std::shared_ptr<Solver> solver, const Vector& first, const Vector& second) const;
  Maximum climb(std::shared_ptr<Solver> solver, const Sample& sample, const Vector& start,
                const Effort& effort) const;
  // The last stage, which also learns the likelihood's smoothed coefficients. By default its
  // tolerance grows with the rows.
  SmoothedMaximum finish(std::shared_ptr<Solver> solver, const Sample& sample, const Vector& start,
                         double tolerance = kNaN, Sketch sketch = {}) const;
  // Of the dense solver on all the rows, or none if it would save little.
  Sketch dense_sketch() const;

  // The noise variance of each of the solver's rows.
  Vector noise_at(const Vector& at) const;
  // The positions of the length scales that are so long that their gradient is flat.
  std::vector<Index> dropped_inputs(const Vector& at) const;

  // Neighbours under the kernel at `at`, for at most `terms` rows.
  std::shared_ptr<const Conditioning> neighbours_at(const Vector& at, Index neighbours, Index terms,
                                                    Rows order) const;
  std::unique_ptr<Solver> vecchia_on(std::shared_ptr<const Conditioning> sets) const;

 private:
  Index pilot_size() const;
  Sample subset_of(Index size) const;
  const std::vector<Maximum>& pilot() const;
  Maximum alternate(const std::shared_ptr<Solver>& solver, const Sample& sample,
                    const Vector& start, double tolerance) const;
  std::optional<Vector> finer_start(const Vector& best) const;
  std::optional<Vector> restart_of_dropped_inputs(const Vector& best) const;

  const Space& space_;
  const Sample& sample_;
  bool settled_;
  mutable std::vector<Maximum> pilot_;
};

}  // namespace woodbury
