#include "linalg/bordered.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"

namespace woodbury {

BorderedFactor::BorderedFactor(const Ties& ties, Index sparse_size, double most_cells)
    : BorderedFactor(ties, fill_reducing_order(ties, sparse_size), most_cells) {}

BorderedFactor::BorderedFactor(const Ties& ties, const SparseOrder& order, double most_cells)
    : places_(order.places), sparse_(ties, order, most_cells) {}

BorderedFactor::BorderedFactor(const Record& stored)
    : places_(stored["places"].integers()),
      sparse_(stored["sparse"]),
      slopes_(stored["slopes"].matrix()),
      lower_(stored["lower"].matrix()),
      fixed_(stored["fixed"].matrix()),
      sums_(stored["sums"].matrix()) {
  const auto exists = [this](int place) { return place >= 0 && place < sparse_.size(); };
  require(length(places_) == sparse_.size() &&
              std::all_of(places_.begin(), places_.end(), exists) &&
              slopes_.cols() == sparse_.size() && slopes_.rows() == lower_.rows() &&
              lower_.cols() == lower_.rows() && fixed_.rows() == sums_.rows() &&
              fixed_.size() == fixed_.rows() * size() && sums_.size() == fixed_.size(),
          "the parts of a sparse factor must agree");
}

Record BorderedFactor::record() const {
  Record own = Record::list(
      {{"places", places_}, {"sparse", sparse_.record()}, {"slopes", slopes_}, {"lower", lower_}});
  return sums_.size() > 0 ? own.set("fixed", fixed_).set("sums", sums_) : own;
}

Matrix BorderedFactor::in_factor_order(const ConstView& vectors) const {
  Matrix ordered(vectors.rows(), sparse_.size());
  for (Index j = 0; j < ordered.cols(); ++j) ordered.col(places_[j]) = vectors.col(j);
  return ordered;
}

void BorderedFactor::from_factor_order(const ConstView& ordered, View vectors) const {
  for (Index j = 0; j < sparse_.size(); ++j) vectors.col(j) = ordered.col(places_[j]);
}

bool BorderedFactor::factorise(Vector cells, const ConstView& border, Matrix corner,
                               const Rows& pieces) {
  if (!sparse_.factorise(std::move(cells))) return false;
  slopes_.resize(border.rows(), border.cols());
  if (border.size() > 0) {
    Matrix solved = in_factor_order(border);
    sparse_.solve_forward(solved);
    add_product(corner, plain(solved), transposed(solved), -1, Shape::kLower);
    sparse_.solve_backward(solved);
    from_factor_order(solved, slopes_);
  }
  lower_ = std::move(corner);
  return extend_cholesky(lower_, 0) && constrain(pieces);
}

bool BorderedFactor::constrain(const Rows& pieces) {
  fixed_ = sums_ = Matrix();
  of_sums_ = 0;
  Matrix vectors = Matrix::Zero(count_pieces(pieces), size());
  if (vectors.size() == 0) return true;
  for (Index k = 0; k < length(pieces); ++k) {
    if (pieces[k] >= 0) vectors(pieces[k], k) = 1;
  }
  solve_forward(vectors);
  Matrix lower = outer_square(plain(vectors));
  if (!cholesky(lower)) return false;
  of_sums_ = woodbury::log_determinant(lower);
  vectors = product(transposed(inverse_root(lower)), plain(vectors));
  solve_backward(sums_ = vectors);
  fixed_ = std::move(vectors);
  return true;
}

void BorderedFactor::without_sums(View whitened) const {
  if (fixed_.size() > 0)
    add_product(whitened, plain(product(plain(whitened), transposed(fixed_))), plain(fixed_), -1);
}

double BorderedFactor::log_determinant() const {
  return sparse_.log_determinant() + woodbury::log_determinant(lower_) + of_sums_;
}

void BorderedFactor::solve_forward(View vectors) const {
  auto head = vectors.leftCols(sparse_.size()), corner = vectors.rightCols(lower_.rows());
  add_product(corner, plain(head), transposed(slopes_), -1);
  solve_rows(corner, lower_);
  head = in_factor_order(head);
  sparse_.solve_forward(head);
  without_sums(vectors);
}

void BorderedFactor::solve_backward(View vectors) const {
  without_sums(vectors);
  auto head = vectors.leftCols(sparse_.size()), corner = vectors.rightCols(lower_.rows());
  sparse_.solve_backward(head);
  from_factor_order(Matrix(head), head);
  solve_rows_backward(corner, lower_);
  add_product(head, plain(corner), plain(slopes_), -1);
}

void BorderedFactor::expect_forms(Index count) {
  if (static_cast<double>(count) * sparse_.solve_operations() > sparse_.operations())
    inverse_ = sparse_.selected_inverse();
}

Vector BorderedFactor::quadratic_forms(RowMatrix coordinates, const Matrix& values,
                                       Matrix corner) const {
  Vector shared(corner.cols());
  Matrix summed = Matrix::Zero(sums_.rows(), corner.rows());
  if (summed.size() > 0)
    add_product(summed, plain(sums_.rightCols(corner.cols())), transposed(corner));
  for (Index i = 0; i < coordinates.cols() && coordinates.rows() > 0; ++i) {
    shared.setZero();
    for (Index a = 0; a < coordinates.rows(); ++a) {
      int& coordinate = coordinates(a, i);
      if (coordinate < 0 || coordinate >= sparse_.size()) continue;
      shared += values(a, i) * slopes_.col(coordinate);
      if (summed.size() > 0) summed.col(i) += values(a, i) * sums_.col(coordinate);
      coordinate = places_[coordinate];
    }
    corner.row(i) -= shared;
  }
  solve_rows(corner, lower_);
  return sparse_.quadratic_forms(coordinates, values, inverse_) + row_squares(corner) -
         summed.colwise().squaredNorm().transpose();
}

BorderedFactor::CornerInverse BorderedFactor::corner_inverse() const {
  Matrix root = inverse_root(lower_);
  Matrix spread = product(transposed(root), plain(slopes_));
  return {std::move(root), std::move(spread)};
}

}  // namespace woodbury
