#include "kernel/precision.h"

#include "support/rows.h"

namespace woodbury {

SparsePrecision::SparsePrecision(const Record& from)
    : diagonal_(from["diagonal"].vector()),
      values_(from["values"].vector()),
      variances_(from["variances"].vector()),
      ties_(2, values_.size()),
      pieces_(from["piece"].integers()),
      log_determinant_(from["log_determinant"].number_or(kNaN)) {
  const Rows& ends = from["ties"].integers();
  require(length(ends) == ties_.size() && length(pieces_) == size() &&
              (std::isnan(log_determinant_) || variances_.size() == size()),
          "the parts of a precision must agree in size");
  for (Index k = 0; k < ties_.size(); ++k) ties_(k) = ends[k] - 1;
  for (int& piece : pieces_) --piece;
  require((ties_.array() >= 0 && ties_.array() < static_cast<int>(size())).all() &&
              (ties_.row(0).array() > ties_.row(1).array()).all(),
          "a precision must tie its own levels");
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

Matrix SparsePrecision::row_of_inverse(Index level) const {
  Matrix cells = Vector::Unit(size(), level).transpose();
  factor_->solve_forward(cells);
  factor_->solve_backward(cells);
  return cells;
}

Matrix SparsePrecision::covariances(const ConstVectorView& rows,
                                    const ConstVectorView& columns) const {
  // Two gigabytes.
  constexpr Index kMostKeptCells = 1 << 28;
  std::call_once(is_prepared_, [this] {
    factor_ = factorised();
    kept_ = std::vector<KeptRow>(size());
  });
  if (!factor_) throw Refusal("unfactorised");
  Matrix cells(rows.size(), columns.size());
  for (Index j = 0; j < columns.size(); ++j) {
    const Index level = static_cast<Index>(columns[j]) - 1;
    KeptRow& kept = kept_[level];
    std::call_once(kept.is_solved, [&] {
      if ((kept_cells_ += size()) <= kMostKeptCells) kept.cells = row_of_inverse(level);
    });
    const Matrix solved = kept.cells.size() > 0 ? Matrix() : row_of_inverse(level);
    const Matrix& own = kept.cells.size() > 0 ? kept.cells : solved;
    for (Index i = 0; i < rows.size(); ++i) cells(i, j) = own(static_cast<Index>(rows[i]) - 1);
  }
  return cells;
}

}  // namespace woodbury
