// The likelihood has very many maxima, so the way there matters. The map starts small, where the
// kernel is nearly linear and the principal components are right, and unfolds from there.
#include "latent/gplvm.h"

#include "inference/methods.h"
#include "kernel/matrices.h"
#include "latent/gplvm_misfits.h"
#include "linalg/product.h"
#include "optimise/lbfgs.h"
#include "solver/inducing_basis.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The first dimension's starting SD, in length scales. Within a third of one the kernel is linear
// to a few percent.
constexpr double kCompactStart = 0.3;
// A kernel varies little over a compact map, so its SD starts at a multiple of the data's.
constexpr double kStartingSd = 2.2;
// The data are standardised, so no sd or shape is of use a thousand times from its typical value.
constexpr double kParameterReach = 1e3;
// The noise SD beside the data's: low at the start, so that the rows can pull the map into shape;
// high enough at its least to keep the covariance factorisable.
constexpr Range kNoise{0.1, 1e-4, 2};

// Unfolding is a few short climbs, each just over L-BFGS's memory, with misfits moved in between.
constexpr int kUnfoldingRounds = 3;
constexpr int kUnfoldingSteps = 25;
// Later climbs only restart to renew the preconditioner, as the positions have moved.
constexpr int kSettlingSteps = 100;
constexpr int kMostRounds = 30;
// Positions creep for thousands of steps after the map has settled. The tolerance is for each cell,
// and small problems can afford to converge fully.
constexpr Index kSmallRows = 300;
constexpr double kSmallTolerance = 1e-6;
constexpr double kLargeTolerance = 2e-3;

// Smoothing is over a little less than the kernel's length scale, for which 100 centres suffice.
constexpr double kSmoothingReach = 0.7;
constexpr Index kSmoothingCentres = 100;
// A smoothed step adds up over the rows nearby, so its weight falls with the root of their number.
constexpr double kSmoothedWeight = 16;
// Keeps the weight finite for a row that is far from every centre.
constexpr double kLeastCover = 1e-3;
// A hyperparameter moves the likelihood of every row, and a position only its own.
constexpr double kParameterStep = 5;

// Inducing points are picked among a few thousand rows, on a map of this many SDs across.
constexpr Index kCandidateRows = 5000;
constexpr double kSdsAcross = 8;

struct State {
  // The kernel's free parameters, and then the noise SD if it is free.
  Vector logs;
  Matrix positions;
  Matrix points;
  bool converged = false;
};

Kernel smoothing_kernel(Index dimensions, double lengthscale) {
  Leaf leaf;
  for (Index k = 0; k < dimensions; ++k) leaf.inputs.push_back({k, false, 0, 1, 0});
  return {{leaf}, {{{0}}}, Vector::Constant(1, lengthscale), {false}};
}

// The typical length scale, which sets the positions' units.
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

class GplvmSearch {
 public:
  explicit GplvmSearch(const Record& problem)
      : problem_(problem),
        method_(problem["method"]),
        values_(problem["values"].matrix()),
        kernel_(read_kernel(problem["covariance"])),
        size_(problem["size"].number()),
        unit_(unit_of(kernel_)),
        prior_precision_(problem["prior_precision"].number()),
        smoother_(smoothing_kernel(problem["positions"].matrix().cols(), kSmoothingReach * unit_)),
        noise_(search_range(read_given(problem["noise"]),
                            {kNoise.start * size_, kNoise.lower * size_, kNoise.upper * size_})),
        noise_count_(read_given(problem["noise"]).is_free() ? 1 : 0) {
    const Vector typical = with_sds_for(kernel_, kernel_.parameters(),
                                        Vector::Constant(length(kernel_.products()), size_));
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

  Record run() const {
    const State state = search();
    const std::unique_ptr<KernelSolver> solver = solver_at(state);
    const double log_evidence = solver->condition(sites_at(state, values_));
    const Expansion map = solver->expansion();
    return Record::list({{"values", kernel_.with_free_logs(state.logs).parameters()},
                         {"positions", state.positions},
                         {"points", map.points},
                         {"weights", map.weights},
                         {"reduction", map.reduction},
                         {"log_evidence", log_evidence},
                         {"noise_sd", noise_sd(state)},
                         {"noise_range", noise_.record()},
                         {"converged", state.converged}});
  }

 private:
  Vector logs_of(const Vector& parameters, double noise) const {
    return join(kernel_.free_logs(parameters), Vector::Constant(noise_count_, std::log(noise)));
  }
  double noise_sd(const State& state) const {
    return noise_count_ > 0 ? std::exp(state.logs[kernel_.free_count()]) : noise_.start;
  }
  Sites sites_at(const State& state, const Matrix& values) const {
    return {values, {}, square(noise_sd(state))};
  }

  std::unique_ptr<KernelSolver> solver_at(const State& state) const {
    Record settings = method_;
    return method_of(method_).solver(kernel_.with_free_logs(state.logs),
                                     std::make_shared<const ProcessRows>(ProcessRows{
                                         state.positions, Matrix(state.positions.rows(), 0), {}}),
                                     settings.set("locations", state.points), {});
  }

  // Moving one position is stiff, while warping a whole region costs little, as the mapping
  // follows. Adding a smoothed gradient to the step lets both go at their own pace.
  Preconditioner smoothing(const Matrix& places) const {
    const Index count = places.rows();
    const Matrix centres = take_rows(places, evenly_spaced(first_rows(count), kSmoothingCentres));
    Matrix basis(count, centres.rows());
    fill_cross(smoother_, smoother_.features(places), smoother_.features(centres), basis);
    const double weight = kSmoothedWeight / std::sqrt(static_cast<double>(count));
    basis.array().colwise() *= (weight / (row_squares(basis).array() + kLeastCover)).sqrt();
    return [basis, own = box_.size(), unit = unit_](Vector gradient) {
      Eigen::Map<Matrix> by_places(gradient.data() + own, basis.rows(),
                                   (gradient.size() - own) / basis.rows());
      add_product(by_places, plain(basis), plain(product(transposed(basis), plain(by_places))));
      by_places *= square(unit);
      gradient.head(own) *= kParameterStep / static_cast<double>(basis.rows());
      return gradient;
    };
  }

  // A point holds the logarithms, and then the places: the positions above any learnt points.
  State climb(State state, int most_steps) const {
    const Index rows = values_.rows();
    const Index learnt = method_["learn"].flag() ? state.points.rows() : 0;
    const Matrix places = stacked(state.positions, state.points.topRows(learnt));
    const auto move_to = [&](const Vector& at) {
      const ConstMap moved(at.data() + box_.size(), places.rows(), places.cols());
      state.logs = at.head(box_.size());
      state.positions = moved.topRows(rows);
      if (learnt > 0) state.points = moved.bottomRows(learnt);
    };
    const Matrix noise_basis = Matrix::Ones(rows, noise_count_);
    const auto objective = [&](const Vector& at) -> Score {
      move_to(at);
      const Derivatives found = solver_at(state)->differentiate(
          sites_at(state, values_), {noise_basis, false, true, learnt > 0});
      if (std::isnan(found.value)) return {};
      return {found.value - prior_precision_ * state.positions.squaredNorm() / 2,
              join(found.gradient,
                   cells_of(stacked(found.by_inputs - prior_precision_ * state.positions,
                                    found.by_points.topRows(learnt)))),
              {}};
    };
    const auto cells = static_cast<double>(values_.array().isFinite().count());
    const Maximum found = maximise_lbfgs(
        objective, join(state.logs, cells_of(places)), box_.extended(places.size(), kInfinity),
        smoothing(places),
        {cells * (rows > kSmallRows ? kLargeTolerance : kSmallTolerance), most_steps});
    if (!found.found()) throw Refusal("unfactorised");
    move_to(found.at);
    state.converged = found.converged;
    return state;
  }

  // Greedy variance at a scale that suits the count, so that the points cover the whole map.
  Matrix covering_points(const Matrix& positions) const {
    const Index count = method_["points"].count();
    const Matrix candidates = take_rows(
        positions, evenly_spaced(first_rows(positions.rows()), std::max(kCandidateRows, count)));
    const double sd =
        std::sqrt((candidates.col(0).array() - candidates.col(0).mean()).square().mean());
    const double across =
        std::pow(static_cast<double>(count), 1 / static_cast<double>(positions.cols()));
    return take_rows(
        candidates,
        choose_greedily(smoother_, candidates * (unit_ * across / (kSdsAcross * sd)), count, 0)
            .rows);
  }

  std::optional<LatentMap> map_of(const State& state, const Matrix& values) const {
    const std::unique_ptr<KernelSolver> solver = solver_at(state);
    if (std::isnan(solver->condition(sites_at(state, values)))) return std::nullopt;
    Expansion expansion = solver->expansion();
    return LatentMap(kernel_.with_free_logs(state.logs), expansion.points,
                     std::move(expansion.weights), std::move(expansion.reduction));
  }

  State search() const {
    State state{start_, kCompactStart * unit_ * problem_["positions"].matrix(), {}};
    for (int round = 0; round < kMostRounds; ++round) {
      const bool unfolding = round < kUnfoldingRounds;
      // Points that are not learnt are picked again until the map has unfolded.
      if (method_["points"].present() &&
          round <= (method_["learn"].flag() ? 0 : kUnfoldingRounds)) {
        state.points = covering_points(state.positions);
      }
      state = climb(state, unfolding ? kUnfoldingSteps : kSettlingSteps);
      if (unfolding) {
        const auto map_with = [&](const Matrix& positions, const Matrix& values) {
          return map_of({state.logs, positions, state.points}, values);
        };
        relocate_misfits(map_with, values_, {square(noise_sd(state)), prior_precision_, true},
                         unit_, state.positions);
      } else if (state.converged) {
        break;
      }
    }
    return state;
  }

  const Record& problem_;
  const Record& method_;
  Matrix values_;
  Kernel kernel_;
  double size_, unit_, prior_precision_;
  Kernel smoother_;
  Range noise_;
  Index noise_count_;
  Vector start_;
  Box box_;
};

}  // namespace

Record fit_gplvm(const Record& problem) { return GplvmSearch(problem).run(); }

}  // namespace woodbury
