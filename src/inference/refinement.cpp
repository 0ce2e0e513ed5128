#include "inference/refinement.h"

namespace woodbury {
namespace {

// A refinement at most multiplies a term's cells by this. It aims below the allowed loss, so that
// the next parameters seldom ask for another.
constexpr double kMostRefining = 4;
constexpr double kAimedLoss = 0.5;
constexpr double kFinerStep = 1.15;

bool is_parameter_of(const Kernel& kernel, const Product& product, Index position) {
  return std::any_of(product.leaves.begin(), product.leaves.end(),
                     [&](Index leaf) { return kernel.leaves()[leaf].has_parameter(position); });
}

// Calls visit(slot, axis, log step) for each of the term's length scales that is along a spline.
void for_each_distance(const BasisTerm& term, const Vector& at,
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

// Adds cells to the axis that loses most, until all lose little.
Vector needed_cells(const Space& space, const TermLayout& layout, Index term, const Vector& at,
                    const LossAt& loss_at) {
  const std::vector<Axis>& axes = as_basis(layout.term(term))->axes();
  Vector cells = cells_of_axes(axes), shares = loss_at(term, at).shares(cells);
  if (!(shares.sum() > 1)) return cells;
  // A length scale below a cell's width says only that the term is finer than that.
  for_each_distance(*as_basis(layout.term(term)), at, [&](Index slot, Index axis, double step) {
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
    const BasisTerm* basis = as_basis(layout.term(k));
    if (basis == nullptr || basis->spline_count() == 0) continue;
    const BasisTerm& term = *basis;
    const double step = std::pow(kMostRefining, 1 / static_cast<double>(term.spline_count()));
    const Vector most = (step * cells_of_axes(term.axes())).array().ceil();
    Vector cells = needed_cells(space, layout, k, at, loss_at);
    if (std::count(missing.begin(), missing.end(), k) > 0) cells = cells.cwiseMax(most);
    for (Index j = 0; j < cells.size(); ++j) {
      // Another term of the same form may have asked for more.
      Axis& needed = result.needed[term.product()].axes[j];
      if (needed.is_exact() || cells[j] <= static_cast<double>(needed.cells())) continue;
      result.is_needed = true;
      needed = finer(term.axes()[j], layout.rows()->inputs, cells[j]);
      result.next[term.product()].axes[j] =
          cells[j] > most[j] ? finer(term.axes()[j], layout.rows()->inputs, most[j]) : needed;
    }
  }
  return result;
}

Vector above_steps(const Space& space, const TermLayout& layout, Vector at) {
  for (const auto& term : layout.terms()) {
    if (as_basis(*term) == nullptr) continue;
    for_each_distance(*as_basis(*term), at, [&](Index slot, Index /*axis*/, double step) {
      at[slot] = std::max(at[slot], step);
    });
  }
  return space.box().clamp(at);
}

Vector restarted(const Space& space, Vector at, const BasisTerm& term) {
  const Vector plain = space.start(kPlainRecipe);
  for (const Role role : {Role::kSd, Role::kShape, Role::kDistance}) {
    for (const Index slot : slots_of(space, term, role)) at[slot] = plain[slot];
  }
  for_each_distance(
      term, at, [&](Index slot, Index /*axis*/, double step) { at[slot] = step + std::log(2); });
  return space.box().clamp(at);
}

std::vector<Index> slots_of(const Kernel& kernel, const Product& product) {
  std::vector<Index> slots;
  for (Index position = 0; position < kernel.parameters().size(); ++position) {
    const Index slot = kernel.slot(position);
    if (slot != kNoParameter && is_parameter_of(kernel, product, position)) slots.push_back(slot);
  }
  return slots;
}

std::vector<Index> slots_of(const Space& space, const Term& term, Role role) {
  std::vector<Index> slots;
  for (const Index position : space.free_with(role)) {
    if (is_parameter_of(term.kernel(), term.kernel().products()[0], position))
      slots.push_back(space.kernel().slot(position));
  }
  return slots;
}

bool learns_shape(const Space& space, const Term& term) {
  return !slots_of(space, term, Role::kDistance).empty() ||
         !slots_of(space, term, Role::kShape).empty();
}

}  // namespace woodbury
