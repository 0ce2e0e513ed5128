#include "inference/methods.h"

#include "layered/blocks.h"
#include "layered/chain.h"
#include "layered/layered.h"
#include "layered/nearby.h"
#include "layered/panel.h"
#include "layered/strands.h"
#include "predict/global.h"
#include "predict/local.h"
#include "solver/dense.h"
#include "solver/inducing.h"
#include "solver/kronecker.h"
#include "solver/vecchia.h"
#include "sparse/predictor.h"
#include "sparse/solver.h"
#include "term/basis.h"

namespace woodbury {
namespace {

using SolverPointer = std::unique_ptr<KernelSolver>;
using PredictorPointer = std::unique_ptr<Predictor>;

SolverPointer dense_solver(const Kernel& kernel, SharedRows rows,
                           const MethodSettings& /*settings*/, const Record& known) {
  return std::make_unique<DenseSolver>(kernel, std::move(rows), known);
}

Cost dense_cost(const Kernel& kernel, double rows, const MethodSettings& /*settings*/) {
  constexpr double kForLeafCell = 250;
  const auto more_leaves = static_cast<double>(kernel.leaves().size() - 1);
  return {block_operations(rows) + kForLeafCell * square(rows) * more_leaves, 2.2 * square(rows)};
}

// Rows that have lost the structure, such as some added with gaps, are solved densely.
SolverPointer kronecker_solver(const Kernel& kernel, SharedRows rows,
                               const MethodSettings& settings, const Record& /*known*/) {
  const std::optional<Index> leaf = response_leaf(kernel, rows->inputs);
  if (!leaf) return dense_solver(kernel, std::move(rows), settings, {});
  return std::make_unique<KroneckerSolver>(kernel, std::move(rows), *leaf);
}

Cost kronecker_cost(const Kernel& /*kernel*/, double rows, const MethodSettings& settings) {
  const auto run = static_cast<double>(settings.responses);
  return {run * block_operations(rows / run), (run + 3.2) * square(rows / run)};
}

SolverPointer inducing_solver(const Kernel& kernel, SharedRows rows, const MethodSettings& settings,
                              const Record& known) {
  return std::make_unique<InducingSolver>(kernel, std::move(rows), settings.locations, known);
}

Cost inducing_cost(const Kernel& /*kernel*/, double rows, const MethodSettings& settings) {
  const double points = settings.locations.size() > 0
                            ? static_cast<double>(settings.locations.rows())
                            : std::min(static_cast<double>(settings.points), rows);
  return {4 * rows * square(points), points * (20 * points + 6000)};
}

SolverPointer vecchia_solver(const Kernel& kernel, SharedRows rows, const MethodSettings& settings,
                             const Record& /*known*/) {
  auto sets = std::make_shared<const Conditioning>(condition_in_order(
      kernel, kernel.features(rows->inputs), settings.neighbours, rows->count()));
  return std::make_unique<VecchiaSolver>(kernel, std::move(rows), std::move(sets),
                                         settings.nearest);
}

Cost vecchia_cost(const Kernel& kernel, double rows, const MethodSettings& settings) {
  const double each = std::min(static_cast<double>(settings.neighbours), rows);
  return {rows * square(each) * (300 + each),
          rows * (each + 8 * static_cast<double>(kernel.columns_needed()) + 10)};
}

SolverPointer terms_solver(const Kernel& kernel, SharedRows rows, const MethodSettings& settings,
                           const Record& known) {
  const Forms forms = settings.forms.empty() ? Forms(kernel.products().size())
                                             : covering(settings.forms, rows->inputs);
  std::optional<TermSums> earlier;
  if (known["sums"].present()) earlier = TermSums::read(kernel, known["sums"], forms);
  return std::make_unique<TermSolver>(
      kernel,
      std::make_shared<const TermLayout>(kernel, forms, std::move(rows), settings.most_cells),
      std::move(earlier));
}

// A layer's, and the rows' part of a sum of terms, whose layout answers for the rest.
Cost cost_by_row(const Kernel& kernel, double rows, const MethodSettings& settings) {
  return {rows * settings.row_operations,
          rows * (settings.row_cells + 4 * static_cast<double>(kernel.columns_needed()) + 12)};
}

PredictorPointer global_predictor(const Kernel& kernel, const Record& posterior,
                                  TargetRequest request, const MethodSettings& /*settings*/) {
  return std::make_unique<GlobalPredictor>(kernel, posterior, std::move(request));
}

PredictorPointer sparse_predictor(const Kernel& kernel, const Record& posterior,
                                  TargetRequest request, const MethodSettings& /*settings*/) {
  return terms_predictor(kernel, posterior, std::move(request));
}

InputColumns any_order(const Kernel& /*kernel*/) { return {}; }

constexpr LayerKind kChain{chain_layer, chain_order, true, true};
constexpr LayerKind kBlocks{blocks_layer, common_group_columns, true, true};
constexpr LayerKind kPanel{panel_layer, panel_order, true, false};
constexpr LayerKind kNearby{nearby_layer, any_order, false, false};

LayerSettings layer_of(const MethodSettings& settings) {
  LayerSettings layer = settings.layer;
  layer.neighbours = settings.neighbours;
  layer.nearest = settings.nearest;
  return layer;
}

// A point's neighbours cannot tell the function's average, which the layer's predictor allows for.
PredictorPointer local_predictor(const Kernel& kernel, const Record& posterior,
                                 TargetRequest request, const MethodSettings& settings) {
  const Vector all = Vector::Ones(length(kernel.products()));
  if (request.has_average() && all.size() == 1) {
    return layered_predictor(kNearby, kernel, as_nearby_posterior(posterior), std::move(request),
                             {all, {}, settings.neighbours, settings.nearest});
  }
  return std::make_unique<LocalPredictor>(
      kernel, posterior, std::move(request),
      NeighbourRule{settings.nearest, settings.searched.size() > 0 ? settings.searched : all,
                    false});
}

template <const LayerKind& kind>
constexpr Method layered_method(const char* name) {
  return {
      name,
      [](const Kernel& kernel, SharedRows rows, const MethodSettings& settings,
         const Record& /*known*/) -> SolverPointer {
        return std::make_unique<LayeredSolver>(kernel, std::move(rows), kind, layer_of(settings));
      },
      [](const Kernel& kernel, const Record& posterior, TargetRequest request,
         const MethodSettings& settings) {
        return layered_predictor(kind, kernel, posterior, std::move(request), layer_of(settings));
      },
      cost_by_row};
}

constexpr Method kMethods[] = {{"terms", terms_solver, sparse_predictor, cost_by_row},
                               {"exact", dense_solver, global_predictor, dense_cost},
                               {"kronecker", kronecker_solver, global_predictor, kronecker_cost},
                               layered_method<kChain>("series"),
                               layered_method<kBlocks>("blocks"),
                               layered_method<kPanel>("panel"),
                               layered_method<kNearby>("nearby"),
                               {"vecchia", vecchia_solver, local_predictor, vecchia_cost},
                               {"inducing", inducing_solver, global_predictor, inducing_cost}};

}  // namespace

MethodSettings::MethodSettings(const Record& stored)
    : name(stored["name"].text()),
      most_cells(stored["most_cells"].number_or(kInfinity)),
      forms(read_forms(stored["forms"])),
      layer{stored["local"].vector(),
            {stored["slack"].number_or(0), stored["knots"].count_or(0)},
            0,
            0,
            stored["metric"].vector()},
      row_cells(stored["cells"].number_or(0)),
      neighbours(stored["neighbours"].count_or(0)),
      nearest(stored["nearest"].count_or(0)),
      searched(stored["searched"].vector()),
      points(stored["points"].count_or(0)),
      locations(stored["locations"].matrix()),
      learn(stored["learn"].flag()),
      learning_rows(stored["learning_rows"].positions()),
      responses(stored["responses"].count_or(1)) {}

Record MethodSettings::record(const Kernel& kernel) const {
  Record own = Record::list({{"name", name.c_str()}});
  const auto add = [&](const char* field, Index count) { own.set(field, static_cast<int>(count)); };
  if (!forms.empty()) {
    Index nodes = 0;
    bool has_splines = false, has_groups = false;
    for (const auto& term : make_terms(kernel, forms)) {
      const BasisTerm* basis = as_basis(*term);
      has_groups |= term->has_levels() && !forms[term->product()].is_sparse();
      if (basis == nullptr) continue;
      nodes += basis->axes().empty() ? 0 : basis->size();
      has_splines |= basis->spline_count() > 0;
    }
    own.set("forms", forms_record(forms))
        .set("has_splines", has_splines)
        .set("has_groups", has_groups);
    add("nodes", nodes);
  }
  if (layer.local.size() > 0) {
    own.set("local", layer.local).set("slack", layer.knots.slack).set("cells", row_cells);
    add("knots", layer.knots.most);
  }
  if (layer.metric.size() > 0) own.set("metric", layer.metric);
  if (neighbours > 0) add("neighbours", neighbours);
  if (neighbours > 0 && nearest > 0) add("nearest", nearest);
  if (locations.size() > 0) own.set("locations", locations).set("learn", learn);
  if (locations.size() > 0) add("points", locations.rows());
  if (responses > 1) add("responses", responses);
  if (!std::isnan(uncertainty)) own.set("doubt", uncertainty);
  if (!std::isnan(left)) own.set("left", left);
  if (!missed.empty()) own.set("missed", Record::of_positions(missed));
  return own;
}

const Method& method_of(const MethodSettings& settings) {
  for (const Method& method : kMethods) {
    if (settings.name == method.name) return method;
  }
  throw std::invalid_argument("a method must be one of those known");
}

Index method_count() { return static_cast<Index>(std::size(kMethods)); }

void require_memory(const Kernel& kernel, Index rows, const MethodSettings& settings) {
  const double cells = cost_of(kernel, rows, settings).cells;
  if (cells <= settings.most_cells) return;
  throw Refusal("memory", Record::list({{"method", settings.name.c_str()},
                                        {"cells", cells},
                                        {"count", static_cast<double>(rows)}}));
}

}  // namespace woodbury
