// A column of a table, under one of the regressions' likelihoods. Each cell's site is
// exp(shift' f - f' precision f / 2), where f has the column's functions without any offset.
#pragma once

#include "likelihood/likelihood.h"

namespace woodbury {

// One column's cells in some rows. A gap is NaN, and its site is zero. Precisions and covariances
// are packed.
struct ColumnCells {
  ConstVectorView values, offset;
  View shifts, precisions;
  // An update adds what each cell has beyond its site, which is scaled to 1 at its mean.
  VectorView log_likelihoods;
};

// The functions' posterior at those cells.
struct CellMarginals {
  ConstView means;
  // The parts of the covariance that come from the positions, and from the loadings.
  ConstView by_position, by_loadings;
  // The share of the way that each row's sites are to move. A row with none is passed over.
  ConstVectorView shares;
  // Whether the loadings were learnt from these cells. Then the parameters get their scores.
  bool is_fitted;
};

struct ColumnScore {
  explicit ColumnScore(Index parameters = 0)
      : gradient(Vector::Zero(parameters)), information(Matrix::Zero(parameters, parameters)) {}
  ColumnScore& operator+=(const ColumnScore& other);

  // The sites' precisions, and what is left of those where the cell itself cannot place its row.
  double precision = 0, predictive_precision = 0;
  // By the logarithms of the family's parameters.
  Vector gradient;
  Matrix information;
};

// E y, Var E[y | f] and E Var[y | f], with a column for each output.
struct CellResponses {
  View mean, epistemic, aleatoric;
};

class ColumnFamily {
 public:
  virtual ~ColumnFamily() = default;

  virtual Index functions() const { return 1; }
  // Classes have one for each, which is its probability.
  virtual Index outputs() const { return 1; }
  // Exact sites follow from the parameters alone, so start() is all that they need.
  virtual bool is_exact() const { return false; }
  virtual void start(ColumnCells cells) const = 0;
  virtual void update(ColumnCells cells, const CellMarginals& at, ColumnScore& score) const = 0;
  // The `means` include any offset.
  virtual void respond(const ConstView& means, const ConstView& covariances,
                       CellResponses into) const = 0;

  // Of the free parameters. A family that has some serves only one column.
  const Vector& logs() const { return logs_; }
  virtual void move_to(const Vector& logs) { logs_ = box_.clamp(logs); }
  // The held ones too.
  virtual Vector parameters() const { return logs_.array().exp(); }

  struct Step {
    Vector change;
    Matrix information;
  };
  // Towards the posterior's mode if it `is_integrated`, and else the likelihood's maximum.
  Step step(const ColumnScore& score, bool is_integrated) const;
  // Takes some of a step. The scores' information can be too small, so after one that turned back
  // the next are shorter.
  void advance(const Vector& change);

 protected:
  // Adds its slope and its curvature.
  virtual void add_prior(Step& /*step*/, bool /*is_integrated*/) const {}

  Vector logs_;
  Box box_;

 private:
  Vector last_change_;
  double share_ = 1;
};

// For a column with so many observed `cells`. Normal and Student's responses are standardised.
std::unique_ptr<ColumnFamily> make_column_family(const LikelihoodSettings& settings, double cells);

// A standardised column's least noise SD.
constexpr double kLeastColumnNoise = 1e-3;

}  // namespace woodbury
