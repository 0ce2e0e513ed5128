// The evidence under each likelihood, and whole fits on several threads.
#include "helpers.h"
#include "inference/regression.h"
#include "latent/gplvm.h"
#include "solver/dense.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A link may follow the name, after a space.
std::unique_ptr<Likelihood> named(const std::string& name) {
  const size_t space = name.find(' ');
  LikelihoodSettings settings{name.substr(0, space), {}, {}, {}, 4, 4};
  settings.fixed = Vector::Constant(2, kNaN);
  if (space != std::string::npos) settings.link = name.substr(space + 1);
  return make_likelihood(settings);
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
  likelihood->limits({1, 1, 1e9, 1e9});
  check_gradient({dense_on(30), *likelihood, outcomes}, numbers({0.1, 0, -0.2, -1, 0.3, -0.4}));
}

// Outcomes of each likelihood, and the logarithms of its parameters.
struct FamilyCase {
  const char* name;
  std::vector<Outcome> outcomes;
  Vector at;
};

std::vector<FamilyCase> family_cases() {
  const std::vector<Outcome> shares{{0, 1}, {1, 1}, {0.25, 8}, {1, 300}};
  const std::vector<Outcome> counts{{0, 1}, {1, 2}, {7, 1}, {400, 1}};
  return {{"binomial", shares, {}},
          {"binomial probit", shares, {}},
          {"binomial cloglog", shares, {}},
          {"weibull", {{0.2, 1, kInfinity}, {1, 2, 1}, {2, 1, 5}, {30, 1, 30}}, numbers({0.3})},
          {"tweedie", {{0, 1}, {0.3, 2}, {5, 1}, {80, 1}}, numbers({0.2, -0.3})},
          {"poisson", counts, {}},
          {"negbin", counts, numbers({0.7})},
          {"gamma", {{0.01, 1}, {1, 0.1}, {30, 50}}, numbers({0.5})},
          {"beta", {{0.4, 1}, {0.7, 2}, {1e-4, 1}}, numbers({2})},
          {"ordinal", {{1, 1}, {2, 1}, {3, 5}, {4, 1}}, numbers({-1, 1.5})},
          {"censored",
           {{-kInfinity, 1, 0}, {1, 2, kInfinity}, {-1, 1, 0.5}, {2, 1, 2}},
           numbers({-0.5})},
          {"student", {{0, 1}, {3, 4}, {-9, 1}}, numbers({-0.5})}};
}

TEST_CASE("each evidence's gradient is that of a regression on the settled sites") {
  constexpr Index kRows = 130;
  for (const auto& [name, some, at] : family_cases()) {
    // Its sites have a floor, at which the evidence is not stationary.
    if (std::string(name) == "student") continue;
    INFO(name);
    Outcomes outcomes{Vector(kRows), Vector(kRows), uniform(kRows, 1, 4), {}, {}, Vector(kRows)};
    for (Index i = 0; i < kRows; ++i) {
      // The last of each is too extreme to go beside the others.
      const Outcome& own = some[i % (length(some) - 1)];
      outcomes.values[i] = own.value;
      outcomes.weights[i] = own.weight;
      outcomes.uppers[i] = own.upper;
    }
    const auto likelihood = named(name);
    Evidence evidence(dense_on(kRows), *likelihood, outcomes, {SiteRule::kMoments, 1e-13});
    evidence.discount_width(1);
    check_gradient(std::move(evidence), join(numbers({0.1, 0, -0.2}), at));
  }
}

TEST_CASE("each site has the moments of a fine sum, however wide or far the cavity") {
  for (const auto& [name, outcomes, at] : family_cases()) {
    const auto likelihood = named(name)->moved_to(at);
    for (const Outcome& outcome : outcomes) {
      for (const auto& [mean, sd] :
           {std::pair{0.0, 1.0}, {2.0, 0.02}, {1.0, 0.2}, {-6.0, 10.0}, {9.0, 3.0}}) {
        INFO(name << ": " << outcome.value << " from " << mean << " and " << sd);
        const Eigen::ArrayXd f = mean + sd * Eigen::ArrayXd::LinSpaced(16001, -40, 40);
        Eigen::ArrayXd logs = -((f - mean) / sd).square() / 2;
        for (Index k = 0; k < f.size(); ++k)
          logs[k] += likelihood->tilted(outcome, f[k], 0).log_integral;
        const Eigen::ArrayXd mass = (logs - logs.maxCoeff()).exp();
        const double centre = (mass * f).sum() / mass.sum();
        const double spread = (mass * (f - centre).square()).sum() / mass.sum();
        const Tilted got = likelihood->tilted(outcome, mean, square(sd));
        const double variance = 1 / (got.precision + 1 / square(sd));
        CHECK(gap(got.log_integral, logs.maxCoeff() + std::log(mass.sum() * (f[1] - f[0]) / sd) -
                                        kLogTwoPi / 2) < 1e-4);
        CHECK(std::abs(variance * (got.precision * got.response + mean / square(sd)) - centre) <
              1e-3 * std::sqrt(spread));
        // A floor on the precision may only narrow the result.
        CHECK(variance / spread < 1 + 1e-3);
        if (spread < square(sd) && std::string(name) != "student")
          CHECK(variance / spread > 1 - 1e-2);
      }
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
      REQUIRE(gap(likelihood->cumulative(outcome, mean, variance), total) < 1e-5);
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
  const Runtime alone({1, most_lanes(), nullptr, nullptr});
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
      const Record fit = fit_regression(Model(model), Data(rows));
      CHECK(gap(fit["likelihood"]["sd"].number(), std::sqrt(1.0 / 12)) < 0.02);
      return fit["log_evidence"].number();
    });
  }
}

TEST_CASE("a GP-LVM does not depend on the threads") {
  const Matrix positions = 3 * uniform(320, 2, 1).array() - 1.5;
  Matrix values = side_by_side(positions, positions.array().sin()) + uniform(320, 4, 2) / 2;
  const Matrix filled = values;
  values(5, 1) = kNaN;
  const Record method = Record::list({{"name", "inducing"}, {"points", 12}});
  const Record problem = Record::list({{"values", values},
                                       {"filled", filled},
                                       {"pilot", method},
                                       {"covariance", covariance_record(false)},
                                       {"positions", positions},
                                       {"size", 1.0},
                                       {"prior_precision", 1.0},
                                       {"method", method}});
  check_threads([&] { return fit_gplvm(problem)["log_evidence"].number(); });
}

}  // namespace
}  // namespace woodbury
