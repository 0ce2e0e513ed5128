// The log evidence of any solver under any likelihood, as an objective.
#pragma once

#include "inference/shifts.h"

namespace woodbury {

// A point holds the solver's parameters and then the likelihood's. The likelihood and the outcomes
// must outlive this.
class Evidence {
 public:
  Evidence(std::shared_ptr<Solver> solver, const Likelihood& likelihood, const Outcomes& outcomes,
           const SiteEffort& effort = {});

  Score operator()(const Vector& at) { return score(at, nullptr); }
  // With the derivatives by the solver's inducing points too, unless `by_points` is null.
  Score score(const Vector& at, Matrix* by_points);
  // Both leave the solver conditioned. The second is for a solver whose parameters are set, and for
  // the likelihood's `own`, which exact sites already hold.
  Settled condition(const Vector& at);
  Settled condition_as_set(double jitter, const Vector& own);

  // A class cannot tell a wider function from one with more noise, so the evidence of flat
  // coefficients grows with the function's SD. This takes so many more `powers` of that SD out of
  // what follows.
  void discount_width(Index powers) { discounted_ += static_cast<double>(powers); }

  Solver& solver() { return *solver_; }
  const Sites& sites() const { return sites_; }
  // The sites, unless they follow from the rows alone.
  Record iterated_sites() const;
  // Over some rows, each predicted from its cavity: the squares of their standardised `residuals`,
  // and the cavities' `variances`.
  Record describe_cavities(const Settled& settled) const;
  // Both follow condition(). The posterior has a further response for each column of `root`.
  ParameterUncertainty uncertainty(const Settled& settled);
  Record posterior(const Settled& settled, const Matrix& root);
  // Makes sites that have settled the outcomes' known ones, from which others go on.
  void remember_sites() const;

 private:
  // Returns the likelihood's part of the point.
  Vector move_to(const Vector& at);
  void prepare_sites(const Vector& own);
  // The sites may be left that many times less settled than the effort says.
  Settled settle(double jitter, double slack = 1);
  Settled settle_or_raise(double slack = 1);
  double slack_for(const Vector& at) const;
  Score discount() const;
  Score score_solver(const Vector& own, Matrix* by_points);

  std::shared_ptr<Solver> solver_;
  const Likelihood& likelihood_;
  const Outcomes& outcomes_;
  SiteEffort effort_;
  // At the last point, where sites are iterated.
  std::shared_ptr<const Likelihood> moved_;
  Sites sites_;
  // Sites that settled at the last point are a better start than the first ones.
  bool warm_ = false;
  double discounted_ = 0;
  // Of the last score, where sites are iterated.
  Vector last_point_, last_gradient_;
};

}  // namespace woodbury
