// What R gives the core for a regression. Each is read and checked once, here at the border.
#pragma once

#include <optional>

#include "inference/methods.h"
#include "likelihood/likelihood.h"
#include "linear/basis.h"
#include "linear/levels.h"
#include "solver/weights_predictor.h"

namespace woodbury {

// Of the linear columns' coefficients.
struct LinearPrior {
  enum class Type { kFlat, kNormal, kRelevances };

  LinearPrior(const Record& prior, bool intercept);
  // The coordinates in which it is spherical, for columns with these `means` (and then the
  // response's) and `sds`, and that root from its `levels`. It must not be flat.
  Basis basis(const Vector& means, const Vector& sds, const Matrix& level_root) const;

  Type type;
  bool intercept, standardise;
  Vector mean, scale;
  Matrix root;
  LevelCoding levels;
  Given sd;
  // Beside a kernel, the SD is one of that's parameters: these have it for all columns or for each.
  std::vector<Index> sd_positions;
};

enum class Integration { kNever, kWhereItMatters, kAlways };

// Data in pieces, of which the rows are a sample. With the `sums` of them all, the search starts at
// the kernel's `values` and the `noise_sd` that the sample gave, by which those were weighted.
struct Pieces {
  Record sums;
  Vector values;
  double noise_sd;
};

struct Model {
  explicit Model(const Record& model);

  const Basis& fitted_basis() const;

  // A linear model has no kernel, and learns its `noise` apart from the likelihood.
  std::optional<Kernel> kernel;
  std::vector<Given> given;
  // The positions of parameters that are held now, but may change later.
  std::vector<Index> varying;
  LinearPrior prior;
  Given noise;
  std::vector<Index> aliased;
  LikelihoodSettings likelihood;
  MethodSettings method;
  // A linear model's dual form may give way to the primal one.
  bool is_automatic;
  Integration integration;
  Pieces pieces;
  // The function's size, if the response does not show it.
  double size;
  // Whether the search goes on from the kernel's values, by a method that is already chosen.
  bool resumes;

  // Once it is fitted.
  std::optional<Basis> basis;
  double prior_sd, jitter;
  // Whether the rows' known sites are to be taken as settled.
  bool holds_sites;
  // See shifts.h. A linear model's coefficients move by their `shifts`, and a process's posterior
  // has its own.
  Matrix shifts, parameter_root;
  // A solver may go on from it, and a predictor reads it, with the dual form's `training` columns.
  Record posterior;
  std::optional<Columns> training;
};

// If they come with a `summary`, the rows are a sample of those in it, or none.
struct Data {
  explicit Data(const Record& rows);

  Columns columns;
  ConstMap inputs;
  Outcomes outcomes;
  std::optional<Summary> summary;
};

// What to predict at some new rows.
struct Request {
  explicit Request(const Record& target);

  LinearTarget linear;
  // But for its flat columns.
  TargetRequest process;
  // Each row's weight in some sums.
  ConstMap sums;
  Index draws;
};

}  // namespace woodbury
