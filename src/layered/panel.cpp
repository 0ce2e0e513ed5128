#include "layered/panel.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

Vector packed_lower(const Matrix& square) {
  const Index size = square.rows();
  Vector cells(size * (size + 1) / 2);
  for (Index j = 0, at = 0; j < size; at += size - j++)
    cells.segment(at, size - j) = square.col(j).tail(size - j);
  return cells;
}

Matrix unpacked(const Vector& cells, Index size, bool is_symmetric) {
  Matrix square(size, size);
  for (Index j = 0, at = 0; j < size; at += size - j++) {
    square.col(j).head(j).setZero();
    square.col(j).tail(size - j) = cells.segment(at, size - j);
  }
  if (is_symmetric) mirror_lower(square);
  return square;
}

std::vector<PanelPart> parts_of(const Kernel& kernel, Index time) {
  std::vector<PanelPart> parts;
  for (const Product& product : kernel.products()) parts.emplace_back(kernel, product, time);
  return parts;
}

}  // namespace

Panel::Panel(const Kernel& kernel, const ConstMap& inputs, const ConstVectorView& added)
    : inputs_(inputs),
      time_(panel_order(kernel).at(0)),
      times_(distinct_values(join(inputs.col(time_), added))),
      parts_(parts_of(kernel, time_)) {
  const auto own = inputs.col(time_);
  require(std::is_sorted(own.data(), own.data() + own.size()),
          "the rows must be in the order of their times");
  for (const double time : times_) starts_.push_back(static_cast<int>(run_at(own, time).first));
  starts_.push_back(static_cast<int>(inputs.rows()));
  for (const PanelPart& part : parts_)
    firsts_.push_back(size() + part.powers() * sites_.emplace_back(part, inputs).count());
}

Matrix Panel::observed(const ConstView& states, Index step) const {
  Matrix rows = Matrix::Zero(states.rows(), rows_at(step));
  for (Index k = 0; k < length(parts_); ++k) {
    for (Index i = 0; i < rows.cols(); ++i)
      rows.col(i) += states.col(firsts_[k] + sites_[k].of_points[starts_[step] + i]);
  }
  return rows;
}

void Panel::add_observed(View states, const ConstView& rows, Index step, double scale) const {
  for (Index k = 0; k < length(parts_); ++k) {
    for (Index i = 0; i < rows.cols(); ++i)
      states.col(firsts_[k] + sites_[k].of_points[starts_[step] + i]) += scale * rows.col(i);
  }
}

void Panel::move(View states, Index step, bool is_forward) const {
  for (Index k = 0; k < length(parts_); ++k) {
    const Matrix map = parts_[k].transition(gap(step));
    mix_powers(states.middleCols(firsts_[k], firsts_[k + 1] - firsts_[k]),
               is_forward ? map : map.transpose());
  }
}

void Panel::move_both_sides(Matrix& covariance, Index step, bool is_forward) const {
  move(covariance, step, is_forward);
  if (size() > sites_[0].count()) covariance.transposeInPlace();
  move(covariance, step, is_forward);
}

Matrix Panel::gains(const Matrix& covariance, Index step) const {
  return observed(covariance, step) *
         noise_.segment(starts_[step], rows_at(step)).cwiseInverse().asDiagonal();
}

double Panel::factorise(const Kernel& kernel, const Vector& noise) {
  // Of the prior's variance. With less noise, the gains would be lost in rounding.
  constexpr double kLeastNoise = 1e-12;
  parts_ = parts_of(kernel, time_);
  noise_ = noise;
  spaces_.clear();
  for (Index k = 0; k < length(parts_); ++k) {
    Matrix& own = spaces_.emplace_back(sites_[k].count(), sites_[k].count());
    fill_lower(parts_[k].space, parts_[k].space.features(sites_[k].inputs), own);
    mirror_lower(own);
    if (noise.minCoeff() < kLeastNoise * own.diagonal().mean()) return kNaN;
  }
  roots_.resize(steps());
  covariances_.resize(steps());
  Matrix covariance = Matrix::Zero(size(), size());
  double logs = 0;
  for (Index step = 0; step < steps(); ++step) {
    poll();
    move_both_sides(covariance, step, true);
    for (Index k = 0; k < length(parts_); ++k) {
      const Matrix renewal = parts_[k].renewal(gap(step));
      const Index count = sites_[k].count();
      for (Index cell = 0; cell < renewal.size(); ++cell) {
        covariance.block(first_state(k, cell % renewal.rows()),
                         first_state(k, cell / renewal.rows()), count, count) +=
            renewal(cell) * spaces_[k];
      }
    }
    if (rows_at(step) > 0) {
      Matrix cross = observed(covariance, step), lower = observed(Matrix(cross.transpose()), step);
      lower.diagonal() += noise.segment(starts_[step], rows_at(step));
      if (!cholesky(lower)) return kNaN;
      logs += log_determinant(lower);
      solve_rows(cross, lower);
      add_product(covariance, plain(cross), transposed(cross), -1, Shape::kLower);
      mirror_lower(covariance);
      roots_[step] = packed_lower(lower);
    }
    covariances_[step] = packed_lower(covariance);
  }
  return logs;
}

Matrix Panel::whiten(Matrix columns) const {
  Matrix states = Matrix::Zero(columns.cols(), size());
  for (Index step = 0; step < steps(); ++step) {
    poll();
    move(states, step, true);
    if (rows_at(step) == 0) continue;
    auto own = columns.middleRows(starts_[step], rows_at(step));
    Matrix errors = own.transpose() - observed(states, step);
    add_product(states, plain(errors),
                transposed(gains(unpacked(covariances_[step], size(), true), step)));
    solve_rows(errors, unpacked(roots_[step], rows_at(step), false));
    own = errors.transpose();
  }
  return columns;
}

Matrix Panel::solve_whitened(Matrix columns) const {
  Matrix states = Matrix::Zero(columns.cols(), size());
  for (Index step = steps() - 1; step >= 0; --step) {
    poll();
    if (rows_at(step) > 0) {
      auto own = columns.middleRows(starts_[step], rows_at(step));
      Matrix solved = own.transpose();
      solve_rows_backward(solved, unpacked(roots_[step], rows_at(step), false));
      add_product(solved, plain(states),
                  plain(gains(unpacked(covariances_[step], size(), true), step)), -1);
      add_observed(states, solved, step);
      own = solved.transpose();
    }
    move(states, step, false);
  }
  return columns;
}

Vector Panel::smooth(const Visitor& visit) const {
  Vector diagonal(inputs_.rows());
  Matrix later = Matrix::Zero(size(), size());
  for (Index step = steps() - 1; step >= 0; --step) {
    poll();
    const Matrix covariance = unpacked(covariances_[step], size(), true);
    Matrix with_own = later;
    if (rows_at(step) > 0) {
      const Matrix gain = gains(covariance, step);
      Matrix taken, inverse;
      parallel_for(2, [&](Index task) {
        if (task == 0) taken = product(plain(later), plain(gain));
        if (task == 1) inverse = inverse_from_cholesky(unpacked(roots_[step], rows_at(step), false));
      });
      add_product(inverse, transposed(gain), plain(taken), 1, Shape::kLower);
      mirror_lower(inverse);
      diagonal.segment(starts_[step], rows_at(step)) = inverse.diagonal();
      // With Z the rows' readings, this adds Z' inverse Z - taken Z - Z' taken'.
      Matrix turned = -taken.transpose();
      add_observed(turned, inverse, step);
      add_observed(with_own, Matrix(turned.transpose()), step);
      Matrix rest = Matrix::Zero(size(), size());
      add_observed(rest, taken, step, -1);
      with_own += rest.transpose();
      mirror_lower(with_own);
    }
    if (visit) visit(step, covariance, later, with_own);
    later = std::move(with_own);
    move_both_sides(later, step, false);
  }
  return diagonal;
}

Matrix Panel::on_grid(Index part, const ConstVectorView& column) const {
  Matrix grid = Matrix::Zero(sites_[part].count(), steps());
  for (Index step = 0; step < steps(); ++step) {
    for (Index row = starts_[step]; row < starts_[step + 1]; ++row)
      grid(sites_[part].of_points[row], step) += column[row];
  }
  return grid;
}

Matrix Panel::along_time(const PanelPart& part, const Matrix& grid) const {
  Matrix result = -grid, states(grid.rows(), part.powers());
  for (const bool is_forward : {true, false}) {
    states.setZero();
    for (Index k = 0; k < steps(); ++k) {
      const Index step = is_forward ? k : steps() - 1 - k;
      if (k > 0) mix_powers(states, part.transition(gap(is_forward ? step : step + 1)));
      states += grid.col(step).lazyProduct(part.stationary.row(0));
      result.col(step) += states.col(0);
    }
  }
  return result;
}

// A change in the covariance P that is carried to a step adds tr(N dP) to that of log |L|, with N
// what the rows from there on say. The squares come from the prior alone, on a grid.
CovarianceDerivatives Panel::contract(const Matrix& a, double times, const ConstVectorView& probe,
                                      Index spare) const {
  // In the length scale's logarithm. The correlations' differences are right to 1e-10.
  constexpr double kStep = 1e-5;
  const Index free = parts_[0].space.free_count();
  CovarianceDerivatives result{Vector::Zero(free), Matrix(), Vector()};
  if (probe.size() > 0) result.moved.setZero(probe.size(), free + spare);
  std::vector<Matrix> weights;
  for (const Matrix& space : spaces_) weights.emplace_back(0 * space);
  const Vector diagonal = smooth([&](Index step, const Matrix& covariance, const Matrix& later,
                                     const Matrix& with_own) {
    for (Index k = 0; k < length(parts_); ++k) {
      const PanelPart& part = parts_[k];
      const Index count = sites_[k].count();
      const Matrix renewal = part.renewal(gap(step));
      for (Index cell = 0; cell < renewal.size(); ++cell) {
        const Index i = cell % renewal.rows(), j = cell / renewal.rows();
        const Index top = first_state(k, i), left = first_state(k, j);
        weights[k] -= times / 2 * renewal(cell) * with_own.block(top, left, count, count);
        if (part.slot == kNoParameter || step + 1 == steps() || part.drift(cell) == 0) continue;
        double sum = later.middleCols(top, count).cwiseProduct(covariance.middleCols(left, count)).sum();
        for (Index power = 0; power < part.powers(); ++power) {
          sum -= part.stationary(power, j) *
                 later.block(first_state(k, power), top, count, count).cwiseProduct(spaces_[k]).sum();
        }
        result.gradient[part.slot] += times * part.rate * gap(step + 1) * part.drift(cell) * sum;
      }
    }
  });
  result.by_noise = noise_slopes(a, times, diagonal);

  for (Index k = 0; k < length(parts_); ++k) {
    const PanelPart& part = parts_[k];
    const auto by_lengthscale = [&](const Matrix& grid) {
      PanelPart longer = part, shorter = part;
      longer.rate *= std::exp(-kStep);
      shorter.rate *= std::exp(kStep);
      const Matrix change = (along_time(longer, grid) - along_time(shorter, grid)) / (2 * kStep);
      return product(plain(spaces_[k]), plain(change));
    };
    // The slope by the length scale is in a last column.
    const Matrix squares = parallel_sum(a.cols(), 1, [&](Index begin, Index end) {
      Matrix sum = Matrix::Zero(spaces_[k].rows(), spaces_[k].cols() + 1);
      for (Index j = begin; j < end; ++j) {
        const Matrix grid = on_grid(k, a.col(j));
        add_product(sum.leftCols(sum.rows()), plain(grid), transposed(along_time(part, grid)), 0.5);
        if (part.slot != kNoParameter)
          sum(0, sum.rows()) += grid.cwiseProduct(by_lengthscale(grid)).sum() / 2;
      }
      return sum;
    });
    weights[k] += squares.leftCols(squares.rows());
    const auto add_moves = [&](Index slot, const Matrix& grid) {
      for (Index step = 0; step < steps(); ++step) {
        for (Index row = starts_[step]; row < starts_[step + 1]; ++row)
          result.moved(row, slot) += grid(sites_[k].of_points[row], step);
      }
    };
    const Matrix probed = probe.size() > 0 ? on_grid(k, probe) : Matrix();
    const Matrix spread = probe.size() > 0 ? along_time(part, probed) : Matrix();
    const std::vector<Matrix> changes =
        kernel_derivatives(part.space, part.space.features(sites_[k].inputs));
    for (Index slot = 0; slot < free; ++slot) {
      if (slot == part.slot) {
        result.gradient[slot] += squares(0, squares.rows());
        if (probe.size() > 0) add_moves(slot, by_lengthscale(probed));
      } else if (changes[slot].size() > 0) {
        result.gradient[slot] += weights[k].cwiseProduct(changes[slot]).sum();
        if (probe.size() > 0) add_moves(slot, product(plain(changes[slot]), plain(spread)));
      }
    }
  }
  return result;
}

// A point is a regression on the sites at its own time, plus what they leave.
Vector Panel::variances(const ConstView& points, const Vector& weights) const {
  Vector result = Vector::Zero(points.rows());
  std::vector<Matrix> regressions;
  std::vector<Rows> places;
  for (Index k = 0; k < length(parts_); ++k) {
    const PanelPart& part = parts_[k];
    const Index known = sites_[k].count();
    PanelSites all(part, stacked(sites_[k].inputs, points));
    const Features added = part.space.features(all.inputs.bottomRows(all.count() - known));
    Matrix cross(added.cols(), known), lower = spaces_[k];
    Vector left = Vector::Zero(all.count());
    if (cross.size() > 0) {
      lower.diagonal().array() += kRounding * (lower.trace() + kTinyVariance);
      if (!cholesky(lower)) throw Refusal("unfactorised");
      fill_cross(part.space, added, part.space.features(sites_[k].inputs), cross);
      solve_rows(cross, lower);
      Tile tile(part.space);
      left.tail(cross.rows()) = kernel_diagonal(tile, added, all_points(added)) - row_squares(cross);
      solve_rows_backward(cross, lower);
    }
    regressions.emplace_back(weights[k] * side_by_side(Matrix::Identity(known, known), cross.transpose()));
    places.emplace_back(all.of_points.begin() + known, all.of_points.end());
    result += square(weights[k]) * take_rows(left, places.back()).cwiseMax(0);
  }
  smooth([&](Index step, const Matrix& covariance, const Matrix& later, const Matrix& /*own*/) {
    const Selection own = run_at(points.col(time_), times_[step]);
    const Index top = own.first;
    parallel_blocks(own.count, kTileSize, [&](Index begin, Index count) {
      Matrix loadings = Matrix::Zero(size(), count);
      for (Index k = 0; k < length(parts_); ++k) {
        for (Index i = 0; i < count; ++i)
          loadings.col(i).segment(firsts_[k], sites_[k].count()) = regressions[k].col(places[k][top + begin + i]);
      }
      const Matrix entering = product(plain(covariance), plain(loadings));
      add_product(loadings, plain(later), plain(entering), -1);
      result.segment(top + begin, count) += loadings.cwiseProduct(entering).colwise().sum();
    });
  });
  return result;
}

std::unique_ptr<Layer> panel_layer(const Kernel& kernel, const ConstMap& inputs,
                                   const LayerSettings& /*settings*/) {
  return std::make_unique<Panel>(kernel, inputs);
}

}  // namespace woodbury
