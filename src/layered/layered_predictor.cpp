// A target is the sum of three independent parts: its share of the layer given the coefficients of
// [Z, H], what those coefficients add, and what the knots do not explain away from the rows.
#include "layered/layered.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "predict/paths.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A serial layer takes more columns than these in groups, which the threads share.
constexpr Index kColumnsOnOneThread = 2;

TargetRequest local_request(TargetRequest request, const LayerSettings& settings) {
  const Vector& local = settings.local;
  require(request.included.size() == local.size() && request.averaged.size() == local.size(),
          "each kernel product must have one weight");
  Rows products;
  for (int k = 0; k < local.size(); ++k) {
    if (local[k] != 0) products.push_back(k);
  }
  request.included = take_rows(request.included, products);
  request.averaged = take_rows(request.averaged, products);
  return request;
}

// One shared product at the targets.
class SharedTargets {
 public:
  SharedTargets(const Knots& knots, const TargetRequest& request, double weight)
      : knots_(knots),
        request_(plain_request(request.inputs, Vector::Constant(1, weight), request.directions)),
        known_(knots.kernel().features(knots.inputs())),
        target_(knots.kernel(), request_, known_),
        columns_(knots.columns_at(request.inputs, weight, request.directions)) {}

  Vector variances() const {
    Tile tile(target_.kernel());
    return (target_.prior_variances(tile, {0, target_.count()}) - row_squares(columns_))
        .cwiseMax(0);
  }

  Matrix covariance() const {
    const Index count = target_.count();
    Matrix result(count, count);
    parallel_blocks(count, kTileSize, [&](Index left, Index width) {
      Tile tile(target_.kernel());
      target_.prior(tile, {0, count}, {left, width}, result.middleCols(left, width));
    });
    add_product(result, plain(columns_), transposed(columns_), -1);
    return result;
  }

  Matrix covariances_with(const ConstView& weights) const {
    return target_.prior_times(weights) - outer_square_times(columns_, weights);
  }

  Matrix deviations(Index draws, const NormalSource& normals) const {
    if (target_.count() <= kLargestDenseDraw) return dense_deviations(covariance(), draws, normals);
    return PriorPaths(knots_.kernel(), 0, request_, knots_.inputs(), true)
        .residuals(draws, normals)
        .rightCols(target_.count())
        .transpose();
  }

 private:
  const Knots& knots_;
  TargetRequest request_;
  Features known_;
  Target target_;
  Matrix columns_;
};

class LayeredPredictor final : public Predictor {
 public:
  LayeredPredictor(const LayerKind& kind, const Kernel& kernel, const Record& posterior,
                   TargetRequest request, const LayerSettings& settings)
      : posterior_(posterior),
        request_(std::move(request)),
        local_request_(local_request(request_, settings)),
        local_(local_part(kernel, settings)),
        products_(shared_products(settings)),
        noise_(posterior["noise"].vector()),
        columns_(count(), 0) {
    const ConstMap inputs = posterior["inputs"].matrix();
    const std::vector<Record::Field>& stored = posterior["knots"].fields();
    require(stored.size() == products_.size() && noise_.size() == inputs.rows() &&
                inputs.cols() >= kernel.columns_needed() &&
                request_.inputs.cols() == inputs.cols() &&
                (!request_.has_average() ||
                 (request_.reference.rows() > 0 && request_.reference.cols() == inputs.cols())) &&
                (request_.directions.size() == 0 || (request_.directions.rows() == count() &&
                                                     request_.directions.cols() == inputs.cols())),
            "the parts of the posterior must agree in size");
    for (Index k = 0; k < length(products_); ++k) {
      const Index product = products_[k];
      const Knots& knots = knots_.emplace_back(only_product(kernel, product), stored[k].second);
      Matrix own =
          knots.columns_at(request_.inputs, request_.included[product], request_.directions);
      // Reference points are rows, at which the knots leave nothing.
      if (request_.has_average() && request_.averaged[product] != 0) {
        own.rowwise() +=
            knots.columns_at(request_.reference, request_.averaged[product], {}).colwise().mean();
      }
      columns_ = side_by_side(columns_, own);
    }
    const Index flat = request_.flat_columns.cols();
    const auto has_shape = [&](const char* name, Index rows, Index columns) {
      return posterior[name].matrix().rows() == rows && posterior[name].matrix().cols() == columns;
    };
    const Index responses = posterior["kept"].matrix().cols(), width = columns_.cols() + flat;
    require(request_.flat_columns.rows() == count() &&
                has_shape("flat_columns", inputs.rows(), flat) &&
                has_shape("shared", columns_.cols(), responses) &&
                has_shape("coefficients", flat, responses) && has_shape("restoring", width, width),
            "the parts of the posterior must agree in size");
    columns_ = side_by_side(columns_, request_.flat_columns);
    layer_ = kind.make(local_, inputs, settings);
    own_ = layer_->given(local_, noise_, local_request_);
  }

  Moments moments(bool with_variance) const override {
    if (!with_variance) return {means(), {}};
    Moments result;
    Vector restored_variances;
    const auto find = [&](Index part) {
      if (part == 0) {
        restored_variances = row_squares(restored());
      } else if (part == 1) {
        result.variance = own_->variances();
      } else {
        result.mean = means();
      }
    };
    if (own_->is_serial() && columns_.cols() <= kColumnsOnOneThread) {
      parallel_for(3, find);
    } else {
      for (Index part = 0; part < 3; ++part) find(part);
    }
    result.variance += restored_variances;
    if (local_request_.has_average()) {
      const Vector average = own_->covariances_with(Vector(Vector::Unit(count() + 1, count())));
      result.variance.array() += 2 * average.head(count()).array() + average[count()];
    }
    for_each_shared([&](const SharedTargets& part) { result.variance += part.variances(); });
    result.variance = result.variance.cwiseMax(0);
    return result;
  }

  Matrix covariance() const override {
    Matrix result = with_average(with_average(own_->covariance()).transpose());
    const Matrix root = restored();
    add_product(result, plain(root), transposed(root));
    for_each_shared([&](const SharedTargets& part) { result += part.covariance(); });
    result.diagonal() = result.diagonal().cwiseMax(0);
    mirror_lower(result);
    return result;
  }

  Matrix covariances_with(const ConstView& weights) const override {
    Matrix result = with_average(own_->covariances_with(stacked(weights, weights.colwise().sum())));
    result += outer_square_times(restored(), weights);
    for_each_shared([&](const SharedTargets& part) { result += part.covariances_with(weights); });
    return result;
  }

  Matrix deviations(Index draws, const NormalSource& normals) const override {
    Matrix result = with_average(own_->deviations(draws, normals));
    const Matrix root = restored();
    add_product(result, plain(root), plain(normals(root.cols(), draws)));
    for_each_shared([&](const SharedTargets& part) { result += part.deviations(draws, normals); });
    return result;
  }

 private:
  Index count() const { return request_.inputs.rows(); }

  Matrix with_average(const ConstView& quantities) const {
    return quantities.topRows(count()).rowwise() + quantities.row(count());
  }

  Matrix means() const {
    Matrix result = with_average(own_->combine(posterior_["kept"].matrix()));
    add_product(result, plain(columns_),
                plain(stacked(posterior_["shared"].matrix(), posterior_["coefficients"].matrix())));
    return result;
  }

  void for_each_shared(const std::function<void(const SharedTargets&)>& visit) const {
    for (Index k = 0; k < length(knots_); ++k) {
      const double weight = request_.included[products_[k]];
      if (weight != 0) visit(SharedTargets(knots_[k], request_, weight));
    }
  }

  // The root of what the coefficients add to the covariance.
  Matrix restored() const {
    Matrix left = columns_;
    if (left.cols() > 0 && !(local_request_.included.isZero(0) && !local_request_.has_average())) {
      const Matrix inputs = knots_.empty() ? Matrix() : Matrix(posterior_["inputs"].matrix());
      Matrix at_rows(noise_.size(), 0);
      for (const Knots& knots : knots_)
        at_rows = side_by_side(at_rows, knots.columns_at(inputs, 1, {}));
      left -=
          with_average(own_->explain(side_by_side(at_rows, posterior_["flat_columns"].matrix())));
    }
    return product(plain(left), plain(posterior_["restoring"].matrix()));
  }

  Record posterior_;
  TargetRequest request_, local_request_;
  Kernel local_;
  std::vector<Index> products_;
  ConstVectorMap noise_;
  std::vector<Knots> knots_;
  // [Z, H] at the targets.
  Matrix columns_;
  std::unique_ptr<Layer> layer_;
  std::unique_ptr<LayerPosterior> own_;
};

}  // namespace

std::unique_ptr<Predictor> layered_predictor(const LayerKind& kind, const Kernel& kernel,
                                             const Record& posterior, TargetRequest request,
                                             const LayerSettings& settings) {
  return std::make_unique<LayeredPredictor>(kind, kernel, posterior, std::move(request), settings);
}

}  // namespace woodbury
