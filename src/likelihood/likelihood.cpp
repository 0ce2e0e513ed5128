#include "likelihood/likelihood.h"

#include "support/rows.h"

namespace woodbury {

// Each is defined in the likelihood's own file.
using LikelihoodMaker = std::unique_ptr<Likelihood>(const LikelihoodSettings& settings);
LikelihoodMaker make_gaussian, make_normal, make_censored, make_student, make_binomial,
    make_ordinal, make_poisson, make_negbin, make_gamma, make_beta, make_betabinomial, make_tweedie,
    make_weibull, make_zero_inflated, make_hurdle, make_linked;

std::unique_ptr<Likelihood> make_likelihood(const LikelihoodSettings& settings) {
  // The second is for another link than the usual one.
  static const std::tuple<const char*, LikelihoodMaker*, LikelihoodMaker*> makers[] = {
      {"gaussian", make_gaussian, make_normal},
      {"censored", make_censored, nullptr},
      {"uncensored", make_censored, nullptr},
      {"student", make_student, nullptr},
      {"binomial", make_binomial, make_binomial},
      {"ordinal", make_ordinal, make_ordinal},
      {"poisson", make_poisson, make_linked},
      {"negbin", make_negbin, nullptr},
      {"gamma", make_gamma, make_linked},
      {"beta", make_beta, nullptr},
      {"betabinomial", make_betabinomial, nullptr},
      {"tweedie", make_tweedie, nullptr},
      {"weibull", make_weibull, nullptr},
      {"zero_inflated", make_zero_inflated, nullptr},
      {"hurdle", make_hurdle, nullptr}};
  for (const auto& [name, usual, linked] : makers) {
    LikelihoodMaker* make = settings.link.empty() ? usual : linked;
    if (settings.name == name && make != nullptr) return make(settings);
  }
  throw std::invalid_argument("a likelihood must be of a known family");
}

LikelihoodSettings read_likelihood(const Record& from) {
  const auto text = [&](const char* name) { return from[name].present() ? from[name].text() : ""; };
  LikelihoodSettings settings{from["name"].text(), read_given(from["given"])};
  if (from["parameters"].present()) settings.parameters = from["parameters"].matrix();
  settings.owners = from["owner"].positions();
  settings.freedom = from["freedom"].number_or(kNaN);
  settings.classes = from["classes"].count_or(0);
  settings.fixed = from["fixed"].vector();
  settings.varying = from["varying"].positions();
  settings.link = text("link");
  settings.inner = text("inner");
  settings.second = read_given(from["given"], 1);
  settings.level = from["level"].number_or(settings.level);
  settings.floor = from["floor"].number_or(settings.floor);
  if (const Record& scale = from["scale"]; scale.present()) {
    settings.scale = {scale["least_size"].number(), scale["wall"].number(),
                      scale["most_sd"].number(), scale["class_noise"].number()};
  }
  return settings;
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
  outcomes.shifts = rows["shifts"].matrix();
  for (const Index count : {outcomes.shifts.rows(), outcomes.weights.size(), outcomes.offset.size(),
                            outcomes.basis.rows(), length(pools), outcomes.uppers.size(),
                            outcomes.known.response.rows(), outcomes.known.precisions.size()}) {
    require(count == 0 || count == outcomes.count(),
            "the response, weights and offset must have the same rows");
  }
  return outcomes;
}

ResponseScale scale_of(const Outcomes& outcomes, double size, double sd) {
  if (outcomes.weights.size() == 0) return {size, sd, 1, static_cast<double>(outcomes.count())};
  return {size, sd, median(outcomes.weights), outcomes.weights.sum()};
}

}  // namespace woodbury
