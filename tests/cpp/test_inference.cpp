// The evidence under each likelihood, and whole fits on several threads.
#include "helpers.h"
#include "inference/regression.h"
#include "latent/gplvm.h"
#include "solver/dense.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

std::unique_ptr<Likelihood> named(const char* name) {
  return make_likelihood(Record::list({{"name", name}}));
}

std::shared_ptr<Solver> dense_on(Index count) {
  return std::make_shared<DenseSolver>(matern(numbers({1, 1, 1})),
                                       std::make_shared<const ProcessRows>(ProcessRows{
                                           3 * uniform(count, 2, 1), Matrix::Ones(count, 1), {}}));
}

void check_gradient(Evidence evidence, const Vector& at) {
  const auto value_at = [&](const Vector& point) { return evidence.condition(point).log_evidence; };
  CHECK(gap(evidence(at).gradient, finite_differences(value_at, at)) < 1e-4);
}

TEST_CASE("the Gaussian evidence's gradient allows for the noise's floor and its changes") {
  const Outcomes outcomes{
      uniform(30, 1, 2), uniform(30, 1, 3).array() + 0.5, {}, uniform(30, 2, 4)};
  const auto likelihood = named("gaussian");
  // So heavy a typical row puts the floor level with the noise.
  likelihood->limits({1, 1, 1e9});
  check_gradient({dense_on(30), *likelihood, outcomes}, numbers({0.1, 0, -0.2, -1, 0.3, -0.4}));
}

TEST_CASE("the Poisson evidence's gradient is that of a regression on the settled sites") {
  const Outcomes outcomes{(9 * uniform(130, 1, 2).array().square()).floor(),
                          uniform(130, 1, 3).array() + 0.5,
                          uniform(130, 1, 4),
                          {}};
  const auto likelihood = named("poisson");
  check_gradient({dense_on(130), *likelihood, outcomes}, numbers({0.1, 0, -0.2}));
}

TEST_CASE("a Poisson site has the moments of a fine sum, however wide or far the cavity") {
  const auto likelihood = named("poisson");
  for (const double count : {0.0, 1.0, 7.0, 400.0}) {
    for (const auto& [mean, sd] : {std::pair{0.0, 1.0}, {2.0, 0.05}, {-6.0, 10.0}, {9.0, 3.0}}) {
      INFO(count << " from " << mean << " and " << sd);
      const Eigen::ArrayXd f = Eigen::ArrayXd::LinSpaced(60001, -100, 20);
      const Eigen::ArrayXd logs =
          count * f - f.exp() - std::lgamma(count + 1) - ((f - mean) / sd).square() / 2;
      const Eigen::ArrayXd mass = (logs - logs.maxCoeff()).exp();
      const double centre = (mass * f).sum() / mass.sum();
      const Tilted got = likelihood->tilted({count, 1}, mean, square(sd));
      const double variance = 1 / (got.precision + 1 / square(sd));
      CHECK(gap(got.log_integral, logs.maxCoeff() + std::log(mass.sum() * (f[1] - f[0]) / sd) -
                                      kLogTwoPi / 2) < 1e-5);
      CHECK(gap(variance * (got.precision * got.response + mean / square(sd)), centre) < 1e-4);
      CHECK(gap(variance * mass.sum() / (mass * (f - centre).square()).sum(), 1) < 1e-4);
    }
  }
}

TEST_CASE("a count's cumulative probability is the sum of its probabilities") {
  const auto likelihood = named("poisson");
  for (const auto& [mean, variance] : {std::pair{1.0, 0.5}, {4.0, 1e-4}, {3.0, 9.0}, {2.0, 0.0}}) {
    double total = 0;
    for (int count = 0; count < 150; ++count) {
      const Outcome outcome{static_cast<double>(count), 1};
      total += std::exp(likelihood->tilted(outcome, mean, variance).log_integral);
      REQUIRE(gap(likelihood->cumulative(outcome, mean, variance), total) < 1e-6);
    }
  }
}

Record covariance_record(bool scales_free) {
  const Record leaf = Record::list({{"profile", "matern52"},
                                    {"sd", 1},
                                    {"shape", 0},
                                    {"mean_square", 1.0},
                                    {"columns", Rows{1, 2}},
                                    {"lengthscale", Rows{2, 3}},
                                    {"period", Rows{0, 0}},
                                    {"is_level", Rows{0, 0}},
                                    {"centre", numbers({0, 0})},
                                    {"divisor", numbers({1, 1})}});
  const int free = scales_free ? 1 : 0;
  return Record::list({{"leaves", Record::list({{"", leaf}})},
                       {"products", Record::list({{"", 1}})},
                       {"values", numbers({1, 1, 1})},
                       {"free", Rows{1, free, free}}});
}

// The `job`'s number is the same to the last bit on one thread as on several.
void check_threads(const std::function<double()>& job) {
  const double several = job();
  const Runtime alone({1, vector_path_allowed(), nullptr, nullptr});
  CHECK(job() == several);
}

TEST_CASE("whole searches find the noise, and do not depend on the threads") {
  constexpr int kCount = 700;
  const Matrix inputs = 3 * uniform(kCount, 2, 1);
  const Vector response =
      (2 * inputs.col(0)).array().sin() + inputs.col(1).array() + uniform(kCount, 1, 2).array();
  const Record rows = Record::list(
      {{"inputs", inputs}, {"response", response}, {"columns", Record::list({{"rows", kCount}})}});
  for (const char* name : {"exact", "vecchia", "inducing"}) {
    const Record model = Record::list(
        {{"covariance", covariance_record(true)},
         {"intercept", true},
         {"likelihood", Record::list({{"name", "gaussian"}})},
         {"method", Record::list({{"name", name}, {"neighbours", 10}, {"points", 30}})}});
    check_threads([&] {
      const Record fit = fit_regression(model, rows);
      CHECK(gap(fit["likelihood"]["sd"].number(), std::sqrt(1.0 / 12)) < 0.02);
      return fit["log_evidence"].number();
    });
  }
}

TEST_CASE("a GP-LVM does not depend on the threads") {
  const Matrix positions = 3 * uniform(320, 2, 1).array() - 1.5;
  Matrix values = side_by_side(positions, positions.array().sin()) + uniform(320, 4, 2) / 2;
  values(5, 1) = kNaN;
  const Record problem =
      Record::list({{"values", values},
                    {"covariance", covariance_record(false)},
                    {"positions", positions},
                    {"size", 1.0},
                    {"prior_precision", 1.0},
                    {"method", Record::list({{"name", "inducing"}, {"points", 12}})}});
  check_threads([&] { return fit_gplvm(problem)["log_evidence"].number(); });
}

}  // namespace
}  // namespace woodbury
