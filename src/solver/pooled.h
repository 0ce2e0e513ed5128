// Rows with the same inputs observe one value of the function, so their weighted mean and their
// scatter about it are all that any solver needs (Binois, Gramacy and Ludkovski 2018).
#pragma once

#include <memory>

#include "solver/solver.h"
#include "support/rows.h"

namespace woodbury {

struct PooledSites {
  // One for each pool.
  Sites sites;
  // For each pool, its weighted sum of squares about its mean, and the degrees of freedom of that.
  Vector squares, freedom;
  // The rows' log precisions, less the pools'.
  double log_precisions = 0;
};

PooledSites pool_sites(const Sites& sites, const Rows& pools, const Rows& firsts);

// Takes a site for each row, and gives one for each pool to the `inner` solver.
class PooledSolver final : public Solver {
 public:
  // `pools` must outlive the solver.
  PooledSolver(std::shared_ptr<Solver> inner, const Rows& pools)
      : inner_(std::move(inner)), pools_(pools), firsts_(first_of_pools(pools)) {}

  Index parameter_count() const override { return inner_->parameter_count(); }
  void set_parameters(const ConstVectorView& logs) override { inner_->set_parameters(logs); }
  PriorSize prior_size() const override { return inner_->prior_size(); }
  bool is_exact() const override { return inner_->is_exact(); }

  double condition(const Sites& sites) override;
  // The rows of a pool must share their row of the noise basis.
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override;
  Moments leave_out(const Sites& sites) const override;
  // Adds `within`, the part of the log evidence that the inner solver does not know.
  Record posterior() override { return inner_->posterior().set("within", within_); }

 private:
  void pool(const Sites& sites);

  std::shared_ptr<Solver> inner_;
  const Rows& pools_;
  Rows firsts_;
  PooledSites pooled_;
  double within_ = 0;
};

}  // namespace woodbury
