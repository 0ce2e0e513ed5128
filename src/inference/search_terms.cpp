#include "inference/search_terms.h"

#include "inference/first_forms.h"
#include "inference/starts.h"
#include "sparse/cost.h"
#include "support/rows.h"
#include "term/panel.h"

namespace woodbury {
namespace {

Sample token_for(const Sample& whole) {
  Sample token{whole.rows, {Vector::Zero(1), {}, {}, Matrix(1, 0)}, {}};
  token.outcomes.known = {Matrix::Zero(1, 1), Vector::Ones(1)};
  return token;
}

// Another solver may have the memory, or the digits.
template <typename Attempt>
std::optional<Plan> unless_refused(const Attempt& attempt) {
  try {
    return attempt();
  } catch (const Refusal&) {
    return std::nullopt;
  }
}

}  // namespace

TermSearch::TermSearch(const Search& search, const Model& model, const TermLimits& limits,
                       double share)
    : search_(search),
      model_(model),
      space_(search.space()),
      whole_(search.sample()),
      limits_(limits),
      share_(share),
      is_iterated_(!space_.likelihood().has_exact_sites()),
      has_fixed_sums_(!is_iterated_ && whole_.outcomes.basis.size() == 0),
      token_(std::make_shared<const Sample>(token_for(whole_))),
      gains_(Vector::Zero(length(space_.kernel().products()))) {}

// They have one maximum. The search goes on until an SD that should be zero plainly is.
Plan TermSearch::effects() {
  constexpr double kTolerance = 1e-7;
  constexpr double kToleranceForRow = 1e-10;
  layout_ = std::make_shared<TermLayout>(space_.kernel(), Forms(gains_.size()), whole_.rows,
                                         model_.method.most_cells);
  const Vector start = space_.start(kEvenRecipe);
  if (has_fixed_sums_ && !search_.settled()) sum_sites_at(start);
  return finish(start, kTolerance + kToleranceForRow * static_cast<double>(whole_.count()));
}

Plan TermSearch::from_sums() {
  const Kernel& kernel = space_.kernel();
  const auto& [stored, values, noise] = model_.pieces;
  require(values.size() == kernel.parameters().size(), "each parameter must have a start");
  const Forms forms = covering(read_forms(stored["forms"]), inputs());
  layout_ = std::make_shared<TermLayout>(kernel, forms, whole_.rows, model_.method.most_cells);
  sums_ = std::make_shared<const TermSums>(
      TermSums::read(kernel, stored, forms).scaled(1 / square(noise)));
  Vector start = Vector::Constant(space_.box().size(), std::log(noise));
  start.head(kernel.free_count()) = kernel.free_logs(values);
  Plan plan = finish(start, final_tolerance(static_cast<Index>(sums_->count)));
  plan.solver = on_sums();
  return plan;
}

std::optional<Plan> TermSearch::on_bases() {
  return unless_refused([this]() -> std::optional<Plan> {
    starts_ = search_.settled() ? std::vector{space_.start(kPlainRecipe)}
                                : all_starts(space_, whole_, kFirstCurveCells);
    const Vector first = starts_[0];
    const double variance = space_.kernel_at(first).product_variances().sum();
    // Rows are weighed by their precision, so there must be some noise.
    if (space_.likelihood().needed_jitter(space_.likelihood_part(first), variance) > 0)
      return std::nullopt;
    const Forms forms = first_forms(space_, inputs(), starts_, model_.varying, !std::isnan(share_));
    panels_.resize(forms.size());
    for (Index k = 0; k < length(forms) && std::isnan(share_); ++k)
      panels_[k].panel =
          find_panel(only_product(space_.kernel(), k), inputs()).value_or(PanelGrid{});
    if (std::none_of(forms.begin(), forms.end(), is_unchosen))
      grouping_ = std::make_shared<const Grouping>(make_terms(space_.kernel(), forms), inputs());
    if (adopt({true, forms, forms}, first) != Verdict::kRefined || !start_from_some_rows())
      return std::nullopt;
    if (starts_.size() > 1) add_panel_starts(forms);
    starts_.resize(std::clamp<Index>(static_cast<Index>(kOperationsForStarts / operations_), 1,
                                     length(starts_)));
    return converge();
  });
}

// Neighbours hardly see a term on a basis, so what that has learnt is kept.
std::optional<Plan> TermSearch::on_nodes(const Vector& start) {
  return unless_refused([&]() -> std::optional<Plan> {
    has_fine_start_ = true;
    Vector at = start;
    for (const auto& term : make_terms(space_.kernel(), wanted_)) {
      if (!best_ || as_basis(*term) == nullptr) continue;
      for (const Index slot : slots_of(term->kernel(), term->kernel().products()[0]))
        at[slot] = (*best_)[slot];
    }
    Forms forms = wanted_;
    if (!choose_nodes_for(forms, at) || !lay_out(std::move(forms))) return std::nullopt;
    starts_ = {above_steps(space_, *layout_, at)};
    return converge();
  });
}

Sites TermSearch::sites_at(const Outcomes& outcomes, const Vector& at) const {
  return space_.likelihood().first_sites(outcomes, space_.likelihood_part(at),
                                         space_.kernel_at(at).product_variances().sum());
}

std::unique_ptr<TermSolver> TermSearch::on_sums() const {
  return std::make_unique<TermSolver>(space_.kernel(), layout_, sums_);
}

std::shared_ptr<TermSolver> TermSearch::on_rows() const {
  auto solver = std::make_shared<TermSolver>(space_.kernel(), layout_);
  if (whole_.outcomes.pools.empty()) solver->know(sums_);
  return solver;
}

bool TermSearch::has_nodes() const {
  const Forms& forms = layout_->forms();
  return std::any_of(forms.begin(), forms.end(), std::mem_fn(&Form::has_nodes));
}

bool TermSearch::holds_sites() const {
  constexpr double kPassesInSweep = 10;
  const double sweep =
      row_operations_ + kOperationsForSite * static_cast<double>(whole_.outcomes.count());
  return is_iterated_ && operations_ > 0 && (has_nodes() || sweep > kPassesInSweep * operations_);
}

// Where passes are dear because a term has many levels, some of those give the start. Otherwise
// some rows are tried where a failure would waste much beside an exact solver: bases that are too
// coarse for those are too coarse for all, and this is false.
bool TermSearch::start_from_some_rows() {
  constexpr double kPilotOperations = 5e7;
  constexpr double kLeastLevels = 100;
  constexpr Index kLeastSaving = 4;
  Vector counts(length(layout_->terms()));
  for (Index k = 0; k < counts.size(); ++k)
    counts[k] = layout_->term(k).has_levels() ? static_cast<double>(layout_->weight_count(k)) : 0;
  Index largest = 0;
  const bool by_levels = counts.maxCoeff(&largest) > 0;
  const Grouping& grouping = layout_->grouping();
  const TermLevels& levels = grouping.levels[largest];
  const double saving =
      by_levels
          ? std::min(operations_ / kPilotOperations,
                     static_cast<double>(levels.count) / kLeastLevels)
          : (limits_.has_exact_rival && has_fixed_sums_ ? row_operations_ / kPilotOperations : 0);
  const auto every = static_cast<Index>(saving);
  if (every < kLeastSaving || search_.settled()) return true;
  Rows picked;
  for (int row = 0; row < whole_.count(); ++row) {
    const Index place = by_levels ? levels.of_rows(grouping.combinations[row]) : row;
    // Levels that are tied to the next ones stay together.
    if (by_levels && levels.ties.size() > 0 ? place < levels.count / every : place % every == 0)
      picked.push_back(row);
  }
  const Sample few = whole_.subset(picked);
  few.candidates = whole_.candidates;
  const Search search(space_, few, false);
  TermSearch pilot(search, model_,
                   {by_levels ? operations_ / 2 : limits_.on_bases / saving, 0, true});
  if (pilot.on_bases() || (by_levels && pilot.best_)) {
    starts_ = {above_steps(space_, *layout_, pilot.starts_[0])};
    return true;
  }
  return by_levels;
}

std::optional<Plan> TermSearch::converge() {
  sweep_sites();
  for (bool has_own_sites = !is_iterated_;;) {
    if (!sums_) sum_sites_at(starts_[0]);
    climb(is_iterated_ && has_own_sites && !holds_sites());
    if (!has_fine_start_) best_ = starts_[0];
    Verdict verdict = refine(finer_forms(starts_[0], {}), starts_[0], {});
    if (verdict == Verdict::kResolved && !std::exchange(has_own_sites, true) && !holds_sites()) {
      sweep_sites();
    } else if (verdict == Verdict::kResolved) {
      Plan plan = finish(starts_[0], final_tolerance(whole_.count()));
      if (!plan.found.maximum.found()) return std::nullopt;
      const Vector at = starts_[0] = plan.found.maximum.at.head(space_.box().size());
      if (!sums_) sum_sites_at(plan.found.maximum.at);
      const Vector details = missed_details(at);
      const Rows missing = worth_refining(details);
      // The other approximations are no better at detail that may not be there.
      const bool is_only_uncertainty = !limits_.has_exact_rival && !missing.empty() &&
                                       details.maxCoeff() < kPlainDetail &&
                                       !finer_forms(at, {}).is_needed;
      verdict = refine(finer_forms(at, missing), at, missing);
      plan.faint = faint_;
      if (verdict == Verdict::kResolved || (verdict == Verdict::kStopped && is_only_uncertainty))
        return plan;
      if (verdict == Verdict::kStopped) unresolved_ = details;
    }
    if (verdict == Verdict::kStopped) return std::nullopt;
  }
}

void TermSearch::sum_sites_at(const Vector& at) {
  sums_ = nullptr;
  sums_ = std::make_shared<const TermSums>(
      sum_sites(*layout_, sites_at(whole_.outcomes, at), whole_.outcomes.pools));
}

// At the first start. What that learns of the likelihood holds for all of them. While its noise is
// too low, a climb on held sites would turn a term into the rest.
void TermSearch::sweep_sites() {
  constexpr int kMostRounds = 8;
  // The gain from a change of a few percent in the noise.
  constexpr double kGainForRow = 1e-3;
  if (!is_iterated_) return;
  const double enough =
      kRoughEffort.tolerance + kGainForRow * static_cast<double>(whole_.outcomes.count());
  const std::shared_ptr<TermSolver> solver = on_rows();
  Matrix information;
  for (int round = 0; round < kMostRounds; ++round) {
    const double gain = search_.improve_sites(solver, whole_, starts_[0], enough, 1, information);
    if (std::isnan(gain)) throw Refusal("unfactorised");
    if (gain < enough) break;
  }
  const Vector own = space_.likelihood_part(starts_[0]);
  for (Vector& start : starts_) start.tail(own.size()) = own;
  sums_ = nullptr;
}

// Leaves the best maximum as the only start. A `close` climb spares sweeps in the last stage.
void TermSearch::climb(bool is_close) {
  constexpr Effort kCloseEffort{0.01, 60};
  const SolverMaker make = [&](const Kernel& /*kernel*/, const SharedRows& /*rows*/) {
    return on_sums();
  };
  if (search_.settled()) return;
  starts_ = {is_close && starts_.size() == 1
                 ? search_.climb(on_sums(), *token_, starts_[0], kCloseEffort).at
                 : search_.climb_all(make, *token_, starts_, starts_.size() > 1)[0].at};
}

// A design on nodes is held in a climb, which still leaves the gradient a mean of zero at the
// design's own parameters. So it is made again until those are within a standard error of the
// maximum.
Plan TermSearch::finish(Vector start, double tolerance) {
  constexpr int kMostDesigns = 5;
  const auto design_at = [this](const Vector& at) {
    if (!has_nodes() || search_.settled()) return;
    layout_->design_for(space_.kernel_at(at).parameters());
    sum_sites_at(at);
  };
  Plan plan{{}, "terms", nullptr};
  design_at(start);
  for (int round = 0; round < kMostDesigns; ++round) {
    const std::shared_ptr<TermSolver> solver = on_rows();
    if (has_fixed_sums_ && sums_) {
      plan.found = search_.finish(on_sums(), *token_, start, tolerance);
    } else {
      plan.found = holds_sites() && !search_.settled()
                       ? SmoothedMaximum{search_.alternate(solver, whole_, start, tolerance)}
                       : search_.finish(solver, whole_, start, tolerance);
      sums_ = is_iterated_ && whole_.outcomes.pools.empty() ? solver->sums() : nullptr;
    }
    const Maximum& found = plan.found.maximum;
    if (!has_nodes() || search_.settled() || !found.found()) break;
    design_at(found.at);
    const Vector step = found.at.head(start.size()) - start;
    start += step;
    if (step.dot(
            found.score.information.topLeftCorner(step.size(), step.size()).lazyProduct(step)) < 1)
      break;
  }
  const std::shared_ptr<TermSolver> last = on_rows();
  plan.solver = last;
  plan.settings.forms = layout_->forms();
  for (const Form& form : layout_->forms()) {
    if (form.has_nodes())
      plan.settings.uncertainty = std::fmax(plan.settings.uncertainty, form.nodes.error);
  }
  const TermCost cost = term_cost(layout_->terms(), layout_->grouping());
  plan.settings.row_operations =
      cost.row_operations + (cost.operations + layout_->pattern().sparse().operations()) /
                                static_cast<double>(whole_.count());
  if (!is_iterated_ && !(has_fixed_sums_ && sums_)) return plan;
  // Iterated sites are those that the solver has last seen.
  plan.summed = [search = search_, layout = layout_, sums = is_iterated_ ? nullptr : sums_,
                 solver = last, token = token_] {
    return search.evidence(
        std::make_shared<TermSolver>(search.space().kernel(), layout, sums ? sums : solver->sums()),
        *token, {SiteRule::kHeld});
  };
  return plan;
}

}  // namespace woodbury
