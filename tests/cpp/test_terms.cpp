// A sum of terms beside the dense solver, where the common battery does not reach: crossed groups
// with a corner, held sums, tiny noise, and the error that a basis is predicted to have.
#include "helpers.h"
#include "inference/resolution.h"
#include "kernel/matrices.h"
#include "predict/global.h"
#include "solver/dense.h"
#include "sparse/predictor.h"
#include "sparse/solver.h"
#include "term/node_choice.h"

namespace woodbury {
namespace {

constexpr Index kCount = 300;

// Columns 0 and 1 are groups, and 2 and 3 numbers, of which the first has only nine values.
Matrix mixed_inputs(Index count, std::uint64_t seed) {
  Matrix inputs = uniform(count, 4, seed);
  inputs.leftCols(3) = (inputs.leftCols(3) * numbers({30, 7, 9}).asDiagonal()).array().floor();
  return inputs;
}

// Correlated effects in one group, a curve for each level of the other, and a shared curve.
Kernel mixed_kernel(const Vector& parameters) {
  Leaf effects, first, own;
  effects.kind = LeafKind::kLinear;
  effects.inputs = {{0, false, 0, 1, kNoParameter, kNoParameter, -1}, {3, false, 0.5, 0.3}};
  effects.mixing = {0, 1, 2};
  first.profile = profile_named("same");
  first.inputs = {{0, true}};
  Leaf second = first;
  second.inputs = {{1, true}};
  own.profile = profile_named("matern32");
  own.sd = 3;
  own.inputs = {{2, false, 0, 1, 4}};
  Leaf shared = own;
  shared.sd = 5;
  shared.inputs = {{2, false, 0, 1, 6}};
  return {{effects, first, own, second, shared},
          {{{0, 1}}, {{2, 3}}, {{4}}},
          parameters,
          std::vector<bool>(7, true)};
}

struct Mixed {
  Kernel kernel = mixed_kernel(numbers({0.8, 0.4, 1.5, 0.6, 2, 1.1, 4}));
  SharedRows rows = std::make_shared<const ProcessRows>(ProcessRows{
      mixed_inputs(kCount, 1), side_by_side(Vector::Ones(kCount), uniform(kCount, 1, 2)), {}});
  Axis axis{rows->inputs, 2, 0, false, 0.1};
  SharedLayout layout =
      std::make_shared<const TermLayout>(kernel, Forms{{}, {{axis}}, {{axis}}}, rows, kInfinity);
  Sites sites{3 * uniform(kCount, 1, 3), uniform(kCount, 1, 4).array() + 0.5, 0.3};
};

TEST_CASE("crossed terms with a corner have the dense solver's derivatives, from rows or sums") {
  const Mixed mixed;
  const Matrix level = Matrix::Ones(kCount, 1), basis = side_by_side(level, uniform(kCount, 2, 5));
  const auto check = [&](TermSolver solver, const Matrix& noise_basis) {
    const Derivatives got = solver.differentiate(mixed.sites, {noise_basis});
    const Derivatives want =
        DenseSolver(mixed.kernel, mixed.rows).differentiate(mixed.sites, {noise_basis});
    CHECK(gap(got.value, want.value) < 1e-10);
    CHECK(gap(got.gradient, want.gradient) < 1e-9);
    CHECK(gap(got.information, want.information) < 1e-9);
  };
  check({mixed.kernel, mixed.layout}, basis);
  check({mixed.kernel, mixed.layout,
         std::make_shared<const TermSums>(sum_sites(*mixed.layout, mixed.sites, {}))},
        level);
}

TEST_CASE("held sums give the dense evidence while some terms move and the others stay") {
  const Mixed mixed;
  TermSolver solver(mixed.kernel, mixed.layout,
                    std::make_shared<const TermSums>(sum_sites(*mixed.layout, mixed.sites, {})));
  DenseSolver dense(mixed.kernel, mixed.rows);
  Vector at = mixed.kernel.free_logs(mixed.kernel.parameters());
  for (const Index moved : {0, 0, 1, 3, 4, 3, 6, 5, 0}) {
    at[moved] += 0.2;
    solver.set_parameters(at);
    dense.set_parameters(at);
    CHECK(gap(solver.condition(mixed.sites), dense.condition(mixed.sites)) < 1e-10);
  }
}

TEST_CASE("each term's target is the dense one, at new levels, off the nodes and when centred") {
  const Mixed mixed;
  TermSolver solver(mixed.kernel, mixed.layout);
  DenseSolver dense(mixed.kernel, mixed.rows);
  solver.condition(mixed.sites);
  dense.condition(mixed.sites);
  CHECK(gap(solver.leave_out(mixed.sites).variance, dense.leave_out(mixed.sites).variance) < 1e-9);
  const Record got = solver.posterior(), want = dense.posterior();
  Matrix inputs = mixed_inputs(40, 6), moving = Matrix::Zero(40, 4);
  inputs.topRows(15).array() += 4;
  inputs.col(2) += uniform(40, 1, 7);
  moving.rightCols(2).setOnes();
  for (const Vector& included : {numbers({1, 1, 1}), numbers({1, 0, 0}), numbers({0, 1, 0})}) {
    for (const int kind : {0, 1, 2}) {
      const TargetRequest request{inputs,
                                  uniform(40, 2, 8),
                                  included,
                                  kind == 1 ? Vector(-included) : Vector(0 * included),
                                  mixed.rows->inputs,
                                  kind == 2 ? moving : Matrix()};
      const std::unique_ptr<Predictor> own = terms_predictor(mixed.kernel, got, request);
      const GlobalPredictor exact(mixed.kernel, want, request);
      CHECK(gap(own->moments(true).mean, exact.moments(true).mean) < 1e-9);
      CHECK(gap(own->moments(true).variance, exact.moments(true).variance) < 1e-9);
      CHECK(gap(own->covariance(), exact.covariance()) < 1e-9);
    }
  }
}

TEST_CASE("the evidence of groups keeps its digits under tiny noise") {
  constexpr double kNoise = 1e-16;
  constexpr Index kGroups = 20, kEach = 5;
  Leaf group;
  group.profile = profile_named("same");
  group.inputs = {{0, true}};
  const Kernel kernel({group}, {{{0}}}, {}, {});
  const Vector effects = uniform(kGroups, 1, 1);
  const auto rows = std::make_shared<const ProcessRows>(
      ProcessRows{Vector::LinSpaced(kGroups, 1, kGroups).replicate(kEach, 1),
                  Vector::Ones(kGroups * kEach),
                  {}});
  TermSolver solver(kernel, std::make_shared<const TermLayout>(kernel, Forms(1), rows, kInfinity));
  const double want = -((kGroups * kEach - 1) * kLogTwoPi + std::log(kGroups) +
                        kGroups * (std::log(kEach) + (kEach - 1) * std::log(kNoise)) +
                        (effects.array() - effects.mean()).square().sum()) /
                      2;
  CHECK(gap(solver.condition({effects.replicate(kEach, 1), {}, kNoise}), want) < 1e-9);
}

TEST_CASE(
    "splines that pass the test of their loss are near the exact answer, and others are not") {
  const Kernel kernel = matern(numbers({1, 0.3, 1e6}));
  const auto rows = std::make_shared<const ProcessRows>(
      ProcessRows{uniform(kCount, 2, 1), Vector::Ones(kCount), {}});
  const Vector wave = (25 * rows->inputs.col(0).array().square()).sin() / 4;
  const Sites sites{wave + uniform(kCount, 1, 2), {}, 1.0 / 12};
  DenseSolver dense(kernel, rows);
  const double evidence = dense.condition(sites);
  const Moments want = dense.leave_out(sites);
  int passed = 0, failed = 0;
  for (const double cells : {4, 8, 16, 32, 64}) {
    const Forms forms{
        Form{{Axis(rows->inputs, 1, 0, false, 1), Axis(rows->inputs, 0, 0, false, 1 / cells)}}};
    const auto layout = std::make_shared<const TermLayout>(kernel, forms, rows, kInfinity);
    TermSolver solver(kernel, layout);
    const double error = std::abs(solver.condition(sites) - evidence);
    const double shift = std::sqrt(
        ((solver.leave_out(sites).mean - want.mean).array().square() / want.variance.array())
            .mean());
    const double share = InterpolationLoss(*layout, 0, sum_sites(*layout, sites, {}), sites.scale,
                                           kernel.parameters())
                             .shares(numbers({1, cells}))
                             .sum();
    INFO(cells << " cells lose " << share);
    passed += share < 1 ? 1 : 0;
    failed += share > 30 ? 1 : 0;
    if (share < 1) CHECK((error < 0.5 && shift < 0.1));
    if (share > 30) CHECK(shift > 0.1);
  }
  CHECK((passed > 0 && failed > 0));
}

TEST_CASE("a normal prior on a dense column is a linear term, with the same derivatives") {
  const Mixed mixed;
  Leaf group, slope;
  group.profile = profile_named("same");
  group.sd = 0;
  group.inputs = {{0, true}};
  slope.kind = LeafKind::kLinear;
  slope.sd = 1;
  slope.inputs = {{3}};
  const Vector parameters = numbers({0.8, 0.05});
  const Kernel groups({group}, {{{0}}}, parameters, {true, true});
  const Kernel both({group, slope}, {{{0}}, {{1}}}, parameters, {true, true});
  const Matrix& inputs = mixed.rows->inputs;
  const auto shrunk = std::make_shared<const ProcessRows>(
      ProcessRows{inputs, side_by_side(mixed.rows->flat_columns, inputs.col(3)), {}, {{2, 1, 1}}});
  const Matrix level = Matrix::Ones(kCount, 1);
  const Derivatives want = DenseSolver(both, mixed.rows).differentiate(mixed.sites, {level});
  const auto layout = std::make_shared<const TermLayout>(groups, Forms(1), shrunk, kInfinity);
  const auto sums = std::make_shared<const TermSums>(sum_sites(*layout, mixed.sites, {}));
  for (const bool is_held : {false, true}) {
    TermSolver solver = is_held ? TermSolver(groups, layout, sums) : TermSolver(groups, layout);
    const Derivatives got = solver.differentiate(mixed.sites, {level});
    CHECK(gap(got.value, want.value) < 1e-10);
    CHECK(gap(got.gradient, want.gradient) < 1e-9);
    CHECK(gap(got.information, want.information) < 1e-9);
  }
}

TEST_CASE("nodes shift the exact posterior by no more than the error that they state") {
  constexpr Index kRows = 900;
  for (const char* profile : {"matern12", "matern32", "matern52"}) {
    for (const Index columns : {1, 2}) {
      for (const double noise : {0.01, 0.3, 4.0}) {
        Leaf leaf;
        leaf.profile = profile_named(profile);
        for (Index k = 0; k < columns; ++k) leaf.inputs.push_back({k, false, 0, 1, 0});
        const Kernel kernel({leaf}, {{{0}}}, numbers({columns == 1 ? 0.03 : 0.2}), {true});
        const auto rows = std::make_shared<const ProcessRows>(
            ProcessRows{uniform(kRows, columns, 1), Vector::Ones(kRows), {}});
        const TargetRequest request{
            rows->inputs, rows->flat_columns, Vector::Ones(1), Vector::Zero(1), {}, {}};
        Matrix covariance = Matrix::Zero(kRows, kRows);
        fill_lower(kernel, kernel.features(rows->inputs), covariance);
        covariance.diagonal().array() += noise;
        const Matrix root = covariance.llt().matrixL();
        const Sites sites{
            root * (std::sqrt(12.0) * (uniform(kRows, 1, 2).array() - 0.5)).matrix(), {}, noise};

        const Nodes nodes =
            choose_nodes(kernel, rows->inputs, Vector::Constant(kRows, noise), 0.12, kRows);
        TermSolver solver(kernel, std::make_shared<const TermLayout>(kernel, Forms{{{}, nodes}},
                                                                     rows, kInfinity));
        DenseSolver dense(kernel, rows);
        const double lost = dense.condition(sites) - solver.condition(sites);
        const Record own = solver.posterior(), exact = dense.posterior();
        const Moments got = terms_predictor(kernel, own, request)->moments(true);
        const Moments want = GlobalPredictor(kernel, exact, request).moments(true);
        const double shift =
            std::sqrt(((got.mean - want.mean).array().square() / want.variance.array()).mean());
        const double width = (got.variance.array() / want.variance.array()).sqrt().mean();
        INFO(profile << " " << columns << " " << noise << ": " << nodes.size() << " nodes");
        CHECK(std::abs(lost) < 0.5 + square(nodes.error) * static_cast<double>(nodes.size()) / 2);
        CHECK(shift < nodes.error + 1e-4);
        CHECK(std::abs(width - 1) < nodes.error / 2 + 1e-4);
      }
    }
  }
}

}  // namespace
}  // namespace woodbury
