// Half of the information about a log SD is the degrees of freedom that it rests on: the groups
// less one, or about a curve's effective number. A term that has collapsed to nothing has none.
#include "inference/uncertain.h"

#include "inference/refinement.h"
#include "kernel/groups.h"
#include "solver/pooled.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Integration fades out from so many rows, or groups, for each hyperparameter that they inform. At
// twice that, a plugged-in 95% interval covers over 94%.
constexpr double kRowsForFull = 25;
// A term's band is as wide as its SD only while that rests on few degrees of freedom. With more,
// the rows set the band.
constexpr double kFreedomForFull = 2;
// Zeros bound a function on one side only, and leave the other to its SD. Their sites then follow
// that, so the information at held ones overstates what is known.
constexpr double kFreedomForLoose = 6;

// The precision of a graph's spatial share. At twice this it is known to a tenth.
constexpr double kShareForFull = 50;

double count_groups(const Kernel& kernel, const Product& product, const Matrix& inputs,
                    Index most) {
  const InputColumns columns = group_columns(kernel, product);
  const Rows pools = columns.empty() ? Rows() : find_pools(take_columns(inputs, columns), most);
  return pools.empty() ? kInfinity : 1 + *std::max_element(pools.begin(), pools.end());
}

// New groups have the whole of the SD for their band, however well the others are known.
double share_for_groups(const Kernel& kernel, const Product& product, const Matrix& inputs,
                        Index own) {
  if (own == 0 || has_curve(kernel, product)) return 0;
  const double groups =
      count_groups(kernel, product, inputs, 2 * static_cast<Index>(kRowsForFull) * own);
  return fading(groups / static_cast<double>(own), kRowsForFull);
}

}  // namespace

Uncertain find_uncertain(const Search& search, const Plan& plan, Index parameters, bool loose) {
  const Space& space = search.space();
  const Kernel& kernel = space.kernel();
  const Sample& sample = search.sample();
  const Matrix& information = plan.found.maximum.score.information;
  const Index count = kernel.free_count();
  double for_all = fading(
      static_cast<double>(sample.outcomes.count()) / static_cast<double>(parameters), kRowsForFull);
  const double for_inputs =
      count > 0 && parameters >= count
          ? fading(static_cast<double>(sample.count()) / static_cast<double>(count), kRowsForFull)
          : 0;

  // The noise may be able to stand in for a term, or the term for it.
  Vector for_sds = Vector::Zero(count);
  const bool learns_noise = space.likelihood().has_exact_sites() && space.box().size() > count;
  for (const Index position : space.free_with(Role::kSd)) {
    const Index slot = kernel.slot(position);
    const double alone = information(slot, slot);
    const double shared = learns_noise && information(count, count) > 0
                              ? square(information(slot, count)) / information(count, count)
                              : 0;
    for_sds[slot] = fading((alone - shared) / 2, loose ? kFreedomForLoose : kFreedomForFull);
    if (shared > alone / 2 && alone > 4 * kFreedomForFull)
      for_all = std::max(for_all, for_sds[slot]);
  }
  for (const Leaf& leaf : kernel.leaves()) {
    const Index slot = leaf.precision ? kernel.slot(leaf.shape) : kNoParameter;
    if (slot == kNoParameter) continue;
    const auto [tied, rest] = space.kernel_at(plan.found.maximum.at).graph_shares(leaf);
    for_sds[slot] =
        fading(1 / square(standard_errors(information)[slot] * tied * rest), kShareForFull);
  }
  // At the maximum, the uncertainty about a likelihood's own parameters is carried in another way.
  if (for_all > 0 && !space.likelihood().has_exact_sites() && space.box().size() > count)
    return {1};
  Uncertain found{for_all};
  for (Index k = 0; k < length(kernel.products()); ++k) {
    const Product& product = kernel.products()[k];
    const std::vector<Index> own = slots_of(kernel, product);
    if (own.empty()) continue;
    const double share =
        std::max({for_inputs, std::count(plan.faint.begin(), plan.faint.end(), k) > 0 ? 1.0 : 0.0,
                  take_rows(for_sds, own).maxCoeff(),
                  share_for_groups(kernel, product, sample.rows->inputs, length(own))});
    found.share = std::max(found.share, share);
    if (share > 0 && for_all == 0) found.slots.insert(found.slots.end(), own.begin(), own.end());
  }
  return found;
}

// A hyperparameter moves a cavity by less than its SD. Rows count by their part in the fit.
bool sites_would_move(const Likelihood& likelihood, const Outcomes& outcomes,
                      const Moments& cavities, const Rows& rows) {
  constexpr Index kMostRows = 300;
  // Of a site's precision.
  constexpr double kMostChange = 0.25;
  double squares = 0, total = 0;
  for (const int row : evenly_spaced(rows, kMostRows)) {
    const double mean = cavities.mean(row, 0), variance = cavities.variance[row];
    const auto precision_at = [&](double score) {
      return tilt(likelihood, outcomes, row, mean + score * std::sqrt(variance), variance)
          .precision;
    };
    const double below = precision_at(-1), above = precision_at(1);
    const double leverage = 1 / (1 + 2 / ((below + above) * variance));
    if (!(leverage > 0)) continue;
    squares += leverage * square((above - below) / (above + below));
    total += leverage;
  }
  return squares > square(kMostChange) * total;
}

}  // namespace woodbury
