// Titsias's (2009) bound. With Z = [A, H] it is Bayesian linear regression on Z, with a unit
// prior on A's coefficients and a flat one on H's, less a penalty for the variance that A leaves.
#pragma once

#include <optional>

#include "kernel/inducing_basis.h"
#include "solver/kernel_solver.h"

namespace woodbury {

class InducingSolver final : public KernelSolver {
 public:
  // `known` may be the posterior of other rows, whose sums are added to those of `rows`. Its points
  // must be the first of these.
  InducingSolver(Kernel kernel, SharedRows rows, Matrix points, Record known = {});

  bool is_exact() const override { return false; }
  double condition(const Sites& sites) override;
  Derivatives differentiate(const Sites& sites, const Wanted& wanted) override;
  Moments leave_out(const Sites& sites) const override;
  // Has the `sums` even if they could not be factorised, as a piece of the data may lack a level.
  Record posterior() override;
  Expansion expansion() override;

 private:
  // A block's matrices stay in the cache.
  static constexpr Index kBlockRows = 256;

  // Some rows, projected onto the basis.
  struct Block {
    Features points;
    Matrix cross;
    // Z
    Matrix columns;
    // k(x, x) - |A|^2
    Vector unexplained;
  };
  // Over the rows, each weighted by its noise precision. They add up over pieces of data.
  struct Sums {
    // Z' [Z, Y]
    Matrix products;
    // Over the observed cells, of log(2 pi noise variance) + (unexplained + y^2) / noise variance.
    double penalty = 0;

    Sums& operator+=(const Sums& other);
  };
  // With G = Z' Lambda Z over a column's observed rows, B = G + the prior precision P, and
  // E = P - B^-1: sums over the response's columns.
  struct Regressions {
    // Of log |B| - means' B means
    double misfit = 0;
    Matrix gram, reduction;
    // For each row, the sum of Z E over its missing cells. Empty without gaps.
    Matrix unseen;

    Regressions& operator+=(const Regressions& other);
  };
  class GradientSweep;

  Index size() const { return points_.rows(); }
  Index width() const { return size() + flat_count(); }
  Index block_total() const;
  Block project(Tile& tile, Index number) const;
  // The kept block, or else `spare` filled afresh.
  const Block& block_at(Tile& tile, Index number, Block& spare) const;
  // 1 for each observed cell of a block.
  Matrix observed(Index number) const;
  void sum_rows(bool keep_blocks);
  Matrix regress(const Rows& missing, Index first, Index count, Regressions& sums);
  double solve(const Sites& sites, bool keep_blocks);
  Matrix weights() const;

  Matrix points_;
  Record known_;
  std::optional<InducingBasis> basis_;
  std::vector<Block> blocks_;
  Sums sums_;
  Regressions regressions_;
  // Z's coefficients for each column, and the inverse root of B for complete columns.
  Matrix means_, restoring_;
};

}  // namespace woodbury
