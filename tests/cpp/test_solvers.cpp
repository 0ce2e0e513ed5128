// The battery that every solver passes: a dense oracle in the limit where it is exact, and finite
// differences away from that limit.
#include <set>

#include "helpers.h"
#include "inference/methods.h"
#include "kernel/groups.h"
#include "neighbours/neighbours.h"
#include "solver/dense.h"
#include "solver/pooled.h"
#include "solver/weights.h"
#include "solver/weights_predictor.h"

namespace woodbury {
namespace {

constexpr Index kRows = 41;
constexpr Index kNewRows = 5;

// The rows after the first `count` are new ones.
struct Problem {
  Index count;
  Matrix inputs = 3 * uniform(count + kNewRows, 2, 1);
  Matrix flat = side_by_side(Matrix::Ones(inputs.rows(), 1), uniform(inputs.rows(), 1, 2));
  Vector logs = numbers({0.2, -0.3, 0.4});

  Sites sites(Index columns) const {
    return {2 * uniform(count, columns, 3), uniform(count, 1, 4).array() + 0.5, 0.2};
  }
  SharedRows rows() const {
    return std::make_shared<const ProcessRows>(
        ProcessRows{inputs.topRows(count), flat.topRows(count), {}});
  }
};

// A kernel with its dense twin. It reads the first input as so many groups, unless that is 0.
struct Model {
  Kernel (*kernel)(const Vector& parameters);
  Matrix (*dense)(const Matrix& left, const Matrix& right, const Vector& parameters);
  double groups;

  Problem suited(Problem problem) const {
    if (groups > 0) problem.inputs.col(0) = (groups / 3 * problem.inputs.col(0)).array().floor();
    return problem;
  }
};

constexpr Model kField{matern, dense_matern, 0};
constexpr Model kEffects{correlated_effects, dense_effects, 27};
constexpr Model kCurves{curves, dense_curves, 3};

// Settings for each method in the list: where it is exact, and where it is not.
struct Case {
  Model model;
  Record limit;
  Record rough;
  bool takes_gaps = false;

  Problem suited(Problem problem) const { return model.suited(std::move(problem)); }
  Kernel kernel(const Problem& problem) const { return model.kernel(problem.logs.array().exp()); }
  Matrix prior(const Problem& problem) const {
    return model.dense(problem.inputs, problem.inputs, problem.logs.array().exp());
  }
  std::unique_ptr<KernelSolver> solver(const Problem& problem, const Record& settings) const {
    return make_solver(kernel(problem), problem.rows(), MethodSettings(settings));
  }
  // For the function at the new rows.
  std::unique_ptr<Predictor> predictor(const Problem& problem, const Record& posterior) const {
    const Vector all = Vector::Ones(length(kernel(problem).products()));
    const MethodSettings settings(limit);
    return method_of(settings).predictor(kernel(problem), posterior,
                                         {problem.inputs.bottomRows(kNewRows),
                                          problem.flat.bottomRows(kNewRows),
                                          all,
                                          0 * all,
                                          {},
                                          {}},
                                         settings);
  }
};

std::vector<Case> kernel_cases(const Problem& problem) {
  const auto with = [&](const char* name, const char* field = "", Record value = {}) {
    return Record::list({{"name", name},
                         {field, std::move(value)},
                         {"nearest", 1000},
                         {"searched", 1.0},
                         {"slack", 1e-12},
                         {"knots", 1000},
                         {"metric", Vector(problem.logs.array().exp())}});
  };
  const auto under_shared = [&](const char* name) { return with(name, "local", numbers({1, 0})); };
  const auto field = [&](const char* name, int neighbours) {
    return with(name, "neighbours", neighbours).set("local", 1.0);
  };
  const Vector metric = problem.logs.array().exp();
  const auto nodes = [&](Matrix places, Index neighbours) {
    neighbours = std::min(neighbours, places.rows());
    return with("terms", "forms", forms_record({{{}, {std::move(places), neighbours, metric}}}));
  };
  // A chain for each group, beside one that they share.
  const auto chains = [&](Index every, Index neighbours) {
    const Matrix inputs = kCurves.suited(problem).rows()->inputs;
    Forms forms;
    for (const InputColumns& columns : {InputColumns{0, 1}, InputColumns{1}}) {
      const Rows order = evenly_spaced(order_by_columns(inputs, columns), problem.count / every);
      forms.push_back({{}, {take_rows(inputs, order), neighbours, metric, true}});
    }
    return with("terms", "forms", forms_record(forms));
  };
  const auto curves_on = [&](double step) {
    const Axis axis(problem.rows()->inputs, 1, 0, false, step);
    return with("terms", "forms", forms_record(Forms{{{axis}}, {{axis}}}));
  };
  const Matrix inputs = problem.inputs.topRows(problem.count), few = 3 * uniform(7, 2, 5);
  return {{kField, with("exact"), with("exact"), true},
          {kField, with("kronecker"), with("kronecker"), true},
          {kField, with("vecchia", "neighbours", 1000), with("vecchia", "neighbours", 4)},
          {kField, with("inducing", "locations", inputs), with("inducing", "locations", few), true},
          {kCurves, under_shared("series"), under_shared("series")},
          {kCurves, under_shared("blocks"), under_shared("blocks")},
          {kCurves, with("panel", "local", numbers({1, 1})), under_shared("panel")},
          {kField, nodes(inputs, 60), nodes(few, 3)},
          {kCurves, chains(1, 42), chains(9, 3)},
          {kField, field("nearby", 1000), field("nearby", 4)},
          {kCurves, curves_on(1e-3), curves_on(0.5)},
          {kEffects, with("terms"), with("terms")}};
}

struct Oracle {
  double log_evidence;
  Matrix mean;
  Matrix covariance;
};

// The textbook formulas, for the rows `wanted` given the rows `seen`.
Oracle oracle(const Matrix& prior, const Matrix& flat, const Sites& sites, const Rows& seen,
              const Rows& wanted) {
  const auto block = [&](const Rows& down, const Rows& across) -> Matrix {
    return take_rows(take_rows(prior, across).transpose(), down);
  };
  Matrix covariance = block(seen, seen);
  covariance.diagonal() += take_rows(sites.variances(), seen);
  const Eigen::LDLT<Matrix> factor(covariance);
  const Matrix h = take_rows(flat, seen), y = take_rows(sites.response, seen),
               cross = block(seen, wanted);
  const Eigen::LDLT<Matrix> information(Matrix(h.transpose() * factor.solve(h)));
  const Matrix b = information.solve(h.transpose() * factor.solve(y));
  const Matrix weights = factor.solve(y - h * b);
  const Matrix unmatched =
      take_rows(flat, wanted).transpose() - h.transpose() * factor.solve(cross);
  const double each = static_cast<double>(h.rows() - h.cols()) * kLogTwoPi +
                      factor.vectorD().array().log().sum() +
                      information.vectorD().array().log().sum();
  return {-(static_cast<double>(y.cols()) * each + weights.cwiseProduct(y).sum()) / 2,
          take_rows(flat, wanted) * b + cross.transpose() * weights,
          block(wanted, wanted) - cross.transpose() * factor.solve(cross) +
              unmatched.transpose() * information.solve(unmatched)};
}

using PredictorFor = std::function<std::unique_ptr<Predictor>(const Record& posterior)>;

void check_against_oracle(Solver& solver, const PredictorFor& predictor_for, const Matrix& prior,
                          const Matrix& flat, const Sites& sites) {
  const Rows all = first_rows(prior.rows());
  const Rows seen(all.begin(), all.end() - kNewRows);
  const Oracle want = oracle(prior, flat, sites, seen, {all.end() - kNewRows, all.end()});
  CHECK(gap(solver.condition(sites), want.log_evidence) < 1e-6);
  const Moments left_out = solver.leave_out(sites);
  for (const int row : {0, 17, 40}) {
    Rows others = seen;
    others.erase(others.begin() + row);
    const Oracle alone = oracle(prior, flat, sites, others, {row});
    const double tolerance = solver.is_exact() ? 1e-8 : 1e-6;
    CHECK(gap(left_out.mean.row(row), alone.mean) < tolerance);
    CHECK(gap(left_out.variance[row], alone.covariance(0, 0)) < tolerance);
  }
  const Record posterior = solver.posterior();
  const Moments moments = predictor_for(posterior)->moments(true);
  CHECK(gap(moments.mean, want.mean) < 1e-6);
  CHECK(gap(moments.variance, want.covariance.diagonal()) < 1e-6);
  CHECK(gap(predictor_for(posterior)->covariance(), want.covariance) < 1e-4);
  const Matrix sums = uniform(kNewRows, 2, 9).array() - 0.3;
  CHECK(gap(predictor_for(posterior)->covariances_with(sums), Matrix(want.covariance * sums)) <
        1e-4);
}

void check_gradient(Solver& solver, const Vector& logs, const Sites& sites, bool with_information) {
  const Matrix noise_basis =
      side_by_side(Matrix::Ones(sites.response.rows(), 1), uniform(sites.response.rows(), 1, 6));
  const auto value_at = [&](const Vector& at) {
    Sites moved = sites;
    moved.precisions.array() *= (-2 * noise_basis * at.tail(2)).array().exp();
    solver.set_parameters(at.head(logs.size()));
    return solver.condition(moved);
  };
  const Vector at = join(logs, Vector::Zero(2));
  const Vector want = finite_differences(value_at, at);
  const double value = value_at(at);
  const Derivatives got = solver.differentiate(sites, {noise_basis, with_information});
  CHECK(gap(got.value, value) < 1e-10);
  CHECK(gap(got.gradient, want) < 1e-6);
  if (with_information) CHECK(got.information.ldlt().isPositive());
}

Sites with_gaps(Sites sites) {
  for (Index cell = 3; cell < sites.response.size(); cell += 7) sites.response(cell) = kNaN;
  return sites;
}

TEST_CASE("the battery has every method in the list") {
  std::set<std::string> names;
  for (const Case& own : kernel_cases({kRows})) names.insert(own.limit["name"].text());
  CHECK(length(names) == method_count());
}

TEST_CASE("each kernel solver equals the dense formulas in its limit") {
  for (const Case& own : kernel_cases({kRows})) {
    const Problem problem = own.suited({kRows});
    for (const Index columns : {1, 3}) {
      INFO(own.limit["name"].text() << " with " << columns << " columns");
      const auto predictor_for = [&](const Record& posterior) {
        return own.predictor(problem, posterior);
      };
      check_against_oracle(*own.solver(problem, own.limit), predictor_for, own.prior(problem),
                           problem.flat, problem.sites(columns));
    }
  }
}

TEST_CASE("each kernel solver's gradient is right, over several blocks and threads") {
  const Problem problem{530};
  for (const Case& own : kernel_cases(problem)) {
    INFO(own.rough["name"].text());
    const Problem used =
        own.suited({own.takes_gaps && !own.rough["locations"].present() ? 310 : problem.count});
    for (const Index columns : {1, 3})
      check_gradient(*own.solver(used, own.rough), used.logs, used.sites(columns), true);
    if (own.takes_gaps)
      check_gradient(*own.solver(used, own.rough), used.logs, with_gaps(used.sites(3)), false);
  }
}

TEST_CASE("with gaps, each column has the evidence of its own rows") {
  const Problem problem{kRows};
  const Sites sites = with_gaps(problem.sites(3));
  const Matrix prior = dense_matern(problem.inputs, problem.inputs, problem.logs.array().exp());
  double want = 0;
  for (Index j = 0; j < sites.response.cols(); ++j) {
    Rows seen;
    for (int row = 0; row < kRows; ++row) {
      if (!std::isnan(sites.response(row, j))) seen.push_back(row);
    }
    want += oracle(prior, problem.flat, {sites.response.col(j), sites.precisions, sites.scale},
                   seen, {0})
                .log_evidence;
  }
  for (const Case& own : kernel_cases(problem)) {
    if (own.takes_gaps) {
      CHECK(gap(own.solver(problem, own.limit)->condition(sites), want) < 1e-6);
    } else {
      CHECK_THROWS(own.solver(problem, own.limit)->condition(sites));
    }
  }
}

TEST_CASE("the gradients by inputs and by inducing points are right") {
  const Problem problem{kRows};
  const Matrix no_noise(kRows, 0);
  for (const Case& own : kernel_cases(problem)) {
    for (const Sites& sites : {problem.sites(3), with_gaps(problem.sites(3))}) {
      if (!own.takes_gaps) continue;
      const Matrix points = own.rough["locations"].matrix();
      const auto value_at = [&](const Vector& at) {
        Problem moved = problem;
        moved.inputs.topRows(kRows) = ConstMap(at.data(), kRows, 2);
        Record settings = own.rough;
        settings.set("locations",
                     Matrix(ConstMap(at.data() + 2 * kRows, points.rows(), points.cols())));
        return own.solver(moved, settings)->condition(sites);
      };
      const Derivatives got =
          own.solver(problem, own.rough)
              ->differentiate(sites, {no_noise, false, true, points.size() > 0});
      CHECK(gap(join(cells_of(got.by_inputs), cells_of(got.by_points)),
                finite_differences(
                    value_at, join(cells_of(problem.rows()->inputs), cells_of(points)))) < 1e-6);
    }
  }
}

TEST_CASE("the dense solver and the sparse one agree on the derivatives of correlated effects") {
  const Case sparse = kernel_cases({kRows}).back();
  const Problem problem = sparse.suited({kRows});
  const Matrix level = Matrix::Ones(kRows, 1);
  const auto derivatives = [&](const char* name) {
    return sparse.solver(problem, Record::list({{"name", name}}))
        ->differentiate(problem.sites(2), {level});
  };
  CHECK(gap(derivatives("terms").gradient, derivatives("exact").gradient) < 1e-9);
  CHECK(gap(derivatives("terms").information, derivatives("exact").information) < 1e-9);
}

TEST_CASE("pooling repeated rows changes nothing, for any solver") {
  constexpr int kPools = 15;
  Rows pools(kRows);
  for (int row = 0; row < kRows; ++row) pools[row] = row < kPools ? row : 1 + row % (kPools - 1);
  for (const Case& own : kernel_cases({kPools})) {
    INFO(own.limit["name"].text());
    const Problem distinct = own.suited({kPools});
    Problem all = distinct;
    Rows picked = pools;
    for (int row = kPools; row < kPools + kNewRows; ++row) picked.push_back(row);
    all.count = kRows;
    all.inputs = take_rows(distinct.inputs, picked);
    all.flat = take_rows(distinct.flat, picked);
    PooledSolver pooled(own.solver(distinct, own.limit), pools);
    const auto predictor_for = [&](const Record& posterior) {
      return own.predictor(all, posterior);
    };
    check_against_oracle(pooled, predictor_for, own.prior(all), all.flat, all.sites(2));
    const Matrix basis = take_rows(uniform(kPools, 2, 6), pools);
    CHECK(gap(pooled.differentiate(all.sites(2), {basis}).gradient,
              own.solver(all, Record::list({{"name", "exact"}}))
                  ->differentiate(all.sites(2), {basis})
                  .gradient) < 1e-5);
  }
}

TEST_CASE("a sketched gradient errs by its information over the probes, and the rest is exact") {
  const Problem problem{150};
  const Matrix basis = Matrix::Ones(problem.count, 1);
  DenseSolver solver(matern(problem.logs.array().exp()), problem.rows());
  // Noise of the right size makes the average information the expected one.
  Sites sites = problem.sites(1);
  sites.scale = 0.3;
  const Derivatives exact = solver.differentiate(sites, {basis});
  for (const Index probes : {48, 4800}) {
    solver.sketch_with(probes);
    const Derivatives rough = solver.differentiate(sites, {basis});
    CHECK(rough.value == exact.value);
    CHECK(gap(rough.information, exact.information) < 1e-9);
    const Eigen::ArrayXd errors = (rough.gradient - exact.gradient).array() /
                                  (exact.information.diagonal().array() / probes).sqrt();
    CHECK(errors.abs().maxCoeff() < 4);
    CHECK(errors.abs().maxCoeff() > 0.01);
  }
}

TEST_CASE("the bound's information is the exact one in the limit") {
  const Problem problem{kRows};
  const Matrix level = Matrix::Ones(kRows, 1);
  const auto information = [&](Index number) {
    const Case own = kernel_cases(problem)[number];
    return own.solver(problem, own.limit)->differentiate(problem.sites(2), {level}).information;
  };
  CHECK(gap(information(3), information(0)) < 1e-5);
}

TEST_CASE("both weight-space solvers equal the dense formulas, and have the right gradients") {
  for (const Index width : {6, 60}) {
    const Problem problem{kRows};
    const Matrix columns = uniform(kRows + kNewRows, width, 7);
    const Basis basis = plain_basis(Vector::Zero(width + 1), true);
    const auto described = [](Matrix block) {
      const auto rows = static_cast<int>(block.rows());
      return Record::list({{"blocks", Record::list({{"", std::move(block)}})}, {"rows", rows}});
    };
    const Record training = described(columns.topRows(kRows));
    const Record target = described(columns.bottomRows(kNewRows));
    const auto check = [&](Solver&& solver, const auto& make_predictor) {
      const auto predictor_for = [&](const Record& posterior) {
        return make_predictor({posterior, basis, {}}, {read_columns(target), 1, {}});
      };
      for (const Index responses : {1, 3}) {
        solver.set_parameters(numbers({std::log(0.7)}));
        check_against_oracle(solver, predictor_for, 0.49 * columns * columns.transpose(),
                             problem.flat.leftCols(1), problem.sites(responses));
        check_gradient(solver, numbers({0.1}), problem.sites(responses), true);
      }
    };
    check(PrimalSolver(basis, read_columns(training), 1), primal_predictor);
    check(DualSolver(basis, read_columns(training), 1),
          [&](const LinearFit& fit, const LinearTarget& own) {
            return dual_predictor(fit, own, read_columns(training));
          });
  }
}

TEST_CASE("neighbours are the nearest earlier rows of a maximin order") {
  const Matrix inputs = uniform(600, 2, 8);
  const Kernel kernel = matern(numbers({1, 1, 1}));
  const Conditioning sets = condition_in_order(kernel, kernel.features(inputs), 5, inputs.rows());
  double last_gap = kInfinity;
  for (Index rank = 5; rank < inputs.rows(); ++rank) {
    const int row = sets.order[rank];
    const Rows earlier(sets.order.begin(), sets.order.begin() + rank);
    const Vector distances =
        (take_rows(inputs, earlier).rowwise() - inputs.row(row)).rowwise().norm();
    const Rows nearest = order_by(distances);
    const Index term =
        std::find(sets.targets.begin(), sets.targets.end(), row) - sets.targets.begin();
    for (Index k = 0; k < 5; ++k)
      REQUIRE((sets.neighbours.col(term).array() == earlier[nearest[k]]).any());
    REQUIRE(sets.neighbours(0, term) == earlier[nearest[0]]);
    REQUIRE(distances.minCoeff() < last_gap + 1e-6);
    last_gap = distances.minCoeff();
  }
}

}  // namespace
}  // namespace woodbury
