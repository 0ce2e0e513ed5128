#include "likelihood/cox.h"

#include "linalg/product.h"
#include "linalg/spectrum.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

// Each of the matrices below has a column for each time, so that a row touches one run of memory.
class RiskSets {
 public:
  explicit RiskSets(const Record& rows)
      : entries_(rows["entry"].integers()),
        exits_(rows["exit"].integers()),
        events_(rows["response"].vector()),
        weights_(rows["weights"].vector()),
        opens_(rows["times"].count(), false) {
    require(length(entries_) == count() && length(exits_) == count() &&
                (weights_.size() == 0 || weights_.size() == count()),
            "each row must have an entry, an exit and a weight");
    for (const Index opening : rows["openings"].positions()) opens_.at(opening) = true;
    for (Index i = 0; i < count(); ++i) {
      require(entries_[i] >= 0 && entries_[i] + (has_event(i) ? 1 : 0) <= exits_[i] &&
                  exits_[i] <= times(),
              "a row must be at risk at its event");
    }
  }

  Index count() const { return events_.size(); }
  Index times() const { return length(opens_); }
  bool has_event(Index i) const { return events_[i] != 0; }
  double weight(Index i) const { return weights_.size() > 0 ? weights_[i] : 1; }
  Index last(Index i) const { return exits_[i] - 1; }

  // Of risk * [1, columns]: over those `at_risk`, and over those with an event.
  void add_up(const Vector& risks, const ConstMap& columns, Matrix& at_risk, Matrix& ended) const {
    at_risk.setZero(1 + columns.cols(), times());
    ended.setZero(at_risk.rows(), times());
    Vector own(at_risk.rows());
    for (Index i = 0; i < count(); ++i) {
      if (entries_[i] == exits_[i]) continue;
      own[0] = risks[i];
      for (Index j = 0; j < columns.cols(); ++j) own[1 + j] = risks[i] * columns(i, j);
      at_risk.col(last(i)) += own;
      if (has_event(i)) ended.col(last(i)) += own;
      if (!opens_[entries_[i]]) at_risk.col(entries_[i] - 1) -= own;
    }
    for (Index time = times() - 1; time > 0; --time) {
      if (!opens_[time]) at_risk.col(time - 1) += at_risk.col(time);
    }
  }

  // For each row, the sum of the `steps` while it is at risk, less what its own event is `spared`.
  Matrix accumulate(Matrix steps, const Matrix& spared) const {
    constexpr Index kRowsInTask = 4096;
    for (Index time = 1; time < times(); ++time) {
      if (!opens_[time]) steps.col(time) += steps.col(time - 1);
    }
    Matrix totals = Matrix::Zero(count(), steps.rows());
    parallel_blocks(count(), kRowsInTask, [&](Index top, Index size) {
      for (Index i = top; i < top + size; ++i) {
        if (entries_[i] == exits_[i]) continue;
        totals.row(i) = steps.col(last(i));
        if (has_event(i)) totals.row(i) -= spared.col(last(i));
        if (!opens_[entries_[i]]) totals.row(i) -= steps.col(entries_[i] - 1);
      }
    });
    return totals;
  }

 private:
  const Rows &entries_, &exits_;
  ConstVectorMap events_, weights_;
  std::vector<bool> opens_;
};

// A row for each of the `most` leading combinations that make the `information` the identity.
// Beyond its rank they are zero.
Matrix whitening(const Matrix& information, Index most) {
  constexpr double kLeastShare = 1e-10;
  const Eigen::ArrayXd sds = information.diagonal().cwiseSqrt();
  const Vector scales = (sds > 0).select(1 / sds, 0);
  const Spectrum found =
      dense_spectrum(scales.asDiagonal() * information * scales.asDiagonal(), most);
  Matrix map = found.vectors.transpose() * scales.asDiagonal();
  for (Index k = 0; k < map.rows(); ++k)
    map.row(k) *= found.values[k] > kLeastShare ? 1 / std::sqrt(found.values[k]) : 0;
  return map;
}

}  // namespace

Record score_cox(const Record& rows) {
  const RiskSets sets(rows);
  const ConstVectorMap means = rows["mean"].vector(), variances = rows["variance"].vector();
  const ConstMap columns = rows["columns"].matrix(), trends = rows["trends"].matrix();
  const Index count = sets.count(), times = sets.times(), width = 1 + columns.cols();
  const Index size = columns.cols() + trends.cols(), most = rows["most"].count();
  require(count > 0 && means.size() == count && columns.rows() == count && trends.rows() == times &&
              (variances.size() == 0 || variances.size() == count) && most <= size,
          "each row must have a mean, and each time its trends");
  Vector risks = means;
  if (variances.size() > 0) risks += variances / 2;
  const double top = risks.maxCoeff();
  Vector ties = Vector::Zero(times), deaths = ties;
  double value = 0;
  for (Index i = 0; i < count; ++i) {
    risks[i] = sets.weight(i) * std::exp(risks[i] - top);
    if (!sets.has_event(i)) continue;
    ++ties[sets.last(i)];
    deaths[sets.last(i)] += sets.weight(i);
    value += sets.weight(i) * (means[i] - top);
  }
  Matrix at_risk, ended;
  sets.add_up(risks, columns, at_risk, ended);

  // Each of the tied events has a hazard of its own, with a share of them gone from the risk set.
  // The first row below is for that hazard, and the others for it times each direction.
  Matrix steps = Matrix::Zero(1 + size, times), spared = steps;
  Matrix directions(size, static_cast<Index>(ties.sum()));
  Vector hazard_variances = Vector::Zero(times), left(width), own(1 + size);
  for (Index time = 0, event = 0; time < times; ++time) {
    const double each = deaths[time] / ties[time];
    for (Index k = 0; k < static_cast<Index>(ties[time]); ++k) {
      const double gone = static_cast<double>(k) / ties[time];
      left = at_risk.col(time) - gone * ended.col(time);
      own << left / left[0], trends.row(time).transpose();
      const double hazard = each / left[0];
      value -= each * std::log(left[0]);
      steps.col(time) += hazard * own;
      spared.col(time) += gone * hazard * own;
      hazard_variances[time] += square(hazard) / each;
      directions.col(event++) = std::sqrt(each) * own.tail(size);
    }
  }
  if (!std::isfinite(value)) return Record::list({{"value", kNaN}});
  Matrix map = Matrix::Identity(1 + most, 1 + size);
  map.bottomRightCorner(most, size) = whitening(outer_square(plain(directions)), most);
  steps = product(plain(map), plain(steps));
  const Matrix totals = sets.accumulate(steps, product(plain(map), plain(spared)));
  const Eigen::ArrayXd hazards = totals.col(0).cwiseMax(0);
  const Vector information = risks.array() * hazards;
  Vector gradient = -information;
  for (Index i = 0; i < count; ++i) gradient[i] += sets.has_event(i) ? sets.weight(i) : 0;
  const double scale = std::exp(-top);
  return Record::list({{"value", value},
                       {"gradient", std::move(gradient)},
                       {"information", information},
                       {"moves", Matrix(totals.rightCols(most).array().colwise() *
                                        (hazards > 0).select(1 / hazards, 0).eval())},
                       {"hazard", Vector(scale * steps.row(0))},
                       {"variance", Vector(square(scale) * hazard_variances)},
                       {"hazard_moves", Matrix(scale * steps.bottomRows(most).transpose())}});
}

}  // namespace woodbury
