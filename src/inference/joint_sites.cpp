#include "inference/joint_sites.h"

#include "support/parallel.h"

namespace woodbury {
namespace {

constexpr Index kJointRowsInPart = 128;

void pack(const Matrix& square, Matrix& packed, Index row) {
  for (Index j = 0, cell = 0; j < square.cols(); ++j) {
    for (Index i = j; i < square.rows(); ++i) packed(row, cell++) = square(i, j);
  }
}

void clear(RowScore& score) {
  score.value = score.excess = 0;
  score.gradient.setZero();
  score.information.setZero();
}

// A group's few rows may say much more or less of its effect than is expected, as extra zeros say
// nothing. So the first function gets its `observed` information. No solver takes what is negative,
// so the other rows give up as much.
void observe_first(const Vector& observed, Index size, Matrix& informations) {
  constexpr double kLeastKept = 0.5;
  const double kept = std::fmax(observed.sum() / observed.cwiseMax(0).sum(), kLeastKept);
  const Eigen::ArrayXd pivots = informations.col(0);
  const Eigen::ArrayXd changes =
      (pivots > kTinyVariance).select((kept * observed.array().max(0) / pivots - 1) / pivots, 0);
  for (Index j = size - 1, cell = informations.cols() - 1; j >= 0; --j) {
    for (Index i = size - 1; i >= j; --i, --cell)
      informations.col(cell).array() +=
          changes * informations.col(i).array() * informations.col(j).array();
  }
}

// The variational rule lets neither the main function nor its noise see the other's uncertainty,
// which leaves both too sure. As in REML, a row tells of the noise only as far as it is not fitted
// (Smyth 2002). And with a variance v in its log SD, it tells of the main function what Student's t
// on 1 / (2 v) degrees of freedom would.
void allow_for_noise(const ConstView& covariances, Matrix& gradients, Matrix& informations) {
  constexpr double kMostLeverage = 0.9;
  for (Index row = 0; row < gradients.rows(); ++row) {
    const double own = informations(row, 0), variance = covariances(row, 2);
    const double shared = own > kTinyVariance ? square(informations(row, 1)) / own : 0;
    const double leverage = std::min(covariances(row, 0) * own, kMostLeverage);
    const double kept = (1 + 2 * variance) / (1 + 6 * variance);
    informations(row, 2) = kept * shared + (1 - leverage) * (informations(row, 2) - shared);
    informations.row(row).head(2) *= kept;
    gradients(row, 0) *= kept;
  }
}

// By differences of the gradient.
void observe(Joint& likelihood, const Outcome& outcome, Vector at, RowScore& moved,
             Matrix& information) {
  constexpr double kStep = 2e-3;
  information.setZero();
  for (Index k = 0; k < at.size(); ++k) {
    clear(moved);
    for (const double step : {kStep, -kStep}) {
      at[k] += step;
      likelihood.add(outcome, at, -0.25 / step, moved);
      at[k] -= step;
    }
    information.col(k) += moved.gradient;
    information.row(k) += moved.gradient;
  }
}

// The information is packed as covariances are.
RowNormals read_sites(const Record& sites) {
  RowNormals own(
      Record::list({{"means", sites["gradient"]}, {"covariances", sites["information"]}}));
  require(own.covariances.rows() == own.count() && sites["means"].matrix().rows() == own.count() &&
              sites["means"].matrix().cols() == own.size(),
          "each site must have its means, gradient and information");
  return own;
}

}  // namespace

Record score_joint(const LikelihoodSettings& settings, const Record& rows) {
  // Over so narrow an axis a log density is quadratic, but for a thousandth of its slope.
  constexpr double kNarrow = 0.04;
  constexpr Index kMostNodes = 128;
  const Outcomes outcomes = read_outcomes(rows);
  const RowNormals normals(rows);
  const bool is_first = normals.means.size() == 0, is_observed = rows["observed"].flag();
  const Index count = outcomes.count(), size = is_first ? function_count(settings) : normals.size();
  require(is_first || normals.count() == count, "each row must have its means");
  Matrix means(is_first ? count : 0, size), gradients(count, size);
  Matrix informations(count, size * (size + 1) / 2);
  Vector observed(count);
  const double value = parallel_sum(count, kJointRowsInPart, [&](Index begin, Index end) {
    const std::unique_ptr<Joint> likelihood = make_joint(settings, size);
    Cubature rule(size, kNarrow, kMostNodes);
    RowScore score(size), moved(size);
    Matrix root, in_units;
    Vector at(size);
    double sum = 0;
    for (Index row = begin; row < end; ++row) {
      if (row % kJointRowsInPart == 0) poll();
      const Outcome outcome = outcomes[row];
      clear(score);
      if (is_first) {
        likelihood->start(outcome, at, score);
        means.row(row) = at;
      } else {
        normals.covariance(row, root);
        take_root(root);
        at = normals.means.row(row);
        in_units = root;
        in_units(0, 0) /= likelihood->unit(outcome.weight, at.tail(size - 1));
        rule.over(in_units, [&](const auto& scores, double share) {
          at = normals.means.row(row).transpose() + root.lazyProduct(scores);
          likelihood->add(outcome, at, share, score);
        });
        for (Index axis = 0; axis < size; ++axis) {
          for (Index j = axis; j < size && !rule.has_nodes(axis); ++j) {
            for (Index i = j; i < size; ++i)
              score.value -=
                  score.information(i, j) * root(i, axis) * root(j, axis) / (i == j ? 2 : 1);
          }
        }
      }
      if (is_observed) observe(*likelihood, outcome, at, moved, score.information);
      sum += score.value;
      observed[row] = score.information(0, 0) + score.excess;
      gradients.row(row) = score.gradient;
      pack(score.information, informations, row);
    }
    return sum;
  });
  if (normals.covariances.size() > 0 && !settings.varying.empty())
    observe_first(observed, size, informations);
  if (normals.covariances.size() > 0 && rows["has_noise"].flag()) {
    require(size == 2, "the noise must be the second of two functions");
    allow_for_noise(normals.covariances, gradients, informations);
  }
  Record result =
      Record::list({{"value", gradients.allFinite() && informations.allFinite() ? value : kNaN}});
  result.set("gradient", std::move(gradients)).set("information", std::move(informations));
  if (!is_first) return result;
  const LinkScale link = make_joint(settings, size)->link();
  return result.set("means", std::move(means))
      .set("scale", Record::list({{"least_size", link.least_size},
                                  {"wall", link.wall},
                                  {"most_sd", link.most_sd},
                                  {"class_noise", link.class_noise}}));
}

// The information is L D L', with the largest pivots first, which keeps the loadings small.
Record split_sites(const Record& sites) {
  // A cell that is further than the root of this from the function, in its own SDs, would pass for
  // detail that a term has missed. Its slope is kept.
  constexpr double kMostSquare = 1e3;
  const RowNormals own = read_sites(sites);
  const ConstMap means = sites["means"].matrix();
  const Index count = own.count(), size = own.size();
  const double unit = sites["unit"].number_or(1);
  const Rows& is_leading = sites["leading"].integers();
  require(length(is_leading) == size, "each function must say whether it leads");
  // Where the information follows the residual, two cells that shared the main function's score
  // would agree, and so pass for detail too. It goes first unless that makes a loading over 30.
  constexpr double kFavourForMain = 1e3;
  const double favour = sites["has_main"].flag() ? kFavourForMain : 1;
  const auto rank = [&](const Matrix& left, Index j) {
    return std::pair(is_leading[j], left(j, j) * (j == 0 ? favour : 1));
  };
  Matrix loadings(count * size, size);
  Vector response(count * size), precisions(count * size);
  parallel_blocks(count, 8 * kJointRowsInPart, [&](Index top, Index rows) {
    Matrix left;
    Vector slopes(size), direction(size);
    Eigen::ArrayXi is_done(size);
    for (Index row = top; row < top + rows; ++row) {
      own.covariance(row, left);
      slopes = own.means.row(row);
      left.row(0) *= unit;
      left.col(0) *= unit;
      slopes[0] *= unit;
      is_done.setZero();
      for (Index k = 0; k < size; ++k) {
        Index best = -1;
        for (Index j = 0; j < size; ++j) {
          if (is_done[j] == 0 && (best < 0 || rank(left, j) > rank(left, best))) best = j;
        }
        const double slope = slopes[best];
        const double pivot =
            std::max({left(best, best), square(slope) / kMostSquare, kLeastPrecision});
        is_done[best] = 1;
        direction = (is_done == 0).select(left.col(best) / pivot, 0);
        direction[best] = 1;
        left -= pivot * direction.lazyProduct(direction.transpose());
        slopes -= slope * direction;
        const Index cell = k * count + row;
        direction[0] /= unit;
        loadings.row(cell) = direction;
        precisions[cell] = pivot;
        response[cell] = means.row(row).dot(direction) + slope / pivot;
      }
    }
  });
  return Record::list({{"response", std::move(response)},
                       {"precisions", std::move(precisions)},
                       {"loadings", std::move(loadings)}});
}

Record load_cells(const Record& request) {
  const ConstMap values = request["values"].matrix(), loadings = request["loadings"].matrix();
  const ConstVectorMap centres = request["centres"].vector();
  const std::vector<Index> slots = request["slots"].positions();
  const Index count = values.rows(), cells = loadings.rows() == 1 ? count : loadings.rows();
  require(length(slots) == values.cols() && centres.size() == values.cols() &&
              (cells == 0 || (count > 0 && cells % count == 0)),
          "each column must have a slot, and each row as many cells");
  Matrix result(cells, values.cols());
  for (Index j = 0; j < values.cols(); ++j) {
    require(slots[j] < loadings.cols(), "each slot must have its loadings");
    for (Index top = 0; top < cells; top += count) {
      auto own = result.col(j).segment(top, count).array();
      if (slots[j] >= 0 && loadings.rows() > 1) {
        own =
            centres[j] + values.col(j).array() * loadings.col(slots[j]).segment(top, count).array();
      } else {
        own = centres[j] + values.col(j).array() * (slots[j] >= 0 ? loadings(0, slots[j]) : 1);
      }
    }
  }
  return result;
}

// With the covariance R R', the cavity's is R (I - R' information R)^-1 R'.
Record leave_sites_out(const Record& sites) {
  const RowNormals own = read_sites(sites), normals(sites);
  const ConstVectorMap shares = sites["share"].vector();
  const Index count = own.count(), size = own.size();
  require(shares.size() == count, "each site must have a share");
  Matrix means(count, size), covariances(count, own.covariances.cols());
  Vector leverages(count);
  parallel_blocks(count, kJointRowsInPart, [&](Index top, Index rows) {
    // A site that seems to hold more of its row's marginal is not quite settled.
    constexpr double kMostOwn = 0.98;
    Matrix root, information;
    for (Index row = top; row < top + rows; ++row) {
      normals.covariance(row, root);
      take_root(root);
      own.covariance(row, information);
      const Matrix held = root.transpose().lazyProduct(Matrix(information.lazyProduct(root)));
      leverages[row] = held.trace();
      const double largest =
          shares[row] * std::min(held.norm(), held.cwiseAbs().colwise().sum().maxCoeff());
      const double share = shares[row] * std::min(kMostOwn / largest, 1.0);
      Matrix left = Matrix::Identity(size, size) - share * held;
      take_root(left);
      for (Index j = 0; j < size; ++j) {
        for (Index k = 0; k < j; ++k) root.col(j) -= left(j, k) * root.col(k);
        root.col(j) /= left(j, j);
      }
      const Matrix covariance = root.lazyProduct(root.transpose());
      means.row(row) = normals.means.row(row) - share * own.means.row(row).lazyProduct(covariance);
      pack(covariance, covariances, row);
    }
  });
  return Record::list({{"means", std::move(means)},
                       {"covariances", std::move(covariances)},
                       {"leverage", std::move(leverages)}});
}

}  // namespace woodbury
