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

SparseSolver::Split SparseSolver::split(Matrix vectors) const {
  Matrix effects =
      gather_effects(coordinates_, values_, vectors * precisions_.asDiagonal(), effects_.count());
  factor_.solve_forward(effects);
  factor_.solve_backward(effects);
  vectors -= combine_effects(coordinates_, values_, effects);
  vectors.array().rowwise() *= precisions_.array().sqrt().transpose();
  return {std::move(effects), std::move(vectors)};
}

// A sum of two squares, where Woodbury's difference would cancel under little noise.
Matrix SparseSolver::products(const Split& left, const Split& right) {
  return product(plain(left.effects), transposed(right.effects)) +
         product(plain(left.residuals), transposed(right.residuals));
}

Matrix SparseSolver::remove_flat(Split& vectors) const {
  Matrix along = products(vectors, flat_);
  add_product(vectors.effects, plain(along), plain(flat_.effects), -1);
  add_product(vectors.residuals, plain(along), plain(flat_.residuals), -1);
  return along;
}

double SparseSolver::condition(const Sites& sites) {
  observe(sites);
  require(!has_gaps(), "the sparse solver needs a response without gaps");
  precisions_ = noise_.cwiseInverse();
  values_ = effects_.values(kernel(), rows().inputs, Vector::Ones(length(kernel().products())));
  if (!factor_.factorise(coordinates_, values_, precisions_)) return kNaN;
  const Split all = split(side_by_side(rows().flat_columns, response_).transpose());
  const Index flat = flat_count(), columns = response_.cols();
  flat_ = {all.effects.topRows(flat), all.residuals.topRows(flat)};
  rest_ = {all.effects.bottomRows(columns), all.residuals.bottomRows(columns)};
  Matrix lower = products(flat_, flat_);
  if (!extend_cholesky(lower, 0)) return kNaN;
  restoring_ = inverse_root(lower);
  flat_ = {product(transposed(restoring_), plain(flat_.effects)),
           product(transposed(restoring_), plain(flat_.residuals))};
  coefficients_ = product(plain(restoring_), transposed(remove_flat(rest_)));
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
  const Vector taken = flat_.residuals.colwise().squaredNorm();
  return {precisions_.cwiseSqrt().asDiagonal() * rest_.residuals.transpose(),
          unrestricted - precisions_.cwiseProduct(taken), unrestricted};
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
            inverse[factor_.place(i, j)] + flat_.effects.col(i).dot(flat_.effects.col(j));
        weights(a, b) += rest_.effects.col(i).dot(rest_.effects.col(j)) +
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
  const Vector means = rest_.effects.colwise().sum();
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
  Split changes = split(stacked(combine_effects(coordinates_, values_, moved),
                                (by_noise.asDiagonal() * wanted.noise_basis).transpose()));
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
                       {"effects", rest_.effects},
                       {"flat_effects", flat_.effects},
                       {"coefficients", coefficients_},
                       {"restoring", restoring_}});
}

}  // namespace woodbury
