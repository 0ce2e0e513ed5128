// The log evidence of any solver under any likelihood, as an objective.
#pragma once

#include "inference/sites.h"

namespace woodbury {

// A point holds the solver's parameters and then the likelihood's. The likelihood and the outcomes
// must outlive this.
class Evidence {
 public:
  Evidence(std::shared_ptr<Solver> solver, const Likelihood& likelihood, const Outcomes& outcomes,
           SiteRule rule = SiteRule::kMoments);

  Score operator()(const Vector& at) { return score(at, nullptr); }
  // With the derivatives by the solver's inducing points too, unless `by_points` is null.
  Score score(const Vector& at, Matrix* by_points);
  // Both leave the solver conditioned. The second is for parameters that are all set or held.
  Settled condition(const Vector& at);
  Settled condition_as_set(double jitter);

  Solver& solver() { return *solver_; }
  const Sites& sites() const { return sites_; }
  // The sites, unless they follow from the rows alone, and the way to go on from them later.
  Record iterated_sites() const;
  void resume(const Record& sites);

 private:
  // Returns the likelihood's part of the point.
  Vector move_to(const Vector& at);
  void prepare_sites(const Vector& own);
  Settled settle(double jitter);

  std::shared_ptr<Solver> solver_;
  const Likelihood& likelihood_;
  const Outcomes& outcomes_;
  SiteRule rule_;
  Sites sites_;
  // Sites that settled at the last point are a better start than the first ones.
  bool warm_ = false;
};

}  // namespace woodbury
