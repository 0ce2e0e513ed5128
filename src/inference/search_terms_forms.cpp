// The part of the search for a sum of terms that prices forms, and lays out those that it buys.
#include "inference/search_terms.h"
#include "inference/trust.h"
#include "sparse/cost.h"
#include "term/node_choice.h"

namespace woodbury {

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
    if (!form.has_nodes()) add_terms(kernel, product, form, terms);
    auto count = static_cast<double>(form.nodes.size());
    for (const auto& term : terms) count += level_count(*term) * static_cast<double>(term->size());
    return static_cast<Index>(std::min(count, static_cast<double>(whole_.count())));
  };
  std::optional<Forms> forms = choose_forms(
      kernel, layout_ ? layout_->forms() : refinement.next, panels_, refinement,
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
  // What nodes aim at, in SDs of the mean.
  constexpr double kNodeError = 0.12;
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
  const bool is_first = layout_ == nullptr;
  const bool is_sparse = std::any_of(forms.begin(), forms.end(), std::mem_fn(&Form::is_sparse));
  const auto grouping = is_sparse ? std::make_shared<const Grouping>(terms, inputs()) : grouping_;
  const TermCost cost = term_cost(terms, *grouping);
  // A guess at the nodes' factor has been allowed already, and is often off by this much.
  constexpr double kGuessing = 2;
  const double allowance =
      std::any_of(forms.begin(), forms.end(), std::mem_fn(&Form::has_nodes)) ? kGuessing : 1;
  const auto limit = [&] { return is_sparse ? allowance * limits_.sparse() : limits_.on_bases; };
  if (cost.operations > limit()) return false;
  Vector parameters = space_.kernel().parameters();
  for (const Form& form : forms) parameters = form.has_nodes() ? form.nodes.metric : parameters;
  sums_ = nullptr;
  layout_ = nullptr;
  layout_ =
      std::make_shared<TermLayout>(space_.kernel().with_parameters(parameters), std::move(forms),
                                   whole_.rows, model_.method.most_cells, grouping);
  const double sparse = layout_->pattern().sparse().operations();
  if (is_first && !is_sparse && !limits_.has_exact_rival) {
    limits_.on_bases += 2 * sparse;
    limits_.on_nodes += 2 * sparse;
  }
  operations_ = cost.operations + sparse;
  row_operations_ = cost.row_operations * static_cast<double>(whole_.count());
  return operations_ <= limit();
}

}  // namespace woodbury
