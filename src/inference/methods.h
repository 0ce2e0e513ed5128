// The solvers for a kernel, and what is asked or chosen of them.
#pragma once

#include <string>

#include "layered/layer.h"
#include "solver/kernel_solver.h"
#include "term/form.h"

namespace woodbury {

// The fields of a method's value in R. Each solver reads its own.
struct MethodSettings {
  MethodSettings(const char* name = "") : name(name) {}
  explicit MethodSettings(const Record& stored);
  Record record(const Kernel& kernel) const;

  std::string name;
  // The doubles that a fit may take.
  double most_cells = kInfinity;

  Forms forms;
  LayerSettings layer;
  // Of a layer, for each row.
  double row_operations = 0, row_cells = 0;
  // Vecchia's, for a row and for a target; and the weight of each product in a target's search.
  Index neighbours = 0, nearest = 0;
  Vector searched;
  // Inducing points: at most so many, or else these; and the outcomes to learn from, or none for
  // all.
  Index points = 0;
  Matrix locations;
  bool learn = false;
  std::vector<Index> learning_rows;
  // The rows come in runs of so many responses.
  Index responses = 1;

  // What an approximation found out about itself: the gap that a finer one would close (see
  // trust.h), what knots left at their limit, and the columns that the residuals still vary with.
  double uncertainty = kNaN, left = kNaN;
  std::vector<Index> missed;
};

// Of a pass: a rough count of operations in a dense product, of which only ratios matter; and
// doubles.
struct Cost {
  double operations, cells;
};

struct Method {
  const char* name;
  // It may go on from the `known` posterior, if that is present.
  std::unique_ptr<KernelSolver> (*solver)(const Kernel& kernel, SharedRows rows,
                                          const MethodSettings& settings, const Record& known);
  std::unique_ptr<Predictor> (*predictor)(const Kernel& kernel, const Record& posterior,
                                          TargetRequest request, const MethodSettings& settings);
  Cost (*cost)(const Kernel& kernel, double rows, const MethodSettings& settings);
};

const Method& method_of(const MethodSettings& settings);
Index method_count();

inline std::unique_ptr<KernelSolver> make_solver(const Kernel& kernel, SharedRows rows,
                                                 const MethodSettings& settings,
                                                 const Record& known = {}) {
  return method_of(settings).solver(kernel, std::move(rows), settings, known);
}

inline Cost cost_of(const Kernel& kernel, Index rows, const MethodSettings& settings) {
  return method_of(settings).cost(kernel, static_cast<double>(rows), settings);
}

// Refuses a job that would take more than the settings allow.
void require_memory(const Kernel& kernel, Index rows, const MethodSettings& settings);

// A dense factor and its inverse, with a kernel of one leaf.
inline double block_operations(double rows) { return 5e5 + square(rows) * (500 + rows); }

}  // namespace woodbury
