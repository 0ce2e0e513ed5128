// The second sweep over the rows. With residuals R, weights b = L^-T means[A, ], and U the sum of
// Z E over a row's observed cells,
//   dL/dK_fu = Lambda (R b' + U[, A] L^-1).
// The average information is that of the sum of the response's columns, as in dense.cpp. There
// dC a = p + A c with p = dK_fu b, c = L^-1 (dK_uf a - dK_uu b), and
//   (dC a)' Q (dC a) = p' Lambda p + c' c - |B^-1/2 (Z' Lambda p - [c; 0])|^2.
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "solver/inducing.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Projections are kept from the first sweep up to this many cells (32 MB in all), and made twice
// beyond, so that memory stays bounded.
constexpr Index kCellsKept = 1 << 21;

}  // namespace

class InducingSolver::GradientSweep {
 public:
  GradientSweep(const InducingSolver& solver, const Wanted& wanted)
      : solver_(solver),
        wanted_(wanted),
        size_(solver.size()),
        width_(solver.width()),
        free_(solver.parameter_count()),
        count_(free_ + wanted.noise_basis.cols()),
        inputs_(wanted.by_inputs || wanted.by_points ? solver.points_.cols() : 0),
        weights_(solver.weights()),
        probe_(wanted.information ? Vector(weights_.rowwise().sum()) : Vector()),
        root_(inverse_root(solver.basis_->lower())),
        reduction_(to_cross(solver.regressions_.reduction)) {}

  void run(Derivatives& result) const {
    if (wanted_.by_inputs) result.by_inputs.resize(solver_.rows().count(), inputs_);
    const auto sum_part = [&](Index begin, Index end) {
      Totals totals{
          {Vector::Zero(free_), {}, Matrix::Zero(size_, inputs_), {}, Matrix::Zero(size_, free_)},
          Vector::Zero(count_ - free_),
          Matrix::Zero(width_ + count_, count_)};
      Tile tile(solver_.kernel());
      for (Index number = begin; number < end; ++number) add_block(tile, number, totals, result);
      totals.kernel.row_inputs = totals.kernel.row_products = Matrix();
      return totals;
    };
    finish(parallel_sum(solver_.block_total(), 1, sum_part), result);
  }

 private:
  struct Totals {
    Contraction kernel;
    Vector by_noise;
    // [Z, p]' Lambda p
    Matrix moments;

    Totals& operator+=(const Totals& other) {
      kernel += other.kernel;
      by_noise += other.by_noise;
      moments += other.moments;
      return *this;
    }
  };

  // [U[, A] L^-1, U[, H]]
  Matrix to_cross(const ConstView& values) const {
    return side_by_side(product(plain(values.leftCols(size_)), transposed(root_)),
                        values.rightCols(width_ - size_));
  }

  void add_block(Tile& tile, Index number, Totals& totals, Derivatives& result) const {
    Block spare;
    const Block& block = solver_.block_at(tile, number, spare);
    const Index top = number * kBlockRows;
    const Index rows = block.cross.rows();
    const Vector precisions = solver_.noise_.segment(top, rows).cwiseInverse();
    const Matrix observed = solver_.observed(number);
    const Vector seen = observed.rowwise().sum();
    Matrix residuals = solver_.response_.middleRows(top, rows);
    add_product(residuals, plain(block.columns), plain(solver_.means_), -1);
    residuals.array() *= observed.array();
    Matrix reduced = product(plain(block.columns), plain(reduction_));
    if (solver_.has_gaps()) reduced -= to_cross(solver_.regressions_.unseen.middleRows(top, rows));

    // The sum of z' B^-1 z over the cells is read off U, rather than paid for with another product.
    Vector misfit =
        row_squares(residuals) +
        seen.cwiseProduct(block.unexplained + row_squares(block.columns.leftCols(size_)));
    for (Index j = 0; j < width_; ++j) {
      misfit -= reduced.col(j).cwiseProduct((j < size_ ? block.cross : block.columns).col(j));
    }
    const auto noise_basis = wanted_.noise_basis.middleRows(top, rows);
    add_product(totals.by_noise, transposed(noise_basis),
                plain(Vector(misfit.cwiseProduct(precisions) - seen)));

    auto by_cross = reduced.leftCols(size_);
    add_product(by_cross, plain(residuals), transposed(weights_));
    by_cross.array().colwise() *= precisions.array();
    const Selection all = all_points(block.points);
    const Vector residual = residuals.rowwise().sum();
    totals.kernel.row_inputs = Matrix::Zero(rows, inputs_);
    totals.kernel.row_products = Matrix::Zero(rows, count_);
    contract_cross(tile, block.points, all, solver_.basis_->points(), by_cross,
                   residual.cwiseProduct(precisions), probe_, totals.kernel);
    contract_diagonal(tile, block.points, all, -seen.cwiseProduct(precisions) / 2, totals.kernel);
    if (wanted_.by_inputs) result.by_inputs.middleRows(top, rows) = totals.kernel.row_inputs;
    if (!wanted_.information) return;

    Matrix& moved = totals.kernel.row_products;
    moved.rightCols(noise_basis.cols()) = 2 * residual.asDiagonal() * noise_basis;
    const Matrix weighted = precisions.asDiagonal() * moved;
    add_product(totals.moments.topRows(width_), transposed(block.columns), plain(weighted));
    add_product(totals.moments.bottomRows(count_), transposed(moved), plain(weighted));
  }

  void finish(const Totals& totals, Derivatives& result) const {
    const Regressions& sums = solver_.regressions_;
    const Matrix moment = (sums.gram - sums.reduction).topLeftCorner(size_, size_) +
                          outer_square(plain(solver_.means_.topRows(size_)));
    const Contraction own = solver_.basis_->contract(moment, root_, probe_, inputs_);
    result.gradient = join(totals.kernel.parameters + own.parameters, totals.by_noise);
    result.by_points = totals.kernel.column_inputs + own.row_inputs;
    if (!wanted_.information) return;

    require(!solver_.has_gaps(), "the information needs a response without gaps");
    Matrix shifts = Matrix::Zero(count_, size_);
    shifts.topRows(free_) = (totals.kernel.column_products - own.row_products).transpose();
    solve_rows(shifts, solver_.basis_->lower());
    Matrix explained = totals.moments.topRows(width_).transpose();
    explained.leftCols(size_) -= shifts;
    result.information =
        (totals.moments.bottomRows(count_) + outer_square(plain(shifts)) -
         outer_square(plain(product(plain(explained), plain(solver_.restoring_))))) /
        2;
  }

  const InducingSolver& solver_;
  const Wanted& wanted_;
  Index size_, width_, free_, count_, inputs_;
  Matrix weights_;
  Vector probe_;
  Matrix root_;
  // Z times this is to_cross(U) for a complete row.
  Matrix reduction_;
};

Derivatives InducingSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  Derivatives result;
  result.value = solve(sites, rows().count() * size() <= kCellsKept);
  if (!std::isnan(result.value)) GradientSweep(*this, wanted).run(result);
  return result;
}

}  // namespace woodbury
