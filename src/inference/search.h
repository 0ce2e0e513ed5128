// Finding a kernel's parameters with few full-size passes: many starts on a small subset, where a
// pass is nearly free, and then the best few on more rows.
#pragma once

#include <optional>

#include "inference/methods.h"
#include "inference/space.h"
#include "neighbours/neighbours.h"
#include "optimise/smoothed.h"

namespace woodbury {

using SolverMaker = std::function<std::unique_ptr<Solver>(const Kernel& kernel, SharedRows rows)>;

// For a stage that only gives the next its start: half a log unit is one standard error away.
constexpr Effort kRoughEffort{0.5, 30};

// The log likelihood that the last stage may leave, for so many rows.
double final_tolerance(Index count);
// Of a site's quadrature.
constexpr double kOperationsForSite = 3e4;
// Of a pass that settles so many sites, by a few sweeps, where one on given sites takes `once`.
inline double with_sweeps(double once, Index sites) {
  constexpr double kSweepsInPass = 5;
  return kSweepsInPass * (once + kOperationsForSite * static_cast<double>(sites));
}

struct Plan {
  SmoothedMaximum found;
  // The method that was used, with what the search chose for it.
  MethodSettings settings;
  // For all the rows.
  std::shared_ptr<Solver> solver;
  // If it is set, it makes an evidence that has summed the rows, and need not read them again.
  std::function<Evidence()> summed = nullptr;
  // Products that the rows hardly tell from nothing, whose maximum is not to be relied on.
  Rows faint{};
};

// Subsets that grow to all the rows, and their solver. The defaults suit any rows.
struct Ladder {
  SolverMaker make;
  // Of a pass on so many rows.
  std::function<double(Index size)> operations;
  std::function<Rows(Index size)> pick = nullptr;
  Index pilot_size = 0;
  // Whether even the pilot has rows as close as any.
  bool shows_detail = false;
  std::function<std::optional<Vector>(const Vector& best)> finer_start = nullptr;
};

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
                    double tolerance = kRoughEffort.tolerance, bool holds_sites = false) const;
  // That for an integral, under the hyperparameters' prior.
  Evidence evidence(std::shared_ptr<Solver> solver, const Sample& sample,
                    const SiteEffort& effort) const;
  // Gives all the rows sites from the pilot's predictions, if they need iterating and have none.
  void guide_sites() const;
  // The same from the fit of so many rows at a point. Each row's own variance makes for far better
  // sites where the inputs have outliers, but costs the square of that size.
  void guide_sites(Index size, const Vector& at, bool with_variances) const;
  // Sweeps once or up to so many times more at `at`, learns the likelihood's part of that for the
  // new cavities, and keeps the sites. Returns what that part gained, and sets its `information`;
  // or infinity if the sites are still too far out to learn from, or NaN.
  double improve_sites(std::shared_ptr<Solver> solver, const Sample& sample, Vector& at,
                       double tolerance, int sweeps_more, Matrix& information) const;

  // Climbs on sites that are held, and sweeps between the climbs.
  Maximum alternate(const std::shared_ptr<Solver>& solver, const Sample& sample,
                    const Vector& start, double tolerance) const;
  void forget_sites() const;

  // A start for an exact solver of the `whole`.
  Vector grown_start(const Ladder& ladder, std::shared_ptr<Solver> whole) const;
  // A start for an approximation, from a few thousand terms of Vecchia's likelihood. That goes on
  // from a `coarse` fit, or else from the pilot.
  Vector local_start(const std::optional<Vector>& coarse = std::nullopt) const;
  // A start with short length scales, if on a `probe` of close rows it wins by that `margin`.
  std::optional<Vector> finer_start(const Vector& best, const std::shared_ptr<Solver>& probe,
                                    const Sample& rows, double margin) const;
  // The distinct maxima, best first. A pilot's passes are small, and it has to rank its starts.
  std::vector<Maximum> climb_all(const SolverMaker& make, const Sample& subset,
                                 const std::vector<Vector>& starts, bool is_pilot) const;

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
  Vector fine_start(const Vector& best) const;
  std::optional<Vector> finer_start(const Vector& best) const;
  std::optional<Vector> restart_of_dropped_inputs(const Vector& best) const;

  const Space& space_;
  const Sample& sample_;
  bool settled_;
  mutable std::vector<Maximum> pilot_;
};

}  // namespace woodbury
