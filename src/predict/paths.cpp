#include "predict/paths.h"

#include "kernel/inducing_basis.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kEarlierPoints = 30;
// Knots exhaust a smooth kernel, whose close points are too collinear to be drawn in sequence.
// With many points, memory allows fewer.
constexpr Index kMostKnots = 500;
constexpr Index kLeastKnots = 30;
constexpr Index kKnotCells = 20000000;
constexpr Index kKnotCandidates = 4000;
// Shares of a variance. The first is a hundredth of the least noise, and well above the rounding in
// a large factor. A residual has lost the digits that the knots explain, hence the second.
constexpr double kKnotJitter = 1e-12;
constexpr double kResidualRounding = 1e-14;
// Of a residual's variance. It bounds the weights, and so how far errors grow along the order.
constexpr double kLeastNugget = 1e-8;
constexpr int kMostTries = 8;
// Their sums take a kernel value for each point and member, so among many points only some are
// members.
constexpr Index kMostClusters = 64;
constexpr Index kClusterCells = 1000000000;

Matrix pick_knots(const Kernel& kernel, const Matrix& inputs) {
  const Matrix candidates =
      take_rows(inputs, evenly_spaced(order_by(scramble_rows(inputs)), kKnotCandidates));
  const Index most = std::clamp(kKnotCells / inputs.rows(), kLeastKnots, kMostKnots);
  return take_rows(candidates, choose_greedily(kernel, candidates, most, 0).rows);
}

Matrix factorise_knots(const Kernel& kernel, const Features& knots) {
  Matrix lower(knots.cols(), knots.cols());
  for (int attempt = 0;; ++attempt) {
    require(attempt < kMostTries, "the kernel must be positive semidefinite");
    fill_lower(kernel, knots, lower);
    lower.diagonal() *= 1 + kKnotJitter * std::pow(10.0, attempt);
    lower.diagonal() = lower.diagonal().cwiseMax(kTinyVariance);
    if (extend_cholesky(lower, 0)) return lower;
  }
}

// Regresses the last member on the others, and returns the SD that keeps its variance.
double regress_last(const Matrix& covariance, const Vector& prior, VectorView weights) {
  const Index others = covariance.rows() - 1;
  const double variance = std::max(covariance(others, others), 0.0);
  const Vector nuggets = (kLeastNugget * covariance.diagonal() + kResidualRounding * prior)
                             .head(others)
                             .cwiseMax(kTinyVariance);
  for (int attempt = 0; attempt < kMostTries && variance > 0; ++attempt) {
    Matrix lower = covariance.topLeftCorner(others, others);
    lower.diagonal() += std::pow(10.0, attempt) * nuggets;
    if (!cholesky(lower)) continue;
    weights = covariance.row(others).head(others);
    solve_forward(lower, weights);
    solve_backward(lower, weights);
    const double explained =
        weights.dot(covariance.topLeftCorner(others, others).lazyProduct(weights));
    if (explained <= variance) return std::sqrt(variance - explained);
  }
  weights.setZero();
  return std::sqrt(variance);
}

TargetRequest for_product(TargetRequest request, const Vector& only) {
  request.included.array() *= only.array();
  request.averaged.array() *= only.array();
  return request;
}

}  // namespace

// One product's covariances among the knots, the loose known points and the targets.
class PriorPaths::Joint {
 public:
  Joint(const Kernel& whole, const Vector& only, const TargetRequest& request, Index knots,
        const Matrix& inputs)
      : kernel(whole.reweighted(only)),
        knots(knots),
        values(whole.features(inputs)),
        request_(for_product(request, only)),
        target(whole, request_, values) {}

  Index loose_known() const { return values.cols() - knots; }
  Index loose() const { return loose_known() + target.count(); }

  Matrix among(Tile& value_tile, Tile& target_tile, const Rows& members) const {
    Rows known, targets, places;
    for (const int member : members) {
      const bool is_known = member < loose_known();
      Rows& own = is_known ? known : targets;
      places.push_back(static_cast<int>(is_known ? length(own) : -1 - length(own)));
      own.push_back(static_cast<int>(is_known ? knots + member : member - loose_known()));
    }
    const Index first = length(known), second = length(targets);
    for (int& place : places) place = place < 0 ? static_cast<int>(first) - 1 - place : place;
    Matrix sorted(first + second, first + second);
    fill_cross(value_tile, values, listed(known), values, listed(known),
               sorted.topLeftCorner(first, first));
    target.cross(target_tile, listed(targets), listed(known),
                 sorted.bottomLeftCorner(second, first));
    target.prior(target_tile, listed(targets), listed(targets),
                 sorted.bottomRightCorner(second, second));
    mirror_lower(sorted);
    return take_rows(take_rows(sorted, places).transpose(), places);
  }

  // Of a run of loose points that are all known, or all targets, with the sum over some `members`.
  Vector with_sum(Tile& value_tile, Tile& target_tile, const Selection& run,
                  const Rows& members) const {
    Rows known, targets;
    for (const int member : members) {
      const bool is_known = member < loose_known();
      (is_known ? known : targets)
          .push_back(static_cast<int>(is_known ? knots + member : member - loose_known()));
    }
    Matrix first(run.count, length(known)), second(run.count, length(targets));
    if (run.first < loose_known()) {
      const Selection own{knots + run.first, run.count};
      fill_cross(value_tile, values, own, values, listed(known), first);
      second.resize(second.cols(), run.count);
      target.cross(target_tile, listed(targets), own, second);
      return first.rowwise().sum() + second.colwise().sum().transpose();
    }
    const Selection own{run.first - loose_known(), run.count};
    target.cross(target_tile, own, listed(known), first);
    target.prior(target_tile, own, listed(targets), second);
    return first.rowwise().sum() + second.rowwise().sum();
  }

  const Kernel kernel;
  const Index knots;
  // The knots, and then the loose known points.
  const Features values;

 private:
  const TargetRequest request_;

 public:
  const Target target;
};

PriorPaths::PriorPaths(const Kernel& kernel, Index product, const TargetRequest& request,
                       const ConstView& known_inputs, bool known_are_knots)
    : first_loose_(known_are_knots ? known_inputs.rows() : 0) {
  const Vector only = Vector::Unit(length(kernel.products()), product);
  const auto loose_known = known_inputs.bottomRows(known_inputs.rows() - first_loose_);
  const Matrix knots =
      stacked(known_inputs.topRows(first_loose_),
              pick_knots(kernel.reweighted(only), stacked(loose_known, request.inputs)));
  const Joint joint(kernel, only, request, knots.rows(), stacked(knots, loose_known));
  explain(joint, factorise_knots(joint.kernel, joint.values.leftCols(joint.knots)));
  regress_residuals(joint);
  find_clusters();
  regress_on_clusters(joint);
}

void PriorPaths::explain(const Joint& joint, const Matrix& lower) {
  constexpr Index kPointsInBlock = 192;
  explained_.resize(joint.knots, first_loose_ + joint.loose());
  explained_.leftCols(first_loose_) = lower.topRows(first_loose_).transpose();
  const auto whiten = [&](Matrix& cross, Index first) {
    solve_rows(cross, lower);
    explained_.middleCols(first_loose_ + first, cross.rows()) = cross.transpose();
  };
  parallel_blocks(joint.loose_known(), kPointsInBlock, [&](Index first, Index count) {
    Tile tile(joint.kernel);
    Matrix cross(count, joint.knots);
    fill_cross(tile, joint.values, {joint.knots + first, count}, joint.values, {0, joint.knots},
               cross);
    whiten(cross, first);
  });
  parallel_blocks(joint.target.count(), kPointsInBlock, [&](Index first, Index count) {
    Tile tile(joint.target.kernel());
    Matrix cross(count, joint.knots);
    joint.target.cross(tile, {first, count}, {0, joint.knots}, cross);
    whiten(cross, joint.loose_known() + first);
  });
}

void PriorPaths::regress_residuals(const Joint& joint) {
  constexpr Index kTermsInTask = 64;
  const Index count = joint.loose();
  sets_ = condition_in_order(
      joint.kernel,
      side_by_side(joint.values.rightCols(joint.loose_known()), joint.target.points()),
      kEarlierPoints, count);
  weights_ = Matrix::Zero(sets_.neighbours.rows(), count);
  sds_.resize(count);
  term_of_.resize(count);
  parallel_blocks(count, kTermsInTask, [&](Index first, Index size) {
    Tile value_tile(joint.kernel), target_tile(joint.target.kernel());
    Matrix own(joint.knots, weights_.rows() + 1);
    for (Index term = first; term < first + size; ++term) {
      const Rows members = sets_.members(term);
      Matrix local = joint.among(value_tile, target_tile, members);
      const Vector prior = local.diagonal();
      const auto used = own.leftCols(length(members));
      for (Index i = 0; i < used.cols(); ++i)
        own.col(i) = explained_.col(first_loose_ + members[i]);
      add_product(local, transposed(used), plain(used), -1, Shape::kLower);
      mirror_lower(local);
      sds_[term] = regress_last(local, prior, weights_.col(term).head(used.cols() - 1));
      term_of_[members.back()] = static_cast<int>(term);
    }
  });
}

// Each of the first points in maximin order has those that are nearest to it, and theirs.
void PriorPaths::find_clusters() {
  const Index count = sds_.size(), every = 1 + count * count / kClusterCells;
  clusters_.resize(std::min({kMostClusters, count, kKnotCells / count}));
  Rows labels(count);
  for (Index rank = 0; rank < count && !clusters_.empty(); ++rank) {
    const int point = sets_.order[rank];
    const int nearest = rank < length(clusters_) ? -1 : sets_.neighbours(0, term_of_[point]);
    labels[point] = nearest < 0 ? static_cast<int>(rank % length(clusters_)) : labels[nearest];
    if (nearest < 0 || rank % every == 0) clusters_[labels[point]].push_back(point);
  }
}

Matrix PriorPaths::cluster_sums(const ConstView& loose) const {
  Matrix sums = Matrix::Zero(loose.rows(), length(clusters_));
  for (Index k = 0; k < sums.cols(); ++k) {
    for (const int member : clusters_[k]) sums.col(k) += loose.col(member);
  }
  return sums;
}

void PriorPaths::regress_on_clusters(const Joint& joint) {
  // Of a sum's prior variance. Below it, what the knots leave is of no account, and may be
  // rounding.
  constexpr double kNegligible = 1e-9;
  Matrix gains(joint.loose(), length(clusters_));
  for (const Selection& part :
       {Selection{0, joint.loose_known()}, {joint.loose_known(), joint.target.count()}}) {
    parallel_blocks(part.count, kTileSize, [&](Index top, Index count) {
      Tile value_tile(joint.kernel), target_tile(joint.target.kernel());
      const Selection run{part.first + top, count};
      for (Index k = 0; k < gains.cols(); ++k) {
        poll();
        gains.col(k).segment(run.first, count) =
            joint.with_sum(value_tile, target_tile, run, clusters_[k]);
      }
    });
  }
  const Vector prior = cluster_sums(gains.transpose()).diagonal();
  const auto loose = explained_.rightCols(joint.loose());
  add_product(gains, transposed(loose), plain(cluster_sums(loose)), -1);
  cluster_lower_ = cluster_sums(gains.transpose());
  cluster_lower_.diagonal() += (kNegligible * prior).cwiseMax(kTinyVariance);
  if (!extend_cholesky(cluster_lower_, 0)) return clusters_.clear();
  solve_rows(gains, cluster_lower_);
  cluster_gains_ = std::move(gains);
}

Matrix PriorPaths::residuals(Index draws, const NormalSource& normals) const {
  constexpr Index kDrawsInTask = 64;
  Matrix values = normals(draws, explained_.cols());
  values.leftCols(first_loose_).setZero();
  parallel_blocks(draws, kDrawsInTask, [&](Index top, Index count) {
    auto loose = values.block(top, first_loose_, count, sds_.size());
    const Routines& run = routines();
    for (const int point : sets_.order) {
      const Index term = term_of_[point];
      loose.col(point) *= sds_[term];
      for (Index i = 0; i < weights_.rows() && sets_.neighbours(i, term) >= 0; ++i) {
        run.add_scaled(&loose(0, point), weights_(i, term), &loose(0, sets_.neighbours(i, term)),
                       count);
      }
    }
  });
  if (clusters_.empty()) return values;
  auto loose = values.rightCols(sds_.size());
  Matrix drawn = cluster_sums(loose);
  solve_rows(drawn, cluster_lower_);
  add_product(loose, plain(Matrix(normals(draws, drawn.cols()) - drawn)),
              transposed(cluster_gains_));
  return values;
}

Matrix PriorPaths::draw(Index draws, const NormalSource& normals) const {
  Matrix values = residuals(draws, normals);
  add_product(values, plain(normals(draws, explained_.rows())), plain(explained_));
  return values;
}

}  // namespace woodbury
