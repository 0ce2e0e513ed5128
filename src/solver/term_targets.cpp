#include "solver/term_targets.h"

#include "linalg/cholesky.h"
#include "solver/predict_global.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

FittedTerms::FittedTerms(const Kernel& kernel, const Record& posterior)
    : terms(make_terms(kernel, read_forms(kernel, posterior["forms"]))) {
  const std::vector<Record::Field>& stored = posterior["terms"].fields();
  require(stored.size() == terms.size(), "each term must have its posterior");
  std::vector<Index> counts;
  for (Index k = 0; k < length(terms); ++k) {
    const Term& term = terms[k];
    lowers.push_back(stored[k].second["lower"].matrix());
    levels.push_back(stored[k].second["levels"].matrix());
    require(lowers[k].rows() == term.size() && lowers[k].cols() == term.size(),
            "the parts of the posterior must agree in size");
    nodes.push_back(term.nodes(term.node_order()));
    counts.push_back(term.has_groups() ? levels[k].rows() : 1);
    if (term.has_groups()) grouped_size += counts[k] * term.size();
  }
  firsts = first_weights(terms, counts);
}

TermTargets::Part::Part(const FittedTerms& fitted, Index term, TargetRequest request)
    : term(term),
      size(fitted.terms[term].size()),
      nodes(fitted.terms[term].kernel().features(fitted.nodes[term])),
      request(std::move(request)),
      target(fitted.terms[term].kernel(), this->request, nodes) {}

TermTargets::TermTargets(const FittedTerms& fitted, const Matrix& inputs, const Vector& included,
                         const Matrix& directions)
    : fitted_(fitted), size_(fitted.size()) {
  for (Index k = 0; k < length(fitted.terms); ++k) {
    const Term& term = fitted.terms[k];
    require(term.product() < included.size(), "each kernel product must have one weight");
    Vector own = included.segment(term.product(), 1);
    if (own.isZero(0)) continue;
    Part& part = *parts_.emplace_back(std::make_unique<Part>(
        fitted, k,
        plain_request(term.own_inputs(inputs), std::move(own), term.own_directions(directions))));
    part.column = std::exchange(width_, width_ + part.size);
    if (!term.has_groups()) continue;
    const Index known = fitted.levels[k].rows(), first_new = size_;
    part.firsts = find_levels(fitted.levels[k], level_keys(term, inputs));
    for (int& level : part.firsts) {
      const Index first = level < known ? fitted.firsts[k] + level * part.size
                                        : first_new + (level - known) * part.size;
      size_ = std::max(size_, first + part.size);
      require(size_ < std::numeric_limits<int>::max(), "there must be fewer new levels");
      level = static_cast<int>(first);
    }
  }
}

bool TermTargets::has_leftover() const {
  return std::any_of(parts_.begin(), parts_.end(),
                     [&](const auto& part) { return !fitted_.terms[part->term].axes().empty(); });
}

Matrix TermTargets::values(Index top, Index count) const {
  poll();
  Matrix result(count, width_);
  for (const auto& part : parts_) {
    Tile tile(part->target.kernel());
    part->target.cross(tile, {top, count}, all_points(part->nodes),
                       result.middleCols(part->column, part->size));
  }
  return result;
}

void TermTargets::whiten(Matrix& values) const {
  for (const auto& part : parts_)
    solve_rows(values.middleCols(part->column, part->size), fitted_.lowers[part->term]);
}

Matrix TermTargets::combine(Index top, const Matrix& values, const ConstView& vectors) const {
  Matrix result = Matrix::Zero(vectors.rows(), values.rows());
  for (const auto& part : parts_) {
    const auto own = values.middleCols(part->column, part->size);
    if (!fitted_.terms[part->term].has_groups()) {
      add_product(result, plain(vectors.middleCols(fitted_.firsts[part->term], part->size)),
                  transposed(own));
      continue;
    }
    for (Index i = 0; i < own.rows(); ++i) {
      const Index first = part->firsts[top + i];
      for (Index j = 0; j < part->size && first < vectors.cols(); ++j)
        add_scaled(result.col(i).data(), own(i, j), vectors.col(first + j).data(), result.rows());
    }
  }
  return result.transpose();
}

void TermTargets::gather(Index top, const Matrix& values, const ConstView& weights,
                         View vectors) const {
  const Matrix by_row = weights.transpose();
  for (const auto& part : parts_) {
    const auto own = values.middleCols(part->column, part->size);
    if (!fitted_.terms[part->term].has_groups()) {
      add_product(vectors.middleCols(fitted_.firsts[part->term], part->size), plain(by_row),
                  plain(own));
      continue;
    }
    for (Index i = 0; i < own.rows(); ++i) {
      const Index first = part->firsts[top + i];
      for (Index j = 0; j < part->size && first < vectors.cols(); ++j)
        add_scaled(vectors.col(first + j).data(), own(i, j), by_row.col(i).data(), by_row.rows());
    }
  }
}

Vector TermTargets::variances(Index top, const Matrix& values, const BorderedFactor& factor) const {
  const Index count = values.rows();
  Index width = 0;
  for (const auto& part : parts_) width += fitted_.terms[part->term].has_groups() ? part->size : 0;
  RowMatrix coordinates(width, count);
  Matrix grouped(width, count), corner = Matrix::Zero(count, fitted_.size() - fitted_.grouped_size);
  Vector result = Vector::Zero(count);
  Index entry = 0;
  for (const auto& part : parts_) {
    const Term& term = fitted_.terms[part->term];
    const auto own = values.middleCols(part->column, part->size);
    const Vector squares = row_squares(own);
    if (!term.axes().empty()) {
      Tile tile(part->target.kernel());
      result += (part->target.prior_variances(tile, {top, count}) - squares).cwiseMax(0);
    }
    if (!term.has_groups()) {
      corner.middleCols(fitted_.firsts[part->term] - fitted_.grouped_size, part->size) = own;
      continue;
    }
    grouped.middleRows(entry, part->size) = own.transpose();
    for (Index i = 0; i < count; ++i) {
      const int first = part->firsts[top + i];
      std::iota(&coordinates(entry, i), &coordinates(entry, i) + part->size, first);
      if (first >= fitted_.size()) result[i] += squares[i];
    }
    entry += part->size;
  }
  return result + factor.quadratic_forms(std::move(coordinates), grouped, std::move(corner));
}

// The leftover is a process that has been seen to be zero at the nodes.
void TermTargets::for_each_leftover(
    const std::function<void(const Rows&, const Predictor&)>& visit) const {
  for (const auto& part : parts_) {
    const Term& term = fitted_.terms[part->term];
    if (term.axes().empty()) continue;
    const Record posterior = Record::list({{"inputs", fitted_.nodes[part->term]},
                                           {"lower", Matrix(fitted_.lowers[part->term])},
                                           {"weights", Matrix(Matrix::Zero(part->size, 1))},
                                           {"coefficients", Matrix(0, 1)},
                                           {"restoring", Matrix(part->size, 0)}});
    const TargetRequest& all = part->request;
    Rows order = first_rows(all.inputs.rows());
    const auto is_before = [&](int a, int b) {
      return term.has_groups() && part->firsts[a] < part->firsts[b];
    };
    std::stable_sort(order.begin(), order.end(), is_before);
    for (auto first = order.begin(); first != order.end();) {
      poll();
      const Rows rows(first, std::upper_bound(first, order.end(), *first, is_before));
      first += length(rows);
      visit(rows, GlobalPredictor(term.kernel(), posterior,
                                  plain_request(take_rows(all.inputs, rows), all.included,
                                                take_rows(all.directions, rows))));
    }
  }
}

}  // namespace woodbury
