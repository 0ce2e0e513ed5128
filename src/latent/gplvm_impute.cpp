#include "latent/gplvm_impute.h"

#include "linalg/product.h"
#include "linalg/spectrum.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {

namespace {

// A row is conditioned on so many positions, whose images are nearest to it.
constexpr Index kMatchedPositions = 80;
constexpr Index kRowsToImpute = 16;

using Cells = Eigen::ArrayXXd;

// One row against its matches, a row for each. Each match's latent axes are turned so that the
// observed cells inform them independently.
struct Matches {
  double observed = 0;
  Eigen::ArrayXd squares, variances, log_weights;
  Cells information, projections;
  // At the wanted cells.
  Cells means;
  std::vector<Cells> slopes;
};

class Imputer {
 public:
  Imputer(const LatentMap& map, const Record& request)
      : at_(map.at(request["positions"].matrix(), true)),
        keys_(request["keys"].vector()),
        weights_(request["weights"].vector()),
        values_(request["values"].matrix()),
        own_keys_(request["own_keys"].vector()),
        wanted_(request["wanted"].matrix()),
        shocks_(request["shocks"].matrix()),
        size_(length(at_.mean_slopes)) {
    require(values_.cols() == map.columns() && wanted_.rows() == values_.rows() &&
                wanted_.cols() == values_.cols() && own_keys_.size() == values_.rows() &&
                keys_.size() == at_.means.rows() && weights_.size() == keys_.size() &&
                (shocks_.size() == 0 ||
                 (shocks_.rows() == values_.rows() && shocks_.cols() == size_ + 1)),
            "the rows must match the map");
  }

  Matches match(Index row) const {
    Rows seen, wanted;
    for (int j = 0; j < values_.cols(); ++j) {
      if (!std::isnan(values_(row, j))) seen.push_back(j);
      if (wanted_(row, j) != 0) wanted.push_back(j);
    }
    Vector squares = Vector::Zero(keys_.size());
    for (const int j : seen)
      squares.array() += (at_.means.col(j).array() - values_(row, j)).square();
    Rows order = order_by(squares);
    const auto is_own = [&](int k) { return keys_[k] == own_keys_[row]; };
    if (!std::all_of(order.begin(), order.end(), is_own))
      order.erase(std::remove_if(order.begin(), order.end(), is_own), order.end());
    if (!seen.empty()) order.resize(std::min(length(order), kMatchedPositions));
    const Index count = length(order);
    Matches own{static_cast<double>(seen.size()),
                take_rows(squares, order),
                take_rows(at_.variances, order),
                take_rows(weights_, order).array().log(),
                Cells(count, size_),
                Cells(count, size_),
                Cells(count, length(wanted)),
                std::vector<Cells>(size_, Cells(count, length(wanted)))};
    for (Index i = 0; i < count; ++i) {
      const Matrix at_seen = slopes_at(order[i], seen);
      const Spectrum axes = full_spectrum(outer_square(transposed(at_seen)));
      Vector projected = Vector::Zero(size_);
      for (Index j = 0; j < length(seen); ++j)
        projected +=
            (values_(row, seen[j]) - at_.means(order[i], seen[j])) * at_seen.row(j).transpose();
      own.information.row(i) = axes.values.cwiseMax(0);
      own.projections.row(i) = axes.vectors.transpose().lazyProduct(projected);
      const Matrix turned = slopes_at(order[i], wanted).lazyProduct(axes.vectors);
      for (Index j = 0; j < length(wanted); ++j) own.means(i, j) = at_.means(order[i], wanted[j]);
      for (Index k = 0; k < size_; ++k) own.slopes[k].row(i) = turned.col(k);
    }
    return own;
  }

  void predict(Index row, const Matches& own, double spread, double noise, VectorView mean,
               VectorView variance) const {
    const Eigen::ArrayXd level = own.variances + noise;
    const Cells growth = 1 + square(spread) * (own.information.colwise() / level);
    Cells uncertainties = square(spread) / growth;
    Cells moves = uncertainties * (own.projections.colwise() / level);
    Eigen::ArrayXd shares =
        own.log_weights - (own.observed * level.log() + growth.log().rowwise().sum() +
                           (own.squares - (moves * own.projections).rowwise().sum()) / level) /
                              2;
    shares = (shares - shares.maxCoeff()).exp();
    shares /= shares.sum();
    if (shocks_.size() > 0) {
      Index drawn = 0;
      for (double left = shocks_(row, 0) - shares[0]; left > 0 && drawn + 1 < shares.size();)
        left -= shares[++drawn];
      shares = Vector::Unit(shares.size(), drawn);
      moves += uncertainties.sqrt().rowwise() * shocks_.row(row).tail(size_).array();
      uncertainties.setZero();
    }
    Cells means = own.means, variances = level.replicate(1, means.cols());
    for (Index k = 0; k < size_; ++k) {
      means += own.slopes[k].colwise() * moves.col(k);
      variances += own.slopes[k].square().colwise() * uncertainties.col(k);
    }
    mean = (means.colwise() * shares).colwise().sum();
    variances += (means.rowwise() - mean.transpose().array()).square();
    variance = (variances.colwise() * shares).colwise().sum();
  }

 private:
  Matrix slopes_at(Index position, const Rows& columns) const {
    Matrix slopes(length(columns), size_);
    for (Index k = 0; k < size_; ++k) {
      for (Index j = 0; j < length(columns); ++j)
        slopes(j, k) = at_.mean_slopes[k](position, columns[j]);
    }
    return slopes;
  }

  LatentMap::Values at_;
  ConstVectorMap keys_, weights_;
  ConstMap values_;
  ConstVectorMap own_keys_;
  ConstMap wanted_, shocks_;
  Index size_;
};

}  // namespace

Record impute_cells(const LatentMap& map, const Record& request) {
  const Imputer imputer(map, request);
  const ConstVectorMap spreads = request["spreads"].vector();
  const ConstVectorMap noises = request["noise_variances"].vector();
  require(spreads.size() == noises.size(), "each spread must have a noise variance");
  const ConstMap wanted = request["wanted"].matrix();
  std::vector<Index> firsts{0};
  for (Index row = 0; row < wanted.rows(); ++row)
    firsts.push_back(firsts.back() + (wanted.row(row).array() != 0).count());
  Matrix means(firsts.back(), spreads.size()), variances(firsts.back(), spreads.size());
  parallel_blocks(wanted.rows(), kRowsToImpute, [&](Index top, Index count) {
    for (Index row = top; row < top + count; ++row) {
      poll();
      const Index first = firsts[row], cells = firsts[row + 1] - first;
      if (cells == 0) continue;
      const Matches own = imputer.match(row);
      for (Index k = 0; k < spreads.size(); ++k) {
        imputer.predict(row, own, spreads[k], noises[k], means.col(k).segment(first, cells),
                        variances.col(k).segment(first, cells));
      }
    }
  });
  return Record::list({{"mean", std::move(means)}, {"variance", std::move(variances)}});
}

}  // namespace woodbury
