// A kernel from the form that R compiles it to.
#include "kernel/kernel.h"

namespace woodbury {
namespace {

using Source = Profile::Source;

constexpr Profile kLookedUp[] = {{"matern", kUnboundedRank, 1, -1, Source::kMaternTable},
                                 {"custom", kUnboundedRank, 1, -1, Source::kGivenTable},
                                 {"known", 1, 1, -1, Source::kGivenMatrix}};

Leaf read_leaf(const Record& from) {
  const std::string& name = from["profile"].text();
  Leaf leaf;
  if (name == "linear" || name == "change") {
    leaf.kind = LeafKind::kLinear;
  } else if (name == "periodic") {
    leaf.kind = LeafKind::kPeriodic;
  } else {
    leaf.profile = profile_named(name.c_str());
  }
  leaf.sd = from["sd"].count() - 1;
  leaf.shape = from["shape"].count() - 1;
  leaf.mean_square = from["mean_square"].number();
  const std::vector<Index> columns = from["columns"].positions();
  const std::vector<Index> lengthscales = from["lengthscale"].positions();
  const std::vector<Index> periods = from["period"].positions();
  const Rows& is_level = from["is_level"].integers();
  const ConstVectorMap centres = from["centre"].vector();
  const ConstVectorMap divisors = from["divisor"].vector();
  const Rows& indicates = from["indicates"].integers();
  leaf.mixing = from["mixing"].positions();
  if (from["gate"].present()) leaf.gate = static_cast<int>(from["gate"].count());
  if (leaf.profile.source == Source::kGivenTable) leaf.table = ProfileTable(from["table"]);
  leaf.known = from["known"];
  if (from["precision"].present())
    leaf.precision = std::make_shared<const SparsePrecision>(from["precision"]);
  const Index count = length(columns);
  require(length(lengthscales) == count && length(periods) == count && length(is_level) == count &&
              centres.size() == count && divisors.size() == count &&
              (indicates.empty() || length(indicates) == count),
          "a kernel must describe each of its columns");
  for (Index k = 0; k < count; ++k) {
    leaf.inputs.push_back({columns[k], is_level[k] != 0, centres[k], divisors[k], lengthscales[k],
                           periods[k], indicates.empty() ? 0 : indicates[k]});
  }
  return leaf;
}

}  // namespace

Profile profile_named(const char* name) {
  const auto [list, count] = portable_tile_routines().formulas;
  for (Index k = 0; k < count; ++k) {
    Profile profile = list[k].profile;
    profile.formula = k;
    if (std::string_view(name) == profile.name) return profile;
  }
  for (const Profile& profile : kLookedUp) {
    if (std::string_view(name) == profile.name) return profile;
  }
  throw std::invalid_argument("a kernel must be of a known type");
}

Kernel read_kernel(const Record& covariance) {
  std::vector<Leaf> leaves;
  for (const Record::Field& leaf : covariance["leaves"].fields()) {
    leaves.push_back(read_leaf(leaf.second));
  }
  std::vector<Product> products;
  for (const Record::Field& product : covariance["products"].fields()) {
    products.push_back({product.second.positions()});
  }
  const Rows& free = covariance["free"].integers();
  return {std::move(leaves), std::move(products), covariance["values"].vector(),
          std::vector<bool>(free.begin(), free.end())};
}

}  // namespace woodbury
