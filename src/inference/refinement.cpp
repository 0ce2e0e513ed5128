#include "inference/refinement.h"

namespace woodbury {
namespace {

// A refinement at most multiplies a term's cells by this. It aims below the allowed loss, so that
// the next parameters seldom ask for another.
constexpr double kMostRefining = 4;
constexpr double kAimedLoss = 0.5;
constexpr double kFinerStep = 1.15;

// The slots of the term's parameters that have a role.
std::vector<Index> slots_of(const Space& space, const Term& term, Role role) {
  std::vector<Index> slots;
  for (const Index position : space.free_with(role)) {
    const auto is_own = [&](const Leaf& leaf) {
      const auto measures = [&](const LeafInput& own) { return own.lengthscale == position; };
      return leaf.sd == position || leaf.shape == position ||
             std::count(leaf.mixing.begin(), leaf.mixing.end(), position) > 0 ||
             std::any_of(leaf.inputs.begin(), leaf.inputs.end(), measures);
    };
    if (std::any_of(term.kernel().leaves().begin(), term.kernel().leaves().end(), is_own))
      slots.push_back(space.kernel().slot(position));
  }
  return slots;
}

// Calls visit(slot, axis, log step) for each of the term's length scales that is along a spline.
void for_each_distance(const Term& term, const Vector& at,
                       const std::function<void(Index, Index, double)>& visit) {
  const Kernel kernel = term.kernel().with_free_logs(at);
  for (const Leaf& leaf : kernel.leaves()) {
    for (const LeafInput& input : leaf.inputs) {
      const Index slot = kernel.slot(input.lengthscale);
      if (slot == kNoParameter) continue;
      const Axis& axis = term.axes()[input.column];
      // A cycle's length scale is an angle.
      const double unit =
          leaf.kind == LeafKind::kPeriodic ? kernel.parameter(input.period) / kTwoPi : 1;
      if (!axis.is_exact()) visit(slot, input.column, std::log(axis.step() / unit));
    }
  }
}

Vector cells_of_axes(const std::vector<Axis>& axes) {
  Vector cells(length(axes));
  for (Index k = 0; k < cells.size(); ++k) cells[k] = static_cast<double>(axes[k].cells());
  return cells;
}

// Adds cells to the axis that loses most, until all lose little.
Vector needed_cells(const Space& space, const TermLayout& layout, Index term, const Vector& at,
                    const LossAt& loss_at) {
  const std::vector<Axis>& axes = layout.terms()[term].axes();
  Vector cells = cells_of_axes(axes), shares = loss_at(term, at).shares(cells);
  if (!(shares.sum() > 1)) return cells;
  // A length scale below a cell's width says only that the term is finer than that.
  for_each_distance(layout.terms()[term], at, [&](Index slot, Index axis, double step) {
    if (at[slot] < step) cells[axis] = 2 * static_cast<double>(axes[axis].cells());
  });
  const InterpolationLoss loss = loss_at(term, above_steps(space, layout, at));
  do {
    Index worst = 0;
    shares.maxCoeff(&worst);
    cells[worst] = std::ceil(kFinerStep * cells[worst]);
    shares = loss.shares(cells);
  } while (shares.sum() > kAimedLoss && cells.cwiseMax(1).prod() < square(kMostGrownNodes));
  return cells;
}

// It turns exact once the input has no more values than that.
Axis finer(const Axis& axis, const Matrix& inputs, double cells) {
  return {inputs, axis.column(), axis.period(), false,
          axis.step() * static_cast<double>(axis.cells()) / cells};
}

}  // namespace

Refinement refine_forms(const Space& space, const TermLayout& layout, const Vector& at,
                        const Rows& missing, const LossAt& loss_at) {
  Refinement result{false, layout.forms(), layout.forms()};
  for (int k = 0; k < length(layout.terms()); ++k) {
    const Term& term = layout.terms()[k];
    if (term.spline_count() == 0) continue;
    const double step = std::pow(kMostRefining, 1 / static_cast<double>(term.spline_count()));
    const Vector most = (step * cells_of_axes(term.axes())).array().ceil();
    Vector cells = needed_cells(space, layout, k, at, loss_at);
    if (std::count(missing.begin(), missing.end(), k) > 0) cells = cells.cwiseMax(most);
    for (Index j = 0; j < cells.size(); ++j) {
      // Another term of the same form may have asked for more.
      Axis& needed = result.needed[term.product()][j];
      if (needed.is_exact() || cells[j] <= static_cast<double>(needed.cells())) continue;
      result.is_needed = true;
      needed = finer(term.axes()[j], layout.rows()->inputs, cells[j]);
      result.next[term.product()][j] =
          cells[j] > most[j] ? finer(term.axes()[j], layout.rows()->inputs, most[j]) : needed;
    }
  }
  return result;
}

Vector above_steps(const Space& space, const TermLayout& layout, Vector at) {
  for (const Term& term : layout.terms())
    for_each_distance(term, at, [&](Index slot, Index /*axis*/, double step) {
      at[slot] = std::max(at[slot], step);
    });
  return space.box().clamp(at);
}

Vector restarted(const Space& space, Vector at, const Term& term) {
  const Vector plain = space.start(kPlainRecipe);
  for (const Role role : {Role::kSd, Role::kShape, Role::kDistance}) {
    for (const Index slot : slots_of(space, term, role)) at[slot] = plain[slot];
  }
  for_each_distance(
      term, at, [&](Index slot, Index /*axis*/, double step) { at[slot] = step + std::log(2); });
  return space.box().clamp(at);
}

bool learns_shape(const Space& space, const Term& term) {
  return !slots_of(space, term, Role::kDistance).empty() ||
         !slots_of(space, term, Role::kShape).empty();
}

}  // namespace woodbury
