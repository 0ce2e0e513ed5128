#include "layered/chain.h"

#include <optional>

#include "layered/chain_sweeps.h"
#include "support/large_matrix.h"

namespace woodbury {
namespace {

// A group of columns has a row of these for each column.
template <int kTogether, int kColumns>
using GroupStates = Eigen::Matrix<double, kTogether, kColumns>;

// states * weights. Of a grouping's loadings, all but one are zero.
template <int kTogether, int kColumns, typename Weights>
GroupStates<kTogether, 1> read_states(const GroupStates<kTogether, kColumns>& states,
                                      const Weights& weights) {
  if constexpr (kColumns != Eigen::Dynamic) return states.lazyProduct(weights);
  GroupStates<kTogether, 1> sum = GroupStates<kTogether, 1>::Zero();
  for (Index k = 0; k < states.cols(); ++k) {
    if (weights[k] != 0) sum += weights[k] * states.col(k);
  }
  return sum;
}

// states += values * weights'
template <int kTogether, int kColumns, typename Weights>
void add_to_states(GroupStates<kTogether, kColumns>& states,
                   const GroupStates<kTogether, 1>& values, const Weights& weights) {
  if constexpr (kColumns != Eigen::Dynamic) {
    states += values.lazyProduct(weights.transpose());
  } else {
    for (Index k = 0; k < states.cols(); ++k) {
      if (weights[k] != 0) states.col(k) += weights[k] * values;
    }
  }
}

template <typename Motion, int kTogether>
WOODBURY_SWEEP void whiten_group(Motion motion, const ChainFactor& factor,
                                 const ColumnGroup<kTogether>& columns) {
  using States = GroupStates<kTogether, Motion::kStates>;
  States states = States::Zero(kTogether, motion.states());
  for (Index row = 0; row < factor.roots.size(); ++row) {
    poll_at(motion, row);
    motion.visit(row);
    motion.advance(states);
    const Eigen::Map<const typename Motion::State> gain(&factor.gains(0, row), motion.states());
    const GroupStates<kTogether, 1> surprise =
        columns.get(row).array() + kAboveSubnormal - read_states(states, motion.reading()).array();
    add_to_states(states, surprise, gain);
    columns.set(row, factor.roots[row] * surprise);
  }
}

template <typename Motion, int kTogether>
WOODBURY_SWEEP void solve_group(Motion motion, const ChainFactor& factor,
                                const ColumnGroup<kTogether>& columns) {
  using States = GroupStates<kTogether, Motion::kStates>;
  States states = States::Zero(kTogether, motion.states());
  for (Index row = factor.roots.size() - 1; row >= 0; --row) {
    poll_at(motion, row);
    motion.visit(row);
    const Eigen::Map<const typename Motion::State> gain(&factor.gains(0, row), motion.states());
    const GroupStates<kTogether, 1> solved =
        factor.roots[row] * columns.get(row) - read_states(states, gain);
    add_to_states(states, solved, motion.reading());
    motion.retreat(states);
    columns.set(row, solved);
  }
}

// Adds a' dK a / 2 for the first `count` columns a.
template <typename Motion, int kTogether>
WOODBURY_SWEEP void contract_group(Motion motion,
                                   const ColumnGroup<kTogether, const double>& columns, Index count,
                                   Index rows, Vector& gradient) {
  using States = GroupStates<kTogether, Motion::kWide>;
  States states = States::Zero(kTogether, motion.wide_states());
  typename Motion::Wide later(motion.wide_states());
  GroupStates<kTogether, 1> used = GroupStates<kTogether, 1>::Zero();
  for (Index k = 0; k < count; ++k) used[k] = 1;
  for (Index row = rows - 1; row >= 0; --row) {
    poll_at(motion, row);
    motion.visit(row);
    const GroupStates<kTogether, 1> own = columns.get(row).cwiseProduct(used);
    later = own.squaredNorm() / 2 * motion.entering_wide();
    motion.for_each_read([&](Index state) { later[state] += states.col(state).dot(own); });
    motion.read_changes(later, true, [&](Index slot, double value) { gradient[slot] += value; });
    add_to_states(states, own, motion.entering_wide());
    motion.advance_wide(states);
  }
}

// Calls body(motion, width), with a constant for the columns that go through a sweep together. Many
// columns share a general motion's own work.
template <typename Body>
void with_groups(const Timeline& timeline, Index columns, const Body& body) {
  constexpr int kBroad = 16;
  with_motion(timeline, [&](const auto& motion) {
    using Motion = std::decay_t<decltype(motion)>;
    if constexpr (Motion::kStates == Eigen::Dynamic) {
      if (columns >= Index{2} * kBroad) return body(motion, std::integral_constant<int, kBroad>());
    }
    body(motion, std::integral_constant<int, Motion::kTogether>());
  });
}

// Adds dK times the probe.
template <typename Motion>
WOODBURY_SWEEP void move_probe(Motion motion, const ConstVectorView& probe, Matrix& moved) {
  using Wide = typename Motion::Wide;
  Wide states = Wide::Zero(motion.wide_states());
  for (Index row = 0; row < probe.size(); ++row) {
    poll_at(motion, row);
    motion.visit(row);
    motion.advance_wide(states.transpose());
    motion.read_changes(states, false,
                        [&](Index slot, double value) { moved(row, slot) += value; });
    states += probe[row] * motion.entering_wide();
  }
  states.setZero();
  for (Index row = probe.size() - 1; row >= 0; --row) {
    poll_at(motion, row);
    motion.visit(row);
    states += probe[row] * motion.entering_wide();
    motion.read_changes(states, true, [&](Index slot, double value) { moved(row, slot) += value; });
    motion.advance_wide(states.transpose());
  }
}

// Sets the inverse's diagonal, and adds -times tr(L^-1 dK) / 2.
template <typename Motion>
void contract_inverse(const Motion& start, const ChainFactor& factor, double times,
                      Vector& diagonal, Vector& gradient) {
  typename Motion::Wide whole(start.wide_states());
  diagonal.resize(factor.roots.size());
  smooth(start, factor,
         [&](Motion& motion, Index row, double own, const auto& later, const auto& /*sums*/) {
           diagonal[row] = own;
           if (times == 0) return;
           whole = later + own / 2 * motion.entering_wide();
           motion.read_changes(whole, true,
                               [&](Index slot, double value) { gradient[slot] -= times * value; });
         });
}

class Chain final : public Layer {
 public:
  explicit Chain(const ConstMap& inputs) : inputs_(inputs) {}

  double factorise(const Kernel& kernel, const Vector& noise) override {
    timeline_.reset();
    if (count_states(kernel, inputs_) > kMostStates) return kNaN;
    timeline_.emplace(kernel, inputs_);
    parameters_ = kernel.free_count();
    return with_motion(*timeline_, [&](const auto& motion) {
      return filter(
          motion, noise.size(), [&](Index row) { return noise[row]; },
          [](Index /*row*/, const auto& /*explained*/) {}, factor_);
    });
  }

  void release() override { factor_ = {}; }

  Matrix whiten(Matrix columns) const override {
    for_each_group(columns, [this](const auto& motion, const auto& group) {
      whiten_group(motion, factor_, group);
    });
    return columns;
  }

  Matrix solve_whitened(Matrix columns) const override {
    for_each_group(columns, [this](const auto& motion, const auto& group) {
      solve_group(motion, factor_, group);
    });
    return columns;
  }

  Vector inverse_diagonal() const override { return contract({}, -1, Vector(), 0).by_noise; }

  // The sweeps do not depend on each other, so they run side by side.
  CovarianceDerivatives contract(const Matrix& a, double times, const ConstVectorView& probe,
                                 Index spare) const override {
    CovarianceDerivatives result{Vector::Zero(parameters_), {}, {}};
    with_groups(*timeline_, a.cols(), [&](const auto& motion, auto width) {
      constexpr int kTogether = decltype(width)::value;
      std::vector<Vector> parts(2 + block_count(a.cols(), kTogether), result.gradient);
      parallel_for(length(parts), [&](Index task) {
        Vector gradient = parts[task];
        if (task == 0) {
          contract_inverse(motion, factor_, times, result.by_noise, gradient);
          result.by_noise = noise_slopes(a, times, std::move(result.by_noise));
        } else if (task > 1) {
          const Index first = (task - 2) * kTogether;
          const Index count = std::min<Index>(kTogether, a.cols() - first);
          contract_group(motion,
                         ColumnGroup<kTogether, const double>(a.data(), a.rows(), first, count),
                         count, a.rows(), gradient);
        } else if (probe.size() > 0) {
          result.moved = large_matrix(probe.size(), parameters_ + spare);
          result.moved.leftCols(parameters_).setZero();
          move_probe(motion, probe, result.moved);
        }
        parts[task] = gradient;
      });
      for (const Vector& part : parts) result.gradient += part;
    });
    return result;
  }

  std::unique_ptr<LayerPosterior> given(const Kernel& kernel, const ConstVectorView& noise,
                                        const TargetRequest& request) override {
    return chain_posterior(*this, kernel, inputs_, noise, request);
  }

  Record checkpoints(const Kernel& kernel, const ConstVectorView& noise, const ConstView& columns,
                     double most_cells) override {
    return chain_checkpoints(*this, kernel, inputs_, noise, columns, most_cells);
  }

  std::unique_ptr<LayerPosterior> given_stretch(const Kernel& kernel, const ConstVectorView& noise,
                                                const TargetRequest& request,
                                                const Record& checkpoints, Index first) override {
    return chain_posterior(*this, kernel, inputs_, noise, request, checkpoints, first);
  }

 private:
  template <typename Body>
  void for_each_group(Matrix& columns, const Body& body) const {
    with_groups(*timeline_, columns.cols(), [&](const auto& motion, auto width) {
      constexpr int kTogether = decltype(width)::value;
      parallel_blocks(columns.cols(), kTogether, [&](Index first, Index count) {
        body(motion, ColumnGroup<kTogether>(columns.data(), columns.rows(), first, count));
      });
    });
  }

  ConstMap inputs_;
  std::optional<Timeline> timeline_;
  Index parameters_ = 0;
  ChainFactor factor_;
};

}  // namespace

std::unique_ptr<Layer> chain_layer(const Kernel& /*kernel*/, const ConstMap& inputs,
                                   const LayerSettings& /*settings*/) {
  return std::make_unique<Chain>(inputs);
}

}  // namespace woodbury
