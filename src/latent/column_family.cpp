#include "latent/column_family.h"

#include "latent/packed.h"
#include "likelihood/joint.h"
#include "linalg/cholesky.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A cell's function given all the other cells, with its offset.
struct Cavity {
  double mean, variance;
  // The site's logarithm, averaged over it as ColumnCells counts that.
  double log_site;
};

// The cell is taken out of its row's position and, if it was fitted, out of the loadings.
Cavity cavity_of(const ColumnCells& cells, const CellMarginals& at, Index i) {
  // The loadings' uncertainty is a sweep old, so a leverage near 1 cannot be trusted.
  constexpr double kLeastLeftOfLoadings = 0.1;
  constexpr double kLeastLeftOfPosition = 1e-10;
  const double precision = cells.precisions(i, 0), mean = at.means(i, 0);
  const auto widened = [&](double variance, double least) {
    return std::max(variance, 0.0) / std::max(1 - precision * variance, least);
  };
  const double loadings = at.by_loadings(i, 0), slope = cells.shifts(i, 0) - precision * mean;
  const double freed = widened(at.by_position(i, 0), kLeastLeftOfPosition) +
                       (at.is_fitted ? widened(loadings, kLeastLeftOfLoadings) : 0);
  return {mean + cells.offset[i] - freed * slope, freed + (at.is_fitted ? 0 : loadings),
          -(std::log1p(precision * freed) + freed * square(slope)) / 2};
}

bool is_passed_over(const ColumnCells& cells, const CellMarginals& at, Index i) {
  return std::isnan(cells.values[i]) || at.shares[i] == 0;
}

void add_precision(double precision, double variance, ColumnScore& score) {
  score.precision += precision;
  score.predictive_precision += precision / (1 + precision * variance);
}

class NormalColumn final : public ColumnFamily {
 public:
  explicit NormalColumn(const LikelihoodSettings& settings) {
    constexpr Range kNoise{0.7, kLeastColumnNoise, 10};
    logs_ = Vector::Constant(
        1, std::log(settings.parameters ? (*settings.parameters)(0) : kNoise.start));
    box_ = {Vector::Constant(1, std::log(kNoise.lower)),
            Vector::Constant(1, std::log(kNoise.upper))};
  }

  // The variance is exponential. Where the data allow it to be zero, the mode of its logarithm is
  // then about its standard error (Chung et al. 2013).
  void add_prior(Step& step, bool is_integrated) const override {
    if (!is_integrated) return;
    step.change[0] += 2 - 2 * noise();
    step.information(0, 0) += 4 + 4 * noise();
  }

  bool is_exact() const override { return true; }

  void start(ColumnCells cells) const override {
    const auto seen = cells.values.array().isFinite();
    cells.precisions.col(0) = seen.cast<double>() / noise();
    cells.shifts.col(0) = seen.select(cells.values / noise(), 0);
  }

  // All the columns step at once, and two that are alike would each take up the same misfit. So
  // the information is doubled.
  void update(ColumnCells cells, const CellMarginals& at, ColumnScore& score) const override {
    const double own = noise();
    for (Index i = 0; i < cells.values.size(); ++i) {
      if (is_passed_over(cells, at, i)) continue;
      const Cavity cavity = cavity_of(cells, at, i);
      const double variance = cavity.variance + own, gap = cells.values[i] - cavity.mean;
      cells.log_likelihoods[i] += normal_log_density(gap, variance) - cavity.log_site;
      add_precision(1 / own, cavity.variance, score);
      score.gradient[0] += own / variance * (square(gap) / variance - 1);
      score.information(0, 0) += 4 * square(own / variance);
    }
  }

  void respond(const ConstView& means, const ConstView& covariances,
               CellResponses into) const override {
    into.mean = means;
    into.epistemic = covariances;
    into.aleatoric.setConstant(noise());
  }

 private:
  double noise() const { return std::exp(2 * logs_[0]); }
};

// Classes' probabilities, from `probabilities(f, into)` at the nodes of each row's functions.
template <typename Probabilities>
void average_probabilities(const ConstView& means, const ConstView& covariances,
                           CellResponses& into, const Probabilities& probabilities) {
  constexpr double kNarrow = 1e-3;
  constexpr Index kMostNodes = 512;
  const Index size = means.cols();
  Cubature rule(size, kNarrow, kMostNodes);
  Matrix root(size, size);
  Vector at(size), own(into.mean.cols()), first(own.size()), second(own.size());
  for (Index i = 0; i < means.rows(); ++i) {
    for (Index k = 0; k < root.size(); ++k) root(k) = covariances(i, cell(k % size, k / size));
    take_root(root);
    first.setZero();
    second.setZero();
    rule.over(root, [&](const auto& scores, double share) {
      at = means.row(i).transpose() + root.lazyProduct(scores);
      probabilities(at, own);
      first += share * own;
      second += share * own.cwiseAbs2();
    });
    into.mean.row(i) = first;
    into.epistemic.row(i) = (second - first.cwiseAbs2()).cwiseMax(0);
    into.aleatoric.row(i) = first - second;
  }
}

// By expectation propagation. The parameters' scores are differences over the same cavities.
class PropagatedColumn final : public ColumnFamily {
 public:
  PropagatedColumn(const LikelihoodSettings& settings, double cells)
      : first_(make_likelihood(settings)),
        classes_(settings.name == "ordinal" ? settings.classes : 1) {
    constexpr double kFirstNoise = 0.5;
    box_ = first_->limits({1, 1, 1, cells});
    priors_ = first_->priors();
    move_to(first_->start(kFirstNoise));
  }

  Index outputs() const override { return classes_; }

  void move_to(const Vector& logs) override {
    ColumnFamily::move_to(logs);
    if (logs.size() == 0) return;
    moved_.clear();
    moved_.push_back(first_->moved_to(logs_));
    for (Index k = 0; k < logs.size(); ++k)
      moved_.push_back(first_->moved_to(logs_ + kDifference * Vector::Unit(logs.size(), k)));
  }

  void add_prior(Step& step, bool is_integrated) const override {
    for (Index k = 0; k < logs_.size(); ++k) {
      if (!is_integrated && !priors_[k].is_given) continue;
      step.change[k] += priors_[k].slope(logs_[k]);
      step.information(k, k) += priors_[k].curvature(logs_[k]);
    }
  }

  Vector parameters() const override { return first_->held_at(logs_, 0)["parameters"].vector(); }

  void start(ColumnCells cells) const override {
    Rows seen;
    for (int i = 0; i < cells.values.size(); ++i) {
      if (!std::isnan(cells.values[i])) seen.push_back(i);
    }
    const Sites sites = likelihood().first_sites(
        {take_rows(cells.values, seen), {}, take_rows(cells.offset, seen), {}}, {}, 0);
    for (Index k = 0; k < length(seen); ++k) {
      cells.precisions(seen[k], 0) = sites.precisions[k];
      cells.shifts(seen[k], 0) = sites.precisions[k] * sites.response(k, 0);
    }
  }

  void update(ColumnCells cells, const CellMarginals& at, ColumnScore& score) const override {
    Vector slopes(at.is_fitted ? logs_.size() : 0);
    for (Index i = 0; i < cells.values.size(); ++i) {
      if (is_passed_over(cells, at, i)) continue;
      const Cavity cavity = cavity_of(cells, at, i);
      const Outcome outcome{cells.values[i], 1, cells.values[i]};
      const Tilted site = likelihood().tilted(outcome, cavity.mean, cavity.variance);
      if (!std::isfinite(site.log_integral + site.response + site.precision)) continue;
      cells.log_likelihoods[i] += site.log_integral - cavity.log_site;
      add_precision(site.precision, cavity.variance, score);
      for (Index k = 0; k < slopes.size(); ++k) {
        slopes[k] = (moved_[k + 1]->tilted(outcome, cavity.mean, cavity.variance).log_integral -
                     site.log_integral) /
                    kDifference;
      }
      if (slopes.size() > 0) {
        score.gradient += slopes;
        score.information += slopes.lazyProduct(slopes.transpose());
      }
      const double share = at.shares[i] * likelihood().longest_step();
      cells.precisions(i, 0) += share * (site.precision - cells.precisions(i, 0));
      cells.shifts(i, 0) +=
          share * (site.precision * (site.response - cells.offset[i]) - cells.shifts(i, 0));
    }
  }

  void respond(const ConstView& means, const ConstView& covariances,
               CellResponses into) const override {
    if (classes_ > 1) {
      return average_probabilities(
          means, covariances, into, [&](const Vector& at, Vector& probabilities) {
            double before = 0;
            for (Index k = 0; k < classes_; ++k) {
              const auto value = static_cast<double>(k + 1);
              const double below = likelihood().cumulative({value, 1, value}, at[0], 0);
              probabilities[k] = below - std::exchange(before, below);
            }
          });
    }
    for (Index i = 0; i < means.rows(); ++i) {
      const ResponseMoments own = likelihood().predictive(1, means(i, 0), covariances(i, 0));
      into.mean(i, 0) = own.mean;
      into.epistemic(i, 0) = own.epistemic;
      into.aleatoric(i, 0) = own.aleatoric;
    }
  }

 private:
  // Well above the quadrature's error.
  static constexpr double kDifference = 1e-3;

  const Likelihood& likelihood() const { return moved_.empty() ? *first_ : *moved_[0]; }

  std::unique_ptr<Likelihood> first_;
  Index classes_;
  std::vector<LogPrior> priors_;
  // At the parameters, and then a step along each.
  std::vector<std::unique_ptr<const Likelihood>> moved_;
};

// Unordered classes, by the variational rule.
class ClassColumn final : public ColumnFamily {
 public:
  explicit ClassColumn(LikelihoodSettings settings) : settings_(std::move(settings)) {}

  Index functions() const override { return settings_.classes - 1; }
  Index outputs() const override { return settings_.classes; }

  void start(ColumnCells cells) const override {
    const std::unique_ptr<Joint> likelihood = make_multinomial(settings_);
    Vector at(functions());
    for (Index i = 0; i < cells.values.size(); ++i) {
      if (std::isnan(cells.values[i])) continue;
      RowScore own(functions());
      likelihood->start({cells.values[i], 1}, at, own);
      move_site(cells, i, at, own, 1);
    }
  }

  void update(ColumnCells cells, const CellMarginals& at, ColumnScore& score) const override {
    constexpr double kNarrow = 0.04;
    constexpr Index kMostNodes = 64;
    // The rule overshoots where the functions are wide.
    constexpr double kLongestStep = 0.7;
    const Index size = functions();
    const std::unique_ptr<Joint> likelihood = make_multinomial(settings_);
    Cubature rule(size, kNarrow, kMostNodes);
    Matrix covariance(size, size), root(size, size);
    Vector mean(size), node(size);
    for (Index i = 0; i < cells.values.size(); ++i) {
      if (is_passed_over(cells, at, i)) continue;
      for (Index k = 0; k < covariance.size(); ++k) {
        const Index pair = cell(k % size, k / size);
        covariance(k) = at.by_position(i, pair) + at.by_loadings(i, pair);
        cells.log_likelihoods[i] += cells.precisions(i, pair) * covariance(k) / 2;
      }
      take_root(root = covariance);
      mean = at.means.row(i);
      RowScore own(size);
      rule.over(root, [&](const auto& scores, double share) {
        node = mean + root.lazyProduct(scores);
        likelihood->add({cells.values[i], 1}, node, share, own);
      });
      cells.log_likelihoods[i] += own.value;
      for (Index k = 0; k < size; ++k)
        add_precision(own.information(k, k), covariance(k, k), score);
      move_site(cells, i, mean, own, at.shares[i] * kLongestStep);
    }
  }

  void respond(const ConstView& means, const ConstView& covariances,
               CellResponses into) const override {
    const std::unique_ptr<Joint> likelihood = make_multinomial(settings_);
    average_probabilities(means, covariances, into, [&](const Vector& at, Vector& probabilities) {
      likelihood->means(1, at, probabilities);
    });
  }

 private:
  static void move_site(ColumnCells& cells, Index i, const Vector& mean, const RowScore& own,
                        double share) {
    for (Index a = 0; a < mean.size(); ++a) {
      double shift = own.gradient[a];
      for (Index b = 0; b < mean.size(); ++b) {
        const double precision = own.information(std::max(a, b), std::min(a, b));
        shift += precision * mean[b];
        if (b <= a)
          cells.precisions(i, cell(a, b)) += share * (precision - cells.precisions(i, cell(a, b)));
      }
      cells.shifts(i, a) += share * (shift - cells.shifts(i, a));
    }
  }

  LikelihoodSettings settings_;
};

}  // namespace

ColumnScore& ColumnScore::operator+=(const ColumnScore& other) {
  precision += other.precision;
  predictive_precision += other.predictive_precision;
  gradient += other.gradient;
  information += other.information;
  return *this;
}

ColumnFamily::Step ColumnFamily::step(const ColumnScore& score, bool is_integrated) const {
  // The scores' information is no guide further than this, in logarithms.
  constexpr double kLongestChange = 0.5;
  constexpr double kRidge = 1e-12;
  Step own{score.gradient, score.information};
  if (logs_.size() == 0) return own;
  add_prior(own, is_integrated);
  // A parameter that heads for its bound has next to no information, and must not stall the others.
  own.information.diagonal().array() +=
      own.change.array().abs() / kLongestChange + kRidge * (1 + score.information.trace());
  Matrix lower = own.information;
  if (!cholesky(lower)) return {Vector::Zero(logs_.size()), score.information};
  solve_forward(lower, own.change);
  solve_backward(lower, own.change);
  own.change *= std::min(1.0, kLongestChange / own.change.cwiseAbs().maxCoeff());
  own.change = box_.clamp(logs_ + own.change) - logs_;
  return own;
}

void ColumnFamily::advance(const Vector& change) {
  constexpr double kLeastShare = 0.05;
  constexpr double kShorter = 0.6;
  constexpr double kLonger = 1.2;
  if (change.size() == 0) return;
  const bool turns_back =
      last_change_.size() > 0 && change.dot(last_change_) < -last_change_.squaredNorm() / 2;
  share_ = std::clamp(share_ * (turns_back ? kShorter : kLonger), kLeastShare, 1.0);
  last_change_ = change;
  move_to(logs_ + share_ * change);
}

std::unique_ptr<ColumnFamily> make_column_family(const LikelihoodSettings& settings, double cells) {
  if (settings.name == "gaussian") return std::make_unique<NormalColumn>(settings);
  if (settings.name != "categorical") return std::make_unique<PropagatedColumn>(settings, cells);
  require(settings.classes > 1, "there must be two classes or more");
  return std::make_unique<ClassColumn>(settings);
}

}  // namespace woodbury
