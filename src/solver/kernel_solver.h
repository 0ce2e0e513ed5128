// What the solvers for a kernel share.
#pragma once

#include <memory>

#include "solver/solver.h"

namespace woodbury {

// A column whose coefficient has a normal prior, with one of the kernel's parameters for its SD.
struct ShrunkColumn {
  Index column, position;
  double mean_square;
};

// The function at the rows is baseline + flat_columns * b + process(inputs), with a flat prior on
// b. An empty baseline is zero.
struct ProcessRows {
  Matrix inputs;
  Matrix flat_columns;
  Vector baseline;
  // Exceptions to the flat prior, which only the sparse latent solver takes.
  std::vector<ShrunkColumn> shrunk{};

  Index count() const { return inputs.rows(); }
};

using SharedRows = std::shared_ptr<const ProcessRows>;

// A posterior with no flat columns, as a sum over `points`. With k a new row's covariances with
// them, its mean is k' weights and its variance k(x, x) - k' reduction k. Where cells are missing
// the columns' variances differ, and this is their average.
struct Expansion {
  Matrix points;
  Matrix weights;
  Matrix reduction;
};

class KernelSolver : public Solver {
 public:
  KernelSolver(Kernel kernel, SharedRows rows);

  Index parameter_count() const final { return kernel_.free_count(); }
  void set_parameters(const ConstVectorView& logs) final { kernel_ = kernel_.with_free_logs(logs); }
  PriorSize prior_size() const final;
  // Follows condition(). Not every posterior has one.
  virtual Expansion expansion();

 protected:
  const Kernel& kernel() const { return kernel_; }
  const ProcessRows& rows() const { return *rows_; }
  Index flat_count() const { return rows_->flat_columns.cols(); }

  // Sets the three members below.
  void observe(const Sites& sites);
  bool has_gaps() const { return !missing_.empty(); }
  double observed_cells() const;
  Moments with_baseline(Moments moments) const;

  // The response less the baseline, with zeros in its gaps.
  Matrix response_;
  Vector noise_;
  // The missing rows of each column, or nothing if there are none.
  std::vector<Rows> missing_;

 private:
  Kernel kernel_;
  SharedRows rows_;
};

}  // namespace woodbury
