// A kernel on one time as a few states. For a time t later than s, each product is
//   loadings(t)' loadings(s) * sum over j of polynomial[j] * a^j / j! * exp(-rate (t - s)),
// with a = unit (t - s). Half-integer Materns give the polynomial. Periodic, linear and group
// factors give the loadings: harmonics, features and indicators.
#pragma once

#include "kernel/groups.h"

namespace woodbury {

// The derivative of a product by a log parameter has the same form, with one more power, and with
// `mixing` between the later loadings and the earlier unless that is empty.
struct StrandChange {
  Index slot;
  Vector polynomial;
  Matrix mixing;
};

// One factor of the loadings' Kronecker product.
struct Loading {
  Index leaf;
  Index width;
  // A periodic leaf's SD at each harmonic from 0 on.
  Vector harmonics;
  // A group's column and its levels.
  Index column;
  std::vector<double> levels;
};

struct Strand {
  double rate = 0;
  double unit = 1;
  Vector polynomial;
  std::vector<Loading> factors;
  std::vector<StrandChange> changes;
  // Its states are `width` loadings for each power in turn. The wide states have one more power.
  Index width = 1;
  Index first_loading = 0;
  Index first_state = 0;

  Index powers() const { return polynomial.size(); }
  Index first_wide() const { return first_state + first_loading; }
};

// The time column of a product that can be a strand; kNoParameter if it has none and so suits any;
// or kNoStrand.
constexpr Index kNoStrand = -2;
Index time_column(const Kernel& kernel, const Product& product);
bool has_matern(const Kernel& kernel, const Product& product);

// The states that a chain would need for these inputs, which may be far too many to make.
double count_states(const Kernel& kernel, const ConstView& inputs);

// A step costs the square of the states, so with more a row costs what a dense factor's does.
constexpr double kMostStates = 500;

// Rows in the order of their groups and times, as a chain of states passes through them.
class Timeline {
 public:
  // `inputs` must outlive it. It has states for the groups in some `other` rows too.
  Timeline(const Kernel& kernel, const ConstMap& inputs, const ConstView& other = Matrix());

  Index count() const { return inputs_.rows(); }
  const std::vector<Strand>& strands() const { return strands_; }
  Index states() const { return states_; }
  Index loading_count() const { return loading_count_; }
  // One strand, whose only loading is 1.
  bool is_plain() const { return strands_.size() == 1 && strands_[0].factors.empty(); }

  // From the row before. The decay is zero at the start of a group.
  double gap(Index row) const { return row > 0 ? times_[row] - times_[row - 1] : 0; }
  double decay(Index strand, Index row) const { return decays_(strand, is_even_ ? row > 0 : row); }
  // Unless it is plain.
  const Matrix& loadings() const { return loadings_; }
  // A column for each row of `inputs`: the loadings, or their derivatives along `directions`.
  Matrix loadings_at(const ConstView& inputs, const ConstView& directions) const;
  Index time() const { return time_; }
  // A few rows that have all the groups with states of their own.
  Matrix level_rows() const;

 private:
  void set_decays(const InputColumns& groups);

  Kernel kernel_;
  ConstMap inputs_;
  Index time_;
  const double* times_;
  std::vector<Strand> strands_;
  Index states_ = 0;
  Index loading_count_ = 0;
  // With one group and equal gaps, the decays are those of the first two rows.
  bool is_even_ = false;
  Matrix decays_, loadings_;
};

// The columns that a chain's rows are sorted by.
InputColumns chain_order(const Kernel& kernel);

}  // namespace woodbury
