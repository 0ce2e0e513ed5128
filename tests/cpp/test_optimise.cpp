#include "helpers.h"
#include "optimise/lbfgs.h"
#include "optimise/line.h"
#include "optimise/trust_step.h"

namespace woodbury {
namespace {

Vector step_of(const QuadraticModel& model, double radius) {
  const Vector far = Vector::Constant(model.gradient.size(), 1e3);
  return trust_step(model, radius, -far, far);
}

TEST_CASE("a step is Newton's, or is damped to fit the radius") {
  for (const Index size : {1, 2, 9}) {
    const Matrix root = uniform(12, size, 1).array() - 0.5;
    const QuadraticModel model{uniform(size, 1, 2), root.transpose() * root};
    const Vector newton = model.curvature.ldlt().solve(model.gradient);
    CHECK(gap(step_of(model, 1e3), newton) < 1e-7);
    CHECK(gap(model.gain(newton), model.gradient.dot(newton) / 2) < 1e-10);
    const Vector step = step_of(model, newton.norm() / 5);
    CHECK(std::abs(5 * step.norm() / newton.norm() - 1) < 0.051);
    // At the best point on a sphere, the model's gradient points straight out.
    CHECK(gap((model.gradient - model.curvature * step).normalized(), step.normalized()) < 1e-6);
  }
}

TEST_CASE("a step stops at a bound, and the other coordinates make up for it") {
  const QuadraticModel model{numbers({5, 5, -5}),
                             ConstMap(numbers({3, 1, 0, 1, 3, 0, 0, 0, 3}).data(), 3, 3)};
  CHECK(gap(trust_step(model, 1e3, numbers({-9, -9, 0}), numbers({0.5, 9, 9})),
            numbers({0.5, 1.5, 0})) < 1e-8);
}

TEST_CASE("a secant replaces the curvature along its step") {
  QuadraticModel model{numbers({2, 0.5}), numbers({4, 7}).asDiagonal()};
  model.correct(numbers({0.3, -0.1}), model.gradient);
  CHECK(gap(step_of(model, 1e3), numbers({0.3, -0.1})) < 1e-8);
}

// Its maximum is at log(3) and log(20), and it cannot be scored beyond 1.3 in the first coordinate.
Score two_rates(const Vector& at) {
  const Vector counts = numbers({3, 20});
  const Vector rates = at.array().exp();
  return {at[0] > 1.3 ? kNaN : counts.dot(at) - rates.sum(), counts - rates, rates.asDiagonal()};
}

TEST_CASE("both searches find a bounded maximum, and back off from unusable scores") {
  const Box box{numbers({-5, -5}), numbers({5, 2})};
  const auto unchanged = [](const Vector& gradient) { return gradient; };
  for (const bool newton : {true, false}) {
    const auto search = [&](const Vector& start) {
      return newton ? maximise_newton(two_rates, start, box, {1e-12, 100})
                    : maximise_lbfgs(two_rates, start, box, unchanged, {1e-12, 100});
    };
    const Maximum found = search(numbers({-0.5, 0}));
    CHECK(found.converged);
    CHECK(gap(found.at, numbers({std::log(3.0), 2})) < 1e-5);
    CHECK(!search(numbers({2, 0})).found());
  }
}

TEST_CASE("secants make up for information that is wrong") {
  const auto objective = [](const Vector& at) {
    return Score{-at.squaredNorm() / 2, -at, numbers({4, 2.5}).asDiagonal()};
  };
  // Steps on that information alone would close a quarter of the gap each, and take over 40.
  CHECK(maximise_newton(objective, numbers({0.5, 0.5}), Box().extended(2, 9), {1e-12, 100}).passes <
        15);
}

TEST_CASE("a last step that goes unchecked leaves about the tolerance") {
  int unchecked = 0;
  for (double tolerance = 0.1; tolerance > 1e-9; tolerance /= 2) {
    Vector last;
    const auto objective = [&](const Vector& at) {
      last = at;
      const Vector rates = 50 * at.array().exp();
      return Score{50 * at.sum() - rates.sum(), 50 - rates.array(), rates.asDiagonal()};
    };
    const Maximum found =
        maximise_newton(objective, numbers({1, -0.5}), Box().extended(2, 9), {tolerance, 100});
    unchecked += last != found.at ? 1 : 0;
    const double value = objective(found.at).value;
    CHECK(value > -100 - 2 * tolerance);
    CHECK(std::abs(value - found.score.value) < 2 * tolerance);
  }
  CHECK(unchecked > 0);
}

TEST_CASE("a sketch takes the first steps, and the objective always has the last word") {
  const auto exact = [](const Vector& at) {
    const Vector rates = 50 * at.array().exp();
    return Score{50 * at.sum() - rates.sum(), 50 - rates.array(), rates.asDiagonal()};
  };
  const auto exact_passes = [&](const Vector& start, double error) {
    int passes = 0;
    const auto alive = std::make_shared<int>();
    const auto counted = [&](const Vector& at) {
      ++passes;
      CHECK(alive.use_count() == 1);
      return exact(at);
    };
    Sketch sketch{nullptr, 0.05};
    if (error > 0) {
      sketch.objective = [alive, exact, error](const Vector& at) {
        Score score = exact(at);
        score.gradient.array() += error;
        return score;
      };
    }
    const Maximum found = maximise_newton(counted, start, Box().extended(2, 9), {1e-6, 100},
                                          nullptr, std::move(sketch));
    CHECK(found.converged);
    CHECK(exact(found.at).value > -100 - 2e-6);
    return passes;
  };
  CHECK(exact_passes(numbers({2, -1}), 1.5) < exact_passes(numbers({2, -1}), 0));
  // From the maximum itself, and with far more error than it owns up to.
  exact_passes(numbers({0, 0}), 1.5);
  exact_passes(numbers({2, -1}), 30);
}

TEST_CASE("a parameter with next to no information does not hold up the others") {
  const auto objective = [](const Vector& at) {
    const double tail = 1e-3 * std::exp(-at[1]);
    return Score{-square(at[0]) / 200 - tail, numbers({-at[0] / 100, tail}),
                 numbers({0.01, 0}).asDiagonal()};
  };
  const Maximum found =
      maximise_newton(objective, numbers({1, 0}), Box().extended(2, 1e3), {1e-5, 100});
  CHECK(found.at[1] < 7);
  CHECK(std::abs(found.at[0]) < 0.05);
}

TEST_CASE("L-BFGS follows Rosenbrock's valley") {
  const auto objective = [](const Vector& at) {
    const double off = at[1] - square(at[0]);
    return Score{-square(1 - at[0]) - 100 * square(off),
                 numbers({2 * (1 - at[0]) + 400 * at[0] * off, -200 * off}),
                 {}};
  };
  const Maximum found =
      maximise_lbfgs(objective, numbers({0, 0}), Box().extended(2, kInfinity),
                     [](const Vector& gradient) { return gradient; }, {1e-14, 200});
  CHECK(gap(found.at, numbers({1, 1})) < 1e-5);
}

TEST_CASE("a line's maximum is found inside it or at its end") {
  CHECK(gap(maximise_on_line([](double x) { return std::sin(x); }, 0, 3, 1e-8), kTwoPi / 4) < 1e-7);
  CHECK(gap(maximise_on_line([](double x) { return x; }, 0, 3, 1e-8), 3) < 1e-7);
}

TEST_CASE("standard errors invert the information, and are huge where there is none") {
  const Matrix root = uniform(10, 4, 3) * numbers({0.01, 0.1, 1, 10}).asDiagonal();
  const Matrix information = root.transpose() * root;
  CHECK(gap(standard_errors(information),
            information.ldlt().solve(Matrix::Identity(4, 4)).diagonal().cwiseSqrt()) < 1e-8);
  const Vector errors = standard_errors(numbers({4, 0}).asDiagonal());
  CHECK(gap(errors[0], 0.5) < 1e-12);
  CHECK(errors[1] > 1e5);
}

}  // namespace
}  // namespace woodbury
