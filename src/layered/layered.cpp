// With Q the precision of a column and a = Q y, the gradient contracts W = (a a' - Q) / 2 with dC,
// and the information is the average one, as in the dense solver.
#include "layered/layered.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/large_matrix.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kRowsInLayerTask = 4096;

// left' right for tall matrices, whose few cells would not share out among threads.
Matrix tall_products(const ConstView& left, const ConstView& right) {
  // Fewer cells than this do not repay the packing in a blocked product.
  constexpr Index kFewCells = 16;
  return parallel_sum(left.rows(), kRowsInLayerTask, [&](Index begin, Index end) -> Matrix {
    const auto down = left.middleRows(begin, end - begin);
    const auto across = right.middleRows(begin, end - begin);
    if (left.cols() * right.cols() > kFewCells) return product(transposed(down), plain(across));
    return down.transpose().lazyProduct(across);
  });
}

// values = values * change, in place.
void transform_rows(Matrix& values, const Matrix& change) {
  constexpr Index kRowsInCache = 1024;
  parallel_blocks(values.rows(), kRowsInCache, [&](Index top, Index count) {
    auto block = values.middleRows(top, count);
    block = product(plain(block), plain(change));
  });
}

}  // namespace

Kernel local_part(const Kernel& kernel, const LayerSettings& settings) {
  return kernel.reweighted(settings.local);
}

std::vector<Index> shared_products(const LayerSettings& settings) {
  const Vector& local = settings.local;
  std::vector<Index> products;
  for (Index k = 0; k < local.size(); ++k) {
    if (local[k] == 0) products.push_back(k);
  }
  return products;
}

LayeredSolver::LayeredSolver(Kernel kernel, SharedRows rows, const LayerKind& kind,
                             LayerSettings settings)
    : KernelSolver(std::move(kernel), rows),
      settings_(std::move(settings)),
      is_exact_(kind.is_exact),
      sorted_(std::move(rows)) {
  require(sorted_->inputs.cols() >= this->kernel().columns_needed(),
          "the inputs must have the kernel's columns");
  const Kernel local = local_part(this->kernel(), settings_);
  order_ = order_by_columns(sorted_->inputs, kind.order(local));
  if (!order_.empty()) {
    sorted_ = std::make_shared<const ProcessRows>(ProcessRows{
        take_rows(sorted_->inputs, order_), take_rows(sorted_->flat_columns, order_), {}});
  }
  const Matrix& inputs = sorted_->inputs;
  layer_ = kind.make(local, ConstMap(inputs.data(), inputs.rows(), inputs.cols()), settings_);
}

Matrix LayeredSolver::unsorted(const ConstView& values) const {
  if (order_.empty()) return values;
  Matrix result(values.rows(), values.cols());
  for (Index j = 0; j < values.cols(); ++j) {
    for (Index i = 0; i < values.rows(); ++i) result(order_[i], j) = values(i, j);
  }
  return result;
}

double LayeredSolver::condition(const Sites& sites) {
  whitened_ = Matrix();
  observe(sites);
  require(!has_gaps(), "a layered solver needs a response without gaps");
  if (!order_.empty()) {
    response_ = take_rows(response_, order_);
    noise_ = take_rows(noise_, order_);
  }
  const double layer_determinant = layer_->factorise(local_part(kernel(), settings_), noise_);
  if (std::isnan(layer_determinant)) return kNaN;
  const Index count = rows().count(), columns = response_.cols();
  // With no noise, knots go on to the limit of rounding.
  const Vector noise = shared_products(settings_).empty() ? Vector() : noise_.cwiseMax(1e-150);
  knots_.clear();
  shared_.resize(count, 0);
  for (const Index product : shared_products(settings_)) {
    Matrix own;
    knots_.emplace_back(only_product(kernel(), product), sorted_->inputs, noise, settings_.knots,
                        own);
    shared_ = shared() == 0 ? std::move(own) : side_by_side(shared_, own);
  }

  Matrix all = large_matrix(count, columns + width());
  all.leftCols(columns) = response_;
  response_.resize(0, columns);
  all.middleCols(columns, shared()) = shared_;
  all.rightCols(flat_count()) = sorted_->flat_columns;
  all = layer_->whiten(std::move(all));
  const Matrix products = tall_products(all.rightCols(width()), all);
  Matrix lower = gram_ = products.rightCols(width());
  lower.diagonal().head(shared()).array() += 1;
  if (!extend_cholesky(lower, 0)) return kNaN;
  restoring_ = inverse_root(lower);
  means_ = product(plain(restoring_),
                   plain(product(transposed(restoring_), plain(products.leftCols(columns)))));
  Matrix change = Matrix::Identity(all.cols(), all.cols());
  change.bottomRows(width()) = side_by_side(-means_, restoring_);
  if (width() > 0) transform_rows(all, change);
  whitened_ = std::move(all);
  const double each = static_cast<double>(count - flat_count()) * kLogTwoPi + layer_determinant +
                      log_determinant(lower);
  return -(static_cast<double>(columns) * each + whitened_.leftCols(columns).squaredNorm() +
           means_.topRows(shared()).squaredNorm()) /
         2;
}

Matrix LayeredSolver::solve(Matrix whitened) const {
  require(whitened.cols() > 0, "the solver must be conditioned");
  return layer_->solve_whitened(std::move(whitened));
}

// Q Z = E restoring[Z, ]', and Z' a is Z's coefficients.
Vector LayeredSolver::contract_shared(const Matrix& solved, const ConstVectorView& probe,
                                      Matrix& moved) const {
  const auto times = static_cast<double>(means_.cols());
  const Matrix by_solved = side_by_side(means_, -std::sqrt(times) * restoring_);
  // The same as I - the coefficients' covariance, where that would cancel for the last knots.
  const Matrix explained =
      product(plain(gram_), plain(product(plain(restoring_), transposed(restoring_))));
  Vector gradient = Vector::Zero(parameter_count());
  Index first = 0;
  for (const Knots& knots : knots_) {
    const Index size = knots.size();
    const Matrix moment = (outer_square(plain(means_.middleRows(first, size))) -
                           times * explained.block(first, first, size, size)) /
                          2;
    gradient +=
        knots.contract(sorted_->inputs, shared_.middleCols(first, size),
                       product(plain(solved), transposed(by_solved.middleRows(first, size))),
                       moment, probe, moved);
    first += size;
  }
  return gradient;
}

Derivatives LayeredSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  require(!wanted.by_inputs && !wanted.by_points, "a layer needs fixed inputs");
  Derivatives result;
  result.value = condition(sites);
  if (std::isnan(result.value)) return result;
  const Index count = rows().count(), columns = means_.cols();
  const Index directions = wanted.noise_basis.cols();
  const auto times = static_cast<double>(columns);
  Matrix solved = solve(std::exchange(whitened_, {}));
  if (columns > 1) solved.rightCols(width()) *= std::sqrt(times);
  const Vector summed = columns > 1 ? solved.leftCols(columns).rowwise().sum() : Vector();
  const ConstVectorMap probe(columns > 1 ? summed.data() : solved.data(),
                             wanted.information ? count : 0);
  CovarianceDerivatives own = layer_->contract(solved, times, probe, directions);
  if (!knots_.empty()) own.gradient += contract_shared(solved, probe, own.moved);

  const auto by_noise = [&](Index begin, Index end) {
    Vector gradient = Vector::Zero(directions);
    for (Index k = 0; k < directions; ++k) {
      double sum = 0;
      for (Index i = begin; i < end; ++i) {
        const double change = noise_[i] * wanted.noise_basis(order_.empty() ? i : order_[i], k);
        sum += change * own.by_noise[i];
        if (wanted.information) own.moved(i, parameter_count() + k) = 2 * change * probe[i];
      }
      gradient[k] = sum;
    }
    return gradient;
  };
  result.gradient = join(own.gradient, parallel_sum(count, kRowsInLayerTask, by_noise));
  if (!wanted.information) return result;
  const Matrix taken = tall_products(own.moved, solved.rightCols(width()));
  const Matrix moved = layer_->whiten(std::move(own.moved));
  result.information = (tall_products(moved, moved) - outer_square(plain(taken)) / times) / 2;
  return result;
}

Moments LayeredSolver::leave_out(const Sites& sites) const {
  const Matrix solved = solve(whitened_);
  const Vector diagonal = layer_->inverse_diagonal();
  // The restoring root is upper triangular, so Z's columns of E do not depend on H.
  const Vector unrestricted = diagonal - row_squares(solved.middleCols(means_.cols(), shared()));
  return ResponsePrecision{unsorted(solved.leftCols(means_.cols())),
                           unsorted(unrestricted - row_squares(solved.rightCols(flat_count()))),
                           unsorted(unrestricted)}
      .leave_out(sites);
}

double LayeredSolver::left_at_limit() const {
  double left = 0;
  for (const Knots& knots : knots_) left += knots.size() >= settings_.knots.most ? knots.left() : 0;
  return left;
}

// The layer's factor and Z are as quick to make again as to read, so they are not kept.
Record LayeredSolver::posterior() {
  if (whitened_.size() == 0) return {};
  std::vector<Record::Field> knots;
  for (const Knots& own : knots_) knots.emplace_back("", own.record());
  whitened_.conservativeResize(whitened_.rows(), means_.cols());
  Matrix kept = layer_->keep(std::exchange(whitened_, {}));
  layer_->release();
  return Record::list({{"inputs", sorted_->inputs},
                       {"flat_columns", sorted_->flat_columns},
                       {"noise", std::move(noise_)},
                       {"kept", std::move(kept)},
                       {"knots", Record::list(std::move(knots))},
                       {"shared", Matrix(means_.topRows(shared()))},
                       {"coefficients", Matrix(means_.bottomRows(flat_count()))},
                       {"restoring", restoring_}});
}

}  // namespace woodbury
