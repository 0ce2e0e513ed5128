// Derivatives of a tile by the kernel's parameters, and its contraction with W = dL/dK.
#include <algorithm>

#include "kernel/tile.h"

namespace woodbury {
namespace {

// Calls visit(begin, end) for each run of inputs that share the parameter `member`.
template <typename Visit>
void for_each_run(const Leaf& leaf, Index LeafInput::*member, const Visit& visit) {
  const Index count = length(leaf.inputs);
  for (Index begin = 0, end = 0; begin < count; begin = end) {
    while (end < count && leaf.inputs[end].*member == leaf.inputs[begin].*member) ++end;
    visit(begin, end);
  }
}

}  // namespace

void Tile::prepare_cofactors() {
  if (cofactors_ready_) return;
  cofactors_ready_ = true;
  const Index count = layout_.cells();
  for (Index leaf = 0; leaf < length(leaves_); ++leaf) {
    LeafCells& cells = leaves_[leaf];
    if (!cells.has_cofactor) continue;
    std::fill_n(sized(cells.cofactor), count, 0.0);
    for (const Product& product : kernel_.products()) {
      if (std::count(product.leaves.begin(), product.leaves.end(), leaf) == 0) continue;
      const double* others = multiply_leaves(product, leaf);
      if (others == nullptr) {
        cells.cofactor.head(count).array() += product.weight;
      } else {
        routines().add_scaled(cells.cofactor.data(), product.weight, others, count);
      }
    }
    if (kernel_.leaves()[leaf].kind == LeafKind::kLinear) continue;
    run_.multiply(sized(cells.sensitivity), cells.cofactor.data(), cells.slope.data(), count);
  }
}

const double* Tile::times_cofactor(const LeafCells& cells, const Vector& values) {
  if (!cells.has_cofactor) return values.data();
  run_.multiply(sized(work_), cells.cofactor.data(), values.data(), layout_.cells());
  return work_.data();
}

// dK / d(the leaf's squared distance)
const double* Tile::sensitivity(const LeafCells& cells) {
  return cells.has_cofactor ? cells.sensitivity.data() : cells.slope.data();
}

// d r2 / d log(lengthscale) is -2 times that length scale's part of r2.
void Tile::visit_lengthscales(const Leaf& leaf, const LeafCells& cells, const Visitor& visit) {
  for_each_run(leaf, &LeafInput::lengthscale, [&](Index begin, Index end) {
    const Index slot = kernel_.slot(leaf.inputs[begin].lengthscale);
    if (slot == kNoParameter) return;
    if (end - begin == length(leaf.inputs)) {
      run_.multiply(sized(work_), sensitivity(cells), cells.distance.data(), layout_.cells());
    } else {
      run_.distances(layout_, span(leaf.feature(begin), leaf.feature(end) - leaf.feature(begin)),
                     sensitivity(cells), sized(work_));
    }
    visit(slot, work_.data(), -2);
  });
}

// With d the difference in phase, r2 = (2 - 2 cos d) / lengthscale^2 and dd / d log(period) = -d.
void Tile::visit_periods(const Leaf& leaf, const LeafCells& cells, const Visitor& visit) {
  for_each_run(leaf, &LeafInput::period, [&](Index begin, Index end) {
    const Index slot = kernel_.slot(leaf.inputs[begin].period);
    if (slot == kNoParameter) return;
    std::fill_n(sized(work_), layout_.cells(), 0.0);
    for (Index input = begin; input < end; ++input) {
      const Index cosine = leaf.feature(input);
      const double scale = kernel_.scales()[cosine] * kernel_.scales()[cosine];
      for (Index j = 0, offset = 0; j < layout_.columns; ++j) {
        const Index height = layout_.rows - layout_.first_row(j);
        const auto rows = rows_.bottomRows(height).array();
        work_.segment(offset, height).array() +=
            scale *
            (rows.col(cosine + 1) * columns_(j, cosine) -
             rows.col(cosine) * columns_(j, cosine + 1)) *
            (rows.col(leaf.phase(input)) - columns_(j, leaf.phase(input)));
        offset += height;
      }
    }
    run_.multiply(work_.data(), work_.data(), sensitivity(cells), layout_.cells());
    visit(slot, work_.data(), -2);
  });
}

void Tile::visit_mixing(const Leaf& leaf, const LeafCells& cells, const Visitor& visit) {
  for (Index k = 0; k < length(leaf.mixing); ++k) {
    const Index slot = kernel_.slot(leaf.mixing[k]);
    if (slot == kNoParameter) continue;
    FeatureSpan features = span(leaf.first_feature, leaf.feature_count());
    const Matrix changed =
        columns_.middleCols(leaf.first_feature, features.count).lazyProduct(leaf.changes[k]);
    if (!leaf.is_rotated()) {
      features.columns = changed.data();
      run_.inner_products(layout_, features, kernel_.variance(leaf), sized(work_));
      visit(slot, times_cofactor(cells, work_), 1);
      continue;
    }
    const auto own = rows_.middleCols(leaf.first_feature, features.count);
    const Matrix own_changed = own.lazyProduct(leaf.changes[k]);
    std::fill_n(sized(work_), layout_.cells(), 0.0);
    for (Index j = 0, offset = 0; j < layout_.columns; ++j) {
      const Index height = layout_.rows - layout_.first_row(j);
      for (Index axis = 0; axis < features.count; ++axis) {
        work_.segment(offset, height).array() +=
            (own.col(axis).tail(height).array() - columns_(j, leaf.first_feature + axis)) *
            (own_changed.col(axis).tail(height).array() - changed(j, axis));
      }
      offset += height;
    }
    run_.multiply(work_.data(), work_.data(), sensitivity(cells), layout_.cells());
    visit(slot, work_.data(), 1);
  }
}

// The two sides of a change share their parameters, and each parameter is visited once.
void Tile::visit_gates(const Visitor& visit) {
  const std::vector<Leaf>& leaves = kernel_.leaves();
  for (const Leaf& rising : leaves) {
    for (Index k = 1; rising.gate > 0 && k <= 2; ++k) {
      const Index slot = kernel_.slot(k == 1 ? rising.shape : rising.inputs[0].lengthscale);
      if (slot == kNoParameter) continue;
      std::fill_n(sized(by_gate_), layout_.cells(), 0.0);
      for (Index number = 0; number < length(leaves); ++number) {
        const Leaf& leaf = leaves[number];
        if (leaf.gate == 0 || leaf.shape != rising.shape || !leaves_[number].used) continue;
        for (const bool moves_rows : {true, false}) {
          FeatureSpan features = span(leaf.first_feature, 1);
          (moves_rows ? features.rows : features.columns) +=
              k * (moves_rows ? layout_.rows : layout_.columns);
          run_.inner_products(layout_, features, kernel_.variance(leaf), sized(work_));
          routines().add_scaled(by_gate_.data(), 1, times_cofactor(leaves_[number], work_),
                                layout_.cells());
        }
      }
      visit(slot, by_gate_.data(), 1);
    }
  }
}

void Tile::for_each_derivative(const Visitor& visit) {
  prepare_cofactors();
  for (Index number = 0; number < length(leaves_); ++number) {
    const Leaf& leaf = kernel_.leaves()[number];
    const LeafCells& cells = leaves_[number];
    if (!cells.used) continue;
    if (const Index slot = kernel_.slot(leaf.sd); slot != kNoParameter) {
      visit(slot, times_cofactor(cells, cells.value), 2);
    }
    visit_mixing(leaf, cells, visit);
    if (leaf.kind == LeafKind::kLinear) continue;
    if (const Index slot = kernel_.slot(leaf.shape); slot != kNoParameter) {
      visit(slot, times_cofactor(cells, cells.by_log_shape), 1);
    }
    if (!leaf.is_rotated()) visit_lengthscales(leaf, cells, visit);
    if (leaf.kind == LeafKind::kPeriodic) visit_periods(leaf, cells, visit);
  }
  visit_gates(visit);
}

void Tile::set_weights(const ConstView& weights, double scale) {
  double* cells = sized(weights_);
  std::fill_n(cells, layout_.cells(), 0.0);
  for (Index j = 0; j < column_count_; ++j) {
    const Index top = layout_.first_row(j);
    routines().add_scaled(cells, layout_.lower ? 2 * scale : scale, weights.col(j).data() + top,
                          row_count_ - top);
    // A lower tile's cells stand for their mirror images too, but for the squares on its diagonal.
    for (Index i = top; layout_.lower && i < std::min(top + kGranule, row_count_); ++i)
      cells[i - top] = scale * weights(std::max(i, j), std::min(i, j));
    cells += layout_.rows - top;
  }
}

double Tile::weighted_sum(const double* cells) const {
  return routines().dot(weights_.data(), cells, layout_.cells());
}

void Tile::add_input_gradients(View by_rows, View by_columns) {
  prepare_cofactors();
  Vector row_sums(layout_.rows);
  Vector column_sums(layout_.columns);
  for (Index number = 0; number < length(leaves_); ++number) {
    const Leaf& leaf = kernel_.leaves()[number];
    const LeafCells& cells = leaves_[number];
    if (!cells.used) continue;
    const bool linear = leaf.kind == LeafKind::kLinear;
    if (!linear) run_.multiply(sized(work_), weights_.data(), sensitivity(cells), layout_.cells());
    const double* weighted = linear ? times_cofactor(cells, weights_) : work_.data();
    for (Index k = 0; k < leaf.feature_count(); ++k) {
      const Index feature = leaf.first_feature + k;
      const double* row_feature = rows_.col(feature).data();
      const double* column_feature = columns_.col(feature).data();
      if (linear) {
        row_sums.setZero();
        column_sums.setZero();
        run_.apply(layout_, weighted, kernel_.variance(leaf), column_feature, row_sums.data(),
                   row_feature, column_sums.data());
      } else {
        run_.difference_sums(layout_, weighted, row_feature, column_feature, row_sums.data(),
                             column_sums.data());
        const double scale = 2 * kernel_.scales()[feature] * kernel_.scales()[feature];
        row_sums *= scale;
        column_sums *= -scale;
      }
      kernel_.for_each_slope(leaf, k, rows_, [&](Index column, const Vector& slopes) {
        by_rows.col(column) += slopes.cwiseProduct(row_sums).head(row_count_);
      });
      kernel_.for_each_slope(leaf, k, columns_, [&](Index column, const Vector& slopes) {
        by_columns.col(column) += slopes.cwiseProduct(column_sums).head(column_count_);
      });
    }
  }
}

}  // namespace woodbury
