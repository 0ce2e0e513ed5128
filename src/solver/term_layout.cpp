#include "solver/term_layout.h"

#include "support/parallel.h"

namespace woodbury {
namespace {

constexpr Index kCellsInBlockTask = 1 << 15;

std::vector<Index> count_levels(const std::vector<Term>& terms, const Grouping& grouping) {
  std::vector<Index> levels(terms.size(), 1);
  for (const auto& factor : grouping.factors) levels[factor.term] = factor.levels.rows();
  return levels;
}

// Takes a row of weights `towards` something when it multiplies from the right.
Factor right_factor(const TermPrior& prior, Towards towards) {
  return towards == Towards::kWhitened ? transposed(prior.root) : plain(prior.root);
}

Factor left_factor(const TermPrior& prior, Towards towards) {
  return towards == Towards::kWhitened ? plain(prior.root) : transposed(prior.root);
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

TermCost term_cost(const std::vector<Term>& terms, const Grouping& grouping) {
  // Setting up a term's kernel, a small product, and a cell that is reached through its index.
  constexpr double kForTerm = 1e6;
  constexpr double kForBlock = 3e3;
  constexpr double kForRowCell = 20;
  // The levels' blocks are too small to be multiplied at full speed.
  constexpr double kForSmall = 3;
  const std::vector<Index> levels = count_levels(terms, grouping);
  TermCost cost;
  double corner = 0, grouped = 0, sizes = 0, width = 2, clique = 0;
  for (Index k = 0; k < length(terms); ++k) {
    const auto size = static_cast<double>(terms[k].size()), count = static_cast<double>(levels[k]);
    (terms[k].has_groups() ? grouped : corner) += count * size;
    sizes += count * square(size);
    width += static_cast<double>(terms[k].width());
    clique += terms[k].has_groups() ? size : 0;
    cost.operations += kForTerm + 4 * std::pow(size, 3);
    cost.cells += 10 * square(size);
  }
  cost.operations +=
      corner * (square(corner) + 3 * sizes + 6 * grouped * (corner + kForSmall * clique));
  cost.cells += 6 * (corner + 2) * (corner + grouped) +
                clique * static_cast<double>(grouping.combination_count());
  for (const Grouping::Crossing& crossing : grouping.crossings) {
    const auto first = static_cast<double>(terms[grouping.factors[crossing.first].term].size());
    const auto second = static_cast<double>(terms[grouping.factors[crossing.second].term].size());
    const auto pairs = static_cast<double>(crossing.pairs.cols());
    cost.operations +=
        pairs * (kForBlock + 4 * kForSmall * first * second * (first + second + corner));
    cost.cells += 6 * pairs * first * second;
  }
  cost.row_operations = kForRowCell * square(width);
  return cost;
}

void times_each(View blocks, const Factor& right) {
  const Index size = right.rows;
  if (blocks.size() == 0) return;
  if (size == 1) {
    blocks *= *right.data;
    return;
  }
  parallel_blocks(blocks.cols() / size, 1 + kCellsInBlockTask / (blocks.rows() * size),
                  [&](Index first, Index count) {
                    const Matrix before = blocks.middleCols(first * size, count * size);
                    for (Index k = 0; k < count; ++k) {
                      set_product(blocks.middleCols((first + k) * size, size),
                                  plain(before.middleCols(k * size, size)), right);
                    }
                  });
}

std::vector<Index> first_weights(const std::vector<Term>& terms, const std::vector<Index>& levels) {
  std::vector<Index> firsts(terms.size() + 1);
  for (const bool is_grouped : {true, false}) {
    for (Index k = 0; k < length(terms); ++k) {
      if (terms[k].has_groups() != is_grouped) continue;
      firsts[k] = firsts.back();
      firsts.back() += levels[k] * terms[k].size();
    }
  }
  require(firsts.back() < std::numeric_limits<int>::max() / 2, "there must be fewer effects");
  return firsts;
}

TermLayout::TermLayout(const Kernel& kernel, Forms forms, SharedRows rows, double most_cells,
                       std::shared_ptr<const Grouping> grouping)
    : forms_(std::move(forms)),
      terms_(make_terms(kernel, forms_)),
      rows_(std::move(rows)),
      grouping_(grouping ? std::move(grouping)
                         : std::make_shared<const Grouping>(terms_, rows_->inputs)),
      levels_(count_levels(terms_, *grouping_)),
      firsts_(first_weights(terms_, levels_)),
      pattern_(analyse(most_cells)),
      bases_(terms_.begin(), terms_.end()) {
  require(rows_->inputs.cols() >= kernel.columns_needed(),
          "the inputs must have the kernel's columns");
  for (const Grouping::Crossing& crossing : grouping_->crossings) {
    const Index down = factor_term(crossing.first).size();
    const Index across = factor_term(crossing.second).size();
    std::vector<Index>& places = places_.emplace_back();
    places.reserve(down * across * crossing.pairs.cols());
    for (Index pair = 0; pair < crossing.pairs.cols(); ++pair) {
      const Index top = first_of_level(crossing.first, crossing.pairs(0, pair));
      const Index left = first_of_level(crossing.second, crossing.pairs(1, pair));
      for (Index j = 0; j < across; ++j) {
        for (Index i = 0; i < down; ++i) places.push_back(pattern_.place(top + i, left + j));
      }
    }
    poll();
  }
}

// Whitening mixes a level's weights, so a combination ties all those of its levels together.
BorderedFactor TermLayout::analyse(double most_cells) const {
  const double cells = term_cost(terms_, *grouping_).cells;
  if (cells > most_cells) throw Refusal("sparse_fill", Record::list({{"cells", cells}}));
  Index width = 0, size = 0;
  for (const auto& factor : grouping_->factors) {
    width += terms_[factor.term].size();
    size += weight_count(factor.term);
  }
  RowMatrix cliques(width, grouping_->combination_count());
  int* cell = cliques.data();
  for (Index number = 0; number < cliques.cols(); ++number) {
    for (Index k = 0; k < length(grouping_->factors); ++k) {
      const Index top = first_of_level(k, grouping_->factors[k].of_combinations[number]);
      for (Index i = 0; i < factor_term(k).size(); ++i) *cell++ = static_cast<int>(top + i);
    }
  }
  return {cliques, size, most_cells};
}

std::vector<TermPrior> TermLayout::priors(const Vector& parameters) const {
  std::vector<TermPrior> all;
  for (Index k = 0; k < length(terms_); ++k) {
    all.push_back(bases_[k].prior(terms_[k], parameters));
    if (all.back().lower.size() == 0) return {};
  }
  return all;
}

TermMatrix TermLayout::zeros(Index dense) const {
  const Index side = corner_size() + dense;
  TermMatrix matrix{Matrix::Zero(side, side), Matrix::Zero(side, grouped_size()), {}};
  for (const Grouping::Crossing& crossing : grouping_->crossings) {
    matrix.crossings.emplace_back(
        Matrix::Zero(factor_term(crossing.first).size(),
                     factor_term(crossing.second).size() * crossing.pairs.cols()));
  }
  return matrix;
}

ConstView TermLayout::own_blocks(const TermMatrix& matrix, Index term) const {
  for (const auto& factor : grouping_->factors) {
    if (factor.term == term) return matrix.crossings[factor.own_crossing];
  }
  const Index top = first(term) - grouped_size(), size = terms_[term].size();
  return matrix.corner.block(top, top, size, size);
}

void TermLayout::transform(View vectors, const std::vector<TermPrior>& priors,
                           Towards towards) const {
  for (Index k = 0; k < length(terms_); ++k)
    times_each(vectors.middleCols(first(k), weight_count(k)), right_factor(priors[k], towards));
}

TermMatrix TermLayout::transformed(const TermMatrix& matrix, const std::vector<TermPrior>& priors,
                                   Towards towards) const {
  TermMatrix result = matrix;
  const Index side = matrix.corner.rows();
  for (Index k = 0; k < length(terms_); ++k) {
    if (terms_[k].has_groups()) continue;
    const Index top = first(k) - grouped_size(), size = terms_[k].size();
    const Factor left = left_factor(priors[k], towards);
    set_product(result.corner.block(top, 0, size, top + size), left,
                plain(matrix.corner.block(top, 0, size, top + size)));
    set_product(result.border.middleRows(top, size), left,
                plain(matrix.border.middleRows(top, size)));
  }
  for (Index k = 0; k < length(terms_); ++k) {
    const Index top = first(k) - grouped_size();
    times_each(terms_[k].has_groups()
                   ? View(result.border.middleCols(first(k), weight_count(k)))
                   : View(result.corner.block(top, top, side - top, terms_[k].size())),
               right_factor(priors[k], towards));
  }
  mirror_lower(result.corner);
  for (Index k = 0; k < length(result.crossings); ++k) {
    const Grouping::Crossing& crossing = grouping_->crossings[k];
    set_product(result.crossings[k],
                left_factor(priors[grouping_->factors[crossing.first].term], towards),
                plain(matrix.crossings[k]));
    times_each(result.crossings[k],
               right_factor(priors[grouping_->factors[crossing.second].term], towards));
  }
  return result;
}

bool TermLayout::factorise(const TermMatrix& whitened, BorderedFactor& factor) const {
  Vector cells = Vector::Zero(factor.sparse().cell_count());
  for (Index k = 0; k < length(places_); ++k) {
    for (Index cell = 0; cell < length(places_[k]); ++cell)
      cells[places_[k][cell]] = whitened.crossings[k](cell);
  }
  for (Index j = 0; j < grouped_size(); ++j) ++cells[factor.sparse().place(j, j)];
  Matrix corner = whitened.corner.topLeftCorner(corner_size(), corner_size());
  corner.diagonal().array() += 1;
  return factor.factorise(std::move(cells), whitened.border.topRows(corner_size()),
                          std::move(corner));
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
    const Grouping::Crossing& crossing = grouping_->crossings[k];
    Matrix& cells = result.crossings[k];
    for (Index cell = 0; cell < cells.size(); ++cell) cells(cell) = selected[places_[k][cell]];
    if (corner_size() == 0) continue;
    const Index down = cells.rows(), across = factor_term(crossing.second).size();
    const auto add_pairs = [&](Index first_pair, Index count) {
      for (Index pair = first_pair; pair < first_pair + count; ++pair) {
        const Index top = first_of_level(crossing.first, crossing.pairs(0, pair));
        const Index left = first_of_level(crossing.second, crossing.pairs(1, pair));
        add_product(cells.middleCols(pair * across, across),
                    transposed(corner.spread.middleCols(top, down)),
                    plain(corner.spread.middleCols(left, across)));
      }
    };
    parallel_blocks(crossing.pairs.cols(), 1 + kCellsInBlockTask / (down * corner_size()),
                    add_pairs);
  }
  return result;
}

}  // namespace woodbury
