#include "likelihood/respond.h"

#include "likelihood/ceiling.h"
#include "likelihood/joint.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kRowsToAnswer = 256;

class Questions {
 public:
  Questions(const Record& rows, const std::string& wanted)
      : means(rows["mean"].vector()),
        variances(rows["variance"].vector()),
        weights_(rows["weights"].vector()),
        values_(rows["response"].vector()),
        uppers_(rows["uppers"].present() ? rows["uppers"].vector() : values_),
        largest_(rows["largest"].vector()),
        is_moments_(wanted == "moments"),
        is_density_(wanted == "log_density") {
    const Index count = means.size();
    require(variances.size() == count && weights_.size() == count &&
                (is_moments_ || values_.size() == count) && uppers_.size() == values_.size() &&
                (largest_.size() == 0 || largest_.size() == count),
            "each row must have a mean, a variance, a weight and a response");
  }

  Index width() const { return is_moments_ ? 3 : 1; }
  double weight(Index i) const { return weights_[i]; }
  // NaN, or R's NA, if the row lacks something.
  double gap(Index i) const { return means[i] + variances[i] + (is_moments_ ? 0 : values_[i]); }

  Eigen::Array3d answer(const Likelihood& likelihood, Index i, double mean, double variance) const {
    const CutNormal cut(mean, variance, largest_.size() > 0 ? largest_[i] : kInfinity);
    if (is_moments_) {
      const auto [centre, spread] = cut.matched();
      const ResponseMoments own = likelihood.predictive(weights_[i], centre, spread);
      return {own.mean, own.epistemic, own.aleatoric};
    }
    // A density is not cut off, so that a response from beyond the ceiling has a finite score.
    const Outcome outcome{values_[i], weights_[i], uppers_[i]};
    if (is_density_) return {likelihood.tilted(outcome, mean, variance).log_integral, 0, 0};
    return {
        std::min(likelihood.cumulative(outcome, mean, variance) * std::exp(-cut.log_kept()), 1.0),
        0, 0};
  }

  // Of answers that have those shares.
  Eigen::Array3d mixed(const std::vector<std::pair<Eigen::Array3d, double>>& parts) const {
    Eigen::Array3d sum = Eigen::Array3d::Zero();
    double top = -std::numeric_limits<double>::max();
    for (const auto& [own, share] : parts) top = std::max(top, own[0]);
    for (const auto& [own, share] : parts)
      sum += share * (is_density_ ? (own - top).exp().eval() : own);
    if (is_density_) sum[0] = top + std::log(sum[0]);
    for (const auto& [own, share] : parts)
      sum[1] += std::isinf(sum[0]) ? sum[0] : share * square(own[0] - sum[0]);
    return sum;
  }

  ConstVectorMap means, variances;

 private:
  ConstVectorMap weights_, values_, uppers_, largest_;
  bool is_moments_, is_density_;
};

// By nodes for the parameters, given which the family's own function is integrated as usual.
void respond_with_others(const LikelihoodSettings& settings, const Questions& asked,
                         const Record& others, Matrix& result) {
  constexpr Index kMostNodes = 64;
  const ConstMap logs = others["means"].matrix(), covariances = others["covariances"].matrix();
  const Index size = logs.cols();
  require(size + 1 == function_count(settings) && logs.rows() == result.rows() &&
              (covariances.size() == 0 || (covariances.rows() == logs.rows() &&
                                           covariances.cols() == (size + 1) * (size + 2) / 2)),
          "each row must have its parameters");
  parallel_blocks(result.rows(), kRowsToAnswer, [&](Index top, Index count) {
    Varying family(settings);
    Cubature rule(size, 0, kMostNodes);
    Matrix root(size + 1, size + 1), in_units;
    Vector at(size);
    std::vector<std::pair<Eigen::Array3d, double>> parts;
    for (Index i = top; i < top + count; ++i) {
      if (std::isnan(result(i, 0))) continue;
      // With the family's own function last.
      root.setZero();
      for (Index j = 0, cell = 0; j <= size && covariances.size() > 0; ++j) {
        for (Index k = j; k <= size; ++k) {
          const Index a = (j + size) % (size + 1), b = (k + size) % (size + 1);
          root(a, b) = root(b, a) = covariances(i, cell++);
        }
      }
      root(size, size) = asked.variances[i];
      take_root(root);
      parts.clear();
      at = logs.row(i);
      in_units = root.leftCols(size);
      in_units.row(size) /= family.unit(asked.weight(i), at);
      rule.over(in_units, [&](const auto& scores, double share) {
        at = logs.row(i).transpose() + root.topLeftCorner(size, size).lazyProduct(scores);
        const double mean = asked.means[i] + root.row(size).head(size).dot(scores);
        parts.emplace_back(
            asked.answer(family.at_parameters(at), i, mean, square(root(size, size))), share);
      });
      result.row(i) = asked.mixed(parts).head(result.cols());
    }
  });
}

}  // namespace

Record respond(const LikelihoodSettings& settings, const Record& rows, const std::string& wanted) {
  const Questions asked(rows, wanted);
  const Index count = asked.means.size();
  Matrix result(count, asked.width());
  for (Index i = 0; i < count; ++i)
    result.row(i).setConstant(std::isnan(asked.gap(i)) ? asked.gap(i) : 0);
  if (rows["others"].present()) {
    respond_with_others(settings, asked, rows["others"], result);
    return result;
  }
  const Matrix parameters = settings.parameters.value_or(Matrix());
  LikelihoodSettings each = settings;
  std::vector<std::unique_ptr<Likelihood>> likelihoods;
  for (Index k = 0; k < parameters.cols() && parameters.size() > 0; ++k) {
    each.parameters = parameters.col(k);
    likelihoods.push_back(make_likelihood(each));
  }
  if (likelihoods.empty()) likelihoods.push_back(make_likelihood(settings));
  parallel_blocks(count, kRowsToAnswer, [&](Index top, Index size) {
    for (Index i = top; i < top + size; ++i) {
      if (std::isnan(result(i, 0))) continue;
      const Likelihood& likelihood = *likelihoods[i * length(likelihoods) / count];
      result.row(i) =
          asked.answer(likelihood, i, asked.means[i], asked.variances[i]).head(result.cols());
    }
  });
  return result;
}

Record spread_of_means(const LikelihoodSettings& settings, const Record& rows) {
  // A 95% limit is then within a few hundredths of an SD.
  constexpr Index kPoints = 1000;
  const RowNormals normals(rows);
  const ConstVectorMap weights = rows["weights"].vector(), largest = rows["largest"].vector();
  const ConstVectorMap thresholds = rows["thresholds"].vector();
  const Index count = normals.count(), size = normals.size();
  require(weights.size() == count && (largest.size() == 0 || largest.size() == count) &&
              (thresholds.size() == 0 || thresholds.size() == count),
          "each row must have a weight");
  const double level = rows["level"].number_or(kNaN);
  const Index width = make_joint(settings, size)->mean_count();
  const Matrix points =
      std::isnan(level) && thresholds.size() == 0 ? Matrix() : even_scores(size, kPoints);
  Matrix above(thresholds.size(), width);
  Matrix means(count, width), variances(count, width), lower(count, width), upper(count, width);
  parallel_blocks(count, kRowsToAnswer, [&](Index top, Index rows_here) {
    const std::unique_ptr<Joint> likelihood = make_joint(settings, size);
    Cubature rule(size, 0, kPoints);
    Matrix root, each(points.cols(), width);
    Vector at(size), own(width), centre(width), change(width), squares(width);
    for (Index i = top; i < top + rows_here; ++i) {
      poll();
      normals.covariance(i, root);
      take_root(root);
      const auto evaluate = [&](const auto& scores) {
        at = normals.means.row(i).transpose() + root.lazyProduct(scores);
        if (largest.size() > 0)
          at[0] = std::min(at[0], ceiling_for(normals.means(i, 0), largest[i]));
        likelihood->means(weights[i], at, own);
      };
      evaluate(Vector::Zero(size));
      centre = own;
      change.setZero();
      squares.setZero();
      rule.over(root, [&](const auto& scores, double share) {
        evaluate(scores);
        change += share * (own - centre);
        squares += share * (own - centre).cwiseAbs2();
      });
      means.row(i) = centre + change;
      variances.row(i) = (squares - change.cwiseAbs2()).cwiseMax(0);
      for (Index k = 0; k < points.cols(); ++k) {
        evaluate(points.col(k));
        each.row(k) = own.array().isNaN().select(kInfinity, own);
      }
      if (thresholds.size() > 0)
        above.row(i) = (each.array() > thresholds[i]).cast<double>().colwise().mean();
      const auto rank = static_cast<Index>(given_or((1 - level) / 2, 0) * kPoints);
      for (Index k = 0; k < width && points.cols() > 0; ++k) {
        double *first = &each(0, k), *last = first + each.rows();
        std::nth_element(first, first + rank, last);
        lower(i, k) = first[rank];
        std::nth_element(first + rank, last - 1 - rank, last);
        upper(i, k) = last[-1 - rank];
      }
    }
  });
  Record result = Record::list({{"mean", std::move(means)}, {"variance", std::move(variances)}});
  if (rows["thresholds"].present()) result.set("above", std::move(above));
  if (!std::isnan(level)) result.set("lwr", std::move(lower)).set("upr", std::move(upper));
  return result;
}

}  // namespace woodbury
