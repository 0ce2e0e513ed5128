// A likelihood over several functions of a row. Its site is exp(shift' f - f' information f / 2),
// which reaches a solver as ordinary sites on combinations of the functions (see joint_sites.h).
#pragma once

#include "likelihood/cubature.h"
#include "likelihood/smooth.h"

namespace woodbury {

// Of one row. The information is positive semidefinite, and has the expected one for its mean.
struct RowScore {
  explicit RowScore(Index size)
      : gradient(Vector::Zero(size)), information(Matrix::Zero(size, size)) {}

  double value = 0;
  // The first function's observed information, less the other.
  double excess = 0;
  Vector gradient;
  Matrix information;
};

// It keeps working memory, so each thread needs its own.
class Joint {
 public:
  virtual ~Joint() = default;

  virtual LinkScale link() const = 0;
  // That of the first function (see Smooth::unit), where the others are `at`.
  virtual double unit(double /*weight*/, const ConstVectorView& /*at*/) { return 1; }
  // Adds that share of the row's score where its functions are `at`.
  virtual void add(const Outcome& outcome, const Vector& at, double share, RowScore& sum) = 0;
  // Sets a point, and a score there from which a first site follows.
  virtual void start(const Outcome& outcome, Vector& at, RowScore& score) = 0;
  // The response's mean, or each class's probability.
  virtual Index mean_count() const = 0;
  virtual void means(double weight, const Vector& at, VectorView into) = 0;
};

// The first function is a family's own. The others are the logarithms of its parameters that vary.
class Varying final : public Joint {
 public:
  explicit Varying(const LikelihoodSettings& settings);

  LinkScale link() const override { return family_->link(); }
  double unit(double weight, const ConstVectorView& at) override {
    return at_parameters(at).unit(weight);
  }
  void add(const Outcome& outcome, const Vector& at, double share, RowScore& sum) override;
  void start(const Outcome& outcome, Vector& at, RowScore& score) override;
  Index mean_count() const override { return 1; }
  void means(double weight, const Vector& at, VectorView into) override;

  // The family, with the parameters whose logarithms are those.
  Smooth& at_parameters(const ConstVectorView& logs);

 private:
  // The outcome of one copy, and how many there are.
  std::pair<Outcome, double> one_copy(Outcome outcome) const;

  std::unique_ptr<Smooth> family_;
  // Of each function, among the family's own and then all the parameters.
  std::vector<Index> places_;
  Vector starts_, left_;
  Matrix whole_, known_;
};

std::unique_ptr<Joint> make_multinomial(const LikelihoodSettings& settings);

// It must have `size` functions.
std::unique_ptr<Joint> make_joint(const LikelihoodSettings& settings, Index size);

Index function_count(const LikelihoodSettings& settings);

}  // namespace woodbury
