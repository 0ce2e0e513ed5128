// With u the effects' posterior mean and V their covariance, a change dK = Z N Z' moves the
// evidence by tr(N (u u' + V - I)) / 2, which needs only V's blocks for each level.
#include "solver/sparse.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

RowMatrix ordered_coordinates(Effects& effects, const Matrix& inputs) {
  RowMatrix coordinates = effects.coordinates(inputs);
  const Rows places = fill_reducing_places(coordinates, effects.count());
  effects.renumber(places);
  return renumbered(std::move(coordinates), places);
}

// Calls visit(slot, N) for each free parameter that moves a term.
template <typename Visit>
void for_each_change(const Kernel& kernel, const EffectTerm& term, const Visit& visit) {
  for (const Index number : kernel.products()[term.product].leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    if (kernel.slot(leaf.sd) != kNoParameter)
      visit(kernel.slot(leaf.sd), Matrix(2 * Matrix::Identity(term.width(), term.width())));
    for (Index k = 0; k < length(leaf.mixing); ++k) {
      if (kernel.slot(leaf.mixing[k]) != kNoParameter)
        visit(kernel.slot(leaf.mixing[k]), leaf.changes[k]);
    }
  }
}

}  // namespace

SparseSolver::SparseSolver(Kernel kernel, SharedRows rows, double most_cells)
    : KernelSolver(std::move(kernel), std::move(rows)),
      effects_(this->kernel(), this->rows().inputs),
      coordinates_(ordered_coordinates(effects_, this->rows().inputs)),
      factor_(coordinates_, effects_.count(), most_cells) {}

SparseSolver::Split SparseSolver::split(const Matrix& vectors) const {
  Matrix effects = gather_effects(
      coordinates_, values_, (precisions_.asDiagonal() * vectors).transpose(), effects_.count());
  factor_.solve_forward(effects);
  factor_.solve_backward(effects);
  return {effects.transpose(),
          roots_.asDiagonal() *
              (vectors - combine_effects(coordinates_, values_, effects).transpose())};
}

// A sum of two squares, where Woodbury's difference would cancel under little noise.
Matrix SparseSolver::products(const Split& left, const Split& right) {
  return product(transposed(left.effects), plain(right.effects)) +
         product(transposed(left.residuals), plain(right.residuals));
}

Matrix SparseSolver::remove_flat(Split& vectors) const {
  Matrix along = products(flat_, vectors);
  add_product(vectors.effects, plain(flat_.effects), plain(along), -1);
  add_product(vectors.residuals, plain(flat_.residuals), plain(along), -1);
  return along;
}

double SparseSolver::condition(const Sites& sites) {
  observe(sites);
  require(!has_gaps(), "the sparse solver needs a response without gaps");
  precisions_ = noise_.cwiseInverse();
  roots_ = precisions_.cwiseSqrt();
  values_ = effects_.values(kernel(), rows().inputs, Vector::Ones(length(kernel().products())));
  if (!factor_.factorise(coordinates_, values_, precisions_)) return kNaN;
  const Split all = split(side_by_side(rows().flat_columns, response_));
  const Index flat = flat_count(), columns = response_.cols();
  flat_ = {all.effects.leftCols(flat), all.residuals.leftCols(flat)};
  rest_ = {all.effects.rightCols(columns), all.residuals.rightCols(columns)};
  Matrix lower = products(flat_, flat_);
  if (!extend_cholesky(lower, 0)) return kNaN;
  restoring_ = inverse_root(lower);
  flat_ = {product(plain(flat_.effects), plain(restoring_)),
           product(plain(flat_.residuals), plain(restoring_))};
  coefficients_ = product(plain(restoring_), plain(remove_flat(rest_)));
  const double each = static_cast<double>(rows().count() - flat) * kLogTwoPi +
                      noise_.array().log().sum() + factor_.log_determinant() +
                      log_determinant(lower);
  return -(static_cast<double>(columns) * each + rest_.effects.squaredNorm() +
           rest_.residuals.squaredNorm()) /
         2;
}

ResponsePrecision SparseSolver::precision(const Vector& inverse) const {
  constexpr Index kRowsInBlock = 8192;
  Vector unrestricted(rows().count());
  parallel_blocks(rows().count(), kRowsInBlock, [&](Index top, Index count) {
    for (Index i = top; i < top + count; ++i) {
      double variance = 0;
      for (Index a = 0; a < values_.rows(); ++a) {
        for (Index b = 0; b <= a; ++b) {
          variance += (a == b ? 1 : 2) * values_(a, i) * values_(b, i) *
                      inverse[factor_.place(coordinates_(a, i), coordinates_(b, i))];
        }
      }
      unrestricted[i] = precisions_[i] * (1 - precisions_[i] * variance);
    }
  });
  const Vector taken = row_squares(flat_.residuals);
  return {roots_.asDiagonal() * rest_.residuals, unrestricted - precisions_.cwiseProduct(taken),
          unrestricted};
}

Matrix SparseSolver::term_weights(Index term, const Vector& inverse) const {
  const Index width = effects_.terms()[term].width();
  const auto columns = static_cast<double>(response_.cols());
  Matrix weights = Matrix::Zero(width, width);
  for (Index level = 0; level < effects_.level_count(term); ++level) {
    for (Index a = 0; a < width; ++a) {
      for (Index b = 0; b < width; ++b) {
        const Index i = effects_.effect(term, level, a), j = effects_.effect(term, level, b);
        const double covariance =
            inverse[factor_.place(i, j)] + flat_.effects.row(i).dot(flat_.effects.row(j));
        weights(a, b) += rest_.effects.row(i).dot(rest_.effects.row(j)) +
                         columns * (covariance - (a == b ? 1 : 0));
      }
    }
  }
  return weights;
}

// The information is the average one, as in the dense solver.
Derivatives SparseSolver::differentiate(const Sites& sites, const Wanted& wanted) {
  require(!wanted.by_inputs && !wanted.by_points, "groups need fixed inputs");
  Derivatives result;
  result.value = condition(sites);
  if (std::isnan(result.value)) return result;
  const Vector inverse = factor_.selected_inverse();
  const Vector means = rest_.effects.rowwise().sum();
  Vector by_kernel = Vector::Zero(parameter_count());
  Matrix moved = Matrix::Zero(parameter_count(), effects_.count());
  for (Index term = 0; term < length(effects_.terms()); ++term) {
    const Matrix weights = term_weights(term, inverse);
    for_each_change(kernel(), effects_.terms()[term], [&](Index slot, const Matrix& change) {
      by_kernel[slot] += weights.cwiseProduct(change).sum() / 2;
      for (Index level = 0; level < effects_.level_count(term); ++level) {
        for (Index cell = 0; cell < change.size(); ++cell) {
          moved(slot, effects_.effect(term, level, cell % change.rows())) +=
              change(cell) * means[effects_.effect(term, level, cell / change.rows())];
        }
      }
    });
  }
  const ResponsePrecision own = precision(inverse);
  const Vector by_rows = noise_.cwiseProduct(row_squares(own.weights) -
                                             static_cast<double>(response_.cols()) * own.diagonal);
  result.gradient =
      join(by_kernel, Vector(product(transposed(wanted.noise_basis), plain(by_rows))));
  if (!wanted.information) return result;
  const Vector by_noise = 2 * noise_.cwiseProduct(own.weights.rowwise().sum());
  Split changes = split(side_by_side(combine_effects(coordinates_, values_, moved).transpose(),
                                     by_noise.asDiagonal() * wanted.noise_basis));
  remove_flat(changes);
  result.information = products(changes, changes) / 2;
  return result;
}

Moments SparseSolver::leave_out(const Sites& sites) const {
  return precision(factor_.selected_inverse()).leave_out(sites);
}

Record SparseSolver::posterior() {
  return Record::list({{"numbering", effects_.record()},
                       {"factor", factor_.record()},
                       {"effects", Matrix(rest_.effects.transpose())},
                       {"flat_effects", Matrix(flat_.effects.transpose())},
                       {"coefficients", coefficients_},
                       {"restoring", restoring_}});
}

}  // namespace woodbury
