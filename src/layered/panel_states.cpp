#include "layered/panel_states.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Beyond this many rates, a transition would be subnormal, and slow.
constexpr double kMostRates = 80;

Kernel without_time(const Kernel& kernel, const Product& product, Index time) {
  std::vector<Leaf> leaves = kernel.leaves();
  for (const Index number : product.leaves) {
    Leaf& leaf = leaves[number];
    if (&kernel.leaves()[number] != matern_leaf_in(kernel, product, time)) continue;
    leaf.kind = LeafKind::kLinear;
    leaf.profile = profile_named("rbf");
    leaf.inputs = {{0, false, 0, 1, kNoParameter, kNoParameter, -1}};
  }
  return {std::move(leaves), {product}, kernel.parameters(), kernel.free_flags()};
}

// Calls visit(gap, run of the targets, run of the sources) for each of their times, in turn.
template <typename Visit>
void merge_times(const ConstVectorView& targets, const ConstVectorView& sources, bool is_forward,
                 const Visit& visit) {
  std::vector<double> times = distinct_values(join(targets, sources));
  if (!is_forward) std::reverse(times.begin(), times.end());
  for (Index k = 0; k < length(times); ++k) {
    poll();
    visit(k == 0 ? kInfinity : std::abs(times[k] - times[k - 1]), run_at(targets, times[k]),
          run_at(sources, times[k]));
  }
}

}  // namespace

InputColumns panel_order(const Kernel& kernel) {
  InputColumns order;
  for (const Index number : kernel.products().at(0).leaves) {
    for (const LeafInput& input : kernel.leaves()[number].inputs) {
      const auto has_time = [&](const Product& product) {
        return matern_leaf_in(kernel, product, input.column) != nullptr;
      };
      if (std::all_of(kernel.products().begin(), kernel.products().end(), has_time))
        order = {input.column};
    }
  }
  return order;
}

PanelPart::PanelPart(const Kernel& kernel, const Product& product, Index time)
    : space(without_time(kernel, product, time)) {
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    if (&leaf != matern_leaf_in(kernel, product, time)) {
      for (const LeafInput& input : leaf.inputs) columns.push_back(input.column);
      continue;
    }
    const Index size = leaf.profile.matern_degree + 1;
    slot = kernel.slot(leaf.inputs[0].lengthscale);
    rate =
        std::sqrt(static_cast<double>(2 * size - 1)) / kernel.parameter(leaf.inputs[0].lengthscale);
    stationary.setIdentity(size, size);
    if (size == 3) stationary << 1, 0, -1.0 / 3, 0, 1.0 / 3, 0, -1.0 / 3, 0, 1;
    // The companion matrix of (s + 1)^size.
    drift.setZero(size, size);
    drift.topRightCorner(size - 1, size - 1).setIdentity();
    drift.row(size - 1).setConstant(-static_cast<double>(size));
    drift(size - 1, 0) = -1;
  }
}

Matrix PanelPart::transition(double gap) const {
  const Matrix unit = Matrix::Identity(powers(), powers());
  if (rate * gap > kMostRates) return 0 * unit;
  const Matrix turn = rate * gap * (drift + unit);
  return std::exp(-rate * gap) * (unit + turn + turn.lazyProduct(turn) / 2);
}

Matrix PanelPart::renewal(double gap) const {
  const Matrix map = transition(gap);
  return stationary - map.lazyProduct(stationary.lazyProduct(map.transpose()).eval());
}

void mix_powers(View states, const Matrix& map) {
  if (map.size() == 1) {
    states *= map(0, 0);
    return;
  }
  const Index sites = states.cols() / map.rows();
  const Matrix before = states;
  states.setZero();
  for (Index to = 0; to < map.rows(); ++to) {
    for (Index from = 0; from < map.cols(); ++from)
      states.middleCols(to * sites, sites) +=
          map(to, from) * before.middleCols(from * sites, sites);
  }
}

PanelSites::PanelSites(const PanelPart& part, const ConstView& points)
    : of_points(part.columns.empty()
                    ? Rows(points.rows(), 0)
                    : find_pools(take_columns(points, part.columns), points.rows())),
      inputs(take_rows(points, first_of_pools(of_points))) {}

// The process is the same backwards, so the two sweeps differ only in which has the time itself.
Matrix panel_product(const PanelPart& part, Index time, const ConstView& targets,
                     const ConstView& sources, const ConstView& weights) {
  Matrix result = Matrix::Zero(weights.rows(), targets.rows());
  if (result.size() == 0 || sources.rows() == 0) return result;
  const PanelSites sites(part, sources);
  const Features known = part.space.features(sites.inputs), points = part.space.features(targets);
  const Index count = sites.count();
  Matrix parts[2] = {result, std::move(result)};
  parallel_for(2, [&](Index side) {
    Tile tile(part.space);
    Matrix states = Matrix::Zero(weights.rows(), part.powers() * count), cross(kTileSize, count);
    const auto read = [&](const Selection& own) {
      for (Index top = 0; top < own.count; top += kTileSize) {
        const Selection run{own.first + top, std::min(kTileSize, own.count - top)};
        fill_cross(tile, points, run, known, all_points(known), cross.topRows(run.count));
        add_product(parts[side].middleCols(run.first, run.count), plain(states.leftCols(count)),
                    transposed(cross.topRows(run.count)));
      }
    };
    merge_times(targets.col(time), sources.col(time), side == 0,
                [&](double gap, const Selection& reading, const Selection& entering) {
                  mix_powers(states, part.transition(gap));
                  if (side == 1) read(reading);
                  for (Index k = entering.first; k < entering.first + entering.count; ++k) {
                    for (Index power = 0; power < part.powers(); ++power) {
                      states.col(power * count + sites.of_points[k]) +=
                          part.stationary(power, 0) * weights.col(k);
                    }
                  }
                  if (side == 0) read(reading);
                });
  });
  return parts[0] + parts[1];
}

Matrix panel_draws(const PanelPart& part, Index time, const ConstView& points, Index draws,
                   const std::function<Matrix(Index, Index)>& normals) {
  const PanelSites sites(part, points);
  const Index count = sites.count();
  Matrix covariance(count, count);
  fill_lower(part.space, part.space.features(sites.inputs), covariance);
  mirror_lower(covariance);
  const Matrix root = semidefinite_root(covariance);
  Matrix result(draws, points.rows()), states = Matrix::Zero(draws, part.powers() * count);
  merge_times(points.col(time), Vector(), true,
              [&](double gap, const Selection& own, const Selection& /*none*/) {
                mix_powers(states, part.transition(gap));
                const Matrix shares = semidefinite_root(part.renewal(gap));
                for (Index k = 0; k < shares.cols(); ++k) {
                  const Matrix shocks =
                      product(plain(normals(draws, root.cols())), transposed(root));
                  for (Index power = 0; power < part.powers(); ++power)
                    states.middleCols(power * count, count) += shares(power, k) * shocks;
                }
                for (Index k = own.first; k < own.first + own.count; ++k)
                  result.col(k) = states.col(sites.of_points[k]);
              });
  return result;
}

}  // namespace woodbury
