#include "kernel/precision.h"

#include "support/rows.h"

namespace woodbury {

SparsePrecision::SparsePrecision(const Record& from)
    : diagonal_(from["diagonal"].vector()),
      values_(from["values"].vector()),
      ties_(2, values_.size()),
      pieces_(from["piece"].integers()),
      log_determinant_(from["log_determinant"].number_or(kNaN)) {
  const Rows& ends = from["ties"].integers();
  require(length(ends) == ties_.size() && length(pieces_) == size(),
          "the parts of a precision must agree in size");
  for (Index k = 0; k < ties_.size(); ++k) ties_(k) = ends[k] - 1;
  for (int& piece : pieces_) --piece;
  require((ties_.array() >= 0 && ties_.array() < static_cast<int>(size())).all() &&
              (ties_.row(0).array() > ties_.row(1).array()).all(),
          "a precision must tie its own levels");
}

double SparsePrecision::quadratic(const ConstView& vectors) const {
  double sum = (vectors.cwiseAbs2() * diagonal_.asDiagonal()).sum();
  for (Index k = 0; k < values_.size(); ++k)
    sum += 2 * values_[k] * vectors.col(ties_(0, k)).dot(vectors.col(ties_(1, k)));
  return sum;
}

std::optional<BorderedFactor> SparsePrecision::factorised() const {
  BorderedFactor factor(ties_, size(), kInfinity);
  Vector cells = Vector::Zero(factor.sparse().cell_count());
  for (Index k = 0; k < size(); ++k) cells[factor.place(k, k)] = diagonal_[k];
  for (Index k = 0; k < values_.size(); ++k)
    cells[factor.place(ties_(0, k), ties_(1, k))] = values_[k];
  if (!factor.factorise(std::move(cells), Matrix(0, size()), Matrix(0, 0), pieces_)) return {};
  return factor;
}

Record SparsePrecision::describe() const {
  std::optional<BorderedFactor> factor = factorised();
  if (!factor) return {};
  factor->expect_forms(size());
  const Rows all = first_rows(size());
  return Record::list(
      {{"log_determinant", factor->log_determinant()},
       {"variances", factor->quadratic_forms(Eigen::Map<const RowMatrix>(all.data(), 1, size()),
                                             Matrix::Ones(1, size()), Matrix(size(), 0))}});
}

Matrix SparsePrecision::rows_of_inverse(const ConstVectorView& levels) const {
  if (!factor_) throw Refusal("unfactorised");
  Matrix vectors = Matrix::Zero(levels.size(), size());
  for (Index k = 0; k < levels.size(); ++k) vectors(k, static_cast<Index>(levels[k]) - 1) = 1;
  factor_->solve_forward(vectors);
  factor_->solve_backward(vectors);
  return vectors;
}

Matrix SparsePrecision::covariances(const ConstVectorView& rows,
                                    const ConstVectorView& columns) const {
  std::call_once(is_prepared_, [this] {
    factor_ = factorised();
    if (factor_ && size() <= kMostDenseLevels)
      inverse_ = rows_of_inverse(Vector::LinSpaced(size(), 1.5, static_cast<double>(size()) + 0.5));
  });
  Matrix cells(rows.size(), columns.size());
  for (Index j = 0; j < columns.size(); ++j) {
    const Matrix solved = inverse_.size() > 0 ? Matrix() : rows_of_inverse(columns.segment(j, 1));
    const double* own =
        solved.size() > 0 ? solved.data() : &inverse_(0, static_cast<Index>(columns[j]) - 1);
    for (Index i = 0; i < rows.size(); ++i) cells(i, j) = own[static_cast<Index>(rows[i]) - 1];
  }
  return cells;
}

}  // namespace woodbury
