#include "latent/gplvm_problem.h"

#include "inference/methods.h"
#include "inference/scales.h"
#include "kernel/inducing_basis.h"
#include "kernel/matrices.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {

namespace {

// A kernel varies little over a compact map, so its SD starts at a multiple of the data's.
constexpr double kStartingSd = 2.2;
// The data are standardised, so no sd or shape is of use a thousand times from its typical value.
constexpr double kParameterReach = 1e3;
// The noise SD beside the data's: low at the start, so that the rows can pull the map into shape;
// high enough at its least to keep the covariance factorisable.
constexpr Range kNoise{0.1, 1e-4, 2};

// Smoothing is over a little less than the kernel's length scale, for which 100 centres suffice.
constexpr double kSmoothingReach = 0.7;
constexpr Index kSmoothingCentres = 100;
// A smoothed step adds up over the rows nearby, so its weight falls with the root of their number.
constexpr double kSmoothedWeight = 16;
// Keeps the weight finite for a row that is far from every centre.
constexpr double kLeastCover = 1e-3;
// Inducing points are picked among a few thousand rows, on a map of this many SDs across.
constexpr Index kCandidateRows = 5000;
constexpr double kSdsAcross = 8;

Kernel smoothing_kernel(Index dimensions, double lengthscale) {
  Leaf leaf;
  for (Index k = 0; k < dimensions; ++k) leaf.inputs.push_back({k, false, 0, 1, 0});
  return {{leaf}, {{{0}}}, Vector::Constant(1, lengthscale), {false}};
}

double unit_of(const Kernel& kernel) {
  std::vector<double> held;
  for (const Leaf& leaf : kernel.leaves()) {
    for (const LeafInput& input : leaf.inputs) {
      if (input.lengthscale == kNoParameter || kernel.slot(input.lengthscale) != kNoParameter)
        continue;
      held.push_back(kernel.parameter(input.lengthscale));
    }
  }
  return held.empty() ? 1 : median(ConstVectorMap(held.data(), length(held)));
}

}  // namespace

LatentProblem::LatentProblem(const Record& problem, const Record& method, const Rows& rows)
    : method_(method),
      values_(rows.empty() ? Matrix(problem["values"].matrix())
                           : take_rows(problem["values"].matrix(), rows)),
      kernel_(read_kernel(problem["covariance"])),
      unit_(unit_of(kernel_)),
      noise_count_(read_given(problem["noise"]).is_free() ? 1 : 0) {
  const double size = problem["size"].number();
  noise_ = search_range(read_given(problem["noise"]),
                        {kNoise.start * size, kNoise.lower * size, kNoise.upper * size});
  const Vector typical = with_sds_for(kernel_, kernel_.parameters(),
                                      Vector::Constant(length(kernel_.products()), size));
  Vector start = typical, lower = typical, upper = typical;
  for (const Leaf& leaf : kernel_.leaves()) {
    if (leaf.sd != kNoParameter) start[leaf.sd] *= kStartingSd;
  }
  for (Index k = 0; k < typical.size(); ++k) {
    const Range range =
        search_range(read_given(problem["covariance"]["parameters"], k),
                     {start[k], typical[k] / kParameterReach, typical[k] * kParameterReach});
    start[k] = range.start;
    lower[k] = range.lower;
    upper[k] = range.upper;
  }
  start_ = logs_of(start, noise_.start);
  box_ = {logs_of(lower, noise_.lower), logs_of(upper, noise_.upper)};
}

Vector LatentProblem::logs_of(const Vector& parameters, double noise) const {
  return join(kernel_.free_logs(parameters), Vector::Constant(noise_count_, std::log(noise)));
}

double LatentProblem::noise_variance(const LatentState& state) const {
  return square(noise_count_ > 0 ? std::exp(state.logs[kernel_.free_count()]) : noise_.start);
}

std::unique_ptr<KernelSolver> LatentProblem::solver_at(const LatentState& state) const {
  MethodSettings settings = method_;
  settings.locations = state.points;
  const ProcessRows rows{state.positions, Matrix(state.positions.rows(), 0), {}};
  return make_solver(kernel_.with_free_logs(state.logs), std::make_shared<const ProcessRows>(rows),
                     settings);
}

std::optional<LatentMap> LatentProblem::map_of(const LatentState& state,
                                               const Matrix& values) const {
  const std::unique_ptr<KernelSolver> solver = solver_at(state);
  if (std::isnan(solver->condition({values, {}, noise_variance(state)}))) return std::nullopt;
  Expansion expansion = solver->expansion();
  return LatentMap(kernel_.with_free_logs(state.logs), expansion.points,
                   std::move(expansion.weights), std::move(expansion.reduction));
}

Record LatentProblem::describe(const LatentState& state, KernelSolver& solver,
                               double log_evidence) const {
  if (std::isnan(log_evidence)) throw Refusal("unfactorised");
  Expansion map = solver.expansion();
  return Record::list({{"values", kernel_.with_free_logs(state.logs).parameters()},
                       {"positions", state.positions},
                       {"points", std::move(map.points)},
                       {"weights", std::move(map.weights)},
                       {"reduction", std::move(map.reduction)},
                       {"log_evidence", log_evidence},
                       {"noise_sd", std::sqrt(noise_variance(state))},
                       {"noise_range", noise_.record()},
                       {"converged", state.converged}});
}

// Greedy variance at a scale that suits the count.
Matrix LatentProblem::covering_points(const Matrix& positions) const {
  const Index count = method_.points;
  const Matrix candidates = take_rows(
      positions, evenly_spaced(first_rows(positions.rows()), std::max(kCandidateRows, count)));
  const double sd =
      std::sqrt((candidates.col(0).array() - candidates.col(0).mean()).square().mean());
  const double across =
      std::pow(static_cast<double>(count), 1 / static_cast<double>(positions.cols()));
  const Kernel kernel =
      smoothing_kernel(positions.cols(), kSmoothingReach * kSdsAcross * sd / across);
  return take_rows(candidates, choose_greedily(kernel, candidates, count, 0).rows);
}

Matrix LatentProblem::smoothing_basis(const Matrix& places) const {
  const Index count = places.rows();
  const Kernel kernel = smoothing_kernel(places.cols(), kSmoothingReach * unit_);
  const Matrix centres = take_rows(places, evenly_spaced(first_rows(count), kSmoothingCentres));
  Matrix basis(count, centres.rows());
  fill_cross(kernel, kernel.features(places), kernel.features(centres), basis);
  const double weight = kSmoothedWeight / std::sqrt(static_cast<double>(count));
  basis.array().colwise() *= (weight / (row_squares(basis).array() + kLeastCover)).sqrt();
  return basis;
}

}  // namespace woodbury
