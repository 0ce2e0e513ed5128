// The search on a grid, which is refined until interpolation loses little beside what the data
// leave unknown. Then the residuals are tested for structure that is finer than the grid.
#include "inference/methods.h"
#include "spline/spline.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The first grid's cells along each of one, two or three tied inputs. Its passes take a
// millisecond.
constexpr double kFirstCells[] = {24, 9, 3};
constexpr double kMostRefining = 2;
// The variance that interpolation may lose, beside the posterior's at a well-informed row. The data
// could have told only a small part of it.
constexpr double kLostShare = 0.06;
// A new grid aims below that, so that the next parameters seldom ask for another.
constexpr double kAimedShare = 0.7;
constexpr double kFinerStep = 0.9;
constexpr Index kJudgedRows = 400;
// Residuals are pooled in cells with this many rows on average.
constexpr double kRowsInCells[] = {4, 32, 256};
// What they share must be beyond chance, and large enough to matter beside the posterior variance.
constexpr double kPlainExcess = 5;
constexpr double kMatteringShare = 0.5;

struct Stage {
  Vector steps;
  Grid grid;
  // If the search needs only the rows' sums.
  std::shared_ptr<const StandIns> stand_ins;
};

// One outcome, from which the likelihood gives the noise's level.
Sample token_for(const Sample& whole) {
  Sample token{whole.rows, {Vector::Zero(1), {}, {}, Matrix(1, 0)}, {}};
  token.outcomes.known = {Matrix::Zero(1, 1), Vector::Ones(1)};
  return token;
}

Record spline_settings(const Grid& grid) {
  return Record::list(
      {{"name", "spline"}, {"grid", grid.record()}, {"nodes", static_cast<int>(grid.size())}});
}

class GridSearch {
 public:
  GridSearch(const Search& search, double share, double most_nodes)
      : search_(search),
        share_(share),
        most_nodes_(most_nodes),
        space_(search.space()),
        whole_(search.sample()),
        is_iterated_(!space_.likelihood().has_exact_sites()),
        is_summed_(whole_.outcomes.basis.size() == 0),
        token_(token_for(whole_)) {}

  std::optional<Plan> run() {
    Vector steps = first_steps();
    if (steps.size() == 0 || grid_for(steps).node_count() > most_nodes_) return std::nullopt;
    search_.guide_sites();
    Vector at;
    for (bool has_own_sites = !is_iterated_;;) {
      read_sites();
      const Stage stage = stage_for(steps);
      const auto nodes = stage.grid.node_count();
      const SolverMaker make = [&](const Kernel& /*kernel*/, const SharedRows& /*rows*/) {
        return solver(stage);
      };
      at = at.size() == 0 ? search_.best_start(make, sample(), nodes)
                          : search_.climb(solver(stage), sample(), at, kRoughEffort).at;
      const std::optional<Judged> judged = judge(stage, at);
      if (!judged) return std::nullopt;
      if (needed_steps(stage, at, judged->variance, 1) == steps) {
        if (misses_structure(stage, *judged)) return std::nullopt;
        const auto on_rows =
            std::make_shared<SplineSolver>(space_.kernel(), whole_.rows, stage.grid);
        if (!has_own_sites) {
          // The grid was judged by the pilot's sites, and is judged again by its own.
          Matrix information;
          search_.improve_sites(on_rows, whole_, at, kRoughEffort.tolerance, information);
          has_own_sites = true;
          continue;
        }
        return Plan{is_iterated_ ? search_.finish(on_rows, whole_, at)
                                 : search_.finish(solver(stage), sample(), at,
                                                  final_tolerance(whole_.count())),
                    spline_settings(stage.grid), on_rows};
      }
      const Vector needed = needed_steps(stage, at, judged->variance, kAimedShare);
      // A coarse grid takes signal for roughness, and so asks for far more nodes than a finer one
      // will. It is forgiven as large an excess as it has room to grow.
      if (grid_for(needed).node_count() / most_nodes_ > most_nodes_ / nodes) return std::nullopt;
      steps = needed.cwiseMax(steps / kMostRefining);
      if (grid_for(steps).node_count() > most_nodes_) return std::nullopt;
    }
  }

 private:
  struct Judged {
    // The posterior's at a well-informed row.
    double variance;
    Matrix residual_coefficients;
  };

  void read_sites() {
    const Outcomes& outcomes = whole_.outcomes;
    if (sites_.response.size() > 0 && !is_iterated_) return;
    sites_ = space_.likelihood().first_sites(outcomes, {}, 0);
    sites_.response -= outcomes.pools.empty() ? whole_.rows->baseline
                                              : take_rows(whole_.rows->baseline, outcomes.pools);
  }

  const Sample& sample() const { return is_summed_ ? token_ : whole_; }
  const Matrix& inputs() const { return whole_.rows->inputs; }
  Grid grid_for(const Vector& steps) const { return {space_.kernel(), inputs(), steps}; }
  SplineRows rows_on(const Grid& grid) const {
    return {grid, *whole_.rows, sites_.response, whole_.outcomes.pools};
  }

  // Empty if more than three numbers are tied together.
  Vector first_steps() const {
    // A step cannot be interpolated.
    const std::vector<Leaf>& leaves = space_.kernel().leaves();
    if (std::any_of(leaves.begin(), leaves.end(), [](const Leaf& leaf) { return leaf.gate != 0; }))
      return {};
    Vector steps = Vector::Ones(inputs().cols());
    const auto tied = tied_columns(space_.kernel());
    for (const std::vector<Index>& columns : tied) {
      std::vector<Index> numbers;
      for (const Index column : columns) {
        if (!space_.kernel().holds_levels(column) && space_.scales().columns[column].range > 0)
          numbers.push_back(column);
      }
      if (numbers.size() > std::size(kFirstCells)) return {};
      for (const Index column : numbers)
        steps[column] = space_.scales().columns[column].range / kFirstCells[numbers.size() - 1];
    }
    return tied.empty() ? Vector() : steps;
  }

  Stage stage_for(const Vector& steps) const {
    Stage stage{steps, grid_for(steps), {}};
    stage.stand_ins =
        std::make_shared<const StandIns>(stage.grid, rows_on(stage.grid).sum(sites_.precisions));
    return stage;
  }

  std::unique_ptr<SplineSolver> solver(const Stage& stage) const {
    return std::make_unique<SplineSolver>(space_.kernel(), whole_.rows, stage.grid,
                                          is_summed_ ? stage.stand_ins : nullptr);
  }

  std::optional<Judged> judge(const Stage& stage, const Vector& at) const {
    const std::shared_ptr<SplineSolver> own = solver(stage);
    if (std::isnan(search_.evidence(own, sample()).condition(at).log_evidence)) return std::nullopt;
    const Rows picked = evenly_spaced(first_rows(whole_.count()), kJudgedRows);
    const Matrix none(length(picked), 0);
    Vector variances =
        SplineRows(stage.grid, *whole_.rows, none, picked).variances(own->coefficient_covariance());
    double* quartile = variances.data() + variances.size() / 4;
    std::nth_element(variances.data(), quartile, variances.data() + variances.size());
    return Judged{share_ * *quartile, own->residual_coefficients()};
  }

  // Steps no longer than the stage's, at which each axis loses its `share` of what is allowed.
  Vector needed_steps(const Stage& stage, const Vector& at, double variance, double share) const {
    const Kernel kernel = space_.kernel_at(at);
    // Linear factors make the loss depend on where it is measured.
    constexpr Index kPlaces = 3;
    const Matrix places = take_rows(inputs(), evenly_spaced(first_rows(whole_.count()), kPlaces));
    std::vector<Index> columns;
    for (const std::vector<GridAxis>& axes : stage.grid.terms()) {
      for (const GridAxis& axis : axes) {
        if (!axis.is_exact()) columns.push_back(axis.column());
      }
    }
    const double allowed = share * kLostShare * variance / static_cast<double>(columns.size());
    Vector steps = stage.steps;
    for (const Index column : columns) {
      const double range = space_.scales().columns[column].range;
      const auto loss_with = [&](double cells) {
        double sum = 0;
        for (Index k = 0; k < places.rows(); ++k)
          sum += interpolation_loss(kernel, places.row(k).transpose(), column, range / cells);
        return sum / static_cast<double>(places.rows());
      };
      const double before = std::round(range / steps[column]);
      double cells = before;
      while (cells < square(most_nodes_) && loss_with(cells) > allowed)
        cells = std::ceil(cells / kFinerStep);
      if (cells > before) steps[column] = range / cells;
    }
    return steps;
  }

  // Whether residuals that are close together agree, at any scale below the grid's.
  bool misses_structure(const Stage& stage, const Judged& judged) const {
    const Vector residuals = rows_on(stage.grid).combine(judged.residual_coefficients);
    const auto& terms = stage.grid.terms();
    const Index scales = std::size(kRowsInCells);
    Rows found(length(terms) * scales);
    parallel_for(length(found), [&](Index task) {
      const auto [shared, excess] =
          shared_in_cells(terms[task / scales], kRowsInCells[task % scales], residuals);
      found[task] = excess > kPlainExcess && shared > kMatteringShare * judged.variance ? 1 : 0;
    });
    return std::count(found.begin(), found.end(), 1) > 0;
  }

  // The mean product of two residuals in one cell, and that over its standard error.
  std::pair<double, double> shared_in_cells(const std::vector<GridAxis>& axes, double rows_in_cell,
                                            const Vector& residuals) const {
    double cells = static_cast<double>(whole_.count()) / rows_in_cell, dimensions = 0;
    for (const GridAxis& axis : axes) {
      cells /= axis.is_exact() ? static_cast<double>(axis.size()) : 1;
      dimensions += axis.is_exact() ? 0 : 1;
    }
    if (dimensions == 0 || cells < 1) return {0, 0};
    const auto side = static_cast<Index>(std::pow(cells, 1 / dimensions));
    Index total = 1;
    for (const GridAxis& axis : axes) total *= axis.is_exact() ? axis.size() : side;
    // For each cell, the sums so far of the weighted residuals, of their squares and of the
    // weights.
    Eigen::Matrix3Xd sums = Eigen::Matrix3Xd::Zero(3, total);
    Eigen::Vector3d pairs = Eigen::Vector3d::Zero();
    const Rows& pools = whole_.outcomes.pools;
    for (Index i = 0; i < residuals.size(); ++i) {
      Index cell = 0;
      for (const GridAxis& axis : axes)
        cell = axis.subcell(cell, inputs()(pools.empty() ? i : pools[i], axis.column()), side);
      const double weight = sites_.precisions.size() > 0 ? sites_.precisions[i] : 1;
      const Eigen::Vector3d own(weight * residuals[i], square(weight * residuals[i]), weight);
      pairs += own.cwiseProduct(sums.col(cell));
      sums.col(cell) += own;
    }
    return {pairs[0] / pairs[2], pairs[0] / std::sqrt(pairs[1])};
  }

  const Search& search_;
  double share_, most_nodes_;
  const Space& space_;
  const Sample& whole_;
  bool is_iterated_, is_summed_;
  Sample token_;
  // The best known, less the baseline.
  Sites sites_;
};

}  // namespace

std::optional<Plan> search_spline(const Search& search, double share, double most_nodes) {
  return GridSearch(search, share, most_nodes).run();
}

Plan search_spline_sums(const Search& search, const Record& settings) {
  const Space& space = search.space();
  const Record& stored = settings["sums"];
  const Grid grid(space.kernel(), stored["grid"]);
  const double noise = settings["noise_sd"].number();
  // The sums were weighted by that noise, and held ones must be for a noise of 1.
  const auto held = std::make_shared<const StandIns>(
      grid, SplineSums::read(space.kernel(), stored, grid).scaled(1 / square(noise)));
  const auto solver =
      std::make_shared<SplineSolver>(space.kernel(), search.sample().rows, grid, held);
  Vector start = Vector::Constant(space.box().size(), std::log(noise));
  start.head(space.kernel().free_count()) = space.kernel().free_logs(settings["values"].vector());
  return {search.finish(solver, token_for(search.sample()), start,
                        final_tolerance(static_cast<Index>(held->sums.count))),
          spline_settings(grid), solver};
}

}  // namespace woodbury
