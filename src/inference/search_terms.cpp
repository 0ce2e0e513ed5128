// The search for a sum of terms. Each term starts on a coarse form, and those that fail a test in
// resolution.h are refined until all pass, or until a pass would cost more than is allowed. Climbs
// see only the rows' sums, and sites that are iterated are swept between them.
#include "inference/first_forms.h"
#include "inference/methods.h"
#include "inference/refinement.h"
#include "inference/resolution.h"
#include "inference/starts.h"
#include "solver/terms.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// In standard errors. Detail that shows at the first is worth some three log units, and one look at
// a finer form. At the second it is worth ten, and is never left.
constexpr double kLikelyDetail = 2.5;
constexpr double kPlainDetail = 4.5;
// Rival starts are tried for as long as a pass from each costs this much in all.
constexpr double kOperationsForStarts = 2e9;

// One outcome, from which the likelihood gives the noise's level.
Sample token_for(const Sample& whole) {
  Sample token{whole.rows, {Vector::Zero(1), {}, {}, Matrix(1, 0)}, {}};
  token.outcomes.known = {Matrix::Zero(1, 1), Vector::Ones(1)};
  return token;
}

class TermSearch {
 public:
  TermSearch(const Search& search, const Record& settings, const TermLimits& limits)
      : search_(search),
        space_(search.space()),
        whole_(search.sample()),
        settings_(settings),
        limits_(limits),
        most_cells_(settings["most_cells"].present() ? settings["most_cells"].number() : kInfinity),
        is_iterated_(!space_.likelihood().has_exact_sites()),
        has_fixed_sums_(!is_iterated_ && whole_.outcomes.basis.size() == 0),
        token_(std::make_shared<const Sample>(token_for(whole_))) {}

  // Effects on groups need no basis, and have one maximum. The search goes on until an SD that
  // should be zero plainly is.
  Plan effects() {
    constexpr double kTolerance = 1e-7;
    constexpr double kToleranceForRow = 1e-10;
    layout_ = std::make_shared<const TermLayout>(space_.kernel(), read_forms(space_.kernel(), {}),
                                                 whole_.rows, most_cells_);
    const Vector start = space_.start(kEvenRecipe);
    if (has_fixed_sums_ && !search_.settled()) sum_sites_at(start);
    return finish(start, kTolerance + kToleranceForRow * static_cast<double>(whole_.count()));
  }

  std::optional<Plan> refined() {
    starts_ = search_.settled() ? std::vector{space_.start(kPlainRecipe)}
                                : all_starts(space_, whole_, kFirstCurveCells);
    const Vector first = starts_[0];
    // Rows are weighed by their precision, so there must be some noise.
    if (space_.likelihood().needed_jitter(space_.likelihood_part(first), variance_at(first)) > 0)
      return std::nullopt;
    std::optional<Forms> forms =
        first_forms(space_, inputs(), starts_, settings_["varying"].positions(), limits_.is_sample);
    if (!forms || !lay_out(std::move(*forms))) return std::nullopt;
    start_from_some_levels();
    starts_.resize(std::clamp<Index>(static_cast<Index>(kOperationsForStarts / operations_), 1,
                                     length(starts_)));
    sweep_sites();
    for (bool has_own_sites = !is_iterated_;;) {
      if (!sums_) sum_sites_at(starts_[0]);
      climb(is_iterated_ && has_own_sites);
      Verdict verdict = refine(starts_[0], {});
      if (verdict == Verdict::kResolved && !std::exchange(has_own_sites, true)) {
        sweep_sites();
      } else if (verdict == Verdict::kResolved) {
        Plan plan = finish(starts_[0], final_tolerance(whole_.count()));
        const Maximum& found = plan.found.maximum;
        if (!found.found()) return std::nullopt;
        if (!has_fixed_sums_) sum_sites_at(found.at);
        const Vector at = found.at.head(space_.box().size());
        const Vector details = missed_details(at);
        verdict = refine(at, worth_refining(details));
        // The other approximations are no better at detail that may not be there.
        const bool is_only_doubt = !limits_.has_exact_rival && details.maxCoeff() > kLikelyDetail &&
                                   details.maxCoeff() < kPlainDetail;
        if (verdict == Verdict::kResolved || (verdict == Verdict::kTooDear && is_only_doubt))
          return plan;
      }
      if (verdict == Verdict::kTooDear) return std::nullopt;
    }
  }

  // The `sums` were weighted by the noise of a fit to a sample, which also gives the start.
  Plan from_sums() {
    const Kernel& kernel = space_.kernel();
    const Record& stored = settings_["sums"];
    const Forms forms = covering(read_forms(kernel, stored["forms"]), whole_.rows->inputs);
    const double noise = settings_["noise_sd"].number();
    layout_ = std::make_shared<const TermLayout>(kernel, forms, whole_.rows, most_cells_);
    sums_ = std::make_shared<const TermSums>(
        TermSums::read(kernel, stored, forms).scaled(1 / square(noise)));
    Vector start = Vector::Constant(space_.box().size(), std::log(noise));
    start.head(kernel.free_count()) = kernel.free_logs(settings_["values"].vector());
    Plan plan = finish(start, final_tolerance(static_cast<Index>(sums_->count)));
    plan.solver = on_sums();
    return plan;
  }

 private:
  enum class Verdict { kResolved, kRefined, kTooDear };

  const Matrix& inputs() const { return whole_.rows->inputs; }
  double variance_at(const Vector& at) const {
    return space_.kernel_at(at).product_variances().sum();
  }
  std::unique_ptr<TermSolver> on_sums() const {
    return std::make_unique<TermSolver>(space_.kernel(), layout_, sums_);
  }
  std::shared_ptr<TermSolver> on_rows() const {
    auto solver = std::make_shared<TermSolver>(space_.kernel(), layout_);
    if (whole_.outcomes.pools.empty()) solver->know(sums_);
    return solver;
  }

  // Of a pass that reads the rows, but for its sparse factor.
  double operations_for(const Forms& forms) const {
    const TermCost cost = term_cost(make_terms(space_.kernel(), forms), *grouping_);
    return cost.operations + cost.row_operations * static_cast<double>(whole_.count());
  }

  // False if that would cost too much. Any other method would have the groups' factor to pay for
  // too, so the first layout's counts only against an exact one.
  bool lay_out(Forms forms) {
    const bool is_first = grouping_ == nullptr;
    if (is_first) {
      grouping_ = std::make_shared<const Grouping>(make_terms(space_.kernel(), forms), inputs());
    }
    const double operations = operations_for(forms);
    if (operations > limits_.operations) return false;
    sums_ = nullptr;
    layout_ = nullptr;
    layout_ = std::make_shared<const TermLayout>(space_.kernel(), std::move(forms), whole_.rows,
                                                 most_cells_, grouping_);
    const double sparse = layout_->pattern().sparse().operations();
    if (is_first && !limits_.has_exact_rival) limits_.operations += 2 * sparse;
    operations_ = term_cost(layout_->terms(), *grouping_).operations + sparse;
    return operations + sparse <= limits_.operations;
  }

  // Where passes are dear because a term has many levels, some of those give the start.
  void start_from_some_levels() {
    constexpr double kPilotOperations = 5e7;
    constexpr double kLeastLevels = 100;
    constexpr Index kLeastSaving = 4;
    const auto is_smaller = [&](const auto& left, const auto& right) {
      return layout_->weight_count(left.term) < layout_->weight_count(right.term);
    };
    const auto& factors = grouping_->factors;
    const auto largest = std::max_element(factors.begin(), factors.end(), is_smaller);
    if (largest == factors.end() || search_.settled()) return;
    const auto every =
        static_cast<Index>(std::min(operations_ / kPilotOperations,
                                    static_cast<double>(largest->levels.rows()) / kLeastLevels));
    if (every < kLeastSaving) return;
    Rows picked;
    for (int row = 0; row < whole_.count(); ++row) {
      if (largest->of_combinations[grouping_->combinations[row]] % every == 0)
        picked.push_back(row);
    }
    const Sample few = whole_.subset(picked);
    few.candidates = whole_.candidates;
    const std::optional<Plan> pilot =
        search_refined_terms({space_, few, false}, settings_, {operations_ / 2, true});
    if (!pilot) return;
    starts_ = {above_steps(space_, *layout_, pilot->found.maximum.at.head(space_.box().size()))};
  }

  void sum_sites_at(const Vector& at) {
    sums_ = nullptr;
    sums_ = std::make_shared<const TermSums>(
        sum_sites(*layout_,
                  space_.likelihood().first_sites(whole_.outcomes, space_.likelihood_part(at),
                                                  variance_at(at)),
                  whole_.outcomes.pools));
  }

  // At the first start. What that learns of the likelihood holds for all of them. While its noise
  // is too low, a climb on held sites would turn a term into the rest.
  void sweep_sites() {
    constexpr int kMostRounds = 8;
    // The gain from a change of a few percent in the noise.
    constexpr double kGainForRow = 1e-3;
    if (!is_iterated_) return;
    const double enough =
        kRoughEffort.tolerance + kGainForRow * static_cast<double>(whole_.outcomes.count());
    const std::shared_ptr<TermSolver> solver = on_rows();
    Matrix information;
    for (int round = 0; round < kMostRounds; ++round) {
      const double gain =
          search_.improve_sites(solver, whole_, starts_[0], kRoughEffort.tolerance, information);
      if (std::isnan(gain)) throw Refusal("unfactorised");
      if (gain < enough) break;
    }
    const Vector own = space_.likelihood_part(starts_[0]);
    for (Vector& start : starts_) start.tail(own.size()) = own;
    sums_ = nullptr;
  }

  // Leaves the best maximum as the only start. A `close` climb spares sweeps in the last stage.
  void climb(bool is_close) {
    constexpr Effort kCloseEffort{0.01, 60};
    const SolverMaker make = [&](const Kernel& /*kernel*/, const SharedRows& /*rows*/) {
      return on_sums();
    };
    if (search_.settled()) return;
    starts_ = {is_close && starts_.size() == 1
                   ? search_.climb(on_sums(), *token_, starts_[0], kCloseEffort).at
                   : search_.climb_all(make, *token_, starts_, starts_.size() > 1)[0].at};
  }

  Plan finish(const Vector& start, double tolerance) const {
    const std::shared_ptr<TermSolver> solver = on_rows();
    const bool is_summed = has_fixed_sums_ && sums_;
    Plan plan{is_summed ? search_.finish(on_sums(), *token_, start, tolerance)
                        : search_.finish(solver, whole_, start, tolerance),
              describe_terms(space_.kernel(), layout_->forms()), solver};
    plan.settings.set("name", "terms").set("most_cells", settings_["most_cells"]);
    if (!is_summed) return plan;
    plan.summed = [&space = space_, layout = layout_, sums = sums_, token = token_] {
      return Evidence(std::make_shared<TermSolver>(space.kernel(), layout, sums),
                      space.likelihood(), token->outcomes);
    };
    return plan;
  }

  // For each term whose kernel could change to show some, and otherwise 0.
  Vector missed_details(const Vector& at) const {
    Vector details = Vector::Zero(length(layout_->terms()));
    Rows open;
    for (int k = 0; k < details.size(); ++k) {
      const Term& term = layout_->terms()[k];
      if (term.spline_count() > 0 && learns_shape(space_, term) && !search_.settled())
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

  Rows worth_refining(const Vector& details) {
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

  InterpolationLoss loss_at(Index term, const Vector& at) const {
    const double scale =
        space_.likelihood()
            .first_sites(token_->outcomes, space_.likelihood_part(at), variance_at(at))
            .scale;
    return {*layout_, term, *sums_, scale * limits_.share, space_.kernel_at(at).parameters()};
  }

  // Goes on to finer forms, with new starts, unless those in use will do at `at`.
  Verdict refine(const Vector& at, const Rows& missing) {
    const Refinement forms =
        refine_forms(space_, *layout_, at, missing,
                     [&](Index term, const Vector& point) { return loss_at(term, point); });
    if (!forms.is_needed) return Verdict::kResolved;
    // A coarse form takes signal for roughness, and so asks for more than a finer one will. It is
    // forgiven as large an excess as it has room to grow.
    if (operations_for(forms.needed) / limits_.operations >
        limits_.operations / operations_for(layout_->forms())) {
      return Verdict::kTooDear;
    }
    if (!lay_out(forms.next)) return Verdict::kTooDear;
    starts_ = {above_steps(space_, *layout_, at)};
    for (const Index term : missing)
      starts_.push_back(restarted(space_, starts_[0], layout_->terms()[term]));
    return Verdict::kRefined;
  }

  const Search& search_;
  const Space& space_;
  const Sample& whole_;
  const Record& settings_;
  TermLimits limits_;
  double most_cells_;
  bool is_iterated_, has_fixed_sums_;
  std::shared_ptr<const Sample> token_;
  std::shared_ptr<const Grouping> grouping_;
  SharedLayout layout_;
  SharedSums sums_;
  // Of a pass on the sums.
  double operations_ = 0;
  std::vector<Vector> starts_;
  // The terms that have been refined for detail.
  Rows looked_at_;
};

}  // namespace

Record describe_terms(const Kernel& kernel, const Forms& forms) {
  Index nodes = 0;
  bool has_splines = false, has_groups = false;
  for (const Term& term : make_terms(kernel, forms)) {
    nodes += term.axes().empty() ? 0 : term.size();
    has_splines |= term.spline_count() > 0;
    has_groups |= term.has_groups();
  }
  return Record::list({{"forms", forms_record(forms)},
                       {"nodes", static_cast<int>(nodes)},
                       {"has_splines", has_splines},
                       {"has_groups", has_groups}});
}

Plan search_terms(const Search& search, const Record& settings) {
  TermSearch own(search, settings, {});
  return settings["sums"].present() ? own.from_sums() : own.effects();
}

std::optional<Plan> search_refined_terms(const Search& search, const Record& settings,
                                         const TermLimits& limits) {
  std::optional<Plan> plan;
  try {
    plan = TermSearch(search, settings, limits).refined();
  } catch (const Refusal&) {
    // Another method may have the memory, or the digits.
    plan.reset();
  }
  if (plan) return plan;
  search.sample().outcomes.known = {};
  search.sample().outcomes.known_at = Vector();
  return std::nullopt;
}

}  // namespace woodbury
