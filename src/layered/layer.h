// The part of a covariance that has a structure of its own: L = some of the kernel's products, plus
// the noise. The layered solver puts the other products and the flat columns on top.
#pragma once

#include <memory>

#include "predict/target.h"
#include "solver/solver.h"

namespace woodbury {

// CovarianceDerivatives::by_noise where L is a matrix plus the noise, from the diagonal of L^-1.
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
  // For each column x, a column whose sum of squares is x' L^-1 x.
  virtual Matrix whiten(Matrix columns) const = 0;
  // From whiten(x) to L^-1 x.
  virtual Matrix solve_whitened(Matrix columns) const = 0;
  // From whiten(x) to what a posterior needs of x.
  virtual Matrix keep(Matrix whitened) const { return solve_whitened(std::move(whitened)); }
  virtual Vector inverse_diagonal() const = 0;
  // Contracts (A A' - times L^-1) / 2 with dL. An empty `probe` leaves `moved` empty, and otherwise
  // it has `spare` more columns for the caller.
  virtual CovarianceDerivatives contract(const Matrix& a, double times,
                                         const ConstVectorView& probe, Index spare) const = 0;

  // Needs no factor. The arguments must outlive the result, and the request has the kernel's
  // products.
  virtual std::unique_ptr<LayerPosterior> given(const Kernel& kernel, const ConstVectorView& noise,
                                                const TargetRequest& request) = 0;

  // What a stretch of the rows must know of the others, at every row that is a multiple of their
  // "spacing", for the kept `columns`. It is absent if that would take more than `most_cells`.
  virtual Record checkpoints(const Kernel& /*kernel*/, const ConstVectorView& /*noise*/,
                             const ConstView& /*columns*/, double /*most_cells*/) {
    return Record::list({{"spacing", 1}});
  }
  // As given(), for a layer whose rows are a stretch from one checkpoint at row `first` to another,
  // around all the targets. It combines those same columns. Null if they do not serve the targets.
  virtual std::unique_ptr<LayerPosterior> given_stretch(const Kernel& kernel,
                                                        const ConstVectorView& noise,
                                                        const TargetRequest& request,
                                                        const Record& /*checkpoints*/,
                                                        Index /*first*/) {
    return given(kernel, noise, request);
  }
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

// How much the variance that knots leave may add up to, over the rows and in units of their noise.
// Half of that bounds the error in the log evidence.
struct KnotRule {
  double slack = 0;
  Index most = 0;
};

struct LayerSettings {
  // 1 for each product that is in the layer, and 0 for those on top.
  Vector local;
  KnotRule knots{};
  // In a layer of neighbours: those of each row, which are found under the parameters in `metric`,
  // and those of each target.
  Index neighbours = 0, nearest = 0;
  Vector metric{};
};

// Makes a layer for `inputs`, which must outlive it.
using LayerMaker = std::unique_ptr<Layer> (*)(const Kernel& kernel, const ConstMap& inputs,
                                              const LayerSettings& settings);

}  // namespace woodbury
