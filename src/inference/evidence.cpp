#include "inference/evidence.h"

#include "linalg/product.h"
#include "solver/pooled.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// With residuals of r times the noise's variance, Newton's step in its log SD is (1 - 1/r) / 2, and
// so a start with too little noise takes many. This makes it log(r) / 2.
void aim_at_level(Derivatives& found) {
  if (!(found.residual_freedom > 1)) return;
  const Index last = found.gradient.size() - 1;
  const double excess = found.gradient[last] / found.residual_freedom;
  if (!(excess > 0)) return;
  const double shrink = std::sqrt(excess / ((1 + excess) * std::log1p(excess)));
  found.information.row(last) *= shrink;
  found.information.col(last) *= shrink;
}

}  // namespace

Evidence::Evidence(std::shared_ptr<Solver> solver, const Likelihood& likelihood,
                   const Outcomes& outcomes, const SiteEffort& effort)
    : solver_(std::move(solver)), likelihood_(likelihood), outcomes_(outcomes), effort_(effort) {
  if (!outcomes.pools.empty()) solver_ = std::make_shared<PooledSolver>(solver_, outcomes.pools);
}

Record Evidence::iterated_sites() const {
  if (!iterates(likelihood_, effort_.rule)) return {};
  return Record::list({{"response", sites_.response}, {"precisions", sites_.precisions}});
}

Record Evidence::describe_cavities(const Settled& settled) const {
  constexpr Index kMostRows = 2000;
  constexpr Index kRowsInTask = 250;
  const Rows rows = evenly_spaced(first_rows(outcomes_.count()), kMostRows);
  Vector squares(length(rows));
  parallel_blocks(squares.size(), kRowsInTask, [&](Index top, Index count) {
    for (Index k = top; k < top + count; ++k) {
      const Outcome outcome = outcomes_[rows[k]];
      const ResponseMoments own = moved_->predictive(
          outcome.weight, settled.cavities.mean(rows[k], 0) + outcomes_.offset_of(rows[k]),
          settled.cavities.variance[rows[k]]);
      squares[k] = square(outcome.value - own.mean) / (own.epistemic + own.aleatoric);
    }
  });
  return Record::list({{"residuals", std::move(squares)},
                       {"variances", take_rows(settled.cavities.variance, rows)}});
}

ParameterUncertainty Evidence::uncertainty(const Settled& settled) {
  if (settled.cavities.variance.size() == 0) return {};
  ParameterUncertainty found =
      SettledSites{*moved_, outcomes_, sites_, settled.cavities}.uncertainty(*solver_);
  if (found.root.size() == 0) solver_->condition(sites_);
  return found;
}

Record Evidence::posterior(const Settled& settled, const Matrix& root) {
  if (root.size() == 0 || settled.cavities.variance.size() == 0) return solver_->posterior();
  solver_->condition(SettledSites{*moved_, outcomes_, sites_, settled.cavities}.shifted(root));
  Record shifted = solver_->posterior();
  if (!shifted["sums"].present()) return shifted;
  // Later rows are added to the sums of the sites alone.
  solver_->condition(sites_);
  const Record plain = solver_->posterior();
  return shifted.set("sums", plain["sums"]);
}

void Evidence::remember_sites() const {
  if (warm_) outcomes_.known = sites_;
}

void Evidence::prepare_sites(const Vector& own) {
  moved_ = likelihood_.moved_to(own);
  if (warm_) return;
  sites_ = moved_ ? moved_->first_sites(outcomes_, {}, 0)
                  : likelihood_.first_sites(outcomes_, own, solver_->prior_size().variance);
}

Vector Evidence::move_to(const Vector& at) {
  const Index count = solver_->parameter_count();
  require(at.size() >= count, "each free parameter must have a value");
  solver_->set_parameters(at.head(count));
  Vector own = at.tail(at.size() - count);
  prepare_sites(own);
  return own;
}

Settled Evidence::settle(double jitter, double slack) {
  sites_.jitter = jitter;
  SiteEffort effort = effort_;
  effort.tolerance *= slack;
  Settled settled =
      settle_sites(*solver_, moved_ ? *moved_ : likelihood_, outcomes_, effort, sites_);
  warm_ = std::isfinite(settled.log_evidence) && iterates(likelihood_, effort_.rule);
  return settled;
}

// Iterated sites have no floor, and may be more precise than a wide prior can take.
Settled Evidence::settle_or_raise(double slack) {
  Settled settled = settle(0, slack);
  const double jitter = kLeastNoiseShare * solver_->prior_size().variance;
  return std::isnan(settled.log_evidence) && jitter > 0 && sites_.precisions.allFinite()
             ? settle(jitter, slack)
             : settled;
}

// A score need only be close beside what the step to it should gain. The limit keeps its error
// within a search's own tolerance, as the next step may gain little more than that.
double Evidence::slack_for(const Vector& at) const {
  constexpr double kShareOfGain = 0.1;
  constexpr double kMostSlack = 30;
  if (last_point_.size() != at.size() || !(effort_.tolerance > 0)) return 1;
  const double gain = last_gradient_.dot(at - last_point_);
  return std::clamp(kShareOfGain * given_or(gain, 0) / effort_.tolerance, 1.0, kMostSlack);
}

Settled Evidence::condition(const Vector& at) {
  move_to(at);
  Settled settled = iterates(likelihood_, effort_.rule) ? settle_or_raise() : settle(0);
  if (discounted_ > 0) settled.log_evidence += discount().value;
  return settled;
}

Score Evidence::discount() const {
  const auto [variance, slopes] = solver_->prior_size();
  const double ratio = variance / likelihood_.link().class_noise, share = ratio / (1 + ratio);
  return {-discounted_ * std::log1p(ratio) / 2, -discounted_ * share * slopes,
          2 * discounted_ * share * (1 - share) * slopes.lazyProduct(slopes.transpose())};
}

Settled Evidence::condition_as_set(double jitter, const Vector& own) {
  prepare_sites(likelihood_.has_exact_sites() ? Vector() : own);
  return settle(jitter);
}

// Once the sites have settled, the solver's gradient is that of a Gaussian regression on them.
Score Evidence::score(const Vector& at, Matrix* by_points) {
  const Vector own = move_to(at);
  if (likelihood_.has_exact_sites()) return score_solver(own, by_points);
  const bool is_held = effort_.rule == SiteRule::kHeld;
  const Settled settled = is_held ? Settled{0} : settle_or_raise(slack_for(at));
  if (std::isnan(settled.log_evidence)) return {};
  Score result = own.size() < at.size() || is_held
                     ? score_solver(own, by_points)
                     : Score{0, Vector(own.size()), Matrix(own.size(), own.size())};
  if (std::isnan(result.value)) return {};
  Score by_own{0, Vector::Zero(own.size()), Matrix::Identity(own.size(), own.size())};
  if (!is_held) {
    result.value = effort_.rule == SiteRule::kMode ? settled.log_integrals : settled.log_evidence;
    by_own = score_likelihood(likelihood_, outcomes_, settled.cavities, own);
  }
  const Score prior = discount();
  const Index count = prior.gradient.size();
  result.value += prior.value;
  result.gradient.head(count) += prior.gradient;
  result.gradient.tail(own.size()) = by_own.gradient;
  last_point_ = at;
  last_gradient_ = result.gradient;
  if (by_points != nullptr) return result;
  result.information.topLeftCorner(count, count) += prior.information;
  result.information.bottomRightCorner(own.size(), own.size()) = by_own.information;
  return result;
}

Score Evidence::score_solver(const Vector& own, Matrix* by_points) {
  const PriorSize prior = solver_->prior_size();
  const NoiseSlopes noise = likelihood_.slopes(outcomes_, own, prior.variance);
  const bool with_points = by_points != nullptr;
  Derivatives found = solver_->differentiate(
      sites_, {noise.basis, !with_points, false, with_points, iterates(likelihood_, effort_.rule)});
  if (std::isnan(found.value)) return {};
  aim_at_level(found);

  const Index count = solver_->parameter_count();
  const Index directions = noise.chain.rows();
  Matrix chain = Matrix::Identity(count + directions, count + own.size());
  chain.bottomLeftCorner(directions, count) =
      noise.chain.col(0).lazyProduct(prior.slopes.transpose());
  chain.bottomRightCorner(directions, own.size()) = noise.chain.rightCols(own.size());
  Score result{found.value, product(transposed(chain), plain(found.gradient)), {}};
  if (with_points) {
    *by_points = std::move(found.by_points);
  } else {
    result.information =
        product(transposed(chain), plain(product(plain(found.information), plain(chain))));
  }
  return result;
}

}  // namespace woodbury
