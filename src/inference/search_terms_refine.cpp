// The part of the search for a sum of terms that tests each form at a maximum, and asks for finer.
#include "inference/search_terms.h"
#include "inference/starts.h"
#include "support/parallel.h"
#include "term/node_choice.h"

namespace woodbury {
namespace {

// A term that adds fewer log units may be noise, and its prior outweighs the rows. So it is
// integrated over, and not refined for the sake of its maximum.
constexpr double kFaintGain = 4;
// Nodes are chosen again once their gain has grown this much.
constexpr double kMostGrowth = 1.6;

}  // namespace

bool TermSearch::is_faint(const Term& term, const Vector& at) const {
  const std::vector<Index> slots = slots_of(space_, term, Role::kSd);
  if (slots.empty() || search_.settled() || model_.integration == Integration::kNever ||
      !std::isnan(share_))
    return false;
  Vector without = at;
  for (const Index slot : slots) without[slot] = space_.box().lower[slot];
  Evidence evidence = search_.evidence(on_sums(), *token_);
  return evidence.condition(at).log_evidence <
         evidence.condition(without).log_evidence + kFaintGain;
}

Vector TermSearch::with_fine_term(Vector at, const Term& term) const {
  const Vector fine = space_.start(fine_recipe(space_, whole_.count()));
  for (const Role role : {Role::kSd, Role::kDistance}) {
    for (const Index slot : slots_of(space_, term, role)) at[slot] = fine[slot];
  }
  return at;
}

// The loss's share is at least twice the score that a test of the residuals should then have.
Vector TermSearch::with_plain_detail(Vector start) const {
  for (Index k = 0; k < unresolved_.size() && sums_; ++k) {
    if (unresolved_[k] < kPlainDetail) continue;
    const BasisTerm& term = *as_basis(layout_->term(k));
    if (loss_at(k, start).shares(cells_of_axes(term.axes())).sum() < unresolved_[k])
      start = with_fine_term(std::move(start), term);
  }
  return start;
}

// A new panel shows detail from one time to the next, which a climb from a long length scale may
// take for noise.
void TermSearch::add_panel_starts(const Forms& before) {
  for (const auto& term : layout_->terms()) {
    if (layout_->forms()[term->product()].is_panel() && !before[term->product()].is_panel())
      starts_.insert(starts_.begin() + 1, with_fine_term(starts_[0], *term));
  }
}

InterpolationLoss TermSearch::loss_at(Index term, const Vector& at) const {
  const double scale = sites_at(token_->outcomes, at).scale * given_or(share_, 1);
  return {*layout_, term, *sums_, scale, space_.kernel_at(at).parameters()};
}

Refinement TermSearch::finer_forms(const Vector& at, const Rows& missing) {
  Refinement finer =
      refine_forms(space_, *layout_, at, missing,
                   [&](Index term, const Vector& point) { return loss_at(term, point); });
  faint_.clear();
  finer.is_needed = false;
  for (int k = 0; k < length(layout_->terms()); ++k) {
    const Index product = layout_->term(k).product();
    const Form& form = layout_->forms()[product];
    const auto is_same = [](const Axis& a, const Axis& b) {
      return a.size() == b.size() && a.is_exact() == b.is_exact();
    };
    if (std::equal(form.axes.begin(), form.axes.end(), finer.needed[product].axes.begin(), is_same))
      continue;
    if (std::count(missing.begin(), missing.end(), k) == 0 && is_faint(layout_->term(k), at)) {
      finer.next[product] = finer.needed[product] = form;
      faint_.push_back(static_cast<int>(product));
    } else {
      finer.is_needed = true;
    }
  }
  for (Index k = 0; k < gains_.size(); ++k) {
    const Nodes& nodes = layout_->forms()[k].nodes;
    if (nodes.error == 0 || search_.settled()) continue;
    const Kernel own = only_product(space_.kernel_at(at), k);
    if (typical_gain(own, nodes, search_.noise_at(at)) < kMostGrowth * gains_[k]) continue;
    finer.is_needed = true;
    finer.next[k].nodes = finer.needed[k].nodes = unchosen_nodes(own, nodes.size());
  }
  return finer;
}

// Goes on to finer forms, with new starts, unless those in use will do at `at`.
TermSearch::Verdict TermSearch::refine(const Refinement& refinement, const Vector& at,
                                       const Rows& missing) {
  if (!refinement.is_needed) return Verdict::kResolved;
  const Terms before = layout_->terms();
  const Forms forms = layout_->forms();
  if (adopt(refinement, at) == Verdict::kStopped) return Verdict::kStopped;
  starts_ = {above_steps(space_, *layout_, at)};
  for (const auto& term : layout_->terms()) {
    const auto is_own = [&](int k) { return before[k]->product() == term->product(); };
    if (as_basis(*term) != nullptr && std::any_of(missing.begin(), missing.end(), is_own))
      starts_.push_back(restarted(space_, starts_[0], *as_basis(*term)));
  }
  add_panel_starts(forms);
  return Verdict::kRefined;
}

// For each term on splines whose kernel could change to show some, and otherwise 0.
Vector TermSearch::missed_details(const Vector& at) const {
  Vector details = Vector::Zero(length(layout_->terms()));
  std::vector<std::pair<Index, const Axis*>> open;
  for (int k = 0; k < details.size(); ++k) {
    const BasisTerm* term = as_basis(layout_->term(k));
    if (term == nullptr || term->spline_count() == 0 || !learns_shape(space_, *term) ||
        search_.settled())
      continue;
    open.emplace_back(k, nullptr);
    for (const Axis& axis : term->axes()) {
      if (term->spline_count() > 1 && !axis.is_exact()) open.emplace_back(k, &axis);
    }
  }
  if (open.empty()) return details;
  const std::shared_ptr<TermSolver> solver = on_sums();
  if (std::isnan(search_.evidence(solver, *token_).condition(at).log_evidence))
    throw Refusal("unfactorised");
  const Vector residuals = solver->weighted_residuals();
  Vector scores(length(open));
  parallel_for(length(open), [&](Index k) {
    scores[k] = missed_detail(*layout_, open[k].first, residuals, open[k].second);
  });
  // A test along one axis is one of several, so it counts only if it is plain.
  for (Index k = 0; k < scores.size(); ++k) {
    const auto [term, along] = open[k];
    if (along == nullptr || scores[k] > kPlainDetail)
      details[term] = std::max(details[term], scores[k]);
  }
  return details;
}

Rows TermSearch::worth_refining(const Vector& details) {
  // A look takes a second start.
  const bool is_dear = 2 * operations_ > kOperationsForStarts;
  Rows terms;
  for (int k = 0; k < details.size(); ++k) {
    const bool has_looked = std::count(looked_at_.begin(), looked_at_.end(), k) > 0;
    if (details[k] > (has_looked || is_dear ? kPlainDetail : kLikelyDetail)) terms.push_back(k);
  }
  looked_at_.insert(looked_at_.end(), terms.begin(), terms.end());
  return terms;
}

}  // namespace woodbury
