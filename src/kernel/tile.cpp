// Kernel values on a tile.
#include "kernel/tile.h"

namespace woodbury {
namespace {

const TileRoutines& tile_routines() {
#ifdef WOODBURY_HAS_AVX512
  static const TileRoutines avx512 = avx512_tile_routines();
  if (vector_lanes() == 8) return avx512;
#endif
#ifdef WOODBURY_HAS_AVX2
  static const TileRoutines avx2 = avx2_tile_routines();
  if (vector_lanes() == 4) return avx2;
#endif
  static const TileRoutines portable = portable_tile_routines();
  return portable;
}

void gather(const Features& points, const Selection& selection, Matrix& result) {
  const Index padded = round_up(selection.count, kGranule);
  result.resize(padded, points.rows());
  const Index width = points.rows();
  for (Index i = 0; i < padded; ++i) {
    const double* from = points.data() + width * selection[std::min(i, selection.count - 1)];
    double* to = result.data() + i;
    for (const double* end = from + width; from != end; ++from, to += padded) *to = *from;
  }
}

}  // namespace

Tile::Tile(const Kernel& kernel)
    : kernel_(kernel), run_(tile_routines()), leaves_(kernel.leaves().size()) {
  for (const Product& product : kernel.products()) {
    for (const Index leaf : product.leaves) {
      LeafCells& cells = leaves_[leaf];
      cells.has_cofactor = cells.used || product.leaves.size() > 1 || product.weight != 1;
      cells.used = true;
    }
  }
}

bool Tile::is_stationary() const {
  return std::none_of(kernel_.leaves().begin(), kernel_.leaves().end(), [](const Leaf& leaf) {
    return leaf.kind == LeafKind::kLinear || leaf.is_known();
  });
}

void Tile::set_rows(const Features& points, const Selection& selection) {
  gather(points, selection, rows_);
  row_count_ = selection.count;
  layout_.rows = rows_.rows();
  layout_.lower = false;
}

void Tile::set_columns(const Features& points, const Selection& selection) {
  gather(points, selection, columns_);
  column_count_ = selection.count;
  layout_.columns = columns_.rows();
  layout_.lower = false;
}

void Tile::set_lower(const Features& points, const Selection& selection) {
  set_rows(points, selection);
  columns_ = rows_;
  column_count_ = row_count_;
  layout_ = {rows_.rows(), rows_.rows(), true};
}

double* Tile::sized(Vector& buffer) const {
  if (buffer.size() < layout_.cells()) buffer = Vector(layout_.cells());
  return buffer.data();
}

FeatureSpan Tile::span(Index first, Index count) const {
  return {rows_.data() + first * layout_.rows, columns_.data() + first * layout_.columns,
          kernel_.scales().data() + first, kernel_.is_level().data() + first, count};
}

void Tile::evaluate_leaf(const Leaf& leaf, LeafCells& cells, Order order) {
  const FeatureSpan features = span(leaf.first_feature, leaf.feature_count());
  if (leaf.kind == LeafKind::kLinear) {
    run_.inner_products(layout_, features, kernel_.variance(leaf), sized(cells.value));
    return;
  }
  if (leaf.is_known()) return look_up(leaf, cells, order);
  // Only derivatives need the distances again.
  double* distances = sized(order == Order::kValue ? cells.value : cells.distance);
  run_.distances(layout_, features, nullptr, distances);
  const bool shape_is_free = kernel_.slot(leaf.shape) != kNoParameter;
  const ProfileTask task{
      kernel_.variance(leaf),
      kernel_.parameter(leaf.shape),
      distances,
      layout_.cells(),
      sized(cells.value),
      order != Order::kValue ? sized(cells.slope) : nullptr,
      order == Order::kCurvature ? sized(cells.curvature) : nullptr,
      order != Order::kValue && shape_is_free ? sized(cells.by_log_shape) : nullptr};
  if (leaf.profile.formula < 0) return leaf.table.evaluate(task);
  run_.formulas.list[leaf.profile.formula].run(task);
}

void Tile::look_up(const Leaf& leaf, LeafCells& cells, Order order) {
  const ConstMap known = leaf.known.matrix();
  const auto rows = rows_.col(leaf.first_feature), columns = columns_.col(leaf.first_feature);
  const auto are_known = [](const auto& levels, Index count) {
    return (levels.array() >= 1 && levels.array() <= static_cast<double>(count)).all();
  };
  const Index size = leaf.precision ? leaf.precision->size() : std::min(known.rows(), known.cols());
  require(are_known(rows, size) && are_known(columns, size),
          "a known covariance must have every level");
  const Matrix solved = leaf.precision ? leaf.precision->covariances(rows, columns) : Matrix();
  const auto [tied, loose] = kernel_.graph_shares(leaf);
  const double variance = kernel_.variance(leaf);
  double* value = sized(cells.value);
  double* by_share = leaf.shape != kNoParameter ? sized(cells.by_log_shape) : nullptr;
  for (Index j = 0; j < layout_.columns; ++j) {
    for (Index i = layout_.first_row(j); i < layout_.rows; ++i) {
      const double own = leaf.precision ? solved(i, j)
                                        : known(static_cast<Index>(rows[i]) - 1,
                                                static_cast<Index>(columns[j]) - 1);
      const double same = rows[i] == columns[j] ? 1 : 0;
      *value++ = variance * (tied * own + loose * same);
      if (by_share != nullptr) *by_share++ = variance * tied * loose * (own - same);
    }
  }
  if (order != Order::kValue) std::fill_n(sized(cells.slope), layout_.cells(), 0.0);
  if (order == Order::kCurvature) std::fill_n(sized(cells.curvature), layout_.cells(), 0.0);
}

// The product of a product's leaves other than `skipped`, or null if there are none.
const double* Tile::multiply_leaves(const Product& product, Index skipped) {
  const double* result = nullptr;
  for (const Index leaf : product.leaves) {
    if (leaf == skipped) continue;
    const double* value = leaves_[leaf].value.data();
    if (result != nullptr) {
      run_.multiply(sized(work_), result, value, layout_.cells());
      value = work_.data();
    }
    result = value;
  }
  return result;
}

void Tile::evaluate(Order order) {
  cofactors_ready_ = false;
  for (Index leaf = 0; leaf < length(leaves_); ++leaf) {
    if (leaves_[leaf].used) evaluate_leaf(kernel_.leaves()[leaf], leaves_[leaf], order);
  }
  const std::vector<Product>& products = kernel_.products();
  if (products.size() == 1 && !leaves_[products[0].leaves[0]].has_cofactor) {
    values_ = leaves_[products[0].leaves[0]].value.data();
    return;
  }
  std::fill_n(sized(total_), layout_.cells(), 0.0);
  for (const Product& product : products) {
    routines().add_scaled(total_.data(), product.weight, multiply_leaves(product, -1),
                          layout_.cells());
  }
  values_ = total_.data();
}

void Tile::copy_to(View result) const {
  const double* cells = values_;
  for (Index j = 0; j < column_count_; ++j) {
    const Index top = layout_.first_row(j);
    std::copy_n(cells, row_count_ - top, &result(top, j));
    cells += layout_.rows - top;
  }
}

}  // namespace woodbury
