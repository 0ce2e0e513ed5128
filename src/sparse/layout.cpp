#include "sparse/layout.h"

#include "sparse/cost.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

constexpr Index kCellsInBlockTask = 1 << 15;

std::vector<Index> count_levels(const Grouping& grouping) {
  std::vector<Index> counts;
  counts.reserve(grouping.levels.size());
  for (const TermLevels& levels : grouping.levels) counts.push_back(levels.count);
  return counts;
}

// Takes a row of weights `towards` something when it multiplies from the right.
Factor right_factor(const TermPrior& prior, Towards towards) {
  return towards == Towards::kCoordinates ? transposed(prior.root) : plain(prior.root);
}

Factor left_factor(const TermPrior& prior, Towards towards) {
  return towards == Towards::kCoordinates ? plain(prior.root) : transposed(prior.root);
}

}  // namespace

TermMatrix& TermMatrix::operator+=(const TermMatrix& other) {
  require(corner.size() == other.corner.size() && border.size() == other.border.size() &&
              crossings.size() == other.crossings.size(),
          "the sums must match the grid");
  corner += other.corner;
  border += other.border;
  for (Index k = 0; k < length(crossings); ++k) crossings[k] += other.crossings[k];
  return *this;
}

TermMatrix& TermMatrix::operator*=(double factor) {
  corner *= factor;
  border *= factor;
  for (Matrix& cells : crossings) cells *= factor;
  return *this;
}

std::vector<Index> first_weights(const Terms& terms, const std::vector<Index>& levels) {
  std::vector<Index> firsts(terms.size() + 1);
  for (const bool has_levels : {true, false}) {
    for (Index k = 0; k < length(terms); ++k) {
      if (terms[k]->has_levels() != has_levels) continue;
      firsts[k] = firsts.back();
      firsts.back() += levels[k] * terms[k]->size();
    }
  }
  require(firsts.back() < std::numeric_limits<int>::max() / 2, "there must be fewer effects");
  return firsts;
}

template <typename Visit>
void TermLayout::for_each_cell(const Visit& visit) const {
  for (Index k = 0; k < length(grouping_->crossings); ++k) {
    poll();
    const Grouping::Crossing& crossing = grouping_->crossings[k];
    const Index down = term(crossing.first).size(), across = term(crossing.second).size();
    for (Index pair = 0; pair < crossing.pairs.cols(); ++pair) {
      const Index top = first(crossing.first) + down * crossing.pairs(0, pair);
      const Index left = first(crossing.second) + across * crossing.pairs(1, pair);
      for (Index j = 0; j < across; ++j) {
        for (Index i = 0; i < down; ++i) visit(k, top + i, left + j);
      }
    }
  }
}

template <typename Visit>
void TermLayout::for_each_pair(Index term, Index tie, const Visit& visit) const {
  const Index height = grouping_->levels[term].ties.rows();
  const int* pair = grouping_->own_crossing(term).of_ties.col(tie).data();
  for (Index b = 0; b < height; ++b) {
    for (Index a = b; a < height; ++a) visit(a, b, *pair++);
  }
}

TermLayout::TermLayout(const Kernel& kernel, Forms forms, SharedRows rows, double most_cells,
                       std::shared_ptr<const Grouping> grouping)
    : forms_(std::move(forms)),
      terms_(make_terms(kernel, forms_)),
      rows_(std::move(rows)),
      grouping_(grouping ? std::move(grouping)
                         : std::make_shared<const Grouping>(terms_, rows_->inputs)),
      firsts_(first_weights(terms_, count_levels(*grouping_))),
      pattern_(analyse(most_cells)),
      places_(grouping_->crossings.size()),
      shares_(terms_.size()) {
  require(rows_->inputs.cols() >= kernel.columns_needed(),
          "the inputs must have the kernel's columns");
  for_each_cell([&](Index k, Index i, Index j) { places_[k].push_back(pattern_.place(i, j)); });
  design_for(kernel.parameters());
  for (Index k = 0; k < length(terms_); ++k) {
    const Rows& own = grouping_->levels[k].pieces;
    if (count_pieces(own) == 0) continue;
    const auto before = static_cast<int>(count_pieces(pieces_));
    pieces_.resize(grouped_size(), -1);
    std::transform(own.begin(), own.end(), pieces_.begin() + first(k),
                   [&](int piece) { return piece < 0 ? piece : before + piece; });
  }
}

// A level's root mixes its weights, so two levels that meet tie all of theirs together.
BorderedFactor TermLayout::analyse(double most_cells) const {
  const double cells = term_cost(terms_, *grouping_).cells;
  if (cells > most_cells) throw Refusal("sparse_fill", Record::list({{"cells", cells}}));
  Index size = 0;
  for (Index k = 0; k < length(terms_); ++k) size += term(k).has_levels() ? weight_count(k) : 0;
  Rows ties;
  for_each_cell([&](Index /*crossing*/, Index i, Index j) {
    if (i > j) ties.insert(ties.end(), {static_cast<int>(i), static_cast<int>(j)});
  });
  return {Eigen::Map<Ties>(ties.data(), 2, length(ties) / 2), size, most_cells};
}

void TermLayout::design_for(const Vector& parameters) {
  if (std::none_of(forms_.begin(), forms_.end(), std::mem_fn(&Form::has_nodes))) return;
  const Matrix distinct = take_rows(rows_->inputs, grouping_->firsts);
  Vector left = Vector::Zero(distinct.rows());
  for (Index k = 0; k < length(terms_); ++k) {
    LevelShares own = term(k).share_out(distinct, grouping_->levels[k], parameters);
    shares_[k] = std::move(own.shares);
    if (own.leftover.size() > 0) left += own.leftover;
  }
  leftover_ = left.isZero(0) ? Vector() : take_rows(left, grouping_->combinations);
}

std::vector<bool> TermLayout::unmoved(const Kernel& kernel, const Vector& before) const {
  const auto has_moved = [&](Index leaf) {
    for (Index position = 0; position < before.size(); ++position) {
      if (before[position] != kernel.parameter(position) &&
          kernel.leaves()[leaf].has_parameter(position))
        return true;
    }
    return false;
  };
  std::vector<bool> stays(terms_.size());
  for (Index k = 0; k < length(terms_) && before.size() > 0; ++k) {
    const std::vector<Index>& leaves = kernel.products()[term(k).product()].leaves;
    stays[k] = std::none_of(leaves.begin(), leaves.end(), has_moved);
  }
  return stays;
}

TermPriors TermLayout::priors(const Kernel& kernel, TermPriors known,
                              const std::vector<bool>& stays) const {
  known.resize(terms_.size());
  for (Index k = 0; k < length(terms_); ++k) {
    if (known[k] && stays[k]) continue;
    if (!(known[k] = term(k).prior(kernel.parameters(), grouping_->levels[k]))) return {};
  }
  return known;
}

TermMatrix TermLayout::zeros(Index dense) const {
  const Index side = corner_size() + dense;
  TermMatrix matrix{Matrix::Zero(side, side), Matrix::Zero(side, grouped_size()), {}};
  for (const Grouping::Crossing& crossing : grouping_->crossings) {
    matrix.crossings.emplace_back(Matrix::Zero(
        term(crossing.first).size(), term(crossing.second).size() * crossing.pairs.cols()));
  }
  return matrix;
}

ConstView TermLayout::own_blocks(const TermMatrix& matrix, Index term) const {
  if (terms_[term]->has_levels())
    return matrix.crossings[grouping_->own_crossings[term]].leftCols(weight_count(term));
  const Index top = first(term) - grouped_size(), size = terms_[term]->size();
  return matrix.corner.block(top, top, size, size);
}

TermPosterior TermLayout::own_covariances(const TermMatrix& inverse, Index term,
                                          const TermPrior& prior) const {
  const Matrix& contrasts = prior.contrasts;
  const Index size = terms_[term]->size();
  Matrix sum = Matrix::Zero(size, size), by_ties = Matrix::Zero(contrasts.rows(), contrasts.cols());
  if (contrasts.size() == 0) {
    const ConstView blocks = own_blocks(inverse, term);
    for (Index left = 0; left < blocks.cols(); left += size) {
      for (Index j = 0; j < size; ++j) add_scaled(&sum(0, j), 1, blocks.col(left + j).data(), size);
    }
    return {std::move(sum), {}, {}, {}};
  }
  const double* cells = inverse.crossings[grouping_->own_crossings[term]].data();
  for (Index tie = 0; tie < contrasts.cols(); ++tie) {
    const double sign = prior.sign(tie);
    for_each_pair(term, tie, [&](Index a, Index b, Index pair) {
      const double* block = cells + pair * sum.size();
      double trace = 0;
      for (Index j = 0; j < size; ++j) trace += sign * block[j * (size + 1)];
      by_ties(a, tie) += trace * contrasts(b, tie);
      if (a != b) by_ties(b, tie) += trace * contrasts(a, tie);
      add_scaled(sum.data(), (a == b ? sign / 2 : sign) * contrasts(a, tie) * contrasts(b, tie),
                 block, sum.size());
    });
  }
  return {sum + sum.transpose(), std::move(by_ties), {}, {}};
}

Matrix TermLayout::times_precision(Matrix vectors, const TermPriors& priors) const {
  for (Index k = 0; k < length(terms_); ++k) {
    const RowMatrix& ties = grouping_->levels[k].ties;
    if (ties.size() == 0 || vectors.rows() == 0) continue;
    Vector error(vectors.rows() * term(k).size());
    Eigen::Map<Matrix> own(&vectors(0, first(k)), error.size(), level_count(k));
    const Matrix before = own, &contrasts = priors[k]->contrasts;
    own.setZero();
    for (Index tie = 0; tie < ties.cols(); ++tie) {
      error.setZero();
      for (Index a = 0; a < ties.rows(); ++a) {
        if (ties(a, tie) < 0) continue;
        add_scaled(error.data(), contrasts(a, tie), &before(0, ties(a, tie)), error.size());
      }
      for (Index a = 0; a < ties.rows(); ++a) {
        if (ties(a, tie) < 0) continue;
        add_scaled(&own(0, ties(a, tie)), priors[k]->sign(tie) * contrasts(a, tie), error.data(),
                   error.size());
      }
    }
  }
  return vectors;
}

void TermLayout::transform(View vectors, const TermPriors& priors, Towards towards) const {
  for (Index k = 0; k < length(terms_); ++k)
    times_each(vectors.middleCols(first(k), weight_count(k)), right_factor(*priors[k], towards));
}

TermMatrix TermLayout::transformed(const TermMatrix& matrix, const TermPriors& priors,
                                   Towards towards, const std::vector<bool>& skipped) const {
  const auto is_skipped = [&](Index k) { return !skipped.empty() && skipped[k]; };
  TermMatrix result = matrix;
  const Index side = matrix.corner.rows();
  for (Index k = 0; k < length(terms_); ++k) {
    if (term(k).has_levels() || is_skipped(k)) continue;
    const Index top = first(k) - grouped_size(), size = term(k).size();
    const Factor left = left_factor(*priors[k], towards);
    set_product(result.corner.block(top, 0, size, top + size), left,
                plain(matrix.corner.block(top, 0, size, top + size)));
    set_product(result.border.middleRows(top, size), left,
                plain(matrix.border.middleRows(top, size)));
  }
  for (Index k = 0; k < length(terms_); ++k) {
    if (is_skipped(k)) continue;
    const Index top = first(k) - grouped_size();
    times_each(term(k).has_levels()
                   ? View(result.border.middleCols(first(k), weight_count(k)))
                   : View(result.corner.block(top, top, side - top, term(k).size())),
               right_factor(*priors[k], towards));
  }
  mirror_lower(result.corner);
  for (Index k = 0; k < length(result.crossings); ++k) {
    const Grouping::Crossing& crossing = grouping_->crossings[k];
    if (!is_skipped(crossing.first)) {
      set_product(result.crossings[k], left_factor(*priors[crossing.first], towards),
                  plain(matrix.crossings[k]));
    }
    if (!is_skipped(crossing.second))
      times_each(result.crossings[k], right_factor(*priors[crossing.second], towards));
  }
  return result;
}

bool TermLayout::factorise(const TermMatrix& sums, const TermPriors& priors,
                           BorderedFactor& factor) const {
  Vector cells = Vector::Zero(factor.sparse().cell_count());
  for (Index k = 0; k < length(places_); ++k) {
    for (Index cell = 0; cell < length(places_[k]); ++cell)
      cells[places_[k][cell]] = sums.crossings[k](cell);
  }
  for (Index k = 0; k < length(terms_); ++k) {
    if (!term(k).has_levels()) continue;
    const Matrix& contrasts = priors[k]->contrasts;
    const std::vector<Index>& places = places_[grouping_->own_crossings[k]];
    for (Index j = 0; j < weight_count(k) && contrasts.size() == 0; ++j)
      ++cells[factor.place(first(k) + j, first(k) + j)];
    const Index size = term(k).size();
    for (Index tie = 0; tie < contrasts.cols(); ++tie) {
      for_each_pair(k, tie, [&](Index a, Index b, Index pair) {
        const double cell = priors[k]->sign(tie) * contrasts(a, tie) * contrasts(b, tie);
        for (Index j = 0; j < size; ++j) cells[places[(pair * size + j) * size + j]] += cell;
      });
    }
  }
  Matrix corner = sums.corner.topLeftCorner(corner_size(), corner_size());
  corner.diagonal().array() += 1;
  return factor.factorise(std::move(cells), sums.border.topRows(corner_size()), std::move(corner),
                          pieces_);
}

TermMatrix TermLayout::inverse(const BorderedFactor& factor) const {
  const BorderedFactor::CornerInverse corner = factor.corner_inverse();
  TermMatrix result = zeros(0);
  set_product(result.corner, plain(corner.root), transposed(corner.root), 1,
              Shape::kLowerFromUpper);
  mirror_lower(result.corner);
  if (grouped_size() == 0) return result;
  set_product(result.border, plain(corner.root), plain(corner.spread), -1);
  const Vector selected = factor.sparse().selected_inverse();
  for (Index k = 0; k < length(places_); ++k) {
    Matrix& cells = result.crossings[k];
    for (Index cell = 0; cell < cells.size(); ++cell) cells(cell) = selected[places_[k][cell]];
  }
  add_squares(corner.spread, 1, result);
  if (factor.sums().size() == 0) return result;
  const auto grouped = factor.sums().leftCols(grouped_size());
  const auto rest = factor.sums().rightCols(corner_size());
  add_product(result.corner, transposed(rest), plain(rest), -1);
  add_product(result.border, transposed(rest), plain(grouped), -1);
  add_squares(factor.sums(), -1, result);
  return result;
}

void TermLayout::add_squares(const Matrix& root, double scale, TermMatrix& matrix) const {
  for (Index k = 0; k < length(places_) && root.rows() > 0; ++k) {
    const Grouping::Crossing& crossing = grouping_->crossings[k];
    Matrix& cells = matrix.crossings[k];
    const Index down = cells.rows(), across = term(crossing.second).size();
    const auto add_pairs = [&](Index first_pair, Index count) {
      for (Index pair = first_pair; pair < first_pair + count; ++pair) {
        const Index top = first(crossing.first) + down * crossing.pairs(0, pair);
        const Index left = first(crossing.second) + across * crossing.pairs(1, pair);
        if (down * across == 1) {
          cells(pair) += scale * routines().dot(&root(0, top), &root(0, left), root.rows());
          continue;
        }
        add_product(cells.middleCols(pair * across, across), transposed(root.middleCols(top, down)),
                    plain(root.middleCols(left, across)), scale);
      }
    };
    parallel_blocks(crossing.pairs.cols(), 1 + kCellsInBlockTask / (down * root.rows()), add_pairs);
  }
}

}  // namespace woodbury
