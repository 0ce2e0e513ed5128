// A stationary kernel is a profile: a function of the squared scaled distance r2. This is all that
// the rest of the core knows of one.
#pragma once

#include <limits>

#include "linalg/routines.h"

namespace woodbury {

constexpr double kUnboundedRank = std::numeric_limits<double>::infinity();

struct Profile {
  enum class Source { kFormula, kGroups, kMaternTable, kGivenTable, kGivenMatrix };

  const char* name;
  // The knots that exhaust it along one input, at a length scale of a few tenths of the range; and
  // the factor that each further input adds.
  double rank = kUnboundedRank, growth = 10;
  // j for a Matern kernel with nu = j + 1/2, which is Markov in j + 1 states.
  Index matern_degree = -1;
  Source source = Source::kFormula;
  // Its place among the Formulas, if it has one.
  Index formula = -1;
};

Profile profile_named(const char* name);

struct ProfileTask {
  double variance;
  double shape;
  const double* distances;
  Index cells;
  // Outputs after the first may be null. Slope and curvature are derivatives by r2.
  double* value;
  double* slope;
  double* curvature;
  double* by_log_shape;
};

struct Formula {
  Profile profile;
  void (*run)(const ProfileTask& task);
};

struct Formulas {
  const Formula* list;
  Index count;
};

}  // namespace woodbury
