// The search for a kernel that few points cannot summarise. Products that need few knots go on top
// of the rest, which are the field. That is approximated at the noisy rows if it is one product and
// a row's neighbours tell nearly all that the rows do, and otherwise at nodes.
#include "field/nodes.h"
#include "inference/structure.h"
#include "inference/trust.h"
#include "solver/inducing_basis.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A product goes on top if so many knots leave, over all the rows, this much of one row's noise.
// They may take twice as many later, at other parameters.
constexpr Index kMostTopKnots = 250;
constexpr double kMostTopCells = 1e8;
constexpr double kTopSlack = 1;
constexpr double kFieldSlack = 0.02;
constexpr Index kTopCandidates = 2000;

// A pass on this many nodes takes a second or two.
constexpr Index kMostNodesInAll = 30000;
// There are at least so many nodes for each degree of freedom.
constexpr double kNodesForFreedom = 2;

// The signal to noise that a node must gain, and each point's neighbours: for a rough maximum, for
// the final one, and their change with each refinement.
struct Resolution {
  double gain;
  int neighbours;
};
constexpr Resolution kRoughNodes{1, 10};
constexpr Resolution kUsualNodes{0.2, 15};
constexpr Resolution kFinerNodes{0.3, 7};
constexpr int kMostNodeNeighbours = 36;
// A finite number of effects are all kept, however little is known of each.
constexpr double kGainOfEffects = 1e-3;

// A prediction from this many rows takes a millisecond.
constexpr Index kMostNearest = 400;

Index numbers_in(const Kernel& kernel, const Product& product) {
  InputColumns columns;
  for (const Index leaf : product.leaves) {
    for (const LeafInput& input : kernel.leaves()[leaf].inputs) {
      if (!input.is_level) columns.push_back(input.column);
    }
  }
  std::sort(columns.begin(), columns.end());
  return std::unique(columns.begin(), columns.end()) - columns.begin();
}

class FieldSearch {
 public:
  FieldSearch(const Search& search, const Record& vecchia, const Vector& start)
      : search_(search),
        vecchia_(vecchia),
        start_(start),
        inputs_(search.sample().rows->inputs),
        top_knots_(
            std::min(kMostTopKnots,
                     static_cast<Index>(kMostTopCells / static_cast<double>(inputs_.rows())))),
        local_(choose_local()) {}

  Plan run(double variance_of_whole) const {
    const bool has_top = local_.minCoeff() == 0;
    const Index nearest = vecchia_["nearest"].count();
    const bool has_room = may_afford_nodes(
        has_top ? neighbour_variance(search_, field_at(start_), search_.noise_at(start_), nearest)
                : variance_of_whole);
    // The likelihood has fewer neighbours than a prediction, and large noise defeats those first.
    const bool is_noisy = has_room && gap_at(start_, vecchia_["neighbours"].count()) > kTrustedGap;
    if (is_noisy) {
      if (std::optional<Plan> plan = at_nodes(std::nullopt)) return std::move(*plan);
    }
    Plan plan = has_top ? at_rows() : search_vecchia(search_, vecchia_, start_);
    if (has_room && !is_noisy && local_.sum() > 1 && plan.found.maximum.found()) {
      if (std::optional<Plan> apart = at_nodes(plan.found)) return std::move(*apart);
    }
    if (!plan.found.maximum.found()) return plan;
    double gap = gap_at(plan.found.maximum.at, nearest);
    if (gap > kTrustedGap && 3 * nearest <= kMostNearest) {
      plan.settings.set("nearest", static_cast<int>(3 * nearest));
      gap = gap_at(plan.found.maximum.at, 3 * nearest);
    }
    plan.settings.set("doubt", gap);
    return plan;
  }

 private:
  Kernel field_at(const Vector& at) const {
    return search_.space().kernel_at(at).reweighted(local_);
  }
  double gap_at(const Vector& at, Index nearest) const {
    return neighbour_gap(search_, field_at(at), search_.noise_at(at), nearest);
  }

  // The product that knots suit least always stays.
  Vector choose_local() const {
    const Kernel kernel = search_.space().kernel_at(start_);
    Vector left = Vector::Constant(length(kernel.products()), kInfinity);
    if (left.size() == 1 || top_knots_ == 0) return Vector::Ones(left.size());
    const double allowed = kTopSlack / search_.noise_at(start_).cwiseInverse().sum();
    const Matrix candidates = take_rows(inputs_, search_.sample().representative(kTopCandidates));
    for (Index k = 0; k < left.size(); ++k) {
      const Kernel own = only_product(kernel, k);
      if (guess_rank(own, inputs_).rank < kInfinity)
        left[k] = choose_greedily(own, candidates, top_knots_, allowed).left.back();
    }
    return (left.array() >= std::min(allowed, left.maxCoeff())).cast<double>();
  }

  // By the `variance` that neighbours leave.
  bool may_afford_nodes(double variance) const {
    const Kernel field = field_at(start_);
    const auto has_few_inputs = [&](const Product& own) {
      return numbers_in(field, own) <= kMostFieldInputs;
    };
    const double freedom = static_cast<double>(inputs_.rows()) * variance /
                           (variance + median(search_.noise_at(start_)));
    return inputs_.rows() <= kMostRowsForNodes && kNodesForFreedom * freedom <= kMostNodesInAll &&
           std::all_of(field.products().begin(), field.products().end(), has_few_inputs);
  }

  Record layer_settings(const char* name, const Vector& at, Record neighbours) const {
    return Record::list({{"name", name},
                         {"local", local_},
                         {"slack", kFieldSlack},
                         {"knots", static_cast<int>(2 * top_knots_)},
                         {"metric", search_.space().kernel_at(at).parameters()},
                         {"neighbours", std::move(neighbours)}});
  }

  std::shared_ptr<Solver> solver(const Record& settings) const {
    return method_of(settings).solver(search_.space().kernel(), search_.sample().rows, settings,
                                      {});
  }

  Vector rough_maximum(const Record& settings) const {
    return search_.climb(solver(settings), search_.sample(), start_, kRoughEffort).at;
  }

  Plan finish(const Record& settings, const Vector& start) const {
    const std::shared_ptr<Solver> own = solver(settings);
    return {search_.finish(own, search_.sample(), start), settings, own};
  }

  Plan at_rows() const {
    const Vector rough = rough_maximum(layer_settings("nearby", start_, kRoughNodes.neighbours));
    Record settings = layer_settings("nearby", rough, vecchia_["neighbours"]);
    return finish(settings.set("nearest", vecchia_["nearest"]), rough);
  }

  std::vector<NodeRanking> rank_at(const Vector& at) const {
    const Kernel field = field_at(at);
    const Vector noise = search_.noise_at(at);
    std::vector<NodeRanking> rankings;
    for (Index k = 0; k < length(field.products()); ++k) {
      const Kernel own = only_product(field, k);
      rankings.push_back(rank_nodes(own, inputs_, noise, kRoughNodes.neighbours));
      if (!guess_rank(own, inputs_).is_open) rankings.back().gains /= kGainOfEffects;
    }
    return rankings;
  }

  std::optional<Record> node_settings(const std::vector<NodeRanking>& rankings, const Vector& at,
                                      const Resolution& resolution, Index most) const {
    std::vector<Record::Field> nodes;
    for (const NodeRanking& ranking : rankings) {
      const Rows rows = ranking.above(resolution.gain);
      if ((most -= length(rows)) < 0) return std::nullopt;
      nodes.emplace_back("", take_rows(inputs_, rows));
    }
    return layer_settings("nodes", at, resolution.neighbours)
        .set("nodes", Record::list(std::move(nodes)))
        .set("gain", resolution.gain);
  }

  // Searches there, unless the parameters have been `found`. Once nodes are chosen, they may
  // outgrow their limit by this much.
  std::optional<Plan> at_nodes(const std::optional<SmoothedMaximum>& found) const {
    constexpr Index kOutgrown = 2 * kMostNodesInAll;
    const bool searches = !found && !search_.settled();
    Vector rough = found ? found->maximum.at : start_;
    std::vector<NodeRanking> rankings = rank_at(rough);
    if (!node_settings(rankings, rough, kUsualNodes, kMostNodesInAll)) return std::nullopt;
    if (const auto coarse = node_settings(rankings, rough, kRoughNodes, kOutgrown);
        coarse && searches) {
      rough = rough_maximum(*coarse);
      rankings = rank_at(rough);
    }
    const std::optional<Record> settings = node_settings(rankings, rough, kUsualNodes, kOutgrown);
    if (!settings) return std::nullopt;
    Plan plan = found ? Plan{*found, *settings, solver(*settings)} : finish(*settings, rough);
    if (!plan.found.maximum.found()) return std::nullopt;
    const Vector at = plan.found.maximum.at;
    if (searches) rankings = rank_at(at);
    return refined(search_, std::move(plan), [&](const Record& coarse) -> std::optional<Record> {
      const Resolution finer{
          kFinerNodes.gain * coarse["gain"].number(),
          kFinerNodes.neighbours + static_cast<int>(coarse["neighbours"].count())};
      if (finer.neighbours > kMostNodeNeighbours) return std::nullopt;
      return node_settings(rankings, at, finer, kOutgrown);
    });
  }

  const Search& search_;
  const Record& vecchia_;
  const Vector& start_;
  const Matrix& inputs_;
  Index top_knots_;
  // 1 for each product in the field.
  Vector local_;
};

}  // namespace

Plan search_field(const Search& search, const Record& vecchia, const Vector& start,
                  double variance) {
  return FieldSearch(search, vecchia, start).run(variance);
}

}  // namespace woodbury
