// How a chain's states move from one row to the next. With T that transition over the time between
// two rows, their covariance is h(later)' T g(earlier): a row enters the states as g, the loadings
// at power 0, and is read off them as h, the loadings times the polynomial.
//
// The sweeps are templates on one of two motions, so that a lone Matern runs in registers. Matrices
// that are moved have a column for each state.
#pragma once

#include "layered/strands.h"
#include "support/parallel.h"

namespace woodbury {

// A sweep's steps are a few instructions each, and stay in registers only if all are inlined.
#define WOODBURY_SWEEP [[gnu::flatten]]

template <int kSize>
class PlainMotion {
 public:
  static constexpr int kStates = kSize, kWide = kSize + 1, kTogether = 2;
  using State = Eigen::Matrix<double, kStates, 1>;
  using Wide = Eigen::Matrix<double, kWide, 1>;

  explicit PlainMotion(const Timeline& timeline)
      : timeline_(timeline), strand_(timeline.strands()[0]), reading_(strand_.polynomial) {}

  static constexpr Index states() { return kStates; }
  static constexpr Index wide_states() { return kWide; }

  // Sets the row, and the transition into it.
  void visit(Index row) {
    powers_[0] = timeline_.decay(0, row);
    const double a = powers_[0] > 0 ? strand_.unit * timeline_.gap(row) : 0;
    powers_[1] = powers_[0] * a;
    if constexpr (kSize > 1) powers_[2] = powers_[1] * (a / 2);
    if constexpr (kSize > 2) powers_[3] = powers_[2] * (a * (1.0 / 3));
  }
  static auto entering() { return State::Unit(0); }
  static auto entering_wide() { return Wide::Unit(0); }
  const State& reading() const { return reading_; }

  // x T'
  template <typename Moved>
  void advance(Moved&& x) const {
    constexpr int kColumns = std::decay_t<Moved>::ColsAtCompileTime;
    const Wide& p = powers_;
    if constexpr (kColumns > 3)
      x.col(3) = (p[0] * x.col(3) + p[1] * x.col(2)) + (p[2] * x.col(1) + p[3] * x.col(0));
    if constexpr (kColumns > 2) x.col(2) = p[0] * x.col(2) + p[1] * x.col(1) + p[2] * x.col(0);
    if constexpr (kColumns > 1) x.col(1) = p[0] * x.col(1) + p[1] * x.col(0);
    x.col(0) *= p[0];
  }
  template <typename Moved>
  void advance_wide(Moved&& x) const {
    advance(x);
  }
  // x T
  template <typename Moved>
  void retreat(Moved&& x) const {
    const Wide& p = powers_;
    if constexpr (kSize == 3) x.col(0) = p[0] * x.col(0) + p[1] * x.col(1) + p[2] * x.col(2);
    if constexpr (kSize > 1) x.col(kSize - 2) = p[0] * x.col(kSize - 2) + p[1] * x.col(kSize - 1);
    x.col(kSize - 1) *= p[0];
  }

  // From a sum of T g over later rows to the same sum of T' h.
  void reverse(const Wide& wide, State& result) const {
    result[0] = reading_.dot(wide.template head<kSize>());
    if constexpr (kSize == 3) result[1] = reading_[1] * wide[0] + reading_[2] * wide[1];
    if constexpr (kSize > 1) result[kSize - 1] = reading_[kSize - 1] * wide[0];
  }

  // Calls visit(state) for the wide states that read_changes() needs at this row.
  template <typename Visit>
  static void for_each_read(const Visit& visit) {
    for (Index state = 0; state < kWide; ++state) visit(state);
  }

  // Calls add(slot, value) with each change's reading of wide states, which sum up rows that are
  // later than this one, or earlier.
  template <typename Add>
  void read_changes(const Wide& wide, bool /*are_later*/, const Add& add) const {
    for (const StrandChange& change : strand_.changes)
      add(change.slot, change.polynomial.template head<kWide>().dot(wide));
  }

 private:
  const Timeline& timeline_;
  const Strand& strand_;
  State reading_;
  Wide powers_;
};

// The same for any strands.
class GeneralMotion {
 public:
  static constexpr int kStates = Eigen::Dynamic, kWide = Eigen::Dynamic, kTogether = 4;
  using State = Vector;
  using Wide = Vector;

  explicit GeneralMotion(const Timeline& timeline)
      : timeline_(timeline),
        entering_(Vector::Zero(states())),
        entering_wide_(Vector::Zero(wide_states())),
        reading_(states()),
        powers_(wide_states()),
        mixed_(timeline.loading_count()) {}

  Index states() const { return timeline_.states(); }
  Index wide_states() const { return timeline_.states() + timeline_.loading_count(); }

  void visit(Index row) {
    Index number = 0;
    for (const Strand& strand : timeline_.strands()) {
      double* p = &powers_[strand.first_wide()];
      p[0] = timeline_.decay(number++, row);
      const double a = p[0] > 0 ? strand.unit * timeline_.gap(row) : 0;
      for (Index j = 1; j <= strand.powers(); ++j) p[j] = p[j - 1] * a / static_cast<double>(j);
      for (Index k = 0; k < strand.width; ++k) {
        const double loading =
            timeline_.is_plain() ? 1 : timeline_.loadings()(strand.first_loading + k, row);
        entering_[strand.first_state + k] = entering_wide_[strand.first_wide() + k] = loading;
        for (Index j = 0; j < strand.powers(); ++j)
          reading_[strand.first_state + j * strand.width + k] = strand.polynomial[j] * loading;
      }
    }
  }
  const Vector& entering() const { return entering_; }
  const Vector& entering_wide() const { return entering_wide_; }
  const Vector& reading() const { return reading_; }

  template <typename Moved>
  void advance(Moved&& x) const {
    for (const Strand& strand : timeline_.strands())
      mix(x, strand, strand.first_state + (strand.powers() - 1) * strand.width, strand.powers(),
          -1);
  }
  template <typename Moved>
  void advance_wide(Moved&& x) const {
    for (const Strand& strand : timeline_.strands())
      mix(x, strand, strand.first_wide() + strand.powers() * strand.width, strand.powers() + 1, -1);
  }
  template <typename Moved>
  void retreat(Moved&& x) const {
    for (const Strand& strand : timeline_.strands())
      mix(x, strand, strand.first_state, strand.powers(), 1);
  }

  void reverse(const Vector& wide, Vector& result) const {
    for (const Strand& strand : timeline_.strands()) {
      for (Index j = 0; j < strand.powers(); ++j) {
        for (Index k = 0; k < strand.width; ++k) {
          double sum = 0;
          for (Index i = j; i < strand.powers(); ++i)
            sum += strand.polynomial[i] * wide[strand.first_wide() + (i - j) * strand.width + k];
          result[strand.first_state + j * strand.width + k] = sum;
        }
      }
    }
  }

  template <typename Visit>
  void for_each_read(const Visit& visit) const {
    for (const Strand& strand : timeline_.strands()) {
      const bool mixes = std::any_of(strand.changes.begin(), strand.changes.end(),
                                     [](const StrandChange& own) { return own.mixing.size() > 0; });
      for (Index k = 0; k < strand.width; ++k) {
        if (!mixes && entering_[strand.first_state + k] == 0) continue;
        for (Index j = 0; j <= strand.powers(); ++j)
          visit(strand.first_wide() + j * strand.width + k);
      }
    }
  }

  template <typename Add>
  void read_changes(const Vector& wide, bool are_later, const Add& add) {
    for (const Strand& strand : timeline_.strands()) {
      const auto own = entering_.segment(strand.first_state, strand.width);
      auto mixed = mixed_.head(strand.width);
      for (const StrandChange& change : strand.changes) {
        if (change.mixing.size() == 0) {
          mixed = own;
        } else if (are_later) {
          mixed = change.mixing.lazyProduct(own);
        } else {
          mixed = change.mixing.transpose().lazyProduct(own);
        }
        const double* states = &wide[strand.first_wide()];
        double sum = 0;
        for (Index j = 0; j <= strand.powers(); ++j) {
          for (Index k = 0; k < strand.width; ++k)
            sum += change.polynomial[j] * mixed[k] * *states++;
        }
        add(change.slot, sum);
      }
    }
  }

 private:
  // From the power at `first` on, in one `direction`: each takes in those that come after it.
  template <typename Moved>
  void mix(Moved& x, const Strand& strand, Index first, Index count, Index direction) const {
    const double* p = &powers_[strand.first_wide()];
    // The columns of a power lie in one run, or in one run for each row of a transposed matrix.
    const bool is_one_run = x.rows() == 1 || x.rowStride() == 1;
    const Index run = is_one_run ? strand.width * x.rows() : strand.width;
    const Index step = direction * run;
    for (Index row = 0; row < (is_one_run ? 1 : x.rows()); ++row) {
      double* own = &x(row, first);
      for (Index left = count; left > 0; --left, own += step) {
        Eigen::Map<Vector> values(own, run);
        if (left == 1) {
          values *= p[0];
          continue;
        }
        values = p[0] * values + p[1] * ConstVectorMap(own + step, run);
        for (Index j = 2; j < left; ++j) values += p[j] * ConstVectorMap(own + j * step, run);
      }
    }
  }

  const Timeline& timeline_;
  Vector entering_, entering_wide_, reading_, powers_, mixed_;
};

template <typename Body>
auto with_motion(const Timeline& timeline, const Body& body) {
  switch (timeline.is_plain() ? timeline.states() : 0) {
    case 1:
      return body(PlainMotion<1>(timeline));
    case 2:
      return body(PlainMotion<2>(timeline));
    case 3:
      return body(PlainMotion<3>(timeline));
    default:
      return body(GeneralMotion(timeline));
  }
}

// Polls about once a millisecond.
template <typename Motion>
void poll_at(const Motion& /*motion*/, Index row) {
  constexpr Index kRowsForPoll = Motion::kStates == Eigen::Dynamic ? 64 : 16384;
  if (row % kRowsForPoll == 0) poll();
}

// Sums that only decay would turn subnormal, which is a hundred times slower. Adding this to what
// enters them keeps them normal, and changes no digit of any result.
constexpr double kAboveSubnormal = 1e-250;

// Some columns of a matrix, a row at a time, with the last repeated up to `kCount`.
template <int kCount, typename Number = double>
class ColumnGroup {
 public:
  using Row = Eigen::Matrix<double, kCount, 1>;

  ColumnGroup(Number* cells, Index stride, Index first, Index count) {
    for (int k = 0; k < kCount; ++k)
      columns_[k] = cells + (first + std::min<Index>(k, count - 1)) * stride;
  }
  Row get(Index row) const {
    Row values;
    for (int k = 0; k < kCount; ++k) values[k] = columns_[k][row];
    return values;
  }
  void set(Index row, const Row& values) const {
    for (int k = 0; k < kCount; ++k) columns_[k][row] = values[k];
  }

 private:
  Number* columns_[kCount];
};

}  // namespace woodbury
