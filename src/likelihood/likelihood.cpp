#include "likelihood/likelihood.h"

#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

// Each is defined in the likelihood's own file.
std::unique_ptr<Likelihood> make_gaussian(const Record& settings);
std::unique_ptr<Likelihood> make_poisson(const Record& settings);

std::unique_ptr<Likelihood> make_likelihood(const Record& settings) {
  using Maker = std::unique_ptr<Likelihood> (*)(const Record&);
  static const std::pair<const char*, Maker> makers[] = {{"gaussian", make_gaussian},
                                                         {"poisson", make_poisson}};
  for (const auto& [name, make] : makers) {
    if (settings["name"].text() == name) return make(settings);
  }
  throw std::invalid_argument("a likelihood must be of a known family");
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
  return {take_rows(values, rows), take_rows(weights, rows), take_rows(offset, rows),
          take_rows(basis, rows), std::move(own_pools)};
}

Outcomes read_outcomes(const Record& rows) {
  const std::vector<Index> pools = rows["pools"].positions();
  Outcomes outcomes{rows["response"].vector(), rows["weights"].vector(), rows["offset"].vector(),
                    rows["basis"].matrix(), Rows(pools.begin(), pools.end())};
  for (const Index count :
       {outcomes.weights.size(), outcomes.offset.size(), outcomes.basis.rows(), length(pools)}) {
    require(count == 0 || count == outcomes.count(),
            "the response, weights and offset must have the same rows");
  }
  return outcomes;
}

Record respond(const Likelihood& likelihood, const Record& rows, const std::string& wanted) {
  constexpr Index kRowsInTask = 2048;
  const ConstVectorMap means = rows["mean"].vector();
  const ConstVectorMap variances = rows["variance"].vector();
  const ConstVectorMap weights = rows["weights"].vector();
  const ConstVectorMap values = rows["response"].vector();
  const bool moments = wanted == "moments";
  const bool density = wanted == "log_density";
  const Index count = means.size();
  require(
      variances.size() == count && weights.size() == count && (moments || values.size() == count),
      "each row must have a mean, a variance, a weight and a response");
  Matrix result(count, moments ? 3 : 1);
  parallel_blocks(count, kRowsInTask, [&](Index top, Index size) {
    for (Index i = top; i < top + size; ++i) {
      if (std::isnan(means[i] + variances[i] + (moments ? 0 : values[i]))) {
        result.row(i).setConstant(means[i] + variances[i] + (moments ? 0 : values[i]));
      } else if (moments) {
        const ResponseMoments own = likelihood.predictive(weights[i], means[i], variances[i]);
        result.row(i) << own.mean, own.epistemic, own.aleatoric;
      } else {
        const Outcome outcome{values[i], weights[i]};
        result(i, 0) = density ? likelihood.tilted(outcome, means[i], variances[i]).log_integral
                               : likelihood.cumulative(outcome, means[i], variances[i]);
      }
    }
  });
  return result;
}

}  // namespace woodbury
