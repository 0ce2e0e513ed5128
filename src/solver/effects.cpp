#include "solver/effects.h"

#include <map>

#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kEffectRowsInTask = 8192;

std::vector<EffectTerm> effect_terms(const Kernel& kernel) {
  std::vector<EffectTerm> terms;
  for (Index product = 0; product < length(kernel.products()); ++product) {
    EffectTerm whole{product, {}, kNoParameter, {}};
    for (const Index number : kernel.products()[product].leaves) {
      const Leaf& leaf = kernel.leaves()[number];
      if (leaf.kind == LeafKind::kLinear && whole.leaf == kNoParameter) {
        whole.leaf = number;
        continue;
      }
      require(leaf.profile == Profile::kSame, "effects must be groups times one linear kernel");
      for (const LeafInput& input : leaf.inputs) whole.groups.push_back(input.column);
    }
    if (whole.leaf == kNoParameter) {
      terms.push_back(whole);
      continue;
    }
    // Only correlated effects need to be one term. A factor's level in a linear leaf is a group.
    const Leaf& leaf = kernel.leaves()[whole.leaf];
    for (Index k = 0; k < length(leaf.inputs); ++k) {
      if (k == 0 || leaf.mixing.empty()) terms.push_back(whole);
      if (leaf.inputs[k].is_level) {
        terms.back().groups.push_back(leaf.inputs[k].column);
      } else {
        terms.back().inputs.push_back(k);
      }
    }
  }
  require(!terms.empty(), "a kernel must have a term");
  for (Index k = 1; k < length(terms); ++k)
    terms[k].first = terms[k - 1].first + terms[k - 1].width();
  return terms;
}

Matrix group_keys(const EffectTerm& term, const ConstView& inputs) {
  Matrix keys(inputs.rows(), length(term.groups));
  for (Index k = 0; k < keys.cols(); ++k) {
    require(term.groups[k] < inputs.cols(), "the inputs must have the kernel's columns");
    keys.col(k) = inputs.col(term.groups[k]);
  }
  return keys;
}

template <typename Left, typename Right>
bool precedes(const Left& left, Index i, const Right& right, Index j) {
  for (Index k = 0; k < left.cols(); ++k) {
    if (left(i, k) != right(j, k)) return left(i, k) < right(j, k);
  }
  return false;
}

Matrix distinct_rows(const Matrix& keys) {
  Rows order = first_rows(keys.rows());
  const auto is_before = [&](int a, int b) { return precedes(keys, a, keys, b); };
  if (!std::is_sorted(order.begin(), order.end(), is_before))
    std::sort(order.begin(), order.end(), is_before);
  order.erase(
      std::unique(order.begin(), order.end(), [&](int a, int b) { return !is_before(a, b); }),
      order.end());
  return take_rows(keys, order);
}

// The level that row i of `keys` has, or -1.
Index find_level(const ConstMap& levels, const Matrix& keys, Index i) {
  Index low = 0;
  for (Index high = levels.rows(); low < high;) {
    const Index middle = (low + high) / 2;
    if (precedes(levels, middle, keys, i)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low < levels.rows() && !precedes(keys, i, levels, low) ? low : -1;
}

}  // namespace

Effects::Effects(const Kernel& kernel, const Matrix& inputs) : terms_(effect_terms(kernel)) {
  for (Index k = 0; k < length(terms_); ++k) {
    poll();
    const bool is_repeat = k > 0 && terms_[k].groups == terms_[k - 1].groups;
    levels_.push_back(is_repeat ? levels_.back() : distinct_rows(group_keys(terms_[k], inputs)));
  }
  lay_out();
  places_ = first_rows(offsets_.back());
}

Effects::Effects(const Kernel& kernel, const Record& stored)
    : terms_(effect_terms(kernel)), places_(stored["places"].integers()) {
  for (const Record::Field& levels : stored["levels"].fields()) levels_.push_back(levels.second);
  require(levels_.size() == terms_.size(), "each term must have its levels");
  lay_out();
  const auto exists = [this](int place) { return place >= 0 && place < count(); };
  require(count() == offsets_.back() && std::all_of(places_.begin(), places_.end(), exists),
          "each effect must have a place");
}

void Effects::lay_out() {
  offsets_ = {0};
  for (Index k = 0; k < length(terms_); ++k) {
    require(levels_[k].matrix().cols() == length(terms_[k].groups), "levels must match the groups");
    offsets_.push_back(offsets_.back() + level_count(k) * terms_[k].width());
  }
  require(offsets_.back() < std::numeric_limits<int>::max() / 2, "there must be fewer effects");
}

Record Effects::record() const {
  std::vector<Record::Field> levels;
  levels.reserve(levels_.size());
  for (const Record& own : levels_) levels.emplace_back("", own);
  return Record::list({{"levels", Record::list(std::move(levels))}, {"places", places_}});
}

RowMatrix Effects::coordinates(const ConstView& inputs) const {
  RowMatrix result(width(), inputs.rows());
  Index next = count();
  for (Index k = 0; k < length(terms_); ++k) {
    const EffectTerm& term = terms_[k];
    const Matrix keys = group_keys(term, inputs);
    const ConstMap levels = levels_[k].matrix();
    std::vector<Index> found(keys.rows());
    parallel_blocks(keys.rows(), kEffectRowsInTask, [&](Index top, Index rows) {
      for (Index i = top; i < top + rows; ++i) found[i] = find_level(levels, keys, i);
    });
    const auto is_before = [&](Index a, Index b) { return precedes(keys, a, keys, b); };
    std::map<Index, Index, decltype(is_before)> unseen(is_before);
    for (Index i = 0; i < keys.rows(); ++i) {
      if (found[i] < 0 && unseen.emplace(i, next).second) next += term.width();
      for (Index part = 0; part < term.width(); ++part) {
        result(term.first + part, i) =
            static_cast<int>(found[i] < 0 ? unseen[i] + part : effect(k, found[i], part));
      }
    }
  }
  return result;
}

Matrix Effects::values(const Kernel& kernel, const ConstView& inputs, const Vector& weights,
                       const Matrix& directions) const {
  require(weights.size() == length(kernel.products()), "each kernel product must have one weight");
  const Features features = kernel.features(inputs);
  const bool moves = directions.size() > 0;
  Matrix result(width(), inputs.rows());
  for (const EffectTerm& term : terms_) {
    double scale = weights[term.product];
    for (const Index leaf : kernel.products()[term.product].leaves)
      scale *= kernel.parameter(kernel.leaves()[leaf].sd);
    if (term.inputs.empty()) result.row(term.first).setConstant(moves ? 0 : scale);
    for (Index part = 0; part < length(term.inputs); ++part) {
      const Leaf& leaf = kernel.leaves()[term.leaf];
      if (moves) {
        result.row(term.first + part) =
            scale * kernel.velocity(leaf, term.inputs[part], features.transpose(), directions);
      } else {
        result.row(term.first + part) = scale * features.row(leaf.feature(term.inputs[part]));
      }
    }
  }
  return result;
}

Matrix combine_effects(const RowMatrix& coordinates, const Matrix& values,
                       const ConstView& effects) {
  Matrix result = Matrix::Zero(effects.rows(), values.cols());
  parallel_blocks(values.cols(), kEffectRowsInTask, [&](Index top, Index rows) {
    for (Index i = top; i < top + rows; ++i) {
      for (Index a = 0; a < values.rows(); ++a) {
        if (coordinates(a, i) >= effects.cols()) continue;
        const double* own = effects.col(coordinates(a, i)).data();
        for (Index k = 0; k < result.rows(); ++k) result(k, i) += values(a, i) * own[k];
      }
    }
  });
  return result;
}

Matrix gather_effects(const RowMatrix& coordinates, const Matrix& values, const ConstView& rows,
                      Index count) {
  poll();
  Matrix result = Matrix::Zero(rows.rows(), count);
  for (Index i = 0; i < values.cols(); ++i) {
    for (Index a = 0; a < values.rows(); ++a) {
      if (coordinates(a, i) >= count) continue;
      double* own = result.col(coordinates(a, i)).data();
      for (Index k = 0; k < rows.rows(); ++k) own[k] += values(a, i) * rows(k, i);
    }
  }
  return result;
}

}  // namespace woodbury
