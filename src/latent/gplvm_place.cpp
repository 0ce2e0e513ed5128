// Fisher scoring for new rows' positions. Many searches advance together, so that each step is a
// matrix product. With c observed cells, residuals r, variance v and Jacobian J, the cost is
// (c log v + |r|^2 / v) / 2 and its information J' J / v + c v' v'' / (2 v^2), plus the prior's.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "latent/gplvm_map.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// An incomplete row fits in a few places at most, and each has a dozen or so close matches.
constexpr Index kStarts = 5;
constexpr Index kMatchesScanned = 60;
// Starts within a tenth of the map's SD would lead to the same mode.
constexpr double kApartShare = 0.1;
// Scoring takes about ten steps; this only ends a search that is lost.
constexpr int kMostSteps = 60;
// In log density. Modes are told apart at a thousand times this.
constexpr double kPlacedTolerance = 1e-7;
constexpr double kSameCost = 1e-4;
// A step that fails is cut as the trust region cuts its radius.
constexpr double kBacktracking = 3;
// Keeps the information factorisable where the map is flat.
constexpr double kRidge = 1e-12;
constexpr Index kRowsInTask = 32;

struct RowSearch {
  Index row;
  Vector position, step;
  Matrix covariance;
  double cost = std::numeric_limits<double>::infinity();
  double promised = 0;
  bool done = false;
};

// Takes the trial step if it lowered the cost and plans the next one, or else shortens it.
void advance(RowSearch& search, const LatentMap::Values& at, Index i, const PlacementRule& rule,
             const ConstView& data) {
  const Index size = search.position.size();
  const Vector trial = search.position + search.step;
  const double variance = at.variances[i] + rule.noise_variance;
  double cells = 0;
  double squares = 0;
  Vector descent = Vector::Zero(size);
  Vector slope(size);
  Matrix information = Matrix::Zero(size, size);
  for (Index j = 0; j < data.cols(); ++j) {
    if (std::isnan(data(search.row, j))) continue;
    const double residual = data(search.row, j) - at.means(i, j);
    ++cells;
    squares += residual * residual;
    for (Index k = 0; k < size; ++k) slope[k] = at.mean_slopes[k](i, j);
    descent += slope * (residual / variance);
    for (Index k = 0; k < size; ++k) information.col(k) += slope * (slope[k] / variance);
  }
  const double cost = (cells * std::log(variance) + squares / variance +
                       rule.prior_precision * trial.squaredNorm()) /
                      2;
  if (cost < search.cost) {
    slope = at.variance_slopes.row(i) / variance;
    descent += slope * ((squares / variance - cells) / 2) - rule.prior_precision * trial;
    for (Index k = 0; k < size; ++k) information.col(k) += slope * (slope[k] * cells / 2);
    information.diagonal().array() += rule.prior_precision + kRidge * (information.trace() + 1);
    require(cholesky(information), "the map must be finite");
    search.position = trial;
    search.cost = cost;
    search.covariance = inverse_from_cholesky(information);
    search.step = product(plain(search.covariance), plain(descent));
    search.promised = search.step.dot(descent) / 2;
  } else {
    search.step /= kBacktracking;
    search.promised /= kBacktracking;
  }
  search.done = !(search.promised > kPlacedTolerance);
}

void climb(const LatentMap& map, const PlacementRule& rule, const ConstView& data,
           std::vector<RowSearch>& searches) {
  for (int step = 0; step <= (rule.climbs ? kMostSteps : 0); ++step) {
    poll();
    std::vector<RowSearch*> open;
    for (RowSearch& search : searches) {
      if (!search.done) open.push_back(&search);
    }
    if (open.empty()) return;
    Matrix trials(length(open), open[0]->position.size());
    for (Index i = 0; i < length(open); ++i) trials.row(i) = open[i]->position + open[i]->step;
    const LatentMap::Values at = map.at(trials, true);
    for (Index i = 0; i < length(open); ++i) advance(*open[i], at, i, rule, data);
  }
}

// Searches that end at one mode must not be told apart by rounding.
bool is_higher(const RowSearch& first, const RowSearch& second) {
  return std::round(first.cost / kSameCost) < std::round(second.cost / kSameCost);
}

}  // namespace

Placement place_rows(const LatentMap& map, const PlacementRule& rule, const ConstView& data,
                     const ConstView& positions, const RowMatrix& starts) {
  require(data.cols() == map.columns() && starts.cols() == data.rows() &&
              (starts.size() == 0 || starts.maxCoeff() < positions.rows()),
          "the data and the starts must match the map");
  Placement placement{Matrix(data.rows(), positions.cols()),
                      Matrix(data.rows(), positions.cols() * positions.cols())};
  parallel_blocks(data.rows(), kRowsInTask, [&](Index top, Index count) {
    std::vector<RowSearch> searches;
    std::vector<Index> ends{0};
    for (Index row = top; row < top + count; ++row) {
      for (Index k = 0; k < starts.rows() && starts(k, row) >= 0; ++k) {
        searches.push_back(
            {row, positions.row(starts(k, row)), Vector::Zero(positions.cols()), {}});
      }
      ends.push_back(length(searches));
    }
    climb(map, rule, data, searches);
    for (Index i = 0; i < count; ++i) {
      const auto end = searches.begin() + ends[i + 1];
      const auto best = std::min_element(searches.begin() + ends[i], end, is_higher);
      require(best != end && std::isfinite(best->cost),
              "each row must have a finite density on the map");
      placement.positions.row(top + i) = best->position;
      placement.covariances.row(top + i) = cells_of(best->covariance);
    }
  });
  return placement;
}

RowMatrix choose_starts(const ConstView& data, const ConstView& fitted,
                        const ConstView& positions) {
  require(data.cols() == fitted.cols() && positions.rows() == fitted.rows() && positions.rows() > 0,
          "the data must match the fitted rows");
  const Index known = fitted.rows();
  const Matrix fitted_squares = fitted.cwiseAbs2();
  const double apart = square(kApartShare) *
                       (positions.rowwise() - positions.colwise().mean()).squaredNorm() /
                       static_cast<double>(known);
  RowMatrix starts = RowMatrix::Constant(kStarts, data.rows(), -1);
  parallel_blocks(data.rows(), kRowsInTask, [&](Index top, Index count) {
    const auto block = data.middleRows(top, count).array();
    const Matrix observed = block.isFinite().cast<double>();
    const Matrix filled = block.isFinite().select(block, 0);
    Matrix mismatch = product(plain(fitted_squares), transposed(observed));
    add_product(mismatch, plain(fitted), transposed(filled), -2);
    require(mismatch.allFinite(), "the fitted rows must be finite");
    Rows order(known);
    for (Index i = 0; i < count; ++i) {
      std::iota(order.begin(), order.end(), 0);
      const Index scanned = std::min(kMatchesScanned, known);
      std::partial_sort(order.begin(), order.begin() + scanned, order.end(),
                        [&](int a, int b) { return mismatch(a, i) < mismatch(b, i); });
      int* chosen = starts.col(top + i).data();
      for (Index k = 0, taken = 0; k < scanned && taken < kStarts; ++k) {
        const auto near = [&](int other) {
          return (positions.row(other) - positions.row(order[k])).squaredNorm() < apart;
        };
        if (std::none_of(chosen, chosen + taken, near)) chosen[taken++] = order[k];
      }
    }
  });
  return starts;
}

}  // namespace woodbury
