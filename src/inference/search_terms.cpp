#include "inference/search_terms.h"

#include "inference/first_forms.h"
#include "inference/starts.h"
#include "inference/trust.h"
#include "sparse/cost.h"
#include "support/parallel.h"
#include "support/rows.h"
#include "term/node_choice.h"

namespace woodbury {
namespace {

// In standard errors. Detail that shows at the first is worth some three log units, and one look at
// a finer form. At the second it is worth ten, and is never left.
constexpr double kLikelyDetail = 2.5;
constexpr double kPlainDetail = 4.5;
// A term that adds fewer log units may be noise, and its prior outweighs the rows. So it is
// integrated over, and not refined for the sake of its maximum.
constexpr double kFaintGain = 4;
// Rival starts are tried for as long as a pass from each costs this much in all.
constexpr double kOperationsForStarts = 2e9;
// Nodes aim at this error, and are chosen again once their gain has grown this much.
constexpr double kNodeError = 0.12;
constexpr double kMostGrowth = 1.6;

Sample token_for(const Sample& whole) {
  Sample token{whole.rows, {Vector::Zero(1), {}, {}, Matrix(1, 0)}, {}};
  token.outcomes.known = {Matrix::Zero(1, 1), Vector::Ones(1)};
  return token;
}

bool is_unchosen(const Form& form) { return form.has_nodes() && form.nodes.inputs.cols() == 0; }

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
    if (std::none_of(forms.begin(), forms.end(), is_unchosen))
      grouping_ = std::make_shared<const Grouping>(make_terms(space_.kernel(), forms), inputs());
    if (adopt({true, forms, forms}, first) != Verdict::kRefined || !start_from_some_rows())
      return std::nullopt;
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
      for (const Index slot :
           best_&& as_basis(*term) != nullptr ? slots_of(space_, *term) : std::vector<Index>())
        at[slot] = (*best_)[slot];
    }
    Forms forms = wanted_;
    if (!choose_nodes_for(forms, at) || !lay_out(std::move(forms))) return std::nullopt;
    starts_ = {above_steps(space_, *layout_, at)};
    return converge();
  });
}

// Beside an exact solver the guess at their number must do, since a failure would waste much.
bool TermSearch::can_afford_nodes() {
  Forms forms = wanted_;
  for (Form& form : forms) {
    if (form.has_nodes() && !limits_.has_exact_rival) form.nodes.inputs.resize(1, 0);
  }
  return !forms.empty() && price(forms) <= limits_.on_nodes;
}

bool TermSearch::wants_only_chains() const {
  return std::all_of(wanted_.begin(), wanted_.end(),
                     [](const Form& form) { return !form.has_nodes() || form.nodes.is_chain; });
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

double TermSearch::level_count(const Term& term) {
  if (!term.has_levels()) return 1;
  const auto [known, is_new] = level_counts_.try_emplace(term.key_columns(), 0);
  if (is_new) known->second = static_cast<double>(term.find_levels(inputs()).count);
  return known->second;
}

// A search takes some ten passes. It sums fixed sites a few times, and chooses nodes a few times:
// by a sort for a chain, and otherwise by each row's neighbours.
double TermSearch::price(const Forms& forms) {
  constexpr double kShareOfFixedSums = 0.25;
  constexpr double kForFineStart = 5e8;
  constexpr double kForChainRow = 3e4;
  constexpr double kForFieldRow = 1.5e5;
  // Each row keeps the place of every pair of a field's neighbours. Vecchia's solver keeps a tenth
  // as much, and takes over before that is a gigabyte.
  constexpr double kCellsForFieldRow = 300;
  constexpr double kMostFieldCells = 1.2e8;
  const Terms terms = make_terms(space_.kernel(), forms);
  const auto rows = static_cast<double>(whole_.count());
  std::vector<double> levels;
  double choosing = 0;
  for (Index k = 0; k < length(terms); ++k) {
    const Nodes& nodes = forms[terms[k]->product()].nodes;
    if (nodes.size() > 0 && !nodes.is_chain && kCellsForFieldRow * rows > kMostFieldCells)
      return kInfinity;
    if (nodes.size() > 0)
      choosing += kForFineStart + rows * (nodes.is_chain ? kForChainRow : kForFieldRow);
    levels.push_back(nodes.size() > 0 ? static_cast<double>(nodes.size()) : level_count(*terms[k]));
  }
  const TermCost cost = guess_cost(terms, levels);
  return cost.operations + choosing +
         rows * cost.row_operations * (has_fixed_sums_ ? kShareOfFixedSums : 1);
}

TermSearch::Verdict TermSearch::adopt(const Refinement& refinement, const Vector& at) {
  const Kernel& kernel = space_.kernel();
  if (grouping_ && level_counts_.empty()) {
    const Terms terms = make_terms(kernel, refinement.next);
    for (Index k = 0; k < length(terms); ++k)
      level_counts_[terms[k]->key_columns()] = static_cast<double>(grouping_->levels[k].count);
  }
  // No term needs more nodes than there are rows.
  const auto weights = [&](Index product, const Form& form) {
    Terms terms;
    if (!form.has_nodes()) add_basis_terms(kernel, product, form.axes, terms);
    auto count = static_cast<double>(form.nodes.size());
    for (const auto& term : terms) count += level_count(*term) * static_cast<double>(term->size());
    return static_cast<Index>(std::min(count, static_cast<double>(whole_.count())));
  };
  std::optional<Forms> forms = choose_forms(
      kernel, layout_ ? layout_->forms() : refinement.next, refinement,
      [this](const Forms& own) { return price(own); }, weights, limits_);
  if (!forms) return Verdict::kStopped;
  if (!has_fine_start_ && std::any_of(forms->begin(), forms->end(), is_unchosen)) {
    wanted_ = std::move(*forms);
    return Verdict::kStopped;
  }
  return choose_nodes_for(*forms, at) && lay_out(std::move(*forms)) ? Verdict::kRefined
                                                                    : Verdict::kStopped;
}

// False if as many as are affordable would leave too large an error.
bool TermSearch::choose_nodes_for(Forms& forms, const Vector& at) {
  constexpr double kFewer = 0.8;
  for (Form& form : forms) {
    if (is_unchosen(form)) form.nodes.inputs.resize(1, 0);
  }
  for (Index k = 0; k < length(forms); ++k) {
    if (!is_unchosen(forms[k])) continue;
    Nodes& nodes = forms[k].nodes;
    for (nodes.inputs.resize(whole_.count(), 0);
         nodes.size() > 1 && price(forms) > limits_.on_nodes;)
      nodes.inputs.resize(static_cast<Index>(kFewer * static_cast<double>(nodes.size())), 0);
    const Kernel own = only_product(space_.kernel_at(at), k);
    const Vector noise = search_.noise_at(at);
    nodes = choose_nodes(own, inputs(), noise, kNodeError, nodes.size());
    gains_[k] = typical_gain(own, nodes, noise);
    if (nodes.error > (limits_.has_exact_rival ? 1 : 2) * kTrustedGap) return false;
  }
  return true;
}

// False if that would cost too much. Any other solver would have the groups' factor to pay for too,
// so the first layout's counts only against an exact one.
bool TermSearch::lay_out(Forms forms) {
  const Terms terms = make_terms(space_.kernel(), forms);
  const bool on_nodes = std::any_of(forms.begin(), forms.end(), std::mem_fn(&Form::has_nodes));
  const bool is_first = layout_ == nullptr;
  const auto grouping = on_nodes ? std::make_shared<const Grouping>(terms, inputs()) : grouping_;
  const TermCost cost = term_cost(terms, *grouping);
  // A guess at the nodes' factor has been allowed already, and is often off by this much.
  constexpr double kGuessing = 2;
  const auto limit = [&] { return on_nodes ? kGuessing * limits_.on_nodes : limits_.on_bases; };
  if (cost.operations > limit()) return false;
  Vector parameters = space_.kernel().parameters();
  for (const Form& form : forms) parameters = form.has_nodes() ? form.nodes.metric : parameters;
  sums_ = nullptr;
  layout_ = nullptr;
  layout_ =
      std::make_shared<TermLayout>(space_.kernel().with_parameters(parameters), std::move(forms),
                                   whole_.rows, model_.method.most_cells, grouping);
  const double sparse = layout_->pattern().sparse().operations();
  if (is_first && !on_nodes && !limits_.has_exact_rival) {
    limits_.on_bases += 2 * sparse;
    limits_.on_nodes += 2 * sparse;
  }
  operations_ = cost.operations + sparse;
  row_operations_ = cost.row_operations * static_cast<double>(whole_.count());
  return operations_ <= limit();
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
  const TermLevels& levels = grouping_->levels[largest];
  const double saving =
      by_levels
          ? std::min(operations_ / kPilotOperations,
                     static_cast<double>(levels.count) / kLeastLevels)
          : (limits_.has_exact_rival && has_fixed_sums_ ? row_operations_ / kPilotOperations : 0);
  const auto every = static_cast<Index>(saving);
  if (every < kLeastSaving || search_.settled()) return true;
  Rows picked;
  for (int row = 0; row < whole_.count(); ++row) {
    if ((by_levels ? levels.of_rows(grouping_->combinations[row]) : row) % every == 0)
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
      const bool is_only_doubt = !limits_.has_exact_rival && !missing.empty() &&
                                 details.maxCoeff() < kPlainDetail &&
                                 !finer_forms(at, {}).is_needed;
      verdict = refine(finer_forms(at, missing), at, missing);
      plan.faint = faint_;
      if (verdict == Verdict::kResolved || (verdict == Verdict::kStopped && is_only_doubt))
        return plan;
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
    if (form.has_nodes()) plan.settings.doubt = std::fmax(plan.settings.doubt, form.nodes.error);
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

Refinement TermSearch::finer_forms(const Vector& at, const Rows& missing) {
  Refinement finer =
      refine_forms(space_, *layout_, at, missing, [&](Index term, const Vector& point) {
        const double scale = sites_at(token_->outcomes, point).scale * given_or(share_, 1);
        return InterpolationLoss(*layout_, term, *sums_, scale,
                                 space_.kernel_at(point).parameters());
      });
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
  if (adopt(refinement, at) == Verdict::kStopped) return Verdict::kStopped;
  starts_ = {above_steps(space_, *layout_, at)};
  for (const auto& term : layout_->terms()) {
    const auto is_own = [&](int k) { return before[k]->product() == term->product(); };
    if (as_basis(*term) != nullptr && std::any_of(missing.begin(), missing.end(), is_own))
      starts_.push_back(restarted(space_, starts_[0], *as_basis(*term)));
  }
  return Verdict::kRefined;
}

// For each term on splines whose kernel could change to show some, and otherwise 0.
Vector TermSearch::missed_details(const Vector& at) const {
  Vector details = Vector::Zero(length(layout_->terms()));
  Rows open;
  for (int k = 0; k < details.size(); ++k) {
    const BasisTerm* term = as_basis(layout_->term(k));
    if (term != nullptr && term->spline_count() > 0 && learns_shape(space_, *term) &&
        !search_.settled())
      open.push_back(k);
  }
  if (open.empty()) return details;
  const std::shared_ptr<TermSolver> solver = on_sums();
  if (std::isnan(search_.evidence(solver, *token_).condition(at).log_evidence))
    throw Refusal("unfactorised");
  const Vector residuals = solver->weighted_residuals();
  parallel_for(length(open),
               [&](Index k) { details[open[k]] = missed_detail(*layout_, open[k], residuals); });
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
