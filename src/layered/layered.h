// A covariance in two parts, C = L + Z Z'. L is a layer with a structure of its own. Z has the
// knots' columns for the products that the rows share, and joins the flat columns H on top of the
// layer, by Woodbury's identity.
#pragma once

#include "kernel/groups.h"
#include "layered/knots.h"
#include "layered/layer.h"
#include "solver/kernel_solver.h"

namespace woodbury {

// What a kind of layer asks of the solver.
struct LayerKind {
  LayerMaker make;
  // The columns that its rows must be sorted by, given its products.
  InputColumns (*order)(const Kernel& kernel);
  bool is_exact;
  // Whether targets need only the stretch of rows around them, and its checkpoints.
  bool has_stretches;
};

class LayeredSolver final : public KernelSolver {
 public:
  LayeredSolver(Kernel kernel, SharedRows rows, const LayerKind& kind, LayerSettings settings);

  bool is_exact() const override { return is_exact_; }
  double condition(const Sites& sites) override;
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override;
  Moments leave_out(const Sites& sites) const override;
  Record posterior() override;

  // Follows a pass: what the knots left of the products that took the most they may.
  double left_at_limit() const;

 private:
  Index shared() const { return shared_.cols(); }
  Index width() const { return shared() + flat_count(); }
  Matrix unsorted(const ConstView& values) const;
  // [Q Y, E] for Q = L^-1 - E E'.
  Matrix solve(Matrix whitened) const;
  Vector contract_shared(const Matrix& solved, const ConstVectorView& probe, Matrix& moved) const;

  LayerSettings settings_;
  bool is_exact_;
  // The rows in the layer's order, and where each came from unless that is the same.
  Rows order_;
  SharedRows sorted_;
  std::unique_ptr<Layer> layer_;
  std::vector<Knots> knots_;
  Matrix shared_;
  // Whitened by the layer: the residuals, and then [Z, H] times `restoring_`.
  Matrix whitened_;
  // Of [Z, H]: their products, their coefficients' means, and a root of their covariance.
  Matrix gram_, means_, restoring_;
};

std::unique_ptr<Predictor> layered_predictor(const LayerKind& kind, const Kernel& kernel,
                                             const Record& posterior, TargetRequest request,
                                             const LayerSettings& settings);

// The layer's products, and the positions of the others.
Kernel local_part(const Kernel& kernel, const LayerSettings& settings);
std::vector<Index> shared_products(const LayerSettings& settings);

}  // namespace woodbury
