// With r the ratio of a row's likelihood to its site, the evidence lacks log E[product of the r]
// over the Gaussian posterior. The sites make each E[r] one. What is left comes from rows that
// share an effect (Opper, Paquet and Winther 2013), and is summed here over groups, with the other
// terms at their means.
#include "inference/small_groups.h"

#include "inference/uncertain.h"
#include "kernel/groups.h"
#include "likelihood/quadrature.h"
#include "linalg/cholesky.h"
#include "solver/pooled.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// The groups of so many rows give the correction to a few percent.
constexpr Index kSampledRows = 6000;

// A term with one effect for each group.
struct Grouped {
  Index product, slot;
  // The outcomes in some of the groups, and how many each of those stands for.
  std::vector<Rows> members;
  double weight;

  // Given the other terms.
  double variance_of(const Rows& own, double prior, const Sites& sites) const {
    return 1 / (1 / prior + take_rows(sites.precisions, own).sum());
  }
};

std::vector<Grouped> grouped_terms(const Kernel& kernel, const Sample& sample) {
  std::vector<Grouped> terms;
  for (Index k = 0; k < length(kernel.products()); ++k) {
    Index slot = kNoParameter;
    bool is_scalar = true;
    for (const Index number : kernel.products()[k].leaves) {
      const Leaf& leaf = kernel.leaves()[number];
      is_scalar &= leaf.is_group() ||
                   (leaf.has_effects() && leaf.inputs.size() == 1 && leaf.inputs[0].indicates < 0);
      slot = std::max(slot, kernel.slot(leaf.mixing.empty() ? leaf.sd : leaf.mixing[0]));
    }
    const InputColumns columns = group_columns(kernel, kernel.products()[k]);
    if (!is_scalar || slot == kNoParameter || columns.empty()) continue;
    Rows groups = find_pools(take_columns(sample.rows->inputs, columns), sample.count());
    if (!sample.outcomes.pools.empty()) {
      Rows each = sample.outcomes.pools;
      for (int& row : each) row = groups[row];
      groups = std::move(each);
    }
    const Index count = 1 + *std::max_element(groups.begin(), groups.end());
    const Index every = std::min(1 + length(groups) / kSampledRows, count);
    std::vector<Rows> members(block_count(count, every));
    for (int row = 0; row < length(groups); ++row) {
      if (groups[row] % every == 0) members[groups[row] / every].push_back(row);
    }
    const double weight = static_cast<double>(count) / static_cast<double>(members.size());
    terms.push_back({k, slot, std::move(members), weight});
  }
  return terms;
}

// Effects that rest on many rows, and are known to a quarter on a link's scale, are as good as
// normal.
bool may_be_skewed(const Grouped& term, double prior, const Sites& sites) {
  constexpr double kLeastLeverage = 0.03;
  constexpr double kLeastVariance = 0.06;
  double freedom = 0, variance = 0, rows = 0;
  for (const Rows& own : term.members) {
    variance += term.variance_of(own, prior, sites);
    freedom += 1 - term.variance_of(own, prior, sites) / prior;
    rows += static_cast<double>(own.size());
  }
  return freedom > kLeastLeverage * rows ||
         variance > kLeastVariance * static_cast<double>(term.members.size());
}

double correction_of(const Likelihood& likelihood, const Outcomes& outcomes, const Sites& sites,
                     const Vector& means, const Rows& own, double variance) {
  // In SDs of the effect. No side of its posterior is much steeper than the normal's, but one may
  // be far longer.
  constexpr double kNodeGap = 0.4;
  constexpr int kMostNodes = 400;
  const double gap = kNodeGap * std::sqrt(variance);
  Eigen::ArrayXd logs(length(own)), centre, each = Eigen::ArrayXd::Zero(logs.size());
  double together = 0, total = 0;
  for (const int side : {1, -1}) {
    for (int node = std::min(side, 0); std::abs(node) < kMostNodes; node += side) {
      for (Index k = 0; k < logs.size(); ++k) {
        const double at = means[own[k]] + node * gap;
        logs[k] = tilt(likelihood, outcomes, own[k], at, 0).log_integral +
                  sites.precisions[own[k]] * square(sites.response(own[k], 0) - at) / 2;
      }
      if (node == 0) centre = logs;
      logs -= centre;
      const double normal = -square(node * kNodeGap) / 2;
      if (!(normal + std::max({logs.sum(), logs.maxCoeff(), 0.0}) > -kFall)) break;
      together += std::exp(normal + logs.sum());
      each += (normal + logs).exp();
      total += std::exp(normal);
    }
  }
  return std::log(together / total) - (each / total).log().sum();
}

class Corrector {
 public:
  Corrector(const Search& search, const Plan& plan, std::vector<Grouped> terms)
      : search_(search),
        terms_(std::move(terms)),
        evidence_(search.evidence(plan.solver, search.sample(), kTolerance)) {}

  // Drops the terms whose sites would stay as they are, whatever the effects.
  Rows keep_skewed(const Vector& at) {
    const Settled settled = evidence_.condition(at);
    if (std::isnan(settled.log_evidence)) return {};
    const Vector priors = search_.space().kernel_at(at).product_variances();
    const Outcomes& outcomes = search_.sample().outcomes;
    const auto is_normal = [&](const Grouped& term) {
      Moments effects{marginal_means(evidence_.sites(), settled.cavities),
                      Vector::Zero(outcomes.count())};
      Rows rows;
      for (const Rows& own : term.members) {
        for (const int row : own)
          effects.variance[row] = term.variance_of(own, priors[term.product], evidence_.sites());
        rows.insert(rows.end(), own.begin(), own.end());
      }
      return !sites_would_move(*likelihood_at(at), outcomes, effects, rows);
    };
    terms_.erase(std::remove_if(terms_.begin(), terms_.end(), is_normal), terms_.end());
    Rows slots;
    for (const Grouped& term : terms_) slots.push_back(static_cast<int>(term.slot));
    return slots;
  }

  // The value is the correction's alone, and the gradient the sites' own.
  Score operator()(const Vector& at) {
    const Settled settled = evidence_.condition(at);
    if (std::isnan(settled.log_evidence)) return {};
    const Sites& sites = evidence_.sites();
    const Vector means = marginal_means(sites, settled.cavities),
                 priors = search_.space().kernel_at(at).product_variances();
    const auto likelihood = likelihood_at(at);
    double sum = 0;
    for (const Grouped& term : terms_) {
      sum += term.weight *
             parallel_sum(length(term.members), kGroupsInPart, [&](Index begin, Index end) {
               double part = 0;
               for (Index k = begin; k < end; ++k) {
                 const Rows& own = term.members[k];
                 poll();
                 part += correction_of(*likelihood, search_.sample().outcomes, sites, means, own,
                                       term.variance_of(own, priors[term.product], sites));
               }
               return part;
             });
    }
    Score score = evidence_(at);
    score.value = score.usable() ? sum : kNaN;
    return score;
  }

 private:
  static constexpr double kTolerance = 0.1;
  static constexpr Index kGroupsInPart = 16;

  std::unique_ptr<const Likelihood> likelihood_at(const Vector& at) const {
    return search_.space().likelihood().moved_to(search_.space().likelihood_part(at));
  }

  const Search& search_;
  std::vector<Grouped> terms_;
  Evidence evidence_;
};

}  // namespace

Rows correct_for_small_groups(const Search& search, Plan& plan) {
  // Differences span a standard error or two, within these limits on the log scale.
  constexpr double kLeastStep = 0.03, kMostStep = 0.3;
  const Space& space = search.space();
  const Outcomes& outcomes = search.sample().outcomes;
  if (search.settled() || !outcomes.has_known_sites() || !plan.solver->is_exact()) return {};
  Maximum& maximum = plan.found.maximum;
  Matrix& information = maximum.score.information;
  const Vector priors = space.kernel_at(maximum.at).product_variances();
  std::vector<Grouped> terms = grouped_terms(space.kernel(), search.sample());
  // An SD that is hardly known has no maximum worth moving, and is integrated over.
  const auto is_left = [&](const Grouped& term) {
    return information(term.slot, term.slot) * square(kMostStep) < 1 ||
           !may_be_skewed(term, priors[term.product], outcomes.known);
  };
  terms.erase(std::remove_if(terms.begin(), terms.end(), is_left), terms.end());
  if (terms.empty()) return {};
  Corrector corrector(search, plan, std::move(terms));
  Rows slots = corrector.keep_skewed(maximum.at);

  Matrix curvature(length(slots), length(slots));
  Vector slopes(length(slots));
  for (Index k = 0; k < slopes.size(); ++k) {
    const double step =
        std::clamp(1 / std::sqrt(information(slots[k], slots[k])), kLeastStep, kMostStep);
    const Vector move = step * Vector::Unit(maximum.at.size(), slots[k]);
    const Score above = corrector(maximum.at + move), below = corrector(maximum.at - move);
    if (!above.usable() || !below.usable()) return {};
    curvature.col(k) = take_rows(Vector(below.gradient - above.gradient), slots) / (2 * step);
    slopes[k] = (above.value - below.value) / (2 * step);
  }
  curvature = (curvature + curvature.transpose()).eval() / 2;
  Matrix lower = curvature;
  if (slots.empty() || !cholesky(lower)) return {};
  solve_forward(lower, slopes);
  solve_backward(lower, slopes);
  // Each row and column of the information shrinks with its diagonal, which keeps it positive.
  for (Index k = 0; k < slopes.size(); ++k) {
    const double shrink = std::sqrt(curvature(k, k) / information(slots[k], slots[k]));
    information.row(slots[k]) *= shrink;
    information.col(slots[k]) *= shrink;
    maximum.at[slots[k]] += std::clamp(slopes[k], -kMostStep, kMostStep);
  }
  maximum.at = space.box().clamp(maximum.at);
  return slots;
}

}  // namespace woodbury
