#include "layered/nearby.h"

#include <optional>

#include "neighbours/regressions.h"
#include "predict/local.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The average's error is spread over the whole field, so it is taken to be independent of any one
// target's.
class NearbyPosterior final : public LayerPosterior {
 public:
  NearbyPosterior(const Kernel& kernel, const ConstMap& inputs, const ConstVectorView& noise,
                  const TargetRequest& request, Index nearest)
      : kernel_(kernel),
        request_(plain_request(request.inputs, request.included, request.directions)),
        inputs_(inputs),
        noise_(noise),
        count_(request.inputs.rows()),
        own_{{RowMatrix(0, count_), Matrix(0, count_)}, Vector::Zero(count_)},
        average_(Vector::Zero(inputs.rows())) {
    if (is_included()) own_ = regress_locally(kernel, request_, inputs_, noise_, nearest);
    if (!request.has_average()) return;
    const auto [found, variances] = regress_locally(
        kernel, plain_request(request.reference, request.averaged, {}), inputs_, noise_, nearest);
    const auto rows = static_cast<double>(inputs.rows());
    const auto sampled = static_cast<double>(request.reference.rows());
    for (Index cell = 0; cell < found.rows.size(); ++cell) {
      if (found.rows(cell) >= 0) average_[found.rows(cell)] += found.weights(cell) / sampled;
    }
    // That of a sample of the rows' errors, and of the noise in all of them.
    average_variance_ = variances.mean() * std::max(1 / sampled - 1 / rows, 0.0) +
                        square(average_.sum()) / noise.cwiseInverse().sum();
  }

  Matrix combine(const ConstView& kept) const override {
    constexpr Index kTargetsInTask = 1024;
    require(kept.rows() == inputs_.rows(), "the parts of the posterior must agree in size");
    const LocalWeights& own = own_.weights;
    Matrix result(count_ + 1, kept.cols());
    parallel_blocks(count_, kTargetsInTask, [&](Index first, Index size) {
      for (Index j = 0; j < kept.cols(); ++j) {
        for (Index target = first; target < first + size; ++target) {
          double sum = 0;
          for (Index k = 0; k < own.rows.rows() && own.rows(k, target) >= 0; ++k)
            sum += own.weights(k, target) * kept(own.rows(k, target), j);
          result(target, j) = sum;
        }
      }
    });
    result.row(count_) = product(transposed(average_), plain(kept));
    return result;
  }

  Matrix explain(Matrix columns) const override { return combine(columns); }
  Vector variances() const override { return own_.variances; }

  Matrix covariance() const override {
    Matrix result = Matrix::Zero(count_ + 1, count_ + 1);
    if (is_included()) result.topLeftCorner(count_, count_) = errors().covariance();
    result(count_, count_) = average_variance_;
    return result;
  }

  Matrix covariances_with(const ConstView& weights) const override {
    const auto own = weights.topRows(count_);
    return stacked(
        is_included() && !own.isZero(0) ? errors().covariances_with(own) : Matrix(0 * own),
        average_variance_ * weights.bottomRows(1));
  }

  Matrix deviations(Index draws, const NormalSource& normals) const override {
    const Matrix own =
        is_included() ? errors().deviations(draws, normals) : Matrix::Zero(count_, draws);
    return stacked(own, std::sqrt(average_variance_) * normals(1, draws));
  }

 private:
  bool is_included() const { return !request_.included.isZero(0); }
  LocalErrors errors() const { return {kernel_, request_, inputs_, noise_, own_}; }

  const Kernel& kernel_;
  TargetRequest request_;
  Matrix inputs_;
  Vector noise_;
  Index count_;
  LocalRegression own_;
  // The rows' weights in the average.
  Vector average_;
  double average_variance_ = 0;
};

class NearbyLayer final : public Layer {
 public:
  NearbyLayer(const Kernel& kernel, const ConstMap& inputs, LayerSettings settings)
      : kernel_(kernel), inputs_(inputs), settings_(std::move(settings)) {}

  double factorise(const Kernel& kernel, const Vector& noise) override {
    if (!rows_) {
      rows_ = Regressions::nearest_earlier(kernel.with_parameters(settings_.metric), inputs_,
                                           settings_.neighbours);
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

  CovarianceDerivatives contract(const Matrix& a, double times, const ConstVectorView& probe,
                                 Index spare) const override {
    const Regressions::Slopes of_determinant{Matrix::Zero(rows().sources().rows(), rows().count()),
                                             -times / 2 * rows().variances().cwiseInverse()};
    CovarianceDerivatives result =
        rows().contract(kernel_, points_, noise_, of_determinant, a.transpose(), probe);
    if (probe.size() > 0)
      result.moved.conservativeResize(probe.size(), kernel_.free_count() + spare);
    return result;
  }

  std::unique_ptr<LayerPosterior> given(const Kernel& kernel, const ConstVectorView& noise,
                                        const TargetRequest& request) override {
    return std::make_unique<NearbyPosterior>(kernel, inputs_, noise, request, settings_.nearest);
  }

 private:
  const Regressions& rows() const {
    if (!rows_) throw std::invalid_argument("the layer must be factorised");
    return *rows_;
  }
  Vector sds() const { return rows().variances().cwiseSqrt(); }

  Kernel kernel_;
  ConstMap inputs_;
  LayerSettings settings_;
  Vector noise_;
  Features points_;
  // Found at the first pass, as a prediction does not need them.
  std::optional<Regressions> rows_;
};

}  // namespace

std::unique_ptr<Layer> nearby_layer(const Kernel& kernel, const ConstMap& inputs,
                                    const LayerSettings& settings) {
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
