#include "inference/trust.h"

#include "predict/local.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Each gives a gap to about a tenth of itself. A variance changes little from row to row.
constexpr Index kProbeRows = 300;
constexpr Index kVarianceProbes = 24;

// Residuals are summed in this many stretches of an input. By chance, their squares add up to the
// first level once in a thousand times, and to the second once in a billion.
constexpr Index kStretchesOfInput = 8;
constexpr double kSuspectSquares = 26;
constexpr double kPlainSquares = 58;
// A revived input starts at this multiple of the shortest length scale, in their own units.
constexpr double kRevivedReach = 3;
constexpr int kMostRevivals = 3;

// At a few rows, each predicted from its `nearest` others.
Eigen::ArrayXd probe_variances(const Search& search, const Kernel& kernel, Vector noise,
                               Index nearest) {
  constexpr double kDrowned = 1e12;
  const Matrix& inputs = search.sample().rows->inputs;
  const Rows rows = search.sample().representative(kVarianceProbes);
  for (const int row : rows) noise[row] = kDrowned * kernel.product_variances().sum();
  const TargetRequest request =
      plain_request(take_rows(inputs, rows), Vector::Ones(length(kernel.products())), {});
  return regress_locally(kernel, request, inputs, noise, nearest).variances.cwiseMax(kTinyVariance);
}

struct Residuals {
  double loss = kInfinity;
  // For each long length scale, its position and the sum of squares along its input.
  std::vector<std::pair<Index, double>> squares;
};

double reach_of(const Space& space, const Vector& at, Index position) {
  return std::exp(at[space.kernel().slot(position)]) /
         space.scales().parameters[position].typical.start;
}

double squares_along(const ConstVectorView& input, const Vector& residuals) {
  Eigen::Array2Xd sums = Eigen::Array2Xd::Zero(2, kStretchesOfInput);
  const Rows order = order_by(input);
  Index stretch = 0;
  for (Index rank = 0; rank < length(order); ++rank) {
    // Ties stay together, or the rows' order would pass for the input's.
    if (rank > 0 && input[order[rank]] != input[order[rank - 1]])
      stretch = rank * kStretchesOfInput / length(order);
    sums.col(stretch) += Eigen::Array2d(residuals[order[rank]], square(residuals[order[rank]]));
  }
  return (sums.row(0).square() / (sums.row(1) + kTinyVariance)).sum();
}

// Each row is left out in turn. A Vecchia fit's few neighbours do for that.
Residuals test_residuals(const Search& search, const Plan& plan, bool needs_score) {
  const Space& space = search.space();
  const Sample& sample = search.sample();
  const Vector& at = plan.found.maximum.at;
  const std::vector<Index> dropped = search.dropped_inputs(at);
  if (!plan.found.maximum.found() || (dropped.empty() && !needs_score)) return {};
  MethodSettings settings = plan.settings;
  settings.nearest = settings.neighbours;
  // A design on nodes is for the kernel that its solver is made with.
  Evidence evidence =
      search.evidence(make_solver(space.kernel_at(at), sample.rows, settings), sample);
  if (std::isnan(evidence.condition(at).log_evidence)) return {};
  const Sites& sites = evidence.sites();
  const Moments cavities = evidence.solver().leave_out(sites);
  Vector residuals = sites.response - cavities.mean;
  residuals = residuals.array().isNaN().select(0, residuals);
  Residuals result{residuals.squaredNorm() / static_cast<double>(residuals.size()), {}};
  // Iterated sites differ from plan to plan, so those are compared by the outcomes themselves.
  if (const auto moved = space.likelihood().moved_to(space.likelihood_part(at))) {
    sites_for(*moved, sample.outcomes, cavities, &result.loss);
    result.loss *= -1;
  }
  residuals.array() /= sites.variances().array();
  for (const Index position : dropped) {
    Vector input = sample.rows->inputs.col(space.scales().parameters[position].column);
    if (!sample.outcomes.pools.empty()) input = take_rows(input, sample.outcomes.pools);
    result.squares.emplace_back(position, squares_along(input, residuals));
  }
  return result;
}

std::optional<Vector> revived(const Space& space, const Vector& at, const Residuals& residuals) {
  double shortest = kInfinity;
  for (const Index position : space.free_with(Role::kDistance))
    shortest = std::min(shortest, reach_of(space, at, position));
  Vector start = at;
  for (const auto& [position, squares] : residuals.squares) {
    const double change = std::log(kRevivedReach * shortest / reach_of(space, at, position));
    // If every input was dropped, the shortest is no guide.
    const double towards = change < 0 ? change : -std::log(reach_of(space, at, position));
    if (squares > kSuspectSquares) start[space.kernel().slot(position)] += towards;
  }
  if (start == at) return std::nullopt;
  return space.box().clamp(start);
}

}  // namespace

std::optional<Moments> probe(const Search& search, const MethodSettings& settings,
                             const Vector& at) {
  const Sample& sample = search.sample();
  const Rows rows = sample.representative(kProbeRows);
  Evidence evidence =
      search.evidence(make_solver(search.space().kernel(), sample.rows, settings), sample);
  if (std::isnan(evidence.condition(at).log_evidence)) return std::nullopt;
  const Record posterior = evidence.solver().posterior();
  const Kernel kernel = search.space().kernel_at(at);
  TargetRequest request = plain_request(take_rows(sample.rows->inputs, rows),
                                        Vector::Ones(length(kernel.products())), {});
  request.flat_columns = take_rows(sample.rows->flat_columns, rows);
  return method_of(settings)
      .predictor(kernel, posterior, std::move(request), settings)
      ->moments(true);
}

// An SD that is a twentieth off counts as much as a trusted gap.
double gap_between(const Moments& coarse, const Moments& fine) {
  constexpr double kGapForLogVariance = 1.5;
  const Eigen::ArrayXd variances = fine.variance.cwiseMax(kTinyVariance);
  const double moved = (row_squares(coarse.mean - fine.mean).array() / variances).mean();
  const double ratio = (coarse.variance.array() / variances).mean();
  return std::max(std::sqrt(moved), kGapForLogVariance * std::abs(std::log(ratio)));
}

double neighbour_variance(const Search& search, const Kernel& kernel, const Vector& noise,
                          Index nearest) {
  return probe_variances(search, kernel, noise, nearest).mean();
}

// More rows move a mean by as much variance as they take away, so the response is not needed.
double neighbour_gap(const Search& search, const Kernel& kernel, const Vector& noise,
                     Index nearest) {
  constexpr Index kTimesMore = 3;
  const Eigen::ArrayXd ratios = probe_variances(search, kernel, noise, nearest) /
                                probe_variances(search, kernel, noise, kTimesMore * nearest);
  return std::sqrt(std::max(ratios.mean() - 1, 0.0));
}

Plan with_weak_inputs(const Search& search, const Vector& start,
                      const std::function<Plan(const Vector& start)>& plan_from) {
  Plan plan = plan_from(start);
  if (search.settled()) return plan;
  Residuals residuals = test_residuals(search, plan, false);
  for (int round = 0; round < kMostRevivals; ++round) {
    const std::optional<Vector> again = revived(search.space(), plan.found.maximum.at, residuals);
    if (!again) break;
    Plan rival = plan_from(*again);
    Residuals others = test_residuals(search, rival, true);
    if (!(others.loss < residuals.loss)) break;
    plan = std::move(rival);
    residuals = std::move(others);
  }
  for (const auto& [position, squares] : residuals.squares) {
    if (squares > kPlainSquares)
      plan.settings.missed.push_back(search.space().scales().parameters[position].column);
  }
  return plan;
}

}  // namespace woodbury
