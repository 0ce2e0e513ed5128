// The expectation over a position is a sum over a few nodes. Each node is a row of a regression on
// inducing points, with its share of the row's precision, so any kernel serves, and so do gaps.
#include "latent/gplvm_bayes.h"

#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {

namespace {

// Each climb renews the nodes, and the preconditioner, which follows the positions' SDs.
constexpr int kBoundSteps = 25;
constexpr int kMostBoundRounds = 80;
// For each cell, over a climb. The bound creeps up long after the map has settled, and only small
// problems can afford to follow it.
constexpr Index kFewRows = 300;
constexpr double kFineTolerance = 3e-3;
constexpr double kCoarseTolerance = 1.5e-2;
// A map with one dimension fewer climbs while so many more rounds at its pace would catch up.
constexpr double kRoundsToCatchUp = 4;
// Beyond this many dimensions a simplex has far fewer nodes than the axes do.
constexpr double kMostForAxes = 3;
// A dimension is switched off once the positions' means have less than this share of its variance.
constexpr double kLeastInformation = 0.1;
// The reported bound is summed over about so many fresh nodes, which the search has not exploited.
constexpr Index kFinalNodes = 60000;

// The standard normal nodes of all the rows: a block of rows for each node.
using Nodes = Matrix;

// Two on each axis, which is exact for cubics.
Nodes axis_nodes(Index rows, const Vector& is_on) {
  const double used = is_on.sum();
  Nodes nodes = Nodes::Zero(2 * static_cast<Index>(used) * rows, is_on.size());
  for (Index k = 0, top = 0; k < is_on.size(); ++k) {
    if (is_on[k] == 0) continue;
    nodes.col(k).segment(top, rows).setConstant(std::sqrt(used));
    nodes.col(k).segment(top + rows, rows).setConstant(-std::sqrt(used));
    top += 2 * rows;
  }
  return nodes;
}

// In opposite pairs, and with each row's variances exact.
Nodes scattered_nodes(Index rows, Index dimensions, Index pairs) {
  Nodes half(rows * pairs, dimensions);
  for (Index cell = 0; cell < half.size(); ++cell) {
    half(cell) = std::sqrt(-2 * std::log1p(-scrambled_uniform(2 * cell))) *
                 std::cos(kTwoPi * scrambled_uniform(2 * cell + 1));
  }
  for (Index k = 0; k < dimensions; ++k) {
    Eigen::Map<Matrix> own(half.col(k).data(), rows, pairs);
    own.array().colwise() *= (row_squares(own).array() / static_cast<double>(pairs)).rsqrt();
  }
  return stacked(half, -half);
}

// Eigen's replicate() divides to find each cell.
Matrix repeated(const Matrix& block, Index count) {
  Matrix result(count * block.rows(), block.cols());
  for (Index k = 0; k < count; ++k) result.middleRows(k * block.rows(), block.rows()) = block;
  return result;
}

// The corners of a regular simplex, which are exact for quadratics. They are mirrored anew for each
// row and each `turn`, so that the search cannot fit itself to them.
Nodes simplex_nodes(Index rows, const Vector& is_on, Index turn) {
  const auto used = static_cast<Index>(is_on.sum());
  Nodes nodes = Nodes::Zero((used + 1) * rows, is_on.size());
  for (Index k = 0, axis = 1; k < is_on.size(); ++k) {
    if (is_on[k] == 0) continue;
    const double size =
        std::sqrt(static_cast<double>(used + 1) / static_cast<double>(axis * (axis + 1)));
    for (Index i = 0; i < rows; ++i) {
      const double own =
          scrambled_uniform((turn * rows + i) * is_on.size() + k) < 0.5 ? size : -size;
      for (Index corner = 0; corner <= axis; ++corner)
        nodes(corner * rows + i, k) = corner < axis ? own : -own * static_cast<double>(axis);
    }
    ++axis;
  }
  return nodes;
}

class BoundSearch {
 public:
  BoundSearch(const LatentProblem& problem, LatentState start, double uncertainty,
              std::string scales)
      : problem_(problem),
        scales_(std::move(scales)),
        state_(std::move(start)),
        rows_(state_.positions.rows()),
        is_on_(Vector::Ones(state_.positions.cols())),
        sds_(Matrix::Constant(rows_, is_on_.size(), uncertainty * problem.unit())) {
    state_.points = problem.covering_points(state_.positions);
    state_.objective = -kInfinity;
  }

  void settle() {
    state_.converged = false;
    for (int round = 0; round < kMostBoundRounds && !state_.converged; ++round) {
      const double gain = climb();
      state_.converged = !switch_off_idle() && gain < tolerance();
    }
  }

  // A dimension that holds only noise seldom fades by itself. This is the search without the
  // narrowest, if that does as well.
  std::optional<BoundSearch> narrower() const {
    if (scales_ != "each" || is_on_.sum() == 1) return std::nullopt;
    BoundSearch trial = *this;
    Index narrowest = 0;
    (is_on_.array() > 0).select(second_moments(), kInfinity).minCoeff(&narrowest);
    trial.switch_off(narrowest);
    trial.state_.objective = -kInfinity;
    for (double gain = trial.climb(); trial.state_.objective < state_.objective;
         gain = trial.climb()) {
      if (gain < tolerance() || kRoundsToCatchUp * gain < state_.objective - trial.state_.objective)
        return std::nullopt;
    }
    return trial;
  }

  Record record() const {
    const Index pairs =
        std::clamp<Index>(kFinalNodes / (2 * rows_), static_cast<Index>(is_on_.sum()), 100);
    const Nodes nodes = scattered_nodes(rows_, is_on_.size(), pairs);
    const std::unique_ptr<KernelSolver> solver = solver_at(nodes);
    const double value = solver->condition(sites_at(nodes)) + allowance(nodes) - divergence();
    return problem_.describe(state_, *solver, value)
        .set("sds", sds_)
        .set("prior_sds", Vector(prior_variances().cwiseSqrt().cwiseProduct(is_on_)));
  }

 private:
  double tolerance() const {
    return problem_.cells() * (rows_ > kFewRows ? kCoarseTolerance : kFineTolerance);
  }

  Index copies(const Nodes& nodes) const { return nodes.rows() / rows_; }

  Vector second_moments() const {
    return (state_.positions.cwiseAbs2() + sds_.cwiseAbs2()).colwise().mean();
  }

  // Those that maximise the bound.
  Vector prior_variances() const {
    const Vector moments = second_moments();
    if (scales_ == "each") return (is_on_.array() > 0).select(moments, 1);
    return Vector::Constant(moments.size(), scales_ == "held" ? 1 : moments.mean());
  }

  // Of the positions' posterior from their prior.
  double divergence() const {
    const Vector prior = prior_variances(), moments = second_moments();
    double sum = 0;
    for (Index k = 0; k < is_on_.size(); ++k) {
      if (is_on_[k] == 0) continue;
      sum += static_cast<double>(rows_) * (moments[k] / prior[k] + std::log(prior[k]) - 1) / 2 -
             sds_.col(k).array().log().sum();
    }
    return sum;
  }

  std::unique_ptr<KernelSolver> solver_at(const Nodes& nodes) const {
    const Index count = copies(nodes);
    return problem_.solver_at(
        {state_.logs, repeated(state_.positions, count) + repeated(sds_, count).cwiseProduct(nodes),
         state_.points});
  }

  Sites sites_at(const Nodes& nodes) const {
    return {repeated(problem_.values(), copies(nodes)),
            {},
            problem_.noise_variance(state_) * static_cast<double>(copies(nodes))};
  }

  // A cell counts once, where the regression counts its normalising constant at each node.
  double allowance(const Nodes& nodes) const {
    const auto count = static_cast<double>(copies(nodes));
    return problem_.cells() *
           ((count - 1) * (kLogTwoPi + std::log(problem_.noise_variance(state_))) +
            count * std::log(count)) /
           2;
  }

  // A point holds the logarithms, the positions' means above the inducing points, and the log SDs.
  Vector pack(const Vector& logs, const Matrix& positions, const Matrix& points,
              const Matrix& log_sds) const {
    const Matrix places = stacked(positions, points) * is_on_.asDiagonal();
    const Matrix uncertainties =
        (is_on_.transpose().replicate(rows_, 1).array() > 0).select(log_sds, 0);
    return join(join(logs, cells_of(places)), cells_of(uncertainties));
  }

  void move_to(const Vector& at) {
    const Index own = state_.logs.size(), points = state_.points.rows();
    const ConstMap places(at.data() + own, rows_ + points, is_on_.size());
    state_.logs = at.head(own);
    state_.positions = places.topRows(rows_);
    state_.points = places.bottomRows(points);
    sds_ = ConstMap(at.data() + own + places.size(), rows_, is_on_.size()).array().exp().matrix() *
           is_on_.asDiagonal();
  }

  Score score(const Nodes& nodes) const {
    const bool learns_points = problem_.method().learn;
    const Matrix noise_basis = Matrix::Ones(nodes.rows(), problem_.noise_count());
    Derivatives found =
        solver_at(nodes)->differentiate(sites_at(nodes), {noise_basis, false, true, learns_points});
    if (std::isnan(found.value)) return {};
    found.gradient.tail(problem_.noise_count()).array() +=
        problem_.cells() * static_cast<double>(copies(nodes) - 1);
    const Vector precisions = prior_variances().cwiseInverse();
    Matrix by_means = -state_.positions * precisions.asDiagonal();
    Matrix by_sds = -sds_ * precisions.asDiagonal();
    for (Index top = 0; top < nodes.rows(); top += rows_) {
      by_means += found.by_inputs.middleRows(top, rows_);
      by_sds += found.by_inputs.middleRows(top, rows_).cwiseProduct(nodes.middleRows(top, rows_));
    }
    return {
        found.value + allowance(nodes) - divergence(),
        pack(found.gradient, by_means, learns_points ? found.by_points : Matrix(0 * state_.points),
             by_sds.array() * sds_.array() + 1),
        {}};
  }

  // A mean's natural step is its variance. An inducing point answers to many rows.
  Preconditioner natural_steps() const {
    const Index points = state_.points.rows();
    const Matrix reach = stacked(sds_, sds_.colwise().mean().replicate(points, 1));
    return [reach, basis = problem_.smoothing_basis(stacked(state_.positions, state_.points)),
            own = state_.logs.size(), cells = problem_.cells()](Vector gradient) {
      Eigen::Map<Matrix> by_places(gradient.data() + own, reach.rows(), reach.cols());
      by_places.array() *= reach.array();
      by_places += outer_square_times(basis, by_places);
      by_places.array() *= reach.array();
      gradient.head(own) /= cells;
      gradient.tail(gradient.size() - own - reach.size()) /= 2;
      return gradient;
    };
  }

  // Returns the gain since the last climb.
  double climb() {
    if (!problem_.method().learn) state_.points = problem_.covering_points(state_.positions);
    const Nodes nodes = is_on_.sum() > kMostForAxes ? simplex_nodes(rows_, is_on_, turn_++)
                                                    : axis_nodes(rows_, is_on_);
    const Vector start = pack(state_.logs, state_.positions, state_.points, sds_.array().log());
    const auto objective = [&](const Vector& at) {
      move_to(at);
      return score(nodes);
    };
    const Maximum found = maximise_lbfgs(
        objective, start, problem_.box().extended(start.size() - state_.logs.size(), kInfinity),
        natural_steps(), {0, kBoundSteps});
    if (!found.found()) throw Refusal("unfactorised");
    move_to(found.at);
    return found.score.value - std::exchange(state_.objective, found.score.value);
  }

  void switch_off(Index dimension) {
    is_on_[dimension] = 0;
    state_.positions.col(dimension).setZero();
    state_.points.col(dimension).setZero();
    sds_.col(dimension).setZero();
  }

  // Whether any dimension was.
  bool switch_off_idle() {
    if (scales_ != "each") return false;
    const Vector prior = prior_variances();
    const double before = is_on_.sum();
    for (Index k = is_on_.size() - 1; k >= 0 && is_on_.sum() > 1; --k) {
      if (state_.positions.col(k).cwiseAbs2().mean() < kLeastInformation * prior[k]) switch_off(k);
    }
    return is_on_.sum() < before;
  }

  const LatentProblem& problem_;
  std::string scales_;
  LatentState state_;
  Index rows_;
  Vector is_on_;
  Matrix sds_;
  Index turn_ = 0;
};

}  // namespace

Record integrate_positions(const LatentProblem& problem, LatentState start, double uncertainty,
                           const Record& settings) {
  std::optional<BoundSearch> search(std::in_place, problem, std::move(start), uncertainty,
                                    settings["scales"].text());
  search->settle();
  while (std::optional<BoundSearch> fewer = search->narrower())
    search.emplace(std::move(*fewer)).settle();
  return search->record();
}

}  // namespace woodbury
