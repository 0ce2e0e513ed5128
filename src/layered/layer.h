// The part of a covariance that has a structure of its own: L = some of the kernel's products, plus
// the noise. The layered solver puts the other products and the flat columns on top.
#pragma once

#include <memory>

#include "solver/solver.h"
#include "solver/target.h"

namespace woodbury {

struct LayerDerivatives {
  Vector gradient;
  // dL times the probe, a column for each parameter.
  Matrix moved;
  // Of L^-1
  Vector diagonal;
};

// The layer's share of some targets, given the rows and nothing on top. After the targets comes one
// more quantity, the request's averaged part, which the targets here do not include.
class LayerPosterior {
 public:
  virtual ~LayerPosterior() = default;

  // The prior covariances with the rows, times each column of `weights`.
  virtual Matrix combine(const ConstView& weights) const = 0;
  // Of the targets alone.
  virtual Vector variances() const = 0;
  virtual Matrix covariance() const = 0;
  // The covariances with one of the quantities.
  virtual Vector covariances_with(Index quantity) const = 0;
  virtual Matrix deviations(Index draws, const NormalSource& normals) const = 0;
};

// Its rows are sorted as its kind asks. The calls after the first follow it.
class Layer {
 public:
  virtual ~Layer() = default;

  // log |L|, or NaN. The kernel's products are the layer's own.
  virtual double factorise(const Kernel& kernel, const Vector& noise) = 0;
  // Frees the factor.
  virtual void release() = 0;
  // For each column x, a column whose sum of squares is x' L^-1 x. It may be longer than x.
  virtual Matrix whiten(Matrix columns) const = 0;
  // From whiten(x) to L^-1 x.
  virtual Matrix solve_whitened(Matrix columns) const = 0;
  virtual Vector inverse_diagonal() const = 0;
  // Contracts (A A' - times L^-1) / 2 with dL. An empty `probe` leaves `moved` empty, and otherwise
  // it has `spare` more columns for the caller.
  virtual LayerDerivatives contract(const Matrix& a, double times, const ConstVectorView& probe,
                                    Index spare) const = 0;

  // Needs no factor. The arguments must outlive the result, and the request has the kernel's
  // products.
  virtual std::unique_ptr<LayerPosterior> given(const Kernel& kernel, const ConstVectorView& noise,
                                                const TargetRequest& request) const = 0;
};

// Makes a layer for `inputs`, which must outlive it, from a method's settings.
using LayerMaker = std::unique_ptr<Layer> (*)(const Kernel& kernel, const ConstMap& inputs,
                                              const Record& settings);

}  // namespace woodbury
