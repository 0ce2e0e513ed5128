// Choosing and learning inducing points, and deciding whether they will do.
#include "inference/searches.h"
#include "inference/trust.h"
#include "optimise/lbfgs.h"
#include "solver/inducing.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Points are picked from, and first judged on, a few thousand rows and at least four for each.
constexpr Index kCandidateRows = 5000;
constexpr Index kRoughRows = 4000;
constexpr Index kRowsForPoint = 4;

// Picking stops when this share of the noise variance is left. The count is then doubled, as the
// length scales are rough.
constexpr double kAmpleShare = 1e-4;
constexpr Index kSafetyFactor = 2;
// More points stop here, and where a pass would take this much work.
constexpr Index kMostRefinedPoints = 2000;
constexpr double kMostRefinedWork = 4e11;

// A hyperparameter moves the likelihood of every row, and a point only that of the rows near it.
constexpr double kParameterStep = 0.1;
// Points creep long after predictions have settled, so the tolerance is for each row, and the
// steps are fewer where each is dear.
constexpr double kToleranceForRow = 1e-6;
constexpr double kCheapWork = 1e8;
constexpr int kCheapSteps = 1000;
constexpr int kDearSteps = 200;

struct Picked {
  Matrix points;
  // The mean variance that they leave unexplained.
  double left;
};

Picked pick_among(const Search& search, const Vector& at, Index rows, Index most, double enough) {
  const Sample& sample = search.sample();
  const Matrix candidates = take_rows(sample.rows->inputs, sample.representative(rows));
  const GreedyChoice choice =
      choose_greedily(search.space().kernel_at(at), candidates, most, enough);
  return {take_rows(candidates, choice.rows), choice.left.back()};
}

Picked pick_points(const Search& search, const Vector& at, Index most, double enough = 0) {
  return pick_among(search, at, std::max(kCandidateRows, kRowsForPoint * most), most, enough);
}

// The most levels that any term tells apart, each of which needs points of its own.
Index group_count(const Search& search) {
  const Matrix& inputs = search.sample().rows->inputs;
  Index most = 0;
  for (const Leaf& leaf : search.space().kernel().leaves()) {
    if (!leaf.is_group() || leaf.inputs.empty()) continue;
    Matrix codes(inputs.rows(), length(leaf.inputs));
    for (Index k = 0; k < codes.cols(); ++k) codes.col(k) = inputs.col(leaf.inputs[k].column);
    Vector keys = scramble_rows(codes);
    std::sort(keys.data(), keys.data() + keys.size());
    most = std::max<Index>(most, std::unique(keys.data(), keys.data() + keys.size()) - keys.data());
  }
  return most;
}

// The solver's rows to learn from, or none for all. R picks the outcomes where they must be those
// of a sample of data in pieces.
Rows learning_rows(const Sample& sample, const MethodSettings& settings) {
  // A few hyperparameters are known to about a percent from this many rows.
  constexpr Index kMostLearningRows = 50000;
  if (settings.learning_rows.empty() && sample.count() > kMostLearningRows)
    return sample.representative(kMostLearningRows);
  const Rows& pools = sample.outcomes.pools;
  std::vector<bool> taken(sample.count());
  Rows rows;
  for (const Index outcome : settings.learning_rows) {
    require(outcome >= 0 && outcome < sample.outcomes.count(), "learning rows must exist");
    const int row = pools.empty() ? static_cast<int>(outcome) : pools[outcome];
    if (!taken[row]) rows.push_back(row);
    taken[row] = true;
  }
  return rows;
}

std::shared_ptr<Solver> solver_on(const Search& search, const Sample& sample,
                                  const Matrix& points) {
  return std::make_shared<InducingSolver>(search.space().kernel(), sample.rows, points);
}

// Moves the points, in units of their columns' SDs, together with the parameters in `at`.
void learn_points(const Search& search, Vector& at, Matrix& points) {
  const Space& space = search.space();
  const Sample& sample = search.sample();
  const Index count = at.size();
  Vector sds(points.cols());
  for (Index j = 0; j < sds.size(); ++j) sds[j] = space.scales().columns[j].sd;
  const auto moved = [&](const Vector& all) -> Matrix {
    return points + ConstMap(all.data() + count, points.rows(), points.cols()) * sds.asDiagonal();
  };
  const auto objective = [&](const Vector& all) {
    Matrix by_points;
    Score score = search.evidence(solver_on(search, sample, moved(all)), sample)
                      .score(all.head(count), &by_points);
    if (score.usable())
      score.gradient = join(score.gradient, cells_of(by_points * sds.asDiagonal()));
    return score;
  };
  const auto precondition = [&](Vector gradient) {
    gradient.head(count) *= kParameterStep;
    return gradient;
  };
  const auto rows = static_cast<double>(sample.count());
  const bool is_cheap = rows * square(static_cast<double>(points.rows())) < kCheapWork;
  const Box box = search.settled() ? Box{at, at} : space.box();
  const Maximum found = maximise_lbfgs(
      objective, join(at, Vector::Zero(points.size())), box.extended(points.size(), kInfinity),
      precondition, {kToleranceForRow * rows, is_cheap ? kCheapSteps : kDearSteps});
  points = moved(found.at);
  at = found.at.head(count);
}

}  // namespace

Plan search_inducing(const Search& whole, const MethodSettings& settings, const Vector& start) {
  const Matrix& given = settings.locations;
  const Index most = given.size() > 0 ? given.rows() : settings.points;
  if (const Index groups = group_count(whole); groups > most) {
    throw Refusal("few_points", Record::list({{"groups", static_cast<int>(groups)},
                                              {"points", static_cast<int>(most)}}));
  }
  const Rows learning = learning_rows(whole.sample(), settings);
  const Sample sample = learning.empty() ? whole.sample() : whole.sample().subset(learning);
  const Search search(whole.space(), sample, whole.settled());

  Matrix points = given.size() > 0 ? given : pick_points(search, start, most).points;
  const Index rough_rows = std::max(kRoughRows, kRowsForPoint * points.rows());
  const Sample early =
      rough_rows < sample.count() ? sample.subset(sample.representative(rough_rows)) : sample;
  Maximum rough = search.climb(solver_on(search, early, points), early, start, kRoughEffort);
  if (given.size() == 0 && !search.settled()) {
    // Points for the better length scales are usually better, but a greedy choice need not be.
    Matrix again = pick_points(search, rough.at, most).points;
    Evidence evidence = search.evidence(solver_on(search, early, again), early);
    if (evidence.condition(rough.at).log_evidence > rough.score.value) points = std::move(again);
  }
  if (settings.learn) learn_points(search, rough.at, points);
  MethodSettings chosen = settings;
  chosen.locations = points;
  return {search.finish(solver_on(search, sample, points), sample, rough.at), chosen,
          solver_on(whole, whole.sample(), points)};
}

std::optional<Plan> search_few_points(const Search& search, MethodSettings settings,
                                      const Vector& start, double allowed) {
  const Index most = settings.points;
  const double ample = kAmpleShare * median(search.noise_at(start));
  // Points that fail even on twice their number of rows will fail on more.
  if (pick_among(search, start, 2 * most, most, allowed).left >= allowed) return std::nullopt;
  const Picked picked = pick_points(search, start, most, ample);
  if (picked.left >= allowed || picked.points.rows() < group_count(search)) return std::nullopt;
  settings.points = std::min(most, kSafetyFactor * picked.points.rows());
  return search_inducing(search, settings, start);
}

// The posterior variance is about the noise's over the rows for each point. The mean cannot move by
// more than the share of it that the points leave, which often saves the test.
Plan with_enough_points(const Search& search, Plan plan) {
  if (!plan.found.maximum.found()) return plan;
  const Vector at = plan.found.maximum.at;
  const Sample& sample = search.sample();
  const Matrix points = plan.settings.locations;
  const double left =
      InducingBasis(search.space().kernel_at(at), points)
          .unexplained(take_rows(sample.rows->inputs, sample.representative(kRoughRows)))
          .mean();
  const double bound = std::sqrt(std::max(left, 0.0) * search.noise_at(at).cwiseInverse().sum() /
                                 static_cast<double>(points.rows()));
  plan.settings.uncertainty = bound;
  std::optional<Moments> known;
  while (plan.settings.uncertainty > kTrustedGap) {
    MethodSettings finer = plan.settings;
    finer.points = 2 * std::max(finer.points, points.rows());
    const double work =
        static_cast<double>(sample.count()) * square(static_cast<double>(finer.points));
    if (finer.points > kMostRefinedPoints || work > kMostRefinedWork) break;
    // Past rounding, more points are the same ones, and the test shows that.
    finer.locations = pick_points(search, at, finer.points).points;
    if (!known) known = probe(search, plan.settings, at);
    std::optional<Moments> fine = probe(search, finer, at);
    if (!known || !fine) break;
    finer.uncertainty = plan.settings.uncertainty = gap_between(*known, *fine);
    if (finer.uncertainty <= kTrustedGap) break;
    plan.solver = solver_on(search, sample, finer.locations);
    plan.settings = std::move(finer);
    known = std::move(fine);
  }
  return plan;
}

}  // namespace woodbury
