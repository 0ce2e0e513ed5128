// A layer of sites by times: a Kalman filter whose state has every site, and which takes all the
// rows of one time together. Any site may lack any time.
#pragma once

#include "layered/layer.h"
#include "layered/panel_states.h"

namespace woodbury {

class Panel final : public Layer {
 public:
  // It has a step for each time of the `inputs`, which are in order, and for each of those `added`.
  Panel(const Kernel& kernel, const ConstMap& inputs, const ConstVectorView& added = Vector());

  double factorise(const Kernel& kernel, const Vector& noise) override;
  void release() override { roots_ = covariances_ = {}; }
  Matrix whiten(Matrix columns) const override;
  Matrix solve_whitened(Matrix columns) const override;
  Vector inverse_diagonal() const override { return smooth({}); }
  CovarianceDerivatives contract(const Matrix& a, double times, const ConstVectorView& probe,
                                 Index spare) const override;
  std::unique_ptr<LayerPosterior> given(const Kernel& kernel, const ConstVectorView& noise,
                                        const TargetRequest& request) override;

  // Of the products' sum with those `weights`, at points that are in the order of its own times.
  Vector variances(const ConstView& points, const Vector& weights) const;

 private:
  // At a step: the states' covariance given the rows so far, and what the later rows say of them
  // (de Jong 1989), both with and without this step's own.
  using Visitor = std::function<void(Index step, const Matrix& covariance, const Matrix& later,
                                     const Matrix& with_own)>;

  Index steps() const { return length(times_); }
  Index size() const { return firsts_.back(); }
  Index rows_at(Index step) const { return starts_[step + 1] - starts_[step]; }
  double gap(Index step) const { return step == 0 ? kInfinity : times_[step] - times_[step - 1]; }
  Index first_state(Index part, Index power) const {
    return firsts_[part] + power * sites_[part].count();
  }

  Index state_of(Index part, Index step, Index row) const {
    return firsts_[part] + sites_[part].of_points[starts_[step] + row];
  }
  Vector precisions_at(Index step) const {
    return noise_.segment(starts_[step], rows_at(step)).cwiseInverse();
  }

  // For a matrix with a column for each state. The first sets one with a column for each of a
  // step's rows, and the second adds such a matrix to it.
  void observe(const ConstView& states, Index step, Matrix& rows) const;
  void add_observed(View states, const ConstView& rows, Index step, double scale = 1) const;
  // To a step from the one before it, or else by the transposed transition.
  void move(View states, Index step, bool is_forward) const;
  void move_both_sides(Matrix& covariance, Index step, bool is_forward) const;
  // From the last step back. Returns the inverse's diagonal.
  Vector smooth(const Visitor& visit) const;
  // A part's grid of sites by steps for a column at the rows, times the time's correlations.
  Matrix on_grid(Index part, const ConstVectorView& column) const;
  Matrix along_time(const PanelPart& part, const Matrix& grid) const;

  ConstMap inputs_;
  Index time_;
  std::vector<double> times_;
  Rows starts_;
  std::vector<PanelPart> parts_;
  std::vector<PanelSites> sites_;
  std::vector<Index> firsts_{0};
  // Each part's covariance between its sites.
  std::vector<Matrix> spaces_;
  Vector noise_;
  double log_determinant_ = kNaN;
  // For each step, as packed triangles: the root of its rows' covariance given the earlier ones,
  // and the states' covariance after them.
  std::vector<Vector> roots_, covariances_;
};

std::unique_ptr<Layer> panel_layer(const Kernel& kernel, const ConstMap& inputs,
                                   const LayerSettings& settings);

}  // namespace woodbury
