#include "layered/panel.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// More vectors than these repay unpacking a triangle.
constexpr Index kFewVectors = 4;

// Calls visit(j, cells) with each column of a packed triangle, from its diagonal down.
template <typename Cells, typename Visit>
void for_each_column(Cells* cells, Index size, const Visit& visit) {
  for (Index j = 0; j < size; cells += size - j++) visit(j, cells);
}

void pack(const Matrix& square, Vector& cells) {
  const Index size = square.rows();
  cells.resize(size * (size + 1) / 2);
  for_each_column(cells.data(), size,
                  [&](Index j, double* own) { std::copy_n(&square(j, j), size - j, own); });
}

// What is above the diagonal is left as it was.
Matrix& unpack(const Vector& cells, Index size, Matrix& square) {
  square.resize(size, size);
  for_each_column(cells.data(), size,
                  [&](Index j, const double* own) { std::copy_n(own, size - j, &square(j, j)); });
  return square;
}

// Each row of `vectors` times a packed symmetric matrix.
Matrix times_packed(const Matrix& vectors, const Vector& cells, Matrix& work) {
  const Index size = vectors.cols();
  if (vectors.rows() > kFewVectors) {
    mirror_lower(unpack(cells, size, work));
    return product(plain(vectors), plain(work));
  }
  const Matrix given = vectors.transpose();
  Matrix result = Matrix::Zero(size, given.cols());
  const Routines& run = routines();
  for_each_column(cells.data(), size, [&](Index j, const double* own) {
    for (Index k = 0; k < given.cols(); ++k) {
      result(j, k) += run.dot(own, &given(j, k), size - j);
      run.add_scaled(&result(j, k) + 1, given(j, k), own + 1, size - j - 1);
    }
  });
  return result.transpose();
}

void average_halves(Matrix& square) {
  constexpr Index kBlock = 16;
  for (Index first = 0; first < square.cols(); first += kBlock) {
    for (Index j = first; j < square.cols(); ++j) {
      for (Index i = first; i < std::min(j, first + kBlock); ++i)
        square(i, j) = square(j, i) = (square(i, j) + square(j, i)) / 2;
    }
  }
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

void Panel::observe(const ConstView& states, Index step, Matrix& rows) const {
  rows.resize(states.rows(), rows_at(step));
  for (Index i = 0; i < rows.cols(); ++i) {
    rows.col(i) = states.col(state_of(0, step, i));
    for (Index k = 1; k < length(parts_); ++k) rows.col(i) += states.col(state_of(k, step, i));
  }
}

void Panel::add_observed(View states, const ConstView& rows, Index step, double scale) const {
  for (Index k = 0; k < length(parts_); ++k) {
    for (Index i = 0; i < rows.cols(); ++i)
      add_scaled(&states(0, state_of(k, step, i)), scale, rows.col(i).data(), rows.rows());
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
  if (size() == sites_[0].count()) {
    covariance *= square(parts_[0].transition(gap(step))(0, 0));
    return;
  }
  move(covariance, step, is_forward);
  covariance.transposeInPlace();
  move(covariance, step, is_forward);
}

double Panel::factorise(const Kernel& kernel, const Vector& noise) {
  // Of the prior's variance. With less noise, the gains would be lost in rounding.
  constexpr double kLeastNoise = 1e-12;
  if (!roots_.empty() && kernel.parameters() == parts_[0].space.parameters() && noise == noise_)
    return log_determinant_;
  parts_ = parts_of(kernel, time_);
  noise_ = noise;
  log_determinant_ = kNaN;
  spaces_.clear();
  for (Index k = 0; k < length(parts_); ++k) {
    Matrix& own = spaces_.emplace_back(sites_[k].count(), sites_[k].count());
    fill_lower(parts_[k].space, parts_[k].space.features(sites_[k].inputs), own);
    mirror_lower(own);
    if (noise.minCoeff() < kLeastNoise * own.diagonal().mean()) return kNaN;
  }
  roots_.resize(steps());
  covariances_.resize(steps());
  Matrix covariance = Matrix::Zero(size(), size()), cross, lower;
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
      observe(covariance, step, cross);
      lower.setZero(rows_at(step), rows_at(step));
      lower.diagonal() = noise.segment(starts_[step], rows_at(step));
      for (Index k = 0; k < length(parts_); ++k) {
        const int* sites = &sites_[k].of_points[starts_[step]];
        for (Index j = 0; j < lower.cols(); ++j) {
          const double* own = &cross(firsts_[k], j);
          for (Index i = j; i < lower.rows(); ++i) lower(i, j) += own[sites[i]];
        }
      }
      if (!cholesky(lower)) return kNaN;
      logs += log_determinant(lower);
      solve_rows(cross, lower);
      add_product(covariance, plain(cross), transposed(cross), -1, Shape::kLower);
      mirror_lower(covariance);
      pack(lower, roots_[step]);
    }
    pack(covariance, covariances_[step]);
  }
  return log_determinant_ = logs;
}

// The gain is the covariance after a step, at the rows, over their noise.
Matrix Panel::whiten(Matrix columns) const {
  Matrix states = Matrix::Zero(columns.cols(), size()), errors, work, lower;
  for (Index step = 0; step < steps(); ++step) {
    poll();
    move(states, step, true);
    if (rows_at(step) == 0) continue;
    auto own = columns.middleRows(starts_[step], rows_at(step));
    observe(states, step, errors);
    errors = own.transpose() - errors;
    Matrix pulls = 0 * states;
    add_observed(pulls, errors * precisions_at(step).asDiagonal(), step);
    states += times_packed(pulls, covariances_[step], work);
    solve_rows(errors, unpack(roots_[step], rows_at(step), lower));
    own = errors.transpose();
  }
  return columns;
}

Matrix Panel::solve_whitened(Matrix columns) const {
  Matrix states = Matrix::Zero(columns.cols(), size()), taken, work, lower;
  for (Index step = steps() - 1; step >= 0; --step) {
    poll();
    if (rows_at(step) > 0) {
      auto own = columns.middleRows(starts_[step], rows_at(step));
      Matrix solved = own.transpose();
      solve_rows_backward(solved, unpack(roots_[step], rows_at(step), lower));
      observe(times_packed(states, covariances_[step], work), step, taken);
      solved -= taken * precisions_at(step).asDiagonal();
      add_observed(states, solved, step);
      own = solved.transpose();
    }
    move(states, step, false);
  }
  return columns;
}

Vector Panel::smooth(const Visitor& visit) const {
  Vector diagonal(inputs_.rows());
  Matrix later = Matrix::Zero(size(), size()), with_own, covariance, gain, taken, lower, inverse;
  for (Index step = steps() - 1; step >= 0; --step) {
    poll();
    const Index count = rows_at(step);
    parallel_for(2, [&](Index task) {
      if (task == 1) {
        inverse = inverse_from_cholesky(unpack(roots_[step], count, lower));
        with_own = later;
        return;
      }
      mirror_lower(unpack(covariances_[step], size(), covariance));
      observe(covariance, step, gain);
      gain *= precisions_at(step).asDiagonal();
    });
    taken.resize(size(), count);
    set_product(taken, plain(later), plain(gain));
    add_product(inverse, transposed(gain), plain(taken), 1, Shape::kLower);
    diagonal.segment(starts_[step], count) = inverse.diagonal();
    // With Z the rows' readings, the step adds Z' inverse Z - taken Z - Z' taken'.
    inverse.diagonal() /= 2;
    for (Index k = 0; k < length(parts_) && count > 0; ++k) {
      const int* sites = &sites_[k].of_points[starts_[step]];
      for (Index j = 0; j < count; ++j) {
        double* own = &taken(firsts_[k], j);
        for (Index i = j; i < count; ++i) own[sites[i]] -= inverse(i, j);
      }
    }
    add_observed(with_own, taken, step, -2);
    average_halves(with_own);
    if (visit) visit(step, covariance, later, with_own);
    later.swap(with_own);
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
        double sum =
            later.middleCols(top, count).cwiseProduct(covariance.middleCols(left, count)).sum();
        for (Index power = 0; power < part.powers(); ++power) {
          sum -=
              part.stationary(power, j) *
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
      left.tail(cross.rows()) =
          kernel_diagonal(tile, added, all_points(added)) - row_squares(cross);
      solve_rows_backward(cross, lower);
    }
    regressions.emplace_back(weights[k] *
                             side_by_side(Matrix::Identity(known, known), cross.transpose()));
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
          loadings.col(i).segment(firsts_[k], sites_[k].count()) =
              regressions[k].col(places[k][top + begin + i]);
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
