// Integrated coefficients have a normal posterior, as in variational Bayes. A column's loadings
// have a Student's t prior, whose covariance is learnt from all the columns. So rare columns borrow
// from the others, a sharp one stays sharp, and a dimension that is not needed fades.
#include "latent/table_fit.h"

#include "latent/packed.h"
#include "latent/principal.h"
#include "latent/table.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "optimise/squarem.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr double kLoadingFreedom = 3;
// On the link's scale. Classes that can be told apart, and columns of zeros, have no maximum, so
// even plugged-in coefficients have a prior this wide.
constexpr double kWidestLoading = 10;
// A mean lies within so much of its first guess, and so many times its loadings' length.
constexpr double kMeanSd = 5;
constexpr double kMeanSdForLoading = 2;
// A step's length in the coefficients' SDs, squared, that ends the search: for exact sites, and for
// those whose quadrature is a little rough. Each coefficient has so much.
constexpr double kExactTolerance = 1e-9;
constexpr double kIteratedTolerance = 1e-5;
// A search that runs out of cycles has still converged if its steps are this short.
constexpr double kHarmlessStep = 1e-3;
constexpr int kMostTableCycles = 200;

// Each cell's first site as a number, centred in each function, with zeros in the gaps.
struct FirstResponses {
  FirstResponses(const TableModel& model, const TableSites& sites)
      : values(sites.shifts()), seen(values.rows(), values.cols()), means(values.cols()) {
    model.for_pairs([&](Index pair, Index a, Index b) {
      if (a != b) return;
      const auto precisions = sites.precisions().col(pair).array();
      seen.col(a) = (precisions > 0).cast<double>();
      values.col(a) = (precisions > 0).select(values.col(a).array() / precisions, 0);
      means[a] = values.col(a).sum() / std::max(seen.col(a).sum(), 1.0);
      values.col(a) -= means[a] * seen.col(a);
    });
  }

  // Takes out each row's mean over the functions that have a size, and returns the means' SD.
  double remove_sizes(const Vector& has_size) {
    const Vector sizes = product(plain(values), plain(has_size))
                             .cwiseQuotient(product(plain(seen), plain(has_size)).cwiseMax(1));
    for (Index a = 0; a < has_size.size(); ++a)
      values.col(a) -= has_size[a] * sizes.cwiseProduct(seen.col(a));
    return sizes.norm() / std::sqrt(static_cast<double>(sizes.size()));
  }

  Matrix values, seen;
  Vector means;
};

class TableSearch {
 public:
  explicit TableSearch(const Record& problem)
      : model_(problem),
        sites_(model_, problem["values"].matrix(), problem["offset"].vector()),
        rows_(static_cast<double>(sites_.shifts().rows())),
        ndim_(problem["ndim"].count()),
        center_(problem["center"].flag()),
        is_integrated_(problem["integrate"].flag()),
        is_rough_(problem["is_rough"].flag()),
        size_sd_(problem["size_sd"].number()),
        has_size_(Vector::Zero(model_.functions)),
        strictness_(Vector::Ones(length(model_.columns))) {
    for (const TableColumn& own : model_.columns) {
      has_size_[own.first_function] = own.has_size && size_sd_ != 0 ? 1 : 0;
      is_exact_ = is_exact_ && own.family->is_exact();
    }
    each_ = ndim_ + (has_size_.sum() > 0 ? 2 : 1);
    FirstResponses first(model_, sites_);
    centres_ = first.means;
    if (model_.coefficients.size() == 0) start(first);
    require(model_.coefficients.cols() == each_, "the start must have the model's dimensions");
    learn_prior();
  }

  Record run() {
    // An extrapolation stirs up the sites, so that the next step may be a few times as long.
    constexpr double kSlack = 1.5;
    const Vector first = pack();
    const auto count = static_cast<double>(first.size());
    const double enough = -std::log(
        count * (is_rough_ ? kHarmlessStep : (is_exact_ ? kExactTolerance : kIteratedTolerance)));
    const FixedPoint found = accelerate(
        [this](const Vector& at) { return step(at); }, first,
        {[&](double value, double /*gain*/) { return value > enough; }, kSlack, kMostTableCycles});
    if (!std::isfinite(found.value)) throw Refusal("unfactorised");
    return describe().set("converged", found.value > -std::log(count * kHarmlessStep));
  }

 private:
  bool has_sizes() const { return each_ > ndim_ + 1; }

  // From the principal components of the first sites, with every column at the same scale.
  void start(FirstResponses& first) {
    // EM cannot revive a loading of no length.
    constexpr double kLeastStart = 0.1;
    Matrix& all = model_.coefficients.setZero(model_.functions, each_);
    if (has_sizes()) {
      // Few columns' mean is more their signal than a size.
      const double sd =
          has_size_.sum() > static_cast<double>(2 * ndim_) ? first.remove_sizes(has_size_) : 0;
      all.col(ndim_) = has_size_ * given_or(size_sd_, std::max(sd, kLeastStart));
    }
    Vector sds(model_.functions);
    for (const TableColumn& own : model_.columns) {
      auto values = first.values.middleCols(own.first_function, own.functions());
      const double cells = first.seen.middleCols(own.first_function, own.functions()).sum();
      const double sd = values.norm() / std::sqrt(std::max(cells, 1.0));
      if (sd > 0) values /= sd * std::sqrt(static_cast<double>(own.functions()));
      sds.segment(own.first_function, own.functions()).setConstant(std::min(sd, 2.0));
    }
    const Principal found = principal_axes(columns_of(std::move(first.values)), ndim_);
    const Vector lengths = (found.squares / rows_).cwiseSqrt().cwiseMax(kLeastStart);
    all.leftCols(ndim_) = sds.asDiagonal() *
                          Matrix(found.axes.array().isFinite().select(found.axes, 0)) *
                          lengths.asDiagonal();
    if (center_) all.col(each_ - 1) = first.means;
    model_.uncertainty.setZero(model_.pairs, cell(each_, 0));
  }

  Vector pack() const {
    std::vector<double> all(model_.coefficients.data(),
                            model_.coefficients.data() + model_.coefficients.size());
    for (const TableColumn& own : model_.columns) {
      const Vector& logs = own.family->logs();
      all.insert(all.end(), logs.data(), logs.data() + logs.size());
    }
    return ConstVectorMap(all.data(), length(all));
  }

  void unpack(const Vector& at) {
    model_.coefficients = ConstMap(at.data(), model_.functions, each_);
    Index next = model_.coefficients.size();
    for (TableColumn& own : model_.columns) {
      const Index count = own.family->logs().size();
      own.family->move_to(at.segment(next, count));
      next += count;
    }
  }

  // The expected products of a column's loadings, summed over its functions.
  Matrix loading_products(const TableColumn& own) const {
    const auto loadings = model_.coefficients.block(own.first_function, 0, own.functions(), ndim_);
    Matrix sum = loadings.transpose().lazyProduct(loadings);
    for (Index a = 0; a < own.functions(); ++a) {
      for (Index k = 0; k < sum.size(); ++k)
        sum(k) += model_.uncertainty(own.first_pair + cell(a, a), cell(k % ndim_, k / ndim_));
    }
    return sum;
  }

  // Given its `strictness`, a column's loadings are normal with that multiple of the precision.
  void learn_prior() {
    constexpr double kLeastVariance = 1e-8;
    if (!is_integrated_) return;
    std::vector<Matrix> products;
    Matrix covariance = kLeastVariance * Matrix::Identity(ndim_, ndim_);
    for (Index j = 0; j < strictness_.size(); ++j) {
      products.push_back(loading_products(model_.columns[j]));
      covariance += strictness_[j] * products[j] / static_cast<double>(model_.functions);
    }
    if (!cholesky(covariance)) throw Refusal("unfactorised");
    precision_ = inverse_from_cholesky(covariance);
    for (Index j = 0; j < strictness_.size(); ++j) {
      strictness_[j] =
          (kLoadingFreedom + static_cast<double>(ndim_ * model_.columns[j].functions())) /
          (kLoadingFreedom + products[j].cwiseProduct(precision_).sum());
    }
  }

  // Adds the prior of one function's coefficients `at`.
  void add_prior(Index j, Index function, const ConstVectorView& at, VectorView gradient,
                 View information) const {
    const bool is_exact = model_.columns[j].family->is_exact();
    Matrix own =
        Matrix::Identity(ndim_, ndim_) * (is_exact ? kRounding : 1 / square(kWidestLoading));
    if (is_integrated_) own += strictness_[j] * precision_;
    information.topLeftCorner(ndim_, ndim_) += own;
    gradient.head(ndim_) -= own.lazyProduct(at.head(ndim_));
    if (is_exact) return;
    const double precision =
        1 / (square(kMeanSd) + square(kMeanSdForLoading) * at.head(ndim_).squaredNorm());
    information(each_ - 1, each_ - 1) += precision;
    gradient[each_ - 1] -= precision * (at[each_ - 1] - centres_[function]);
  }

  // Solves a column's normal equations, and returns the slope by its size's loading.
  double regress(Index j, const TableSums& sums) {
    const TableColumn& own = model_.columns[j];
    auto coefficients = model_.coefficients.middleRows(own.first_function, own.functions());
    const Matrix at = coefficients.transpose();
    Matrix information = model_.assemble(own, sums.moments);
    Vector change =
        cells_of(sums.products.middleRows(own.first_function, own.functions()).transpose()) -
        information.lazyProduct(cells_of(at));
    const double by_size = has_size_[own.first_function] * change[ndim_];
    Vector is_free = Vector::Ones(change.size());
    for (Index a = 0, top = 0; a < own.functions(); ++a, top += each_) {
      add_prior(j, own.first_function + a, at.col(a), change.segment(top, each_),
                information.block(top, top, each_, each_));
      if (has_sizes()) is_free[top + ndim_] = 0;
      if (!center_) is_free[top + each_ - 1] = 0;
    }
    information.array() *= is_free.lazyProduct(is_free.transpose()).array();
    information.diagonal().array() += 1 - is_free.array() + kRidge * information.diagonal().array();
    if (!cholesky(information)) return kNaN;
    const Matrix covariance =
        is_free.asDiagonal() * inverse_from_cholesky(information) * is_free.asDiagonal();
    change = covariance.lazyProduct(change).eval();
    // Sites are a guide for about a unit of the link, or of a long loading for half its length.
    if (!own.family->is_exact())
      change *= std::min(1.0, std::max(1.0, at.topRows(ndim_).norm() / 2) / change.norm());
    coefficients += ConstMap(change.data(), each_, own.functions()).transpose();
    for (Index other = 0; other < covariance.cols() && is_integrated_; ++other) {
      for (Index i = 0; i < covariance.rows(); ++i) {
        const Index a = i / each_, b = other / each_, k = i % each_, l = other % each_;
        if (a < b || k < l) continue;
        model_.uncertainty(own.first_pair + cell(a, b), cell(k, l)) =
            (covariance(i, other) + covariance(a * each_ + l, b * each_ + k)) / 2;
      }
    }
    return by_size;
  }

  // The positions' mean and covariance are folded into the coefficients (Liu, Rubin and Wu 1998).
  void standardise_positions(const Vector& products) {
    const Index size = each_ - 1;
    auto [centre, root] = position_moments(products, size);
    if (has_sizes() && !std::isnan(size_sd_)) root(ndim_, ndim_) = 1;
    Matrix change = Matrix::Identity(each_, each_);
    change.topRows(size) = side_by_side(root, centre);
    model_.coefficients = product(plain(model_.coefficients), plain(change));
    if (is_integrated_)
      model_.uncertainty = product(plain(model_.uncertainty), plain(packed_change(change)));
  }

  // Its value is minus the logarithm of its squared length, in the coefficients' SDs.
  FixedStep step(const Vector& from) {
    constexpr double kProgressOfSweep = 0.02;
    report_progress(kProgressOfSweep);
    unpack(from);
    const Matrix before = model_.coefficients;
    sums_ = sites_.sweep(model_);
    Vector by_size(strictness_.size());
    parallel_blocks(by_size.size(), 64, [&](Index first, Index count) {
      for (Index j = first; j < first + count; ++j) by_size[j] = regress(j, sums_);
    });
    if (!by_size.allFinite()) return {kNaN, from};
    if (has_sizes() && std::isnan(size_sd_)) {
      double information = kRidge;
      for (const TableColumn& own : model_.columns)
        information +=
            has_size_[own.first_function] * sums_.moments(own.first_pair, cell(ndim_, ndim_));
      model_.coefficients.col(ndim_) +=
          std::clamp(by_size.sum() / information, -1.0, 1.0) * has_size_;
    }
    if (!center_) sums_.overall.segment(cell(each_ - 1, 0), each_ - 1).setZero();
    standardise_positions(sums_.overall / rows_);
    learn_prior();
    double squares = kTinyVariance;
    for (Index j = 0; j < by_size.size(); ++j) {
      TableColumn& own = model_.columns[j];
      const Matrix moved = (model_.coefficients.middleRows(own.first_function, own.functions()) -
                            before.middleRows(own.first_function, own.functions()))
                               .transpose();
      const ColumnScore& score = sums_.scores[j];
      const auto [change, information] = own.family->step(score, is_integrated_);
      own.family->advance(change);
      squares +=
          cells_of(moved).dot(model_.assemble(own, sums_.moments).lazyProduct(cells_of(moved))) /
              spread(score) +
          change.dot(information.lazyProduct(change));
    }
    return {-std::log(squares), pack()};
  }

  // The uncertainty is that of a regression on known positions. For a cell that has not placed its
  // own row, it is so many times as large.
  static double spread(const ColumnScore& score) {
    return score.predictive_precision > 0 ? score.precision / score.predictive_precision : 1;
  }

  Record describe() {
    constexpr double kSettledForLikelihood = 0.03;
    std::vector<Record::Field> parameters, errors;
    Vector spreads(strictness_.size()), precisions(strictness_.size());
    for (Index j = 0; j < spreads.size(); ++j) {
      const ColumnFamily& family = *model_.columns[j].family;
      parameters.emplace_back("", family.parameters());
      Matrix lower = family.step(sums_.scores[j], true).information;
      errors.emplace_back("", lower.size() > 0 && cholesky(lower)
                                  ? Vector(inverse_from_cholesky(lower).diagonal().cwiseSqrt())
                                  : Vector(Vector::Zero(lower.rows())));
      spreads[j] = spread(sums_.scores[j]);
      precisions[j] = sums_.scores[j].precision;
    }
    const Matrix uncertainty = model_.uncertainty;
    model_.uncertainty.setZero();
    sites_.settle(model_, kSettledForLikelihood);
    return Record::list({{"coefficients", model_.coefficients},
                         {"doubt", uncertainty},
                         {"parameters", Record::list(std::move(parameters))},
                         {"errors", Record::list(std::move(errors))},
                         {"spreads", spreads},
                         {"precisions", precisions},
                         {"log_evidence", sites_.log_likelihoods().sum()}});
  }

  // Keeps the normal equations factorisable.
  static constexpr double kRidge = 1e-12;

  TableModel model_;
  TableSites sites_;
  double rows_;
  // A function has `each` coefficients.
  Index ndim_, each_ = 0;
  bool center_, is_integrated_, is_rough_, is_exact_ = true;
  double size_sd_;
  Vector has_size_, centres_, strictness_;
  Matrix precision_;
  TableSums sums_;
};

}  // namespace

Record fit_table(const Record& problem) { return TableSearch(problem).run(); }

}  // namespace woodbury
