#include "latent/table.h"

#include "latent/packed.h"
#include "linalg/product.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

// Some rows' positions, beside a column of ones, and their packed covariances.
struct Positions {
  Matrix extended, covariances;

  Matrix products() const {
    Matrix all = pair_products(extended);
    all.leftCols(covariances.cols()) += covariances;
    return all;
  }
};

namespace {

// What turns the positions' moments into the functions', and the sites into the positions'.
struct PairWeights {
  explicit PairWeights(const TableModel& model)
      : expected(model.uncertainty), by_loadings(model.uncertainty) {
    const Index size = model.dimensions();
    const Matrix& all = model.coefficients;
    by_position.resize(model.pairs, cell(size, 0));
    model.for_pairs([&](Index pair, Index a, Index b) {
      for (Index i = 0; i <= size; ++i) {
        for (Index j = 0; j <= i; ++j) {
          // Off the diagonal, a packed cell stands for two.
          const double mean = (all(a, i) * all(b, j) + all(a, j) * all(b, i)) / 2;
          expected(pair, cell(i, j)) = (a == b ? 1 : 2) * (expected(pair, cell(i, j)) + mean);
          by_loadings(pair, cell(i, j)) *= i == j ? 1 : 2;
          if (i < size) by_position(pair, cell(i, j)) = (i == j ? 1 : 2) * mean;
        }
      }
    });
  }

  Matrix expected, by_loadings, by_position;
};

struct FunctionMoments {
  FunctionMoments(const TableModel& model, const PairWeights& weights, const Positions& at)
      : means(product(plain(at.extended), transposed(model.coefficients))),
        by_position(product(plain(at.covariances), transposed(weights.by_position))),
        by_loadings(product(plain(at.products()), transposed(weights.by_loadings))) {}

  Matrix means, by_position, by_loadings;
};

// A block's matrices stay in the cache.
Index table_block_rows(const TableModel& model) {
  return std::clamp<Index>(round_up(100000 / model.pairs, 8), 8, 64);
}

std::vector<ColumnScore> empty_scores(const TableModel& model) {
  std::vector<ColumnScore> scores;
  scores.reserve(model.columns.size());
  for (const TableColumn& own : model.columns) scores.emplace_back(own.family->logs().size());
  return scores;
}

}  // namespace

TableSums& TableSums::operator+=(const TableSums& other) {
  moments += other.moments;
  products += other.products;
  overall += other.overall;
  for (Index j = 0; j < length(scores); ++j) scores[j] += other.scores[j];
  return *this;
}

class TableSites::Block {
 public:
  Block(TableSites& all, const TableModel& model, Index top, Index rows)
      : all_(all), model_(model), top_(top), rows_(rows) {}

  void start(bool is_first) {
    for (Index j = 0; j < length(model_.columns); ++j) {
      const ColumnFamily& family = *model_.columns[j].family;
      if (is_first || family.is_exact()) family.start(cells(j));
    }
  }

  // The log likelihoods start from the sites' integrals over the positions.
  void locate(const PairWeights& weights) {
    poll();
    const Index size = model_.dimensions();
    const Matrix sums = product(plain(precisions()), plain(weights.expected));
    at_.covariances = sums.leftCols(cell(size, 0));
    for (Index k = 0; k < size; ++k) at_.covariances.col(cell(k, k)).array() += 1;
    information_ = at_.covariances;
    const Vector log_determinants = invert_each(at_.covariances, size);
    Matrix pulls = -sums.middleCols(cell(size, 0), size);
    add_product(pulls, plain(shifts()), plain(model_.coefficients.leftCols(size)));
    at_.extended = side_by_side(times_each(at_.covariances, pulls), Vector::Ones(rows_));
    all_.log_likelihoods_.segment(top_, rows_) =
        -(log_determinants + at_.extended.leftCols(size).rowwise().squaredNorm()) / 2;
  }

  void update(const PairWeights& weights, const Vector& shares, bool is_fitted,
              std::vector<ColumnScore>& scores) {
    const FunctionMoments at(model_, weights, at_);
    for (Index j = 0; j < length(model_.columns); ++j) {
      const TableColumn& own = model_.columns[j];
      own.family->update(
          cells(j),
          {at.means.middleCols(own.first_function, own.functions()),
           at.by_position.middleCols(own.first_pair, own.pairs()),
           at.by_loadings.middleCols(own.first_pair, own.pairs()), shares, is_fitted},
          scores[j]);
    }
  }

  // Locates the rows again, and returns how far each moved, in its SDs and in their logarithms. A
  // row that turned back will take shorter steps.
  Vector follow(const PairWeights& weights) {
    constexpr double kLeastShare = 0.1;
    constexpr double kShorter = 0.6;
    constexpr double kLonger = 1.2;
    const Index size = model_.dimensions();
    const Positions before = at_;
    locate(weights);
    const Matrix moved = (at_.extended - before.extended).leftCols(size);
    const Matrix pulled = times_each(information_, moved);
    auto last = all_.moves_.middleRows(top_, rows_);
    auto shares = all_.shares_.segment(top_, rows_).array();
    shares = (pulled.cwiseProduct(last).rowwise().sum().array() < 0)
                 .select((kShorter * shares).max(kLeastShare), (kLonger * shares).min(1));
    last = moved;
    Eigen::ArrayXd squares = pulled.cwiseProduct(moved).rowwise().sum();
    for (Index k = 0; k < size; ++k) {
      squares +=
          (at_.covariances.col(cell(k, k)).array() / before.covariances.col(cell(k, k)).array() - 1)
              .square();
    }
    return squares.sqrt();
  }

  void add_to(TableSums& sums) const {
    const Matrix products = at_.products();
    add_product(sums.moments, transposed(precisions()), plain(products));
    add_product(sums.products, transposed(shifts()), plain(at_.extended));
    sums.overall += products.colwise().sum();
  }

  const Positions& positions() const { return at_; }
  Vector shares() const { return all_.shares_.segment(top_, rows_); }

 private:
  ConstView shifts() const { return all_.shifts_.middleRows(top_, rows_); }
  ConstView precisions() const { return all_.precisions_.middleRows(top_, rows_); }
  ColumnCells cells(Index j) {
    const TableColumn& own = model_.columns[j];
    return {all_.values_.col(j).segment(top_, rows_),
            all_.offsets_.col(own.has_size ? 1 : 0).segment(top_, rows_),
            all_.shifts_.block(top_, own.first_function, rows_, own.functions()),
            all_.precisions_.block(top_, own.first_pair, rows_, own.pairs()),
            all_.log_likelihoods_.segment(top_, rows_)};
  }

  TableSites& all_;
  const TableModel& model_;
  Index top_, rows_;
  Positions at_;
  Matrix information_;
};

TableSites::TableSites(const TableModel& model, const ConstMap& values,
                       const ConstVectorView& offset)
    : values_(values),
      offsets_(Matrix::Zero(values.rows(), 2)),
      shifts_(Matrix::Zero(values.rows(), model.functions)),
      precisions_(Matrix::Zero(values.rows(), model.pairs)),
      shares_(Vector::Ones(values.rows())),
      log_likelihoods_(Vector::Zero(values.rows())) {
  require(values.cols() == length(model.columns) &&
              (offset.size() == 0 || offset.size() == values.rows()),
          "the data must have the model's columns");
  if (offset.size() > 0) offsets_.col(1) = offset;
  constexpr Index kRowsToStart = 1024;
  parallel_blocks(values.rows(), kRowsToStart,
                  [&](Index top, Index rows) { Block(*this, model, top, rows).start(true); });
}

TableSums TableSites::sweep(const TableModel& model) {
  if (moves_.size() == 0) moves_.setZero(values_.rows(), model.dimensions());
  const PairWeights weights(model);
  const Index height = table_block_rows(model), each = model.coefficients.cols();
  const auto sum_part = [&](Index begin, Index end) {
    TableSums sums{Matrix::Zero(model.pairs, cell(each, 0)), Matrix::Zero(model.functions, each),
                   Vector::Zero(cell(each, 0)), empty_scores(model)};
    for (Index top = begin; top < end; top += height) {
      Block block(*this, model, top, std::min(height, end - top));
      block.start(false);
      block.locate(weights);
      block.update(weights, block.shares(), true, sums.scores);
      block.follow(weights);
      block.add_to(sums);
    }
    return sums;
  };
  // Each part holds sums of its own, as many as the weights.
  constexpr Index kCellsInParts = 2000000;
  return parallel_sum(values_.rows(), height, sum_part,
                      std::clamp<Index>(kCellsInParts / weights.expected.size(), 2, 16));
}

Placement TableSites::settle(const TableModel& model, double tolerance) {
  // Sites settle in about ten sweeps; this only ends a cycle between two rules of quadrature.
  constexpr int kMostSweeps = 100;
  const Index size = model.dimensions(), count = values_.rows();
  const Index height = table_block_rows(model);
  moves_.setZero(count, size);
  shares_.setOnes();
  const PairWeights weights(model);
  Placement placement{Matrix(count, size), Matrix(count, size * size)};
  parallel_blocks(count, 4 * height, [&](Index begin, Index own) {
    const Index end = begin + own;
    std::vector<ColumnScore> unused = empty_scores(model);
    for (Index top = begin; top < end; top += height) {
      const Index rows = std::min(height, end - top);
      Block block(*this, model, top, rows);
      block.start(false);
      block.locate(weights);
      // A row that has settled stays put, so that it does not depend on the others.
      Vector is_open = Vector::Ones(rows);
      for (int sweep = 0; sweep < kMostSweeps && is_open.sum() > 0; ++sweep) {
        const Vector shares = block.shares().cwiseProduct(is_open);
        block.update(weights, shares, false, unused);
        is_open.array() *=
            (block.follow(weights).array() > tolerance * shares.array()).cast<double>();
      }
      placement.positions.middleRows(top, rows) = block.positions().extended.leftCols(size);
      placement.covariances.middleRows(top, rows) = unpacked(block.positions().covariances, size);
      block.update(weights, block.shares(), false, unused);
    }
  });
  return placement;
}

Record table_responses(const TableModel& model, const Record& request) {
  const ConstMap positions = request["positions"].matrix();
  const ConstMap covariances = request["covariances"].matrix();
  const ConstVectorMap offset = request["offset"].vector();
  const Index count = positions.rows(), size = model.dimensions();
  require(positions.cols() == size && (offset.size() == 0 || offset.size() == count) &&
              (covariances.size() == 0 ||
               (covariances.rows() == count && covariances.cols() == size * size)),
          "the positions must have the model's dimensions");
  const PairWeights weights(model);
  Matrix mean(count, model.outputs), epistemic(count, model.outputs),
      aleatoric(count, model.outputs);
  parallel_blocks(count, table_block_rows(model), [&](Index top, Index rows) {
    poll();
    Positions own{side_by_side(positions.middleRows(top, rows), Vector::Ones(rows)),
                  Matrix::Zero(rows, cell(size, 0))};
    for (Index k = 0; k < size * size && covariances.size() > 0; ++k)
      own.covariances.col(cell(k % size, k / size)) = covariances.col(k).segment(top, rows);
    FunctionMoments at(model, weights, own);
    at.by_position += at.by_loadings;
    for (const TableColumn& column : model.columns) {
      if (column.has_size && offset.size() > 0)
        at.means.col(column.first_function) += offset.segment(top, rows);
      const auto part = [&](Matrix& whole) {
        return whole.block(top, column.first_output, rows, column.family->outputs());
      };
      column.family->respond(at.means.middleCols(column.first_function, column.functions()),
                             at.by_position.middleCols(column.first_pair, column.pairs()),
                             {part(mean), part(epistemic), part(aleatoric)});
    }
  });
  return Record::list({{"mean", std::move(mean)},
                       {"epistemic", std::move(epistemic)},
                       {"aleatoric", std::move(aleatoric)}});
}

}  // namespace woodbury
