// A node's gain is its variance given the earlier nodes, over the noise of the rows that it stands
// for. With s = gain / (1 + gain), it is worth s degrees of freedom, and leaving it out shifts the
// fitted values by gain * s noise variances in all. The ratio of those sums is the squared error.
#include "term/node_choice.h"

#include "kernel/groups.h"
#include "neighbours/regressions.h"
#include "support/rows.h"
#include "term/nodes.h"

namespace woodbury {
namespace {

// For the three half-integer Materns: the earlier nodes beyond which a node's density changes by
// under 1e-4, and the mean variance between nodes that are one decay length apart.
constexpr Index kChainNeighbours[] = {1, 4, 6};
constexpr double kChainLosses[] = {0.33, 0.02, 0.002};
// Each gain costs a chain little, so it leaves out no more than splines do.
constexpr double kChainGain = 0.02;
constexpr double kChainError = 0.04;
// What is stated of a field's error allows for the two kinds adding up to more than their squares
// do.
constexpr double kErrorMargin = 1.2;
constexpr Index kNeighbourCounts[] = {10, 15, 22, 30};

const Leaf& chain_leaf(const Kernel& kernel) {
  const std::vector<Index>& own = kernel.products()[0].leaves;
  return kernel.leaves()[*std::find_if(own.begin(), own.end(), [&](Index leaf) {
    return kernel.leaves()[leaf].profile.matern_degree >= 0;
  })];
}

// A step is as long as the rows within it allow. Each group's ends are nodes.
Nodes chain_nodes(const Kernel& kernel, const Matrix& inputs, const Vector& noise) {
  InputColumns groups = chain_columns(kernel);
  const InputColumns columns = groups;
  const auto times = inputs.col(columns.back());
  groups.pop_back();
  const Leaf& leaf = chain_leaf(kernel);
  const Index degree = leaf.profile.matern_degree;
  const auto power = static_cast<double>(2 * degree + 1);
  const double rate =
      std::sqrt(power) / (kernel.parameter(leaf.inputs[0].lengthscale) * leaf.inputs[0].divisor);
  const double variance = kernel.product_variances()[0];
  Rows order = order_by_columns(inputs, columns);
  if (order.empty()) order = first_rows(inputs.rows());

  Rows kept{order[0]};
  bool has_all = true;
  double between = 0, at_last = 0;
  for (Index rank = 1; rank <= length(order); ++rank) {
    const int last = order[rank - 1], row = rank < length(order) ? order[rank] : last;
    at_last += 1 / noise[last];
    const bool goes_on = rank < length(order) && agree_in(inputs, groups, last, row);
    if (goes_on && times[row] == times[last]) continue;
    between += std::exchange(at_last, 0);
    const double lost =
        kChainLosses[degree] * std::pow(rate * (times[row] - times[kept.back()]), power);
    const bool is_node = times[last] == times[kept.back()];
    if (!is_node && (!goes_on || variance * std::min(lost, 1.0) * between > kChainGain))
      kept.push_back(last);
    const bool is_kept = times[last] == times[kept.back()];
    has_all &= is_kept;
    if (is_kept) between = 0;
    if (!goes_on && rank < length(order)) kept.push_back(row);
  }
  return {take_rows(inputs, kept), kChainNeighbours[degree], kernel.parameters(), true,
          has_all && degree == 0 ? 0 : kChainError};
}

// A row in maximin order stands for the later ones that are nearest to it, and for theirs.
std::pair<Rows, Vector> ranked_gains(const Kernel& kernel, const Matrix& inputs,
                                     const Vector& noise) {
  Regressions regressions = Regressions::nearest_earlier(kernel, inputs, kNeighbourCounts[0]);
  const double jitter = node_jitter(kernel);
  if (!regressions.fit(kernel, kernel.features(inputs), Vector::Constant(inputs.rows(), jitter)))
    throw Refusal("unfactorised");
  const Rows& order = regressions.order();
  const RowMatrix& sources = regressions.sources();
  Vector precisions = noise.cwiseInverse();
  for (auto row = order.rbegin(); row != order.rend() && sources.rows() > 0; ++row) {
    if (sources(0, *row) >= 0) precisions[sources(0, *row)] += precisions[*row];
  }
  // A row that repeats a node has the jitter of both.
  const Vector own = (regressions.variances().array() - 2 * jitter).max(0);
  return {order, take_rows(Vector(own.cwiseProduct(precisions)), order)};
}

Rows probes_of(const Nodes& nodes) {
  constexpr Index kProbes = 60;
  return evenly_spaced(first_rows(nodes.size()), kProbes);
}

// Of the probes, given so many of the nearest earlier nodes.
Eigen::ArrayXd probe_variances(const Kernel& kernel, const Nodes& nodes, Index neighbours) {
  const Rows probes = probes_of(nodes);
  const Kernel metric = kernel.with_parameters(nodes.metric);
  const Features places = metric.features(nodes.inputs), known = kernel.features(nodes.inputs);
  NeighbourIndex index(metric, places, length(probes));
  index.set_order(first_rows(nodes.size()));
  RowMatrix sources = RowMatrix::Constant(neighbours, length(probes), -1);
  NeighbourIndex::Buffers buffers;
  Rows found;
  for (Index k = 0; k < sources.cols(); ++k) {
    index.find(places.col(probes[k]).data(), neighbours, probes[k], buffers, found);
    std::copy(found.begin(), found.end(), sources.col(k).data());
  }
  const TargetRequest request = plain_request(take_rows(nodes.inputs, probes), Vector::Ones(1), {});
  const double jitter = node_jitter(kernel);
  return regress_on({kernel, request, known}, kernel, known, jitter, std::move(sources))
             .variances.array() +
         jitter;
}

// A neighbour that is left out shifts a node's prior mean by what it would have explained, and the
// rows take back all but 1 / (1 + gain) of that. Sets the fewest that give the squared `error`, and
// returns theirs.
double choose_neighbours(const Kernel& kernel, const Vector& gains, double error, Nodes& nodes) {
  constexpr Index kAmpleNeighbours = 60;
  const Eigen::ArrayXd kept = 1 / (1 + take_rows(gains, probes_of(nodes)).array()),
                       worth = 1 - kept;
  const Eigen::ArrayXd least = probe_variances(kernel, nodes, kAmpleNeighbours);
  double own = 0;
  for (const Index neighbours : kNeighbourCounts) {
    nodes.neighbours = neighbours;
    own = (worth * kept * (1 - least / probe_variances(kernel, nodes, neighbours))).sum() /
          (worth.sum() + kRounding);
    if (own < error) break;
  }
  return std::max(own, 0.0);
}

}  // namespace

Nodes choose_nodes(const Kernel& kernel, const Matrix& inputs, const Vector& noise, double error,
                   Index most) {
  if (!chain_columns(kernel).empty()) return chain_nodes(kernel, inputs, noise);
  const auto [order, gains] = ranked_gains(kernel, inputs, noise);
  const Eigen::ArrayXd worth = gains.array() / (1 + gains.array());
  // Nodes and neighbours get half of the squared error each.
  const double allowed = square(error / kErrorMargin) / 2, freedom = worth.sum() + kRounding;
  std::vector<bool> is_dropped(order.size());
  double shift = 0;
  Index count = length(order);
  for (const int rank : order_by(gains)) {
    const double own = gains[rank] * worth[rank] / freedom;
    if (rank == 0 || (count <= most && shift + own > allowed)) continue;
    is_dropped[rank] = true;
    shift += own;
    --count;
  }
  Rows ranks, rows;
  for (int rank = 0; rank < length(order); ++rank) {
    if (is_dropped[rank]) continue;
    ranks.push_back(rank);
    rows.push_back(order[rank]);
  }
  Nodes nodes{take_rows(inputs, rows), 0, kernel.parameters()};
  shift += choose_neighbours(kernel, take_rows(gains, ranks), allowed, nodes);
  nodes.error = kErrorMargin * std::sqrt(shift) + kRounding;
  return nodes;
}

double typical_gain(const Kernel& kernel, const Nodes& nodes, const Vector& noise) {
  return std::exp(probe_variances(kernel, nodes, nodes.neighbours).log().mean()) *
         noise.cwiseInverse().mean();
}

Nodes unchosen_nodes(const Kernel& kernel, Index count) {
  const bool is_chain = !chain_columns(kernel).empty();
  return {
      Matrix(count, 0),
      is_chain ? kChainNeighbours[chain_leaf(kernel).profile.matern_degree] : kNeighbourCounts[1],
      kernel.parameters(), is_chain};
}

}  // namespace woodbury
