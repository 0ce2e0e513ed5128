#include "inference/first_forms.h"

#include "kernel/groups.h"
#include "term/graph.h"
#include "term/node_choice.h"

namespace woodbury {
namespace {

// The first cells along each of a term's one, two or three numbers.
constexpr double kFirstCells[] = {kFirstCurveCells, 7, 3};
// They span no more than this many SDs, so that outliers do not leave the bulk in one cell.
constexpr double kSdsInFirstCells = 6;
constexpr double kFirstCellsInCycle = 8;

// An input that needs an axis, with the longest step that could show its cycle.
struct Need {
  Index column;
  double period, step;
};

Need need_of(const LeafInput& input, const Space& space, const std::vector<Vector>& starts,
             const std::vector<Index>& varying) {
  if (input.period == kNoParameter) return {input.column, 0, kInfinity};
  const Kernel& kernel = space.kernel();
  if (kernel.slot(input.period) == kNoParameter &&
      std::count(varying.begin(), varying.end(), input.period) == 0) {
    return {input.column, kernel.parameter(input.period), kInfinity};
  }
  double shortest = kInfinity;
  for (const Vector& start : starts)
    shortest = std::min(shortest, space.kernel_at(start).parameter(input.period));
  return {input.column, 0, shortest / kFirstCellsInCycle};
}

// Groups need none, nor does the first linear leaf.
std::vector<Need> needs_of(const Kernel& kernel, const Product& product, bool is_dense,
                           const std::function<Need(const LeafInput&)>& need_for) {
  std::vector<Need> needs;
  bool has_features = false;
  for (const Index number : product.leaves) {
    const Leaf& leaf = kernel.leaves()[number];
    const bool has_levels = std::any_of(leaf.inputs.begin(), leaf.inputs.end(),
                                        [](const LeafInput& input) { return input.is_level; });
    if (!(is_dense && has_levels) && (leaf.is_group() || (leaf.kind == LeafKind::kLinear &&
                                                          !std::exchange(has_features, true)))) {
      continue;
    }
    for (const LeafInput& input : leaf.inputs) {
      const Need need = need_for(input);
      const auto same = std::find_if(needs.begin(), needs.end(), [&](const Need& other) {
        return other.column == need.column && other.period == need.period;
      });
      if (same == needs.end()) {
        needs.push_back(need);
      } else {
        same->step = std::min(same->step, need.step);
      }
    }
  }
  return needs;
}

}  // namespace

Forms first_forms(const Space& space, const Matrix& inputs, const std::vector<Vector>& starts,
                  const std::vector<Index>& varying, bool is_dense) {
  const Kernel& kernel = space.kernel();
  const auto is_step = [&](Index leaf) { return kernel.leaves()[leaf].gate != 0; };
  constexpr auto kMostSplines = static_cast<Index>(std::size(kFirstCells));
  Forms forms;
  for (const Product& product : kernel.products()) {
    Form& form = forms.emplace_back();
    if (!is_dense && has_graph_form(kernel, product)) continue;
    const std::vector<Need> needs =
        needs_of(kernel, product, is_dense,
                 [&](const LeafInput& input) { return need_of(input, space, starts, varying); });
    const Index numbers = std::count_if(needs.begin(), needs.end(), [&](const Need& need) {
      return !kernel.holds_levels(need.column) && space.scales().columns[need.column].range > 0;
    });
    const double cells = kFirstCells[std::clamp<Index>(numbers, 1, kMostSplines) - 1];
    Index splines = 0;
    double nodes = 1;
    bool has_basis = std::none_of(product.leaves.begin(), product.leaves.end(), is_step);
    for (const Need& need : needs) {
      if (!has_basis) break;
      const ColumnScale& scale = space.scales().columns[need.column];
      const double span =
          need.period > 0 ? need.period : std::min(scale.range, kSdsInFirstCells * scale.sd);
      const Axis& axis =
          form.axes.emplace_back(inputs, need.column, need.period, kernel.holds_levels(need.column),
                                 std::min(span / cells, need.step));
      splines += axis.is_exact() ? 0 : 1;
      nodes *= static_cast<double>(axis.size());
      has_basis = splines <= kMostSplines && nodes <= kMostGrownNodes;
    }
    if (!has_basis)
      form = {{}, unchosen_nodes(only_product(kernel, length(forms) - 1), inputs.rows())};
  }
  return forms;
}

}  // namespace woodbury
