// The search for a sum of terms. Each term starts on a coarse form, and those that fail a test of
// their error are refined until all pass, or until a pass would cost more than is allowed. Climbs
// see only the rows' sums. Between them, iterated sites are swept and a design on nodes is made
// again.
#pragma once

#include <map>

#include "inference/plan.h"
#include "sparse/solver.h"

namespace woodbury {

// In standard errors. Detail that shows at the first is worth some three log units, and one look at
// a finer form. At the second it is worth ten, and is never left.
constexpr double kLikelyDetail = 2.5;
constexpr double kPlainDetail = 4.5;
// Rival starts are tried for as long as a pass from each costs this much in all.
constexpr double kOperationsForStarts = 2e9;

inline bool is_unchosen(const Form& form) {
  return form.has_nodes() && form.nodes.inputs.cols() == 0;
}

class TermSearch {
 public:
  // The search's rows may be a `share` of data in pieces, which they stand for.
  TermSearch(const Search& search, const Model& model, const TermLimits& limits,
             double share = kNaN);

  // For effects on groups, which need no basis.
  Plan effects();
  Plan from_sums();

  // None if bases cost too much, or if the plan would rather give some terms nodes. A basis cannot
  // tell how many, so the search then goes on from a `start` that has seen the finest detail.
  std::optional<Plan> on_bases();
  std::optional<Plan> on_nodes(const Vector& start);
  bool can_afford_nodes();
  bool wants_only_chains() const;
  // The last maximum on bases, if there was one.
  const std::optional<Vector>& best() const { return best_; }
  // Neighbours among a few rows can miss what the residuals of all have plainly shown. So a term
  // that bases stopped for starts afresh, unless the `start` accounts for that much detail.
  Vector with_plain_detail(Vector start) const;

 private:
  enum class Verdict { kResolved, kRefined, kStopped };

  const Matrix& inputs() const { return whole_.rows->inputs; }
  Sites sites_at(const Outcomes& outcomes, const Vector& at) const;
  std::unique_ptr<TermSolver> on_sums() const;
  std::shared_ptr<TermSolver> on_rows() const;
  bool has_nodes() const;
  // Whether a sweep of the sites costs so much that climbs should hold them.
  bool holds_sites() const;

  double level_count(const Term& term);
  double price(const Forms& forms);
  // Lays out the plan's choice among the refinement's forms, with nodes for the parameters `at`.
  Verdict adopt(const Refinement& refinement, const Vector& at);
  bool choose_nodes_for(Forms& forms, const Vector& at);
  bool lay_out(Forms forms);
  bool start_from_some_rows();
  void add_panel_starts(const Forms& before);

  std::optional<Plan> converge();
  void sum_sites_at(const Vector& at);
  void sweep_sites();
  void climb(bool is_close);
  Plan finish(Vector start, double tolerance);

  bool is_faint(const Term& term, const Vector& at) const;
  Vector with_fine_term(Vector at, const Term& term) const;
  InterpolationLoss loss_at(Index term, const Vector& at) const;
  Refinement finer_forms(const Vector& at, const Rows& missing);
  Verdict refine(const Refinement& refinement, const Vector& at, const Rows& missing);
  Vector missed_details(const Vector& at) const;
  Rows worth_refining(const Vector& details);

  const Search& search_;
  const Model& model_;
  const Space& space_;
  const Sample& whole_;
  TermLimits limits_;
  double share_;
  bool is_iterated_, has_fixed_sums_;
  // One outcome, from which the likelihood gives the noise's level.
  std::shared_ptr<const Sample> token_;

  // That of all forms that are not sparse, and the count of levels for each set of groups.
  std::shared_ptr<const Grouping> grouping_;
  std::map<std::vector<Index>, double> level_counts_;
  // For each product, its panel if it has one.
  Forms panels_;
  std::shared_ptr<TermLayout> layout_;
  SharedSums sums_;
  // Of a pass on the sums, and of one over the rows.
  double operations_ = 0, row_operations_ = 0;
  std::vector<Vector> starts_;
  std::optional<Vector> best_;
  // The forms that on_bases() stopped for, and whether their nodes may now be chosen.
  Forms wanted_;
  bool has_fine_start_ = false;
  // For each product with nodes, their typical gain when they were chosen.
  Vector gains_;
  // The terms that have been refined for detail, and the products that were too faint to refine.
  Rows looked_at_, faint_;
  // Each term's missed detail, if bases stopped at that.
  Vector unresolved_;
};

}  // namespace woodbury
