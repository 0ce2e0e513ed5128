#include "likelihood/likelihood.h"

#include "likelihood/ceiling.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

// Each is defined in the likelihood's own file.
std::unique_ptr<Likelihood> make_gaussian(const LikelihoodSettings& settings);
std::unique_ptr<Likelihood> make_censored(const LikelihoodSettings& settings);
std::unique_ptr<Likelihood> make_student(const LikelihoodSettings& settings);
std::unique_ptr<Likelihood> make_binomial(const LikelihoodSettings& settings);
std::unique_ptr<Likelihood> make_probit(const LikelihoodSettings& settings);
std::unique_ptr<Likelihood> make_ordinal(const LikelihoodSettings& settings);
std::unique_ptr<Likelihood> make_poisson(const LikelihoodSettings& settings);
std::unique_ptr<Likelihood> make_negbin(const LikelihoodSettings& settings);
std::unique_ptr<Likelihood> make_gamma(const LikelihoodSettings& settings);
std::unique_ptr<Likelihood> make_beta(const LikelihoodSettings& settings);

std::unique_ptr<Likelihood> make_likelihood(const LikelihoodSettings& settings) {
  using Maker = std::unique_ptr<Likelihood> (*)(const LikelihoodSettings&);
  static const std::pair<const char*, Maker> makers[] = {
      {"gaussian", make_gaussian}, {"censored", make_censored}, {"student", make_student},
      {"binomial", make_binomial}, {"probit", make_probit},     {"ordinal", make_ordinal},
      {"poisson", make_poisson},   {"negbin", make_negbin},     {"gamma", make_gamma},
      {"beta", make_beta}};
  for (const auto& [name, make] : makers) {
    if (settings.name == name) return make(settings);
  }
  throw std::invalid_argument("a likelihood must be of a known family");
}

LikelihoodSettings read_likelihood(const Record& settings) {
  const Record& parameters = settings["parameters"];
  return {settings["name"].text(),
          read_given(settings["given"]),
          parameters.present() ? std::optional<Matrix>(parameters.matrix()) : std::nullopt,
          settings["owner"].positions(),
          settings["freedom"].number_or(kNaN),
          settings["classes"].count_or(0)};
}

Outcomes Outcomes::subset(const Rows& picked) const {
  Rows rows = picked, own_pools;
  if (!pools.empty()) {
    Rows places(count(), -1);
    for (int place = 0; place < length(picked); ++place) places[picked[place]] = place;
    rows.clear();
    for (int row = 0; row < count(); ++row) {
      if (places[pools[row]] >= 0) rows.push_back(row);
    }
    std::stable_sort(rows.begin(), rows.end(),
                     [&](int a, int b) { return places[pools[a]] < places[pools[b]]; });
    for (const int row : rows) own_pools.push_back(places[pools[row]]);
  }
  return {take_rows(values, rows),
          take_rows(weights, rows),
          take_rows(offset, rows),
          take_rows(basis, rows),
          std::move(own_pools),
          take_rows(uppers, rows),
          anchor,
          {take_rows(known.response, rows), take_rows(known.precisions, rows)},
          known_at};
}

Outcomes read_outcomes(const Record& rows) {
  const std::vector<Index> pools = rows["pools"].positions();
  Outcomes outcomes{rows["response"].vector(),        rows["weights"].vector(),
                    rows["offset"].vector(),          rows["basis"].matrix(),
                    Rows(pools.begin(), pools.end()), rows["uppers"].vector()};
  if (const Record& anchor = rows["anchor"]; anchor.present())
    outcomes.anchor = {anchor["mean"].number(), anchor["precision"].number()};
  outcomes.known = {rows["sites"]["response"].matrix(), rows["sites"]["precisions"].vector()};
  for (const Index count :
       {outcomes.weights.size(), outcomes.offset.size(), outcomes.basis.rows(), length(pools),
        outcomes.uppers.size(), outcomes.known.response.rows(), outcomes.known.precisions.size()}) {
    require(count == 0 || count == outcomes.count(),
            "the response, weights and offset must have the same rows");
  }
  return outcomes;
}

Record respond(const LikelihoodSettings& settings, const Record& rows, const std::string& wanted) {
  constexpr Index kRowsInTask = 256;
  const ConstVectorMap means = rows["mean"].vector();
  const ConstVectorMap variances = rows["variance"].vector();
  const ConstVectorMap weights = rows["weights"].vector();
  const ConstVectorMap values = rows["response"].vector();
  const ConstVectorMap uppers = rows["uppers"].present() ? rows["uppers"].vector() : values;
  const ConstVectorMap largest = rows["largest"].vector();
  const Matrix parameters = settings.parameters.value_or(Matrix());
  LikelihoodSettings each = settings;
  std::vector<std::unique_ptr<Likelihood>> likelihoods;
  for (Index k = 0; k < parameters.cols() && parameters.size() > 0; ++k) {
    each.parameters = parameters.col(k);
    likelihoods.push_back(make_likelihood(each));
  }
  if (likelihoods.empty()) likelihoods.push_back(make_likelihood(settings));
  const bool moments = wanted == "moments";
  const bool density = wanted == "log_density";
  const Index count = means.size();
  require(variances.size() == count && weights.size() == count &&
              (moments || values.size() == count) && uppers.size() == values.size() &&
              (largest.size() == 0 || largest.size() == count),
          "each row must have a mean, a variance, a weight and a response");
  Matrix result(count, moments ? 3 : 1);
  parallel_blocks(count, kRowsInTask, [&](Index top, Index size) {
    for (Index i = top; i < top + size; ++i) {
      const Likelihood& likelihood = *likelihoods[i * length(likelihoods) / count];
      if (std::isnan(means[i] + variances[i] + (moments ? 0 : values[i]))) {
        result.row(i).setConstant(means[i] + variances[i] + (moments ? 0 : values[i]));
        continue;
      }
      const CutNormal cut(means[i], variances[i], largest.size() > 0 ? largest[i] : kInfinity);
      if (moments) {
        const auto [mean, variance] = cut.matched();
        const ResponseMoments own = likelihood.predictive(weights[i], mean, variance);
        result.row(i) << own.mean, own.epistemic, own.aleatoric;
        continue;
      }
      // A response comes from beyond the ceiling only if it is beyond that itself. Its density is
      // not cut off,
      // so that one which did has a finite score.
      const Outcome outcome{values[i], weights[i], uppers[i]};
      result(i, 0) = density ? likelihood.tilted(outcome, means[i], variances[i]).log_integral
                             : std::min(likelihood.cumulative(outcome, means[i], variances[i]) *
                                            std::exp(-cut.log_kept()),
                                        1.0);
    }
  });
  return result;
}

ResponseScale scale_of(const Outcomes& outcomes, double size, double sd) {
  if (outcomes.weights.size() == 0) return {size, sd, 1, static_cast<double>(outcomes.count())};
  return {size, sd, median(outcomes.weights), outcomes.weights.sum()};
}

}  // namespace woodbury
