// A kernel from the form that R compiles it to.
#include "kernel/kernel.h"

namespace woodbury {
namespace {

struct LeafType {
  const char* name;
  LeafKind kind;
  Profile profile;
};

constexpr LeafType kLeafTypes[] = {{"rbf", LeafKind::kStationary, Profile::kRbf},
                                   {"matern12", LeafKind::kStationary, Profile::kMatern12},
                                   {"matern32", LeafKind::kStationary, Profile::kMatern32},
                                   {"matern52", LeafKind::kStationary, Profile::kMatern52},
                                   {"rq", LeafKind::kStationary, Profile::kRationalQuadratic},
                                   {"matern", LeafKind::kStationary, Profile::kMatern},
                                   {"custom", LeafKind::kStationary, Profile::kCustom},
                                   {"known", LeafKind::kStationary, Profile::kKnown},
                                   {"change", LeafKind::kLinear, Profile::kRbf},
                                   {"same", LeafKind::kStationary, Profile::kSame},
                                   {"periodic", LeafKind::kPeriodic, Profile::kRbf},
                                   {"linear", LeafKind::kLinear, Profile::kRbf}};

const LeafType& leaf_type(const std::string& name) {
  for (const LeafType& type : kLeafTypes) {
    if (name == type.name) return type;
  }
  throw std::invalid_argument("a kernel must be of a known type");
}

Leaf read_leaf(const Record& from) {
  const LeafType& type = leaf_type(from["profile"].text());
  Leaf leaf;
  leaf.kind = type.kind;
  leaf.profile = type.profile;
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
  if (leaf.profile == Profile::kCustom) leaf.table = ProfileTable(from["table"]);
  leaf.known = from["known"];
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
