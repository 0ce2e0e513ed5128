#include "sparse/targets.h"

#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

FittedTerms::FittedTerms(const Kernel& kernel, const Record& posterior)
    : terms(make_terms(kernel, read_forms(posterior["forms"]))),
      stored(posterior["terms"].fields()) {
  require(stored.size() == terms.size(), "each term must have its posterior");
  for (Index k = 0; k < length(terms); ++k) {
    levels.push_back(terms[k]->count_levels(stored[k].second));
    if (terms[k]->has_levels()) grouped_size += levels[k] * terms[k]->size();
  }
  firsts = first_weights(terms, levels);
}

TermTargets::TermTargets(const FittedTerms& fitted, const Matrix& inputs, const Vector& included,
                         const Matrix& directions)
    : fitted_(fitted), size_(fitted.size()) {
  for (Index k = 0; k < length(fitted.terms); ++k) {
    const Term& term = *fitted.terms[k];
    require(term.product() < included.size(), "each kernel product must have one weight");
    Vector own = included.segment(term.product(), 1);
    if (own.isZero(0)) continue;
    std::unique_ptr<TermView> view =
        term.view(fitted.stored[k].second, plain_request(inputs, std::move(own), directions));
    has_leftover_ |= view->has_leftover;
    RowMatrix firsts = view->levels;
    const Index known = fitted.levels[k], first_new = size_, size = term.size();
    for (Index cell = 0; cell < firsts.size(); ++cell) {
      const Index level = firsts(cell);
      if (level < 0) continue;
      const Index first =
          level < known ? fitted.firsts[k] + level * size : first_new + (level - known) * size;
      size_ = std::max(size_, first + size);
      require(size_ < std::numeric_limits<int>::max(), "there must be fewer new levels");
      firsts(cell) = static_cast<int>(first);
    }
    const Index width = size * std::max<Index>(firsts.rows(), 1);
    parts_.push_back(
        {std::move(view), k, fitted.firsts[k], size, width_, width, std::move(firsts)});
    width_ += width;
  }
}

template <typename Visit>
void TermTargets::for_each_entry(const Part& part, Index top, Index count, const Visit& visit) {
  for (Index i = 0; i < count; ++i) {
    for (Index k = 0; k < part.firsts.rows() && part.firsts(k, top + i) >= 0; ++k) {
      for (Index j = 0; j < part.size; ++j)
        visit(i, part.column + k * part.size + j, part.firsts(k, top + i) + j);
    }
  }
}

Matrix TermTargets::values(Index top, Index count) const {
  poll();
  Matrix result(count, width_);
  for (const Part& part : parts_)
    part.view->values(top, result.middleCols(part.column, part.width));
  return result;
}

void TermTargets::whiten(Matrix& values) const {
  for (const Part& part : parts_) part.view->whiten(values.middleCols(part.column, part.width));
}

void TermTargets::whiten_sums(Vector& sums) const {
  for (const Part& part : parts_) {
    Eigen::Map<Matrix> own(&sums[part.first], part.size, fitted_.levels[part.term]);
    Matrix by_level = own.transpose();
    part.view->whiten(by_level);
    own = by_level.transpose();
  }
}

Matrix TermTargets::combine(Index top, const Matrix& values, const ConstView& vectors) const {
  Matrix result = Matrix::Zero(vectors.rows(), values.rows());
  for (const Part& part : parts_) {
    if (part.firsts.rows() == 0) {
      add_product(result, plain(vectors.middleCols(part.first, part.size)),
                  transposed(values.middleCols(part.column, part.size)));
    }
    for_each_entry(part, top, values.rows(), [&](Index i, Index column, Index weight) {
      if (weight >= vectors.cols()) return;
      add_scaled(result.col(i).data(), values(i, column), vectors.col(weight).data(),
                 result.rows());
    });
  }
  return result.transpose();
}

void TermTargets::gather(Index top, const Matrix& values, const ConstView& weights,
                         View vectors) const {
  const Matrix by_row = weights.transpose();
  for (const Part& part : parts_) {
    if (part.firsts.rows() == 0) {
      add_product(vectors.middleCols(part.first, part.size), plain(by_row),
                  plain(values.middleCols(part.column, part.size)));
    }
    for_each_entry(part, top, values.rows(), [&](Index i, Index column, Index weight) {
      if (weight >= vectors.cols()) return;
      add_scaled(vectors.col(weight).data(), values(i, column), by_row.col(i).data(),
                 by_row.rows());
    });
  }
}

Vector TermTargets::variances(Index top, const Matrix& values, const BorderedFactor& factor) const {
  const Index count = values.rows();
  if (parts_.empty()) return Vector::Zero(count);
  Index width = 0, entry = 0;
  for (const Part& part : parts_) width += part.firsts.rows() * part.size;
  RowMatrix coordinates = RowMatrix::Constant(width, count, -1);
  Matrix grouped(width, count), corner = Matrix::Zero(count, fitted_.size() - fitted_.grouped_size);
  Vector result = Vector::Zero(count);
  for (const Part& part : parts_) {
    const auto own = values.middleCols(part.column, part.width);
    if (part.view->has_leftover) result += part.view->leftover_variances(top, own);
    if (part.firsts.rows() == 0) {
      corner.middleCols(part.first - fitted_.grouped_size, part.size) = own;
      continue;
    }
    grouped.middleRows(entry, part.width) = own.transpose();
    for_each_entry(part, top, count, [&](Index i, Index column, Index weight) {
      coordinates(entry + column - part.column, i) = static_cast<int>(weight);
      if (weight >= fitted_.size()) result[i] += square(values(i, column));
    });
    entry += part.width;
  }
  return result + factor.quadratic_forms(std::move(coordinates), grouped, std::move(corner));
}

void TermTargets::for_each_leftover(const TermView::LeftoverVisitor& visit) const {
  for (const Part& part : parts_) {
    if (part.view->has_leftover) part.view->for_each_leftover(visit);
  }
}

}  // namespace woodbury
