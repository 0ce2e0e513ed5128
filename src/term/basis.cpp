#include "term/basis.h"

#include "kernel/groups.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr LeafInput kConstant{0, false, 0, 1, kNoParameter, kNoParameter, -1};
// Sizes are multiplied, and none near this is ever used.
constexpr double kMostTermSize = 1e9;

// A periodic input takes the axis of its phase if there is one.
Index axis_for(const Kernel& kernel, const std::vector<Axis>& form, const LeafInput& input) {
  const double period = input.period == kNoParameter ? 0 : kernel.parameter(input.period);
  Index found = kNoParameter;
  for (Index k = 0; k < length(form); ++k) {
    if (form[k].column() != input.column) continue;
    if (form[k].period() == period) return k;
    if (form[k].period() == 0) found = k;
  }
  return found;
}

// A product's kernel on its own inputs, but for the linear leaf that has no axes.
struct Reading {
  std::vector<Leaf> leaves;
  Product product;
  std::vector<Index> groups;
  Index linear = kNoParameter;

  Reading(const Kernel& kernel, Index number, const std::vector<Axis>& form) {
    for (const Index leaf : kernel.products()[number].leaves)
      add(kernel, form, kernel.leaves()[leaf]);
  }

  std::vector<LeafInput> features() const {
    return linear == kNoParameter ? std::vector{kConstant} : leaves[linear].inputs;
  }

  Kernel own_kernel(const Kernel& kernel, Index axes, Index features) const {
    std::vector<Leaf> own = leaves;
    if (linear != kNoParameter) {
      own[linear].inputs.assign(features, {});
      for (Index k = 0; k < features; ++k) own[linear].inputs[k].column = axes + k;
    }
    return {std::move(own), {product}, kernel.parameters(), kernel.free_flags()};
  }

  void add(const Kernel& kernel, const std::vector<Axis>& form, Leaf leaf) {
    const auto has_axis = [&](const LeafInput& input) {
      return axis_for(kernel, form, input) != kNoParameter;
    };
    require(leaf.gate == 0, "a change has no basis");
    if (std::all_of(leaf.inputs.begin(), leaf.inputs.end(), has_axis)) {
      for (LeafInput& input : leaf.inputs) input.column = axis_for(kernel, form, input);
    } else if (leaf.is_group()) {
      for (const LeafInput& input : leaf.inputs) groups.push_back(input.column);
      leaf.kind = LeafKind::kLinear;
      leaf.profile = profile_named("rbf");
      leaf.inputs = {kConstant};
    } else {
      require(leaf.kind == LeafKind::kLinear && linear == kNoParameter,
              "a term must have an axis for each input, but for groups and one linear kernel");
      linear = length(leaves);
    }
    product.leaves.push_back(length(leaves));
    leaves.push_back(std::move(leaf));
  }
};

// How many halvings of the axis it takes to reach a node.
double depth_of(Index node, Index size) {
  double depth = 0;
  for (Index low = 0, high = size - 1; node != low && node != high; ++depth) {
    const Index middle = (low + high) / 2;
    (node < middle ? high : low) = middle;
  }
  return depth;
}

}  // namespace

void add_basis_terms(const Kernel& kernel, Index product, const std::vector<Axis>& axes,
                     Terms& terms) {
  const Reading whole(kernel, product, axes);
  const auto add = [&](std::vector<LeafInput> features, Index group) {
    std::vector<Index> groups = whole.groups;
    if (group != kNoParameter) groups.push_back(group);
    Kernel own = whole.own_kernel(kernel, length(axes), length(features));
    terms.push_back(std::make_shared<const BasisTerm>(std::move(own), product, axes,
                                                      std::move(groups), std::move(features)));
  };
  std::vector<LeafInput> numbers;
  for (const LeafInput& input : whole.features())
    input.is_level ? add({kConstant}, input.column) : numbers.push_back(input);
  if (!numbers.empty()) add(std::move(numbers), kNoParameter);
}

std::shared_ptr<const BasisTerm> basis_on_points(const Kernel& kernel, const InputColumns& columns,
                                                 const Matrix& points) {
  std::vector<Axis> axes;
  for (const Index column : columns) axes.emplace_back(points.topRows(1), column, 0, true, 0);
  const Reading whole(kernel, 0, axes);
  require(whole.groups.empty(), "points must have the groups' columns");
  return std::make_shared<const BasisTerm>(
      whole.own_kernel(kernel, length(axes), length(whole.features())), 0, axes, whole.groups,
      whole.features(), take_columns(points, columns));
}

BasisTerm::BasisTerm(Kernel kernel, Index product, std::vector<Axis> axes,
                     std::vector<Index> groups, std::vector<LeafInput> features, Matrix points)
    : Term(std::move(kernel), product),
      axes_(std::move(axes)),
      groups_(std::move(groups)),
      features_(std::move(features)),
      points_(std::move(points)) {
  // Setting up its kernel.
  constexpr double kForTerm = 1e6;
  auto size = static_cast<double>(feature_count() * std::max<Index>(points_.rows(), 1));
  Index width = feature_count();
  for (const Axis& axis : axes_) {
    size = std::min(size * static_cast<double>(axis.size()), kMostTermSize);
    width *= axis.width();
  }
  shape_ = {static_cast<Index>(size), width, groups_.empty() ? 0 : 1,
            kForTerm + 4 * std::pow(size, 3), 10 * square(size)};
}

TermLevels BasisTerm::find_levels(const Matrix& inputs) const {
  const Matrix keys =
      take_columns(take_rows(inputs, distinct_rows(inputs, groups_, inputs.rows())), groups_);
  return {keys.rows(), levels_among(keys, inputs), {}, keys};
}

RowMatrix BasisTerm::levels_among(const ConstView& keys, const ConstView& inputs) const {
  require(keys.cols() == length(groups_) &&
              *std::max_element(groups_.begin(), groups_.end()) < inputs.cols(),
          "levels must match the groups");
  const Matrix all = take_columns(inputs, groups_);
  const InputColumns columns = all_columns(keys);
  const Rows pools = find_pools(all, all.rows());
  Rows found = first_of_pools(pools);
  Index next = keys.rows();
  for (int& row : found) {
    const Index level = first_not_before(keys, all, row, columns);
    const bool is_known = level < keys.rows() && compare_rows(keys, level, all, row, columns) == 0;
    row = static_cast<int>(is_known ? level : next++);
  }
  RowMatrix levels(1, length(pools));
  for (Index row = 0; row < levels.size(); ++row) levels(row) = found[pools[row]];
  return levels;
}

Index BasisTerm::spline_count() const {
  return std::count_if(axes().begin(), axes().end(),
                       [](const Axis& axis) { return !axis.is_exact(); });
}

// Features move slowest, and the last axis fastest.
void BasisTerm::locate(const Matrix& inputs, Index top, int shift, Eigen::Ref<RowMatrix> places,
                       View values) const {
  const Index rows = values.cols(), place_step = places.outerStride(), step = values.outerStride();
  // Most terms are one curve, which takes a third of the time by itself.
  if (shape_.width == 4 && spline_count() == 1 && axes_.size() == 1 && features_[0].indicates < 0) {
    const Axis& axis = axes_[0];
    const double* input = &inputs.coeffRef(top, axis.column());
    for (Index i = 0; i < rows; ++i) {
      const auto cell = static_cast<int>(axis.locate(input[i], values.data() + i * step));
      Eigen::Array4i::Map(places.data() + i * place_step) =
          Eigen::Array4i(0, 1, 2, 3) + (shift + cell);
    }
    return;
  }
  // Places count single weights throughout, so that the shift is added once.
  Index span = size() / feature_count(), count = feature_count();
  for (Index k = 0; k < count; ++k) {
    const LeafInput source = features_[k];
    const double* input = &inputs.coeffRef(top, source.column);
    for (Index i = 0; i < rows; ++i) {
      places.data()[k + i * place_step] = static_cast<int>(shift + k * span);
      values.data()[k + i * step] = source.feature(input[i]);
    }
  }
  for (const Axis& axis : axes()) {
    span /= axis.size();
    const double* input = &inputs.coeffRef(top, axis.column());
    const Eigen::Array4i offsets = static_cast<int>(span) * Eigen::Array4i(0, 1, 2, 3);
    for (Index i = 0; i < rows; ++i) {
      int* place = places.data() + i * place_step;
      double* value = values.data() + i * step;
      double own[4];
      const auto cell = static_cast<int>(span * axis.locate(input[i], own));
      for (Index k = count - 1; k >= 0; --k) {
        if (axis.is_exact()) {
          place[k] += cell;
          continue;
        }
        Eigen::Array4i::Map(place + 4 * k) = offsets + (place[k] + cell);
        const double before = value[k];
        for (Index j = 0; j < 4; ++j) value[4 * k + j] = before * own[j];
      }
    }
    count *= axis.width();
  }
}

Rows BasisTerm::places_in(const BasisTerm& larger) const {
  require(axes().size() == larger.axes().size(), "the sums must match the grid");
  Rows places = first_rows(feature_count());
  for (Index k = 0; k < length(axes()); ++k) {
    const Axis &axis = axes()[k], &grown = larger.axes()[k];
    for (const Index outer : std::exchange(places, {})) {
      for (Index place = 0; place < axis.size(); ++place)
        places.push_back(static_cast<int>(outer * grown.size() + axis.place_in(grown, place)));
    }
  }
  return places;
}

Matrix BasisTerm::own_inputs(const ConstView& inputs) const {
  Matrix own(inputs.rows(), length(axes()) + feature_count());
  const auto column = [&](Index number) {
    require(number < inputs.cols(), "the inputs must have the kernel's columns");
    return inputs.col(number);
  };
  for (Index k = 0; k < length(axes()); ++k) own.col(k) = column(axes()[k].column());
  for (Index k = 0; k < feature_count(); ++k) {
    own.col(length(axes()) + k) = column(features_[k].column).unaryExpr([&](double value) {
      return features_[k].feature(value);
    });
  }
  return own;
}

TargetRequest BasisTerm::own_request(const TargetRequest& request) const {
  Matrix directions = request.directions.size() > 0 ? own_inputs(request.directions) : Matrix();
  for (Index k = 0; k < feature_count() && directions.size() > 0; ++k) {
    const LeafInput& input = features_[k];
    directions.col(length(axes()) + k) =
        request.directions.col(input.column) * (input.indicates == 0 ? 1 / input.divisor : 0);
  }
  return plain_request(own_inputs(request.inputs), request.included, std::move(directions));
}

Matrix BasisTerm::nodes(const Rows& weights) const {
  Matrix own = Matrix::Zero(length(weights), length(axes()) + feature_count());
  for (Index i = 0; i < own.rows(); ++i) {
    Index rest = weights[i];
    for (Index k = length(axes()) - 1; k >= 0; --k) {
      own(i, k) = axes()[k].nodes()[rest % axes()[k].size()];
      rest /= axes()[k].size();
    }
    if (points_.rows() > 0) {
      own.row(i).head(points_.cols()) = points_.row(rest % points_.rows());
      rest /= points_.rows();
    }
    own(i, length(axes()) + rest) = 1;
  }
  return own;
}

Rows BasisTerm::node_order() const {
  Vector depths = Vector::Zero(size());
  for (Index i = 0; i < size(); ++i) {
    Index rest = i;
    if (points_.rows() > 0) depths[i] = depth_of(i % points_.rows(), points_.rows());
    for (auto axis = axes().rbegin(); axis != axes().rend(); rest /= (axis++)->size())
      depths[i] = std::max(depths[i], depth_of(rest % axis->size(), axis->size()));
  }
  return order_by(depths);
}

}  // namespace woodbury
