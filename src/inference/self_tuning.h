// A weight-space solver that learns its own prior SD, and the scale of the sites, each time that it
// is conditioned. Those are at their best, so they add nothing to the gradient.
#pragma once

#include <optional>

#include "inference/linear_mixture.h"
#include "inference/linear_sites.h"
#include "inference/regression.h"
#include "linear/levels.h"
#include "optimise/cloud.h"
#include "solver/weights.h"
#include "support/rows.h"

namespace woodbury {

// Graded columns need the primal form, which up to this many is affordable.
constexpr Index kMostPrimalForGraded = 2000;

class SelfTuning final : public Solver {
 public:
  // The arguments must outlive it.
  SelfTuning(const Model& model, const Data& data)
      : model_(model), prior_(model.prior), given_summary_(data.summary), columns_(data.columns) {}

  // Where sites are iterated, columns are standardised under the user's weights and not under the
  // sites' precisions, and a learnt prior gives the function an SD of at most `largest_sd`.
  void expect_sites(const Vector& weights, const LinkScale& link, double largest_sd) {
    sds_ = column_moments(columns_, weights).sds(prior_.intercept);
    level_root_ = prior_.levels.root(columns_, weights);
    link_ = link;
    largest_sd_ = largest_sd;
  }

  const Columns& columns() const { return columns_; }

  // With the prior and the basis as they were last learnt.
  std::shared_ptr<Solver> held() const { return held_with(basis_, scales_.prior_sd); }
  const Basis& basis() const { return basis_; }
  Vector parameters() const {
    return is_flat() ? Vector() : Vector(Vector::Constant(1, std::log(scales_.prior_sd)));
  }

  Index parameter_count() const override { return 0; }
  void set_parameters(const ConstVectorView& /*logs*/) override {}
  PriorSize prior_size() const override { return {0, {}}; }
  Moments leave_out(const Sites& sites) const override { return solver_->leave_out(scaled(sites)); }
  Record posterior() override { return solver_->posterior(); }

  double condition(const Sites& sites) override {
    const ColumnMoments moments = reduce(sites);
    const Index width = moments.means.size() - 1;
    const Vector sds = moments.sds(prior_.intercept);
    if (!sds_) {
      sds_ = sds.head(width);
      level_root_ =
          summary_ ? prior_.levels.root(*summary_) : prior_.levels.root(columns_, sites.precisions);
    }
    set_basis(moments.means);
    const NoiseProblem& noise = noise_ = {
        model_.noise,
        response_size(sds[width], moments.means[width]) * std::sqrt(moments.weight / moments.count),
        moments.count - static_cast<double>(basis_.constants() + (is_flat() ? basis_.size() : 0))};
    if (std::isfinite(link_.wall) && unit_sd() > 0) {
      noise_.wall = link_.wall / unit_sd();
      noise_.usual =
          (std::isfinite(link_.class_noise) ? std::sqrt(link_.class_noise) : 1) / unit_sd();
      noise_.class_noise = std::sqrt(link_.class_noise) / unit_sd();
    }
    if (std::isfinite(largest_sd_) && solver_) noise_.last_sd = scales_.prior_sd;
    require_freedom(noise.given, noise.freedom, moments.count);
    if (is_flat()) {
      const Matrix triangle = basis_.kept_part(*summary_).triangle(prior_.intercept);
      scales_ = learn_flat(square(triangle(basis_.size(), basis_.size())), noise);
    } else if (has_relevances()) {
      scales_ = learn_relevances(shortened(sites), noise);
      if (std::isfinite(link_.class_noise))
        scales_.relevances = scales_.relevances.cwiseMin(link_.wall);
      whole_ = std::exchange(basis_, with_relevances(basis_, scales_.relevances));
    } else if (summary_) {
      scales_ = learn_normal(curve_of(shortened(sites)), given_sd(), noise,
                             static_cast<double>(basis_.size()) >= noise.freedom);
    } else {
      return condition_dual(sites, noise);
    }
    form_ = "primal";
    auto primal = std::make_shared<PrimalSolver>(basis_, columns_, scales_.prior_sd);
    solver_ = primal;
    return summary_ ? primal->condition(basis_.kept_part(*summary_), square(scales_.noise_sd))
                    : primal->condition(scaled(sites));
  }

  // The first direction of the noise is its level, which is at its best for the others.
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override {
    const double value = condition(sites);
    const Derivatives all = solver_->derivatives(scaled(sites), wanted.noise_basis);
    const Index count = wanted.noise_basis.cols();
    Matrix information = all.information.bottomRightCorner(count, count);
    const Vector with_level = information.col(0) / std::sqrt(information(0, 0));
    information -= with_level.lazyProduct(with_level.transpose());
    return {value, all.gradient.tail(count), information, {}, {}};
  }

  // Adds the noise's level to the likelihood's `report`, and takes in the fields of `settled`.
  Record describe(Record report, const Record& settled) const {
    report.set("sd", scales_.noise_sd)
        .set("searched", scales_.noise_sd)
        .set("error", scales_.noise_error)
        .set("range", scales_.noise_range.record());
    std::vector<Index> constant;
    for (Index j = 0; j < sds_->size() && has_relevances(); ++j) {
      if ((*sds_)[j] == 0) constant.push_back(j);
    }
    Record result = Record::list({{"basis", basis_.record()},
                                  {"method", Record::list({{"name", form_}})},
                                  {"prior_sd", scales_.prior_sd},
                                  {"prior_error", scales_.prior_error},
                                  {"relevances", scales_.relevances},
                                  {"likelihood", report},
                                  {"freedom", noise_.freedom},
                                  {"constant", Record::of_positions(constant)},
                                  {"converged", scales_.converged}});
    for (const auto& [name, value] : settled.fields()) result.set(name, value);
    return result;
  }

  // For the `sites` that it was last conditioned on, which need a `correction` unless they are
  // exact. Then, if the rows are many, the components can be conditioned on the `summary` alone.
  Record mixture(const Sites& sites, bool always, const SiteCorrection& correction) {
    constexpr double kRowsForSummary = 4;
    const bool exact = !correction;
    Record result;
    if (has_relevances()) {
      std::swap(basis_, whole_);
      result = integrate_relevances(shortened(sites), scales_, noise_, always);
      if (result.present()) {
        const std::vector<Index> used = result["columns"].positions();
        result.set("scale", take_rows(basis_.scale, used));
        if (!basis_.mixed.empty()) result.set("root", basis_.root);
        if (!exact)
          result.set("shares", corrected_shares(result["relevances"].matrix(), used, correction));
      }
      std::swap(basis_, whole_);
    } else if (scales_.scan) {
      result = integrate_normal(scales_, noise_, always);
      if (result.present() && !exact) {
        const auto at = [&](double sd) { return correction(held_with(basis_, sd)); };
        result = integrate_normal(with_corrected_curve(scales_, at), noise_, always);
      }
    }
    if (result.present() && summary_ && exact &&
        (given_summary_ ||
         summary_->count > kRowsForSummary * static_cast<double>(columns_.count())))
      result.set("summary", summary_->record());
    return result;
  }

  // The coefficients' mean over a `mixture` that has the summary, unless its bases differ.
  Record mixed_coefficients(const Record& mixture) const {
    if (!mixture["summary"].present() || has_relevances()) return {};
    const Summary kept = basis_.kept_part(*summary_);
    const ConstVectorMap shares = mixture["shares"].vector(), sds = mixture["prior_sd"].vector();
    Matrix mean = Matrix::Zero(basis_.constants() + basis_.size(), 1), own;
    double last = kNaN;
    for (Index k = 0; k < shares.size(); ++k) {
      // Components that follow each other may differ in the noise's level alone.
      constexpr double kSameRatio = 1e-13;
      const double noise = mixture["likelihoods"].fields()[k].second["sd"].number();
      if (!(std::abs(sds[k] / noise / last - 1) < kSameRatio)) {
        PrimalSolver solver(basis_, columns_, sds[k]);
        solver.condition(kept, square(noise));
        own = solver.posterior()["coefficients"].matrix();
      }
      last = sds[k] / noise;
      mean += shares[k] * own;
    }
    return mean;
  }

 private:
  bool is_flat() const { return prior_.type == LinearPrior::Type::kFlat; }
  bool has_relevances() const { return prior_.type == LinearPrior::Type::kRelevances; }

  std::shared_ptr<Solver> held_with(const Basis& basis, double prior_sd) const {
    if (summary_ || has_relevances())
      return std::make_shared<PrimalSolver>(basis, columns_, prior_sd);
    return std::make_shared<DualSolver>(basis, columns_, prior_sd);
  }

  Vector corrected_shares(const ConstMap& relevances, const std::vector<Index>& used,
                          const SiteCorrection& correction) const {
    Vector logs(relevances.cols());
    for (Index k = 0; k < logs.size(); ++k) {
      Vector own = Vector::Zero(basis_.scale.size());
      for (Index j = 0; j < length(used); ++j) own[used[j]] = relevances(j, k);
      logs[k] = given_or(correction(held_with(with_relevances(basis_, own), 1)), -kInfinity);
    }
    return Cloud{{}, logs}.shares();
  }

  // The function's SD at a prior SD of 1, if the columns were uncorrelated.
  double unit_sd() const {
    if (is_flat()) return 0;
    const Vector sizes = basis_.scale.cwiseProduct(*sds_);
    return basis_.root.size() > 0 ? std::sqrt(static_cast<double>(basis_.size())) : sizes.norm();
  }

  Given given_sd() const {
    Given given = prior_.sd;
    if (std::isfinite(largest_sd_) && !std::isfinite(given.upper) && !given.has_prior() &&
        unit_sd() > 0)
      given.upper = std::fmax(largest_sd_ / unit_sd(), std::fmax(given.start, given.lower));
    return given;
  }

  Sites scaled(Sites sites) const {
    sites.scale = square(scales_.noise_sd);
    return sites;
  }

  // One pass over the rows, which leaves a summary unless the dual form is to be used.
  ColumnMoments reduce(const Sites& sites) {
    if (given_summary_) return summary_.emplace(*given_summary_).moments();
    const Columns whole = append(columns_, sites.response);
    if (model_.method.name == "dual") {
      ColumnMoments moments = column_moments(whole, sites.precisions);
      const bool may_change =
          model_.is_automatic && !prior_.standardise && columns_.count() <= kMostPrimalForGraded;
      if (!may_change ||
          !is_graded(sds_.value_or(moments.sds(prior_.intercept).head(columns_.count()))))
        return moments;
    }
    return summary_.emplace(summarise(whole, sites.precisions)).moments();
  }

  void set_basis(const Vector& means) {
    if (!is_flat()) {
      basis_ = prior_.basis(means, *sds_, level_root_);
      return;
    }
    basis_ = plain_basis(means, prior_.intercept);
    basis_.kept = identified_columns(*summary_, prior_.intercept, model_.aliased);
    basis_.scale = Vector::Ones(length(basis_.kept));
  }

  Shortened shortened(const Sites& sites) const {
    const Index size = basis_.size();
    const std::vector<Index> owners =
        has_relevances() ? prior_.levels.owners(size) : std::vector<Index>();
    if (!summary_) {
      const Matrix rows = weighted_rows(basis_, basis_.centred(columns_), sites);
      return {rows.middleCols(basis_.constants(), size), rows.rightCols(1), 0, owners};
    }
    const Matrix rows = basis_.transform(summary_->triangle(prior_.intercept).transpose());
    const Index last = rows.rows() - 1;
    return {rows.topLeftCorner(last, size), rows.col(size).head(last), square(rows(last, size)),
            owners};
  }

  // A factor's columns stay even if it is dropped, as the root mixes them with those of others.
  static Basis with_relevances(Basis basis, Vector relevances) {
    if (!basis.mixed.empty()) basis.root *= take_rows(relevances, basis.mixed).asDiagonal();
    for (const Index column : basis.mixed) relevances[column] = 1;
    basis.kept.clear();
    for (Index j = 0; j < relevances.size(); ++j) {
      if (relevances[j] > 0) basis.kept.push_back(j);
    }
    for (Index& place : basis.mixed)
      place = std::lower_bound(basis.kept.begin(), basis.kept.end(), place) - basis.kept.begin();
    basis.scale = take_rows(basis.scale.cwiseProduct(relevances), basis.kept);
    return basis;
  }

  double condition_dual(const Sites& sites, const NoiseProblem& noise) {
    const Columns centred = basis_.centred(columns_);
    const Matrix products = row_gram(basis_.coordinates(centred));
    const Vector roots = sites.variances().cwiseInverse().cwiseSqrt();
    const Vector response = roots.cwiseProduct(sites.response - basis_.baseline(centred));
    scales_ = learn_normal(
        curve_of_products(roots.asDiagonal() * products * roots.asDiagonal(), response, 0),
        given_sd(), noise, true);
    form_ = "dual";
    auto dual = std::make_shared<DualSolver>(basis_, columns_, scales_.prior_sd);
    solver_ = dual;
    return dual->condition(scaled(sites), products);
  }

  const Model& model_;
  const LinearPrior& prior_;
  const std::optional<Summary>& given_summary_;
  const Columns& columns_;
  std::optional<Vector> sds_;
  Matrix level_root_;
  LinkScale link_;
  double largest_sd_ = kInfinity;
  std::optional<Summary> summary_;
  Basis basis_;
  LinearScales scales_{};
  NoiseProblem noise_{};
  // Before the evidence dropped any columns.
  Basis whole_;
  const char* form_ = "";
  std::shared_ptr<WeightSolver> solver_;
};

}  // namespace woodbury
