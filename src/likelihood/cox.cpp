#include "likelihood/cox.h"

#include "linalg/product.h"
#include "linalg/spectrum.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

constexpr Index kTimesInPart = 1024;

// Each of the matrices below has a column for each time, so that a row touches one run of memory.
class RiskSets {
 public:
  explicit RiskSets(const Record& rows)
      : entries_(rows["entry"].integers()),
        exits_(rows["exit"].integers()),
        events_(rows["response"].vector()),
        weights_(rows["weights"].vector()),
        opens_(rows["times"].count(), false),
        ties_(times(), 0),
        tied_(times(), -1),
        deaths_(Vector::Zero(times())) {
    require(length(entries_) == count() && length(exits_) == count() &&
                (weights_.size() == 0 || weights_.size() == count()),
            "each row must have an entry, an exit and a weight");
    for (const Index opening : rows["openings"].positions()) opens_.at(opening) = true;
    for (Index i = 0; i < count(); ++i) {
      require(entries_[i] >= 0 && entries_[i] + (has_event(i) ? 1 : 0) <= exits_[i] &&
                  exits_[i] <= times(),
              "a row must be at risk at its event");
      if (!has_event(i)) continue;
      deaths_[last(i)] += weight(i);
      if (++ties_[last(i)] == 2) tied_[last(i)] = tied_count_++;
    }
  }

  Index count() const { return events_.size(); }
  Index times() const { return length(opens_); }
  bool has_event(Index i) const { return events_[i] != 0; }
  double weight(Index i) const { return weights_.size() > 0 ? weights_[i] : 1; }
  Index last(Index i) const { return exits_[i] - 1; }
  Index tie(Index time) const { return tied_[time]; }

  // Of risk * [1, columns]: over those `at_risk`, and over those whose events are tied.
  void add_up(const Vector& risks, const ConstMap& columns, Matrix& at_risk, Matrix& ended) const {
    at_risk.setZero(1 + columns.cols(), times());
    ended.setZero(at_risk.rows(), tied_count_);
    Vector own(at_risk.rows());
    for (Index i = 0; i < count(); ++i) {
      if (entries_[i] == exits_[i]) continue;
      own[0] = risks[i];
      for (Index j = 0; j < columns.cols(); ++j) own[1 + j] = risks[i] * columns(i, j);
      at_risk.col(last(i)) += own;
      if (has_event(i) && tie(last(i)) >= 0) ended.col(tie(last(i))) += own;
      if (!opens_[entries_[i]]) at_risk.col(entries_[i] - 1) -= own;
    }
    for (Index time = times() - 1; time > 0; --time) {
      if (!opens_[time]) at_risk.col(time - 1) += at_risk.col(time);
    }
  }

  // Sets the `sums` and calls visit(gone, weight) for each event at a time. Tied ones each have a
  // hazard of their own, with a share of them `gone` from the risk set.
  template <typename Visit>
  void for_each_event(Index time, const Matrix& at_risk, const Matrix& ended, Vector& sums,
                      const Visit& visit) const {
    const auto ties = static_cast<double>(ties_[time]);
    for (int k = 0; k < ties_[time]; ++k) {
      sums = at_risk.col(time);
      if (k > 0) sums -= k / ties * ended.col(tie(time));
      visit(k / ties, deaths_[time] / ties);
    }
  }

  // Within each stratum.
  void run_on(View steps) const {
    for (Index time = 1; time < times(); ++time) {
      if (!opens_[time]) steps.col(time) += steps.col(time - 1);
    }
  }

  // Turns `steps` into their running sums. Then calls visit(row, total) with each row's sum while
  // it is at risk, less what its own event is `spared`.
  template <typename Visit>
  void accumulate(Matrix& steps, const Matrix& spared, const Visit& visit) const {
    constexpr Index kRowsInTask = 4096;
    run_on(steps);
    parallel_blocks(count(), kRowsInTask, [&](Index top, Index size) {
      Vector total(steps.rows());
      for (Index i = top; i < top + size; ++i) {
        total.setZero();
        if (entries_[i] < exits_[i]) {
          total = steps.col(last(i));
          if (has_event(i) && tie(last(i)) >= 0) total -= spared.col(tie(last(i)));
          if (!opens_[entries_[i]]) total -= steps.col(entries_[i] - 1);
        }
        visit(i, total);
      }
    });
  }

 private:
  const Rows &entries_, &exits_;
  ConstVectorMap events_, weights_;
  std::vector<bool> opens_;
  // For each time: its events, their weight, and its place among the times that have several.
  Rows ties_, tied_;
  Vector deaths_;
  int tied_count_ = 0;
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
  double value = 0;
  for (Index i = 0; i < count; ++i) {
    risks[i] = sets.weight(i) * std::exp(risks[i] - top);
    if (sets.has_event(i)) value += sets.weight(i) * (means[i] - top);
  }
  Matrix at_risk, ended;
  sets.add_up(risks, columns, at_risk, ended);
  const auto directions_at = [&](Index time, const Vector& sums, VectorView into) {
    into.head(width - 1) = sums.tail(width - 1) / sums[0];
    into.tail(trends.cols()) = trends.row(time);
  };

  // The directions' information, with the log likelihood's other part in a last corner.
  const Matrix information = parallel_sum(times, kTimesInPart, [&](Index begin, Index end) {
    Matrix sum = Matrix::Zero(size + 1, size + 1), block(size, kTimesInPart);
    Vector sums(width);
    Index used = 0;
    const auto flush = [&] {
      const auto own = block.leftCols(std::exchange(used, 0));
      add_product(sum.topLeftCorner(size, size), plain(own), transposed(own));
    };
    for (Index time = begin; time < end; ++time) {
      sets.for_each_event(time, at_risk, ended, sums, [&](double /*gone*/, double weight) {
        sum(size, size) -= weight * std::log(sums[0]);
        directions_at(time, sums, block.col(used));
        block.col(used++) *= std::sqrt(weight);
        if (used == kTimesInPart) flush();
      });
    }
    flush();
    return sum;
  });
  if (!information.allFinite()) return Record::list({{"value", kNaN}});
  const Matrix map = whitening(information.topLeftCorner(size, size), most);

  // The first row is for the hazard, and the others for it times each coordinate.
  Matrix steps(1 + most, times), spared = Matrix::Zero(1 + most, ended.cols());
  Matrix hazard_variances = Matrix::Zero(1, times);
  parallel_blocks(times, kTimesInPart, [&](Index first, Index run) {
    Vector sums(width), directions(size), own(1 + most);
    steps.middleCols(first, run).setZero();
    for (Index time = first; time < first + run; ++time) {
      sets.for_each_event(time, at_risk, ended, sums, [&](double gone, double weight) {
        directions_at(time, sums, directions);
        own << 1, map.lazyProduct(directions);
        own *= weight / sums[0];
        steps.col(time) += own;
        if (gone > 0) spared.col(sets.tie(time)) += gone * own;
        hazard_variances(0, time) += square(own[0]) / weight;
      });
    }
  });
  Record result = Record::list({{"value", value + information(size, size)}});
  if (rows["baseline"].flag()) {
    sets.run_on(steps);
    sets.run_on(hazard_variances);
    const Eigen::ArrayXd hazards = steps.row(0);
    return result.set("hazard", Vector(std::exp(-top) * hazards))
        .set("variance", Vector(hazard_variances.row(0).transpose().array() / hazards.square()))
        .set("moves", Matrix(steps.bottomRows(most).transpose().array().colwise() / hazards));
  }
  Vector gradient(count), precisions(count);
  Matrix moves(count, most);
  sets.accumulate(steps, spared, [&](Index i, const Vector& total) {
    precisions[i] = risks[i] * std::max(total[0], 0.0);
    gradient[i] = (sets.has_event(i) ? sets.weight(i) : 0) - precisions[i];
    moves.row(i) = total.tail(most) * (total[0] > 0 ? 1 / total[0] : 0);
  });
  return result.set("gradient", std::move(gradient))
      .set("information", std::move(precisions))
      .set("moves", std::move(moves));
}

}  // namespace woodbury
