// A target is the sum of three independent parts: its share of the layer given the coefficients of
// [Z, H], what those coefficients add, and what the knots do not explain away from the rows.
#include <optional>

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
// Checkpoints are worth making if the targets lie among this share of the rows, and take no more
// than so many cells. A stretch is taken to be at least this long.
constexpr double kStretchShare = 0.25;
constexpr double kMostCheckpointCells = 2e7;
constexpr Index kShortestStretch = 128;

// The first of the sorted `rows` that does not come before any of a request's points, and the first
// that comes after them all.
std::pair<Index, Index> rows_among(const ConstView& rows, const InputColumns& order,
                                   const TargetRequest& request) {
  const Matrix points =
      stacked(request.inputs,
              request.reference.topRows(request.has_average() ? request.reference.rows() : 0));
  if (points.rows() == 0) return {0, rows.rows()};
  Index least = 0, most = 0;
  for (Index k = 1; k < points.rows(); ++k) {
    if (comes_before(points, order, k, least)) least = k;
    if (comes_before(points, order, most, k)) most = k;
  }
  Index end = first_not_before(rows, points, most, order);
  while (end < rows.rows() && compare_rows(rows, end, points, most, order) == 0) ++end;
  return {first_not_before(rows, points, least, order), end};
}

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
    if (kind.has_stretches) take_stretch(kind, settings);
    if (own_) return;
    layer_ = kind.make(local_, inputs, settings);
    own_ = layer_->given(local_, noise_, local_request_);
  }

  Record new_checkpoints() const override {
    return posterior_["checkpoints"].present() ? Record() : checkpoints_;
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

  Index responses() const { return posterior_["kept"].matrix().cols(); }

  // [Z, H] at the rows.
  Matrix top_columns() const {
    const Matrix inputs = knots_.empty() ? Matrix() : Matrix(posterior_["inputs"].matrix());
    Matrix at_rows(noise_.size(), 0);
    for (const Knots& knots : knots_)
      at_rows = side_by_side(at_rows, knots.columns_at(inputs, 1, {}));
    return side_by_side(at_rows, posterior_["flat_columns"].matrix());
  }

  Record make_checkpoints(const LayerKind& kind, const LayerSettings& settings) const {
    const double spare =
        kMostCheckpointCells -
        static_cast<double>(noise_.size()) * static_cast<double>(responses() + columns_.cols());
    if (spare < 0) return {};
    const std::unique_ptr<Layer> whole = kind.make(local_, posterior_["inputs"].matrix(), settings);
    Matrix columns = posterior_["kept"].matrix();
    if (columns_.cols() > 0) {
      if (std::isnan(whole->factorise(local_, noise_))) throw Refusal("unfactorised");
      columns = side_by_side(columns, whole->keep(whole->whiten(top_columns())));
    }
    Record made = whole->checkpoints(local_, noise_, columns, spare);
    return made.present() ? made.set("columns", std::move(columns)) : made;
  }

  // Sets the layer's posterior from the rows around the targets, if those are few.
  void take_stretch(const LayerKind& kind, const LayerSettings& settings) {
    const ConstMap inputs = posterior_["inputs"].matrix();
    const auto [begin, end] = rows_among(inputs, kind.order(local_), local_request_);
    if (static_cast<double>(std::max(end - begin, kShortestStretch)) >
        kStretchShare * static_cast<double>(inputs.rows()))
      return;
    checkpoints_ = posterior_["checkpoints"].present() ? posterior_["checkpoints"]
                                                       : make_checkpoints(kind, settings);
    if (!checkpoints_.present()) return;
    const ConstMap kept = checkpoints_["columns"].matrix();
    const Index spacing = checkpoints_["spacing"].count();
    require(
        spacing > 0 && kept.rows() == inputs.rows() && kept.cols() == responses() + columns_.cols(),
        "the checkpoints must match the posterior");
    const Index first = std::max<Index>(begin - 1, 0) / spacing * spacing;
    const Index rows = std::min(round_up(end, spacing) + 1, inputs.rows()) - first;
    stretch_ = inputs.middleRows(first, rows);
    layer_ = kind.make(local_, {stretch_.data(), rows, inputs.cols()}, settings);
    own_ = layer_->given_stretch(local_, noise_.segment(first, rows), local_request_, checkpoints_,
                                 first);
    if (own_) combined_ = with_average(own_->combine(kept.middleRows(first, rows)));
  }

  Matrix means() const {
    Matrix result = combined_ ? combined_->leftCols(responses())
                              : with_average(own_->combine(posterior_["kept"].matrix()));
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
      left -= combined_ ? combined_->rightCols(left.cols())
                        : with_average(own_->explain(top_columns()));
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
  // Where a stretch of the rows stands for all: their inputs, and its share of the checkpoints'
  // columns at the targets.
  Record checkpoints_;
  Matrix stretch_;
  std::optional<Matrix> combined_;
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
