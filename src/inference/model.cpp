#include "inference/model.h"

namespace woodbury {
namespace {

LinearPrior::Type prior_type(const Record& type) {
  if (!type.present() || type.text() == "flat") return LinearPrior::Type::kFlat;
  require(type.text() == "normal" || type.text() == "ard", "a prior must be of a known type");
  return type.text() == "ard" ? LinearPrior::Type::kRelevances : LinearPrior::Type::kNormal;
}

Integration integration_of(const Record& integrate) {
  if (!integrate.present()) return Integration::kNever;
  return integrate["always"].flag() ? Integration::kAlways : Integration::kWhereItMatters;
}

template <typename Read>
auto if_present(const Record& field, const Read& read) {
  return field.present() ? std::optional(read(field)) : std::nullopt;
}

}  // namespace

LinearPrior::LinearPrior(const Record& prior, bool intercept)
    : type(prior_type(prior["type"])),
      intercept(intercept),
      standardise(prior["standardize"].flag()),
      mean(prior["mean"].vector()),
      scale(prior["scale"].vector()),
      root(prior["root"].matrix()),
      levels(prior["levels"], scale.size(), intercept),
      sd(read_given(prior["sd"])),
      sd_positions(prior["positions"].positions()) {}

Basis LinearPrior::basis(const Vector& means, const Vector& sds, const Matrix& level_root) const {
  Basis own = plain_basis(means, intercept);
  require(mean.size() == own.size() && scale.size() == own.size() &&
              (root.rows() == 0 || root.rows() == own.size()),
          "a prior must match the columns");
  own.prior_mean = mean;
  own.scale =
      standardise ? Vector((sds.array() > 0).select(scale.array() / sds.array(), 0)) : scale;
  own.mixed = levels.columns();
  own.root = own.mixed.empty() ? root : level_root;
  for (const Index column : own.mixed) own.scale[column] = 1;
  return own;
}

Model::Model(const Record& model)
    : kernel(if_present(model["covariance"], read_kernel)),
      varying(model["varying"].positions()),
      prior(model["prior"], model["intercept"].flag()),
      noise(read_given(model["noise"])),
      aliased(model["aliased"].positions()),
      likelihood(if_present(model["likelihood"], read_likelihood).value_or(LikelihoodSettings())),
      method(model["method"]),
      is_automatic(model["method"]["automatic"].flag()),
      integration(integration_of(model["integrate"])),
      pieces{model["method"]["sums"], model["method"]["values"].vector(),
             model["method"]["noise_sd"].number_or(kNaN)},
      size(model["size"].number_or(kNaN)),
      resumes(model["resumes"].flag()),
      basis(if_present(model["basis"], read_basis)),
      prior_sd(model["prior_sd"].number_or(kInfinity)),
      jitter(model["jitter"].number_or(0)),
      holds_sites(model["holds_sites"].flag()),
      shifts(model["shifts"].matrix()),
      parameter_root(model["parameter_root"].matrix()),
      posterior(model["posterior"]),
      training(if_present(model["method"]["training"], read_columns)) {
  const Index count = kernel ? kernel->parameters().size() : 0;
  const Record& settings = model["covariance"]["parameters"];
  given.resize(count);
  for (Index k = 0; k < count && settings.present(); ++k) given[k] = read_given(settings, k);
  for (const Index position : prior.sd_positions)
    require(position >= 0 && position < count, "a prior's SD must be one of the parameters");
}

const Basis& Model::fitted_basis() const {
  if (!basis) throw std::invalid_argument("a fitted model must have its basis");
  return *basis;
}

Data::Data(const Record& rows)
    : columns(read_columns(rows["columns"])),
      inputs(rows["inputs"].matrix()),
      outcomes(read_outcomes(rows)),
      summary(if_present(rows["summary"], read_summary)) {}

Request::Request(const Record& target)
    : linear{if_present(target["columns"], read_columns), target["constant"].number_or(0),
             target["constants"].vector()},
      process{target["inputs"].matrix(),    {},
              target["included"].vector(),  target["averaged"].vector(),
              target["reference"].matrix(), target["directions"].matrix()},
      sums(target["sums"].matrix()),
      draws(target["draws"].count_or(0)) {}

}  // namespace woodbury
