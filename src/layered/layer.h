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
  // Twice the derivative by each row's noise variance.
  Vector by_noise;
};

// Those derivatives where L is a matrix plus the noise, from the diagonal of L^-1.
inline Vector noise_slopes(const Matrix& a, double times, Vector diagonal) {
  diagonal *= -times;
  for (Index j = 0; j < a.cols(); ++j) diagonal += a.col(j).cwiseAbs2();
  return diagonal;
}

// The layer's share of some targets, given the rows and nothing on top. After the targets comes one
// more quantity, the request's averaged part, which the targets here do not include.
class LayerPosterior {
 public:
  virtual ~LayerPosterior() = default;

  // Whether each of the calls below would leave all threads but one idle. Then variances() may run
  // beside the two before it.
  virtual bool is_serial() const { return false; }

  // The means, given some columns at the rows: from what the layer kept of them, or from
  // themselves.
  virtual Matrix combine(const ConstView& kept) const = 0;
  virtual Matrix explain(Matrix columns) const = 0;
  // Of the targets alone.
  virtual Vector variances() const = 0;
  virtual Matrix covariance() const = 0;
  // covariance() * weights
  virtual Matrix covariances_with(const ConstView& weights) const = 0;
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
  // From whiten(x) to what a posterior needs of x.
  virtual Matrix keep(Matrix whitened) const { return solve_whitened(std::move(whitened)); }
  virtual Vector inverse_diagonal() const = 0;
  // Contracts (A A' - times L^-1) / 2 with dL. An empty `probe` leaves `moved` empty, and otherwise
  // it has `spare` more columns for the caller.
  virtual LayerDerivatives contract(const Matrix& a, double times, const ConstVectorView& probe,
                                    Index spare) const = 0;

  // Needs no factor. The arguments must outlive the result, and the request has the kernel's
  // products.
  virtual std::unique_ptr<LayerPosterior> given(const Kernel& kernel, const ConstVectorView& noise,
                                                const TargetRequest& request) = 0;
};

// For a layer that keeps L^-1 x, which the prior covariances with the rows then multiply.
class ExactPosterior : public LayerPosterior {
 public:
  ExactPosterior(Layer& layer, const Kernel& kernel, const ConstVectorView& noise)
      : layer_(layer), whole_(kernel), variances_(noise.data(), noise.size()) {}

  Matrix explain(Matrix columns) const final {
    if (std::isnan(layer_.factorise(whole_, variances_))) throw Refusal("unfactorised");
    return combine(layer_.keep(layer_.whiten(std::move(columns))));
  }

 private:
  Layer& layer_;
  const Kernel& whole_;
  ConstVectorMap variances_;
};

// Makes a layer for `inputs`, which must outlive it, from a method's settings.
using LayerMaker = std::unique_ptr<Layer> (*)(const Kernel& kernel, const ConstMap& inputs,
                                              const Record& settings);

}  // namespace woodbury
