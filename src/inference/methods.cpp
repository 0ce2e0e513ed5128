#include "inference/methods.h"

#include "field/nearby.h"
#include "field/nodes.h"
#include "inference/trust.h"
#include "layered/blocks.h"
#include "layered/chain.h"
#include "layered/strands.h"
#include "solver/dense.h"
#include "solver/inducing.h"
#include "solver/kronecker.h"
#include "solver/predict_global.h"
#include "solver/predict_local.h"
#include "solver/predict_terms.h"
#include "solver/terms.h"
#include "solver/vecchia.h"

namespace woodbury {
namespace {

std::unique_ptr<KernelSolver> dense_solver(const Kernel& kernel, SharedRows rows,
                                           const Record& /*settings*/, const Record& known) {
  return std::make_unique<DenseSolver>(kernel, std::move(rows), known);
}

// Rows that have lost the structure, such as some added with gaps, are solved densely.
std::unique_ptr<KernelSolver> kronecker_solver(const Kernel& kernel, SharedRows rows,
                                               const Record& settings, const Record& /*known*/) {
  const std::optional<Index> leaf = response_leaf(kernel, rows->inputs);
  if (!leaf) return dense_solver(kernel, std::move(rows), settings, {});
  return std::make_unique<KroneckerSolver>(kernel, std::move(rows), *leaf);
}

std::unique_ptr<KernelSolver> inducing_solver(const Kernel& kernel, SharedRows rows,
                                              const Record& settings, const Record& known) {
  return std::make_unique<InducingSolver>(kernel, std::move(rows), settings["locations"].matrix(),
                                          known);
}

std::unique_ptr<KernelSolver> vecchia_solver(const Kernel& kernel, SharedRows rows,
                                             const Record& settings, const Record& /*known*/) {
  auto sets = std::make_shared<const Conditioning>(condition_in_order(
      kernel, kernel.features(rows->inputs), settings["neighbours"].count(), rows->count()));
  return std::make_unique<VecchiaSolver>(
      kernel, std::move(rows), std::move(sets),
      settings["nearest"].present() ? settings["nearest"].count() : 0);
}

std::unique_ptr<KernelSolver> terms_solver(const Kernel& kernel, SharedRows rows,
                                           const Record& settings, const Record& known) {
  const Record& most = settings["most_cells"];
  const Forms forms = covering(read_forms(kernel, settings["forms"]), rows->inputs);
  std::optional<TermSums> earlier;
  if (known["sums"].present()) earlier = TermSums::read(kernel, known["sums"], forms);
  return std::make_unique<TermSolver>(
      kernel,
      std::make_shared<const TermLayout>(kernel, forms, std::move(rows),
                                         most.present() ? most.number() : kInfinity),
      std::move(earlier));
}

Plan search_growing(const Search& search, const Record& settings, Sketch sketch) {
  const auto make = [&](const Kernel& kernel, SharedRows rows) {
    return method_of(settings).solver(kernel, std::move(rows), settings, {});
  };
  const Vector start = search.grown_start(make);
  const std::shared_ptr<Solver> solver = make(search.space().kernel(), search.sample().rows);
  return {search.finish(solver, search.sample(), start, kNaN, std::move(sketch)), settings, solver};
}

Plan search_dense(const Search& search, const Record& settings) {
  return search_growing(search, settings, search.dense_sketch());
}

std::unique_ptr<Predictor> global_predictor(const Kernel& kernel, const Record& posterior,
                                            TargetRequest request, const Record& /*settings*/) {
  return std::make_unique<GlobalPredictor>(kernel, posterior, std::move(request));
}

constexpr LayerKind kChain{chain_layer, chain_order, true};
constexpr LayerKind kBlocks{blocks_layer, common_group_columns, true};
InputColumns any_order(const Kernel& /*kernel*/) { return {}; }
constexpr LayerKind kNodes{nodes_layer, any_order, false};
constexpr LayerKind kNearby{nearby_layer, any_order, false};

// A point's neighbours cannot tell the function's average, which the layer's predictor allows for.
std::unique_ptr<Predictor> local_predictor(const Kernel& kernel, const Record& posterior,
                                           TargetRequest request, const Record& settings) {
  if (request.has_average() && kernel.products().size() == 1) {
    return layered_predictor(kNearby, kernel, as_nearby_posterior(posterior), std::move(request),
                             Record(settings).set("local", 1.0));
  }
  return std::make_unique<LocalPredictor>(
      kernel, posterior, std::move(request),
      NeighbourRule{settings["nearest"].count(), settings["searched"].vector(), false});
}

Plan search_neighbours(const Search& search, const Record& settings) {
  return search_vecchia(search, settings, search.local_start());
}

Plan search_points(const Search& search, const Record& settings) {
  return with_weak_inputs(search, search.local_start(), [&](const Vector& start) {
    return search_inducing(search, settings, start);
  });
}

template <const LayerKind& kind>
constexpr Method layered_method(const char* name) {
  return {name,
          [](const Kernel& kernel, SharedRows rows, const Record& settings,
             const Record& /*known*/) -> std::unique_ptr<KernelSolver> {
            return std::make_unique<LayeredSolver>(kernel, std::move(rows), kind, settings);
          },
          [](const Kernel& kernel, const Record& posterior, TargetRequest request,
             const Record& settings) {
            return layered_predictor(kind, kernel, posterior, std::move(request), settings);
          },
          [](const Search& search, const Record& settings) {
            return search_layered(search, settings, kind);
          }};
}

constexpr Method kMethods[] = {{"exact", dense_solver, global_predictor, search_dense},
                               {"kronecker", kronecker_solver, global_predictor, search_kronecker},
                               {"terms", terms_solver, terms_predictor, search_terms},
                               layered_method<kChain>("series"),
                               layered_method<kBlocks>("blocks"),
                               layered_method<kNodes>("nodes"),
                               layered_method<kNearby>("nearby"),
                               {"vecchia", vecchia_solver, local_predictor, search_neighbours},
                               {"inducing", inducing_solver, global_predictor, search_points}};

}  // namespace

const Method& method_of(const Record& settings) {
  for (const Method& method : kMethods) {
    if (settings["name"].text() == method.name) return method;
  }
  throw std::invalid_argument("a method must be one of those known");
}

Index method_count() { return static_cast<Index>(std::size(kMethods)); }

Plan search_exact(const Search& search, const Record& settings) {
  return search_growing(search, settings, {});
}

}  // namespace woodbury
