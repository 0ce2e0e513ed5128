#include "likelihood/joint.h"

#include "support/rows.h"

namespace woodbury {
namespace {

// Beyond this logarithm of its usual value's multiple, no parameter changes a density by more than
// differences can see.
constexpr double kMostLogParameter = 25;

}  // namespace

Varying::Varying(const LikelihoodSettings& settings)
    : family_(make_smooth(settings)),
      places_{0},
      starts_(
          join(Vector::Zero(1), cells_of(settings.parameters.value_or(Matrix())).array().log())),
      left_(function_count(settings)),
      whole_(starts_.size(), starts_.size()),
      known_(left_.size(), left_.size()) {
  for (const Index position : settings.varying) {
    require(position >= 0 && position + 1 < starts_.size(), "a function must have its parameter");
    places_.push_back(position + 1);
  }
}

Smooth& Varying::at_parameters(const ConstVectorView& logs) {
  for (Index k = 0; k < logs.size(); ++k) {
    const double usual = starts_[places_[k + 1]];
    family_->set_parameter(
        places_[k + 1] - 1,
        std::exp(std::clamp(logs[k], usual - kMostLogParameter, usual + kMostLogParameter)));
  }
  return *family_;
}

std::pair<Outcome, double> Varying::one_copy(Outcome outcome) const {
  const double copies = family_->weights_repeat_rows() ? std::exchange(outcome.weight, 1) : 1;
  return {outcome, copies};
}

// A family knows the first rows of its information. For the other functions, what is left of their
// scores beside the known ones' has the rest of the information for its mean square.
void Varying::add(const Outcome& outcome, const Vector& at, double share, RowScore& sum) {
  const Index size = at.size();
  const auto [single, copies] = one_copy(outcome);
  Smooth& family = at_parameters(at.tail(size - 1));
  const Smooth::Row row = family.row_of(single);
  const LogDensity own = family.whole_density(row, at[0]);
  share *= copies;
  left_[0] = own.slope;
  for (Index k = 1; k < size; ++k)
    left_[k] = family.slope_by(places_[k] - 1, row, at[0], own.value);
  sum.value += share * own.value;
  sum.gradient += share * left_;

  const Index known = family.leading_information(row, at[0], whole_);
  sum.excess -= share * (own.curvature + whole_(0, 0));
  for (Index k = 0; k < known; ++k) {
    for (Index j = k; j < size; ++j) known_(j, k) = whole_(places_[k], places_[j]);
  }
  for (Index k = 0; k < known; ++k) {
    const double pivot = known_(k, k);
    if (!(pivot > kTinyVariance)) continue;
    for (Index j = k; j < size; ++j) {
      const double ratio = known_(j, k) / pivot;
      for (Index i = j; i < size; ++i) {
        sum.information(i, j) += share * ratio * known_(i, k);
        if (j > k && j < known) known_(i, j) -= ratio * known_(i, k);
      }
      if (j > k) left_[j] -= ratio * left_[k];
    }
  }
  for (Index j = known; j < size; ++j) {
    for (Index i = j; i < size; ++i) sum.information(i, j) += share * left_[i] * left_[j];
  }
}

void Varying::start(const Outcome& outcome, Vector& at, RowScore& score) {
  // About what a row says of a logit, or of a dispersion's logarithm.
  constexpr double kUsualPrecision = 0.2;
  const auto [single, copies] = one_copy(outcome);
  Vector values = starts_, precisions = Vector::Constant(starts_.size(), kUsualPrecision);
  family_->guess_all(single, values, precisions);
  for (Index k = 0; k < at.size(); ++k) {
    at[k] = values[places_[k]];
    score.information(k, k) = copies * precisions[places_[k]];
  }
}

void Varying::means(double weight, const Vector& at, VectorView into) {
  into[0] = at_parameters(at.tail(at.size() - 1)).predictive(weight, at[0], 0).mean;
}

Index function_count(const LikelihoodSettings& settings) {
  return settings.name == "categorical" ? settings.classes - 1 : 1 + length(settings.varying);
}

std::unique_ptr<Joint> make_joint(const LikelihoodSettings& settings, Index size) {
  require(size > 0 && size == function_count(settings), "a likelihood must have its functions");
  if (settings.name == "categorical") return make_multinomial(settings);
  return std::make_unique<Varying>(settings);
}

}  // namespace woodbury
