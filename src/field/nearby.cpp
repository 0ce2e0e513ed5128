#include "field/nearby.h"

#include <optional>

#include "field/local_share.h"
#include "field/regressions.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The average's error is spread over the whole field, so it is taken to be independent of any one
// target's.
class NearbyPosterior final : public LayerPosterior {
 public:
  NearbyPosterior(const Kernel& kernel, const ConstMap& inputs, const ConstVectorView& noise,
                  const TargetRequest& request, Index nearest)
      : share_(kernel, request, inputs, noise, nearest), count_(request.inputs.rows()) {
    if (!request.has_average()) return;
    // That of a sample of the rows' errors, and of the noise in all of them.
    const auto rows = static_cast<double>(inputs.rows());
    const auto sampled = static_cast<double>(request.reference.rows());
    average_variance_ =
        share_.reference_variances().mean() * std::max(1 / sampled - 1 / rows, 0.0) +
        square(share_.average().sum()) / noise.cwiseInverse().sum();
  }

  Matrix combine(const ConstView& kept) const override { return share_.apply(kept); }
  Matrix explain(Matrix columns) const override { return share_.apply(columns); }
  Vector variances() const override { return share_.variances(); }

  Matrix covariance() const override {
    Matrix result = Matrix::Zero(count_ + 1, count_ + 1);
    result.topLeftCorner(count_, count_) = share_.covariance();
    result(count_, count_) = average_variance_;
    return result;
  }

  Matrix covariances_with(const ConstView& weights) const override {
    return stacked(share_.covariances_with(weights.topRows(count_)),
                   average_variance_ * weights.bottomRows(1));
  }

  Matrix deviations(Index draws, const NormalSource& normals) const override {
    const Matrix own = share_.deviations(draws, normals);
    return stacked(own, std::sqrt(average_variance_) * normals(1, draws));
  }

 private:
  LocalShare share_;
  Index count_;
  double average_variance_ = 0;
};

class NearbyLayer final : public Layer {
 public:
  NearbyLayer(const Kernel& kernel, const ConstMap& inputs, Record settings)
      : kernel_(kernel), inputs_(inputs), settings_(std::move(settings)) {}

  double factorise(const Kernel& kernel, const Vector& noise) override {
    if (!rows_) {
      rows_ = Regressions::nearest_earlier(kernel.with_parameters(settings_["metric"].vector()),
                                           inputs_, settings_["neighbours"].count());
    }
    kernel_ = kernel;
    noise_ = noise;
    points_ = kernel.features(inputs_);
    if (!rows_->fit(kernel, points_, noise)) return kNaN;
    return rows_->variances().array().log().sum();
  }

  void release() override { rows_.reset(); }

  Matrix whiten(Matrix columns) const override {
    columns = rows().errors(columns.transpose()).transpose();
    return sds().cwiseInverse().asDiagonal() * columns;
  }

  Matrix solve_whitened(Matrix columns) const override {
    columns = (sds().cwiseInverse().asDiagonal() * columns).transpose().eval();
    return rows().errors_transposed(columns).transpose();
  }

  // The columns themselves.
  Matrix keep(Matrix whitened) const override {
    return rows().build((sds().asDiagonal() * whitened).transpose()).transpose();
  }

  Vector inverse_diagonal() const override {
    const RowMatrix& sources = rows().sources();
    Vector diagonal = rows().variances().cwiseInverse();
    for (Index i = 0; i < sources.cols(); ++i) {
      for (Index k = 0; k < sources.rows() && sources(k, i) >= 0; ++k)
        diagonal[sources(k, i)] += square(rows().weights()(k, i)) / rows().variances()[i];
    }
    return diagonal;
  }

  LayerDerivatives contract(const Matrix& a, double times, const ConstVectorView& probe,
                            Index spare) const override {
    const Regressions::Slopes of_determinant{Matrix::Zero(rows().sources().rows(), rows().count()),
                                             -times / 2 * rows().variances().cwiseInverse()};
    LayerDerivatives result =
        rows().contract(kernel_, points_, noise_, of_determinant, a.transpose(), probe);
    if (probe.size() > 0)
      result.moved.conservativeResize(probe.size(), kernel_.free_count() + spare);
    return result;
  }

  std::unique_ptr<LayerPosterior> given(const Kernel& kernel, const ConstVectorView& noise,
                                        const TargetRequest& request) override {
    return std::make_unique<NearbyPosterior>(kernel, inputs_, noise, request,
                                             settings_["nearest"].count());
  }

 private:
  const Regressions& rows() const {
    if (!rows_) throw std::invalid_argument("the layer must be factorised");
    return *rows_;
  }
  Vector sds() const { return rows().variances().cwiseSqrt(); }

  Kernel kernel_;
  ConstMap inputs_;
  Record settings_;
  Vector noise_;
  Features points_;
  // Found at the first pass, as a prediction does not need them.
  std::optional<Regressions> rows_;
};

}  // namespace

std::unique_ptr<Layer> nearby_layer(const Kernel& kernel, const ConstMap& inputs,
                                    const Record& settings) {
  return std::make_unique<NearbyLayer>(kernel, inputs, settings);
}

Record as_nearby_posterior(const Record& vecchia) {
  const ConstMap columns = vecchia["columns"].matrix(), means = vecchia["coefficients"].matrix();
  require(columns.cols() == means.rows() + means.cols(),
          "the parts of the posterior must agree in size");
  Matrix flat = columns.leftCols(means.rows());
  Matrix residuals = columns.rightCols(means.cols()) - product(plain(flat), plain(means));
  Record posterior = vecchia;
  return posterior.set("flat_columns", std::move(flat))
      .set("kept", std::move(residuals))
      .set("shared", Matrix(0, means.cols()));
}

}  // namespace woodbury
