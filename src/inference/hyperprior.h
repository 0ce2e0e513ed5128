// The priors of a process's hyperparameters, on coordinates that may tie length scales together.
#pragma once

#include "inference/space.h"

namespace woodbury {

// Entry i of a point of the space is origin[i] + the coordinate that is its owner.
class Hyperprior {
 public:
  // A leaf's length scales are tied, in proportion to their typical values, if it has more than
  // `most_untied` of them. The smoothed coefficients follow, with their `precisions`. If some
  // entries are
  // `varied`, the others have no owner, and stay as they are at the evidence's `maximum`.
  Hyperprior(const Space& space, double most_untied, const Vector& precisions,
             const Vector& maximum = {}, const Rows& varied = {});

  Index size() const { return length(priors_); }
  bool has_ties() const { return size() < origin_.size(); }
  bool has_given() const;
  const Box& box() const { return box_; }

  Vector point(const Vector& coordinates) const;
  // The nearest, where smoothed coefficients that are left out are zero.
  Vector coordinates(const Vector& point) const;
  // A score at a point, as one on the coordinates.
  Score gathered(const Score& score) const;

  // Free coordinates have no bounds, and differ from the others only near those.
  Vector bounded(const Vector& free) const;
  double log_density(const Vector& free) const;
  // The log posterior by the free coordinates, from the evidence's score at their point.
  Score posterior(const Vector& free, const Score& evidence) const;

 private:
  double softness(Index k) const;
  // What sharing a shift adds to the log density of independent coordinates.
  Score shared_part(const Vector& at) const;

  Rows owners_;
  Vector origin_;
  std::vector<LogPrior> priors_;
  Box box_;
  // Coordinates that share a shift.
  std::vector<Rows> kin_;
};

// The most length scales that one leaf could tie.
double most_tied(const Space& space);

}  // namespace woodbury
