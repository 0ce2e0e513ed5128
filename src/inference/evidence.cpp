#include "inference/evidence.h"

#include "linalg/product.h"
#include "solver/pooled.h"

namespace woodbury {

Evidence::Evidence(std::shared_ptr<Solver> solver, const Likelihood& likelihood,
                   const Outcomes& outcomes, SiteRule rule)
    : solver_(std::move(solver)), likelihood_(likelihood), outcomes_(outcomes), rule_(rule) {
  if (!outcomes.pools.empty()) solver_ = std::make_shared<PooledSolver>(solver_, outcomes.pools);
}

Record Evidence::iterated_sites() const {
  if (!iterates(likelihood_, rule_)) return {};
  return Record::list({{"response", sites_.response}, {"precisions", sites_.precisions}});
}

void Evidence::resume(const Record& sites) {
  warm_ = sites.present();
  sites_ = {sites["response"].matrix(), sites["precisions"].vector()};
  require(!warm_ || sites_.precisions.size() == outcomes_.count(), "each row must have one site");
}

void Evidence::prepare_sites(const Vector& own) {
  if (!warm_) sites_ = likelihood_.first_sites(outcomes_, own, solver_->prior_size().variance);
}

Vector Evidence::move_to(const Vector& at) {
  const Index count = solver_->parameter_count();
  require(at.size() >= count, "each free parameter must have a value");
  solver_->set_parameters(at.head(count));
  Vector own = at.tail(at.size() - count);
  prepare_sites(own);
  return own;
}

Settled Evidence::settle(double jitter) {
  sites_.jitter = jitter;
  const Settled settled = settle_sites(*solver_, likelihood_, outcomes_, rule_, sites_);
  warm_ = settled.converged && iterates(likelihood_, rule_);
  return settled;
}

Settled Evidence::condition(const Vector& at) {
  move_to(at);
  return settle(0);
}

Settled Evidence::condition_as_set(double jitter) {
  prepare_sites({});
  return settle(jitter);
}

// Once the sites have settled, the gradient is that of a Gaussian regression on them.
Score Evidence::score(const Vector& at, Matrix* by_points) {
  const bool exact = !iterates(likelihood_, rule_);
  const double iterated = exact ? 0 : condition(at).log_evidence;
  if (!exact && !warm_) return {};
  const Vector own = move_to(at);
  const PriorSize prior = solver_->prior_size();
  const NoiseSlopes noise = likelihood_.slopes(outcomes_, own, prior.variance);
  const bool with_points = by_points != nullptr;
  Derivatives found =
      solver_->differentiate(sites_, {noise.basis, !with_points, false, with_points});
  if (std::isnan(found.value)) return {};

  const Index count = solver_->parameter_count();
  const Index directions = noise.chain.rows();
  Matrix chain = Matrix::Identity(count + directions, at.size());
  chain.bottomLeftCorner(directions, count) =
      noise.chain.col(0).lazyProduct(prior.slopes.transpose());
  chain.bottomRightCorner(directions, own.size()) = noise.chain.rightCols(own.size());
  Score result{
      exact ? found.value : iterated, product(transposed(chain), plain(found.gradient)), {}};
  if (with_points) {
    *by_points = std::move(found.by_points);
  } else {
    result.information =
        product(transposed(chain), plain(product(plain(found.information), plain(chain))));
  }
  return result;
}

}  // namespace woodbury
