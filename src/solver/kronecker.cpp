// Rotated by P, the responses are independent, with covariances C_j = strength_j K + D (Rakitsch et
// al. 2013). Gradients are those of dense.cpp, a component at a time.
#include "solver/kronecker.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/spectrum.h"
#include "support/large_matrix.h"
#include "support/rows.h"

namespace woodbury {
namespace {

bool has_runs(const Kernel& kernel, Index number, const ConstView& inputs) {
  const Index run = kernel.leaves()[number].feature_count();
  if (inputs.rows() % run != 0) return false;
  for (Index other = 0; other < length(kernel.leaves()); ++other) {
    for (const LeafInput& input : kernel.leaves()[other].inputs) {
      for (Index i = 0; i < inputs.rows(); ++i) {
        const Index twin = other == number ? i % run : i - i % run;
        if (inputs(i, input.column) != inputs(twin, input.column)) return false;
      }
    }
  }
  return true;
}

}  // namespace

std::optional<Index> response_leaf(const Kernel& kernel, const ConstView& inputs) {
  for (Index number = 0; number < length(kernel.leaves()); ++number) {
    const auto has_it = [&](const Product& product) {
      return product.leaves.size() > 1 &&
             std::count(product.leaves.begin(), product.leaves.end(), number) == 1;
    };
    if (kernel.leaves()[number].has_effects() &&
        std::all_of(kernel.products().begin(), kernel.products().end(), has_it) &&
        has_runs(kernel, number, inputs)) {
      return number;
    }
  }
  return std::nullopt;
}

KroneckerSolver::KroneckerSolver(Kernel kernel, SharedRows rows, Index leaf)
    : KernelSolver(std::move(kernel), std::move(rows)),
      leaf_(leaf),
      run_(this->kernel().leaves()[leaf].feature_count()),
      runs_(this->rows().count() / run_) {}

Kernel KroneckerSolver::shared_kernel() const {
  std::vector<Product> products = kernel().products();
  for (Product& own : products)
    own.leaves.erase(std::find(own.leaves.begin(), own.leaves.end(), leaf_));
  return {kernel().leaves(), std::move(products), kernel().parameters(), kernel().free_flags()};
}

double KroneckerSolver::condition(const Sites& sites) {
  // Jitter is the same in every cell, and so upsets the noise's pattern by no more than itself.
  constexpr double kRelativeSlack = 1e-9;
  observe(sites);
  require(!has_gaps(), "a Kronecker product has no gaps");
  const ConstMap noise(noise_.data(), run_, runs_);
  const Vector levels = noise.col(0), by_run = noise.row(0) / noise(0);
  require(sites.jitter > 0 || !noise.allFinite() ||
              noise.isApprox(levels.lazyProduct(by_run.transpose()), kRelativeSlack),
          "the responses' noise must keep its ratios from row to row");
  const Features all = kernel().features(rows().inputs);
  points_ = ConstMap(all.data(), all.rows() * run_, runs_).topRows(all.rows());
  const Matrix features = all.block(kernel().leaves()[leaf_].first_feature, 0, run_, run_);
  const Vector whitening = levels.cwiseSqrt().cwiseInverse();
  const Matrix whitened = outer_square(transposed(Matrix(features * whitening.asDiagonal())));
  factorised_ = false;
  if (!whitened.allFinite()) return kNaN;
  rotation_ = whitening.asDiagonal() * full_spectrum(whitened).vectors;
  loadings_ = product(plain(features), plain(rotation_));
  strengths_ = loadings_.colwise().squaredNorm();
  log_volume_ = static_cast<double>(runs_) * levels.array().log().sum();

  if (factors_.rows() != runs_) factors_ = large_matrix(runs_, runs_ * run_);
  if (shared_.rows() != runs_) shared_ = large_matrix(runs_, runs_);
  fill_lower(shared_kernel(), points_, shared_);
  for (Index j = 0; j < run_; ++j) {
    auto own = factors_.middleCols(j * runs_, runs_);
    own.triangularView<Eigen::Lower>() = strengths_[j] * shared_;
    own.diagonal() += by_run;
    if (!extend_cholesky(own, 0)) return kNaN;
  }
  factorised_ = true;
  fit_ = solve_gls(root(), rows().flat_columns, response_);
  return fit_.log_evidence();
}

Matrix KroneckerSolver::as_cells(const ConstView& components) const {
  Matrix cells(components.rows(), components.cols());
  for (Index k = 0; k < cells.cols(); ++k) {
    set_product(Eigen::Map<Matrix>(cells.col(k).data(), run_, runs_), plain(rotation_),
                transposed(ConstMap(components.col(k).data(), runs_, run_)));
  }
  return cells;
}

Vector KroneckerSolver::cell_diagonal(const Matrix& diagonals) const {
  return cells_of(product(plain(Matrix(rotation_.cwiseAbs2())), transposed(diagonals)));
}

Derivatives KroneckerSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  require(!wanted.by_inputs, "a Kronecker product has no gradient by its inputs");
  Derivatives result;
  result.value = condition(sites);
  if (std::isnan(result.value)) return result;
  const Index columns = response_.cols(), count = parameter_count(), cells = rows().count();
  const auto repeats = static_cast<double>(columns);
  const Kernel shared = shared_kernel();
  mirror_lower(shared_);
  // W = (Z Z' - repeats C^-1) / 2, and `moved` is each parameter's dC times the probe.
  Matrix low_rank = side_by_side(fit_.whitened, std::sqrt(repeats) * fit_.restoring.topRows(cells));
  Matrix smoothed(cells, low_rank.cols()), diagonals(runs_, run_), weights(runs_, runs_);
  Matrix moved = Matrix::Zero(cells, count), by_mixing = Matrix::Zero(run_, run_);
  Vector gradient = Vector::Zero(count);
  for (Index j = 0; j < run_; ++j) {
    const Matrix inverse = inverse_root(factor(j));
    auto own = low_rank.middleRows(j * runs_, runs_);
    own = product(plain(inverse), plain(own));
    set_product(smoothed.middleRows(j * runs_, runs_), plain(shared_), plain(own));
    set_product(weights, plain(inverse), transposed(inverse), -repeats / 2, Shape::kLowerFromUpper);
    diagonals.col(j) = weights.diagonal();
    for (Index i = 0; i < runs_; ++i) {
      by_mixing(j, j) += 2 * weights.col(i).tail(runs_ - i).dot(shared_.col(i).tail(runs_ - i)) -
                         weights(i, i) * shared_(i, i);
    }
    add_product(weights, plain(own), transposed(own), 0.5, Shape::kLower);
    const Vector probe = own.leftCols(columns).rowwise().sum();
    const Contraction sums = contract_symmetric(shared, points_, weights, probe, 0);
    gradient += strengths_[j] * sums.parameters;
    moved.middleRows(j * runs_, runs_) = strengths_[j] * sums.row_products;
  }
  for (Index k = 0; k < low_rank.cols(); ++k) {
    add_product(by_mixing, transposed(ConstMap(low_rank.col(k).data(), runs_, run_)),
                plain(ConstMap(smoothed.col(k).data(), runs_, run_)), 0.5);
  }
  const Vector smoothed_probe = smoothed.leftCols(columns).rowwise().sum();
  const Leaf& leaf = kernel().leaves()[leaf_];
  for (Index k = 0; k < length(leaf.mixing); ++k) {
    const Index slot = kernel().slot(leaf.mixing[k]);
    if (slot == kNoParameter) continue;
    const Matrix change =
        product(transposed(loadings_), plain(product(plain(leaf.changes[k]), plain(loadings_))));
    gradient[slot] = change.cwiseProduct(by_mixing).sum();
    set_product(Eigen::Map<Matrix>(moved.col(slot).data(), runs_, run_),
                plain(ConstMap(smoothed_probe.data(), runs_, run_)), plain(change));
  }
  const Matrix in_cells = as_cells(low_rank);
  const Matrix by_noise = 2 * noise_.asDiagonal() * wanted.noise_basis;
  const Vector diagonal = cell_diagonal(diagonals) + row_squares(in_cells) / 2;
  result.gradient = join(gradient, Vector(product(transposed(by_noise), plain(diagonal))));
  if (!wanted.information) return result;

  Matrix by_kernel = moved.transpose();
  for (Index j = 0; j < run_; ++j) solve_rows(by_kernel.middleCols(j * runs_, runs_), factor(j));
  Matrix by_level = by_noise.transpose() * in_cells.leftCols(columns).rowwise().sum().asDiagonal();
  root().solve_rows(by_level);
  const Matrix all = stacked(by_kernel, by_level);
  const Matrix along_flat = product(plain(all), plain(fit_.restoring.topRows(cells)));
  result.information = (outer_square(plain(all)) - outer_square(plain(along_flat))) / 2;
  return result;
}

Moments KroneckerSolver::leave_out(const Sites& sites) const {
  require(factorised_, "leaving rows out needs a factor");
  Matrix diagonals(runs_, run_), flat_part = fit_.restoring.topRows(rows().count());
  for (Index j = 0; j < run_; ++j) diagonals.col(j) = row_squares(inverse_root(factor(j)));
  for (Index k = 0; k < flat_part.cols(); ++k) root().solve_backward(flat_part.col(k));
  const Vector unrestricted = cell_diagonal(diagonals);
  return ResponsePrecision{fit_.weights(root()), unrestricted - row_squares(flat_part),
                           unrestricted}
      .leave_out(sites);
}

Record KroneckerSolver::posterior() {
  if (!factorised_) return {};
  factorised_ = false;
  Record result = Record::list({{"inputs", rows().inputs},
                                {"weights", fit_.weights(root())},
                                {"coefficients", fit_.coefficients},
                                {"restoring", fit_.restoring},
                                {"rotation", rotation_},
                                {"noise", noise_}});
  return result.set("lower", std::move(factors_));
}

}  // namespace woodbury
