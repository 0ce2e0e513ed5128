#include "layered/blocks.h"

#include "kernel/groups.h"
#include "layered/knots.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "predict/global.h"
#include "support/parallel.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// Calls body(block) for `count` blocks. A few large ones leave the threads to their own algebra.
void for_each_block(Index count, const std::function<void(Index)>& body) {
  constexpr Index kFewBlocks = 4;
  constexpr Index kTasks = 64;
  const Index step = count < kFewBlocks ? kFewBlocks : block_count(count, kTasks);
  const auto run = [&](Index first, Index size) {
    for (Index block = first; block < first + size; ++block) {
      poll();
      body(block);
    }
  };
  if (count < kFewBlocks) return run(0, count);
  parallel_blocks(count, step, run);
}

// Empty if it cannot be factorised.
Matrix block_factor(const Kernel& kernel, const Features& points, const ConstVectorView& noise) {
  Matrix lower(points.cols(), points.cols());
  fill_lower(kernel, points, lower);
  lower.diagonal() += noise;
  return extend_cholesky(lower, 0) ? lower : Matrix();
}

// The targets and the reference points of one group, which may have no rows.
struct Piece {
  Index first_row = 0;
  Index rows = 0;
  Rows targets, references;
};

// A piece's quantities are its targets, and then its share of the average.
class PieceView {
 public:
  PieceView(const Kernel& kernel, const ConstView& inputs, const TargetRequest& whole,
            const Piece& piece)
      : kernel_(kernel),
        known_(kernel.features(inputs.middleRows(piece.first_row, piece.rows))),
        request_(plain_request(take_rows(whole.inputs, piece.targets), whole.included,
                               take_rows(whole.directions, piece.targets))),
        target_(kernel, request_, known_),
        averaged_(whole.averaged) {
    if (piece.references.empty()) return;
    references_ = kernel.features(take_rows(whole.reference, piece.references));
    share_ = 1 / static_cast<double>(whole.reference.rows());
  }

  Index count() const { return target_.count(); }
  const Features& known() const { return known_; }
  const TargetRequest& request() const { return request_; }

  Matrix cross() const {
    Matrix result(count() + 1, known_.cols());
    Tile tile(target_.kernel());
    target_.cross(tile, {0, count()}, all_points(known_), result.topRows(count()));
    result.row(count()) = with_average(averaged_, known_);
    return result;
  }

  Vector prior_variances() const {
    Tile tile(target_.kernel());
    return target_.prior_variances(tile, {0, count()});
  }

  // Of all the quantities with `width` of them from `first` on.
  Matrix prior(Index first, Index width) const {
    Vector average(count() + 1);
    average.head(count()) =
        with_average(averaged_.cwiseProduct(request_.included), target_.points());
    average[count()] = share_ * with_average(averaged_.cwiseAbs2(), references_).sum();
    const Index own = std::min(width, count() - first);
    Matrix result(count() + 1, width);
    Tile tile(target_.kernel());
    target_.prior(tile, {0, count()}, {first, own}, result.topLeftCorner(count(), own));
    result.row(count()) = average.segment(first, width);
    if (own < width) result.col(own) = average;
    return result;
  }

 private:
  Vector with_average(const Vector& weights, const Features& points) const {
    if (share_ == 0) return Vector::Zero(points.cols());
    Matrix cells(references_.cols(), points.cols());
    fill_cross(kernel_.reweighted(weights), references_, points, cells);
    return share_ * cells.colwise().sum();
  }

  const Kernel& kernel_;
  Features known_, references_;
  TargetRequest request_;
  Target target_;
  Vector averaged_;
  double share_ = 0;
};

class BlocksPosterior final : public ExactPosterior {
 public:
  BlocksPosterior(Layer& layer, const Kernel& kernel, const ConstMap& inputs,
                  const ConstVectorView& noise, const TargetRequest& request)
      : ExactPosterior(layer, kernel, noise),
        kernel_(kernel),
        inputs_(inputs),
        noise_(noise.data(), noise.size()),
        request_(request) {
    const InputColumns groups = common_group_columns(kernel);
    const Index rows = inputs.rows();
    const Matrix all =
        stacked(stacked(inputs, request.inputs),
                request.reference.topRows(request.has_average() ? request.reference.rows() : 0));
    Rows order = order_by_columns(all, groups);
    if (order.empty()) order = first_rows(all.rows());
    const Rows starts = run_starts(take_rows(all, order), groups);
    for (Index run = 0; run + 1 < length(starts); ++run) {
      Piece piece;
      for (Index place = starts[run]; place < starts[run + 1]; ++place) {
        const auto end = static_cast<int>(order[place] - rows);
        if (end >= count()) {
          piece.references.push_back(end - static_cast<int>(count()));
        } else if (end >= 0) {
          piece.targets.push_back(end);
        } else if (piece.rows++ == 0) {
          piece.first_row = order[place];
        }
      }
      require(piece.first_row + piece.rows <= rows,
              "the rows must be in the order of their groups");
      if (piece.rows < starts[run + 1] - starts[run]) pieces_.push_back(std::move(piece));
    }
  }

  Matrix combine(const ConstView& weights) const override {
    require(weights.rows() == inputs_.rows(), "the parts of the posterior must agree in size");
    return gather(weights.cols(), [&](const Piece& piece, const PieceView& view) {
      return product(plain(view.cross()), plain(weights.middleRows(piece.first_row, piece.rows)));
    });
  }

  Vector variances() const override {
    const auto of_piece = [this](const Piece& piece, const PieceView& view) -> Matrix {
      return join(view.prior_variances(), Vector::Zero(1)) - row_squares(whitened(piece, view));
    };
    return gather(1, of_piece).topRows(count());
  }

  Matrix covariances_with(const ConstView& weights) const override {
    return gather(weights.cols(), [&](const Piece& piece, const PieceView& view) -> Matrix {
      const Matrix own = stacked(take_rows(weights, piece.targets), weights.bottomRows(1));
      Matrix result = -outer_square_times(whitened(piece, view), own);
      for (Index first = 0; first < own.rows(); first += kTileSize) {
        poll();
        const auto run = own.middleRows(first, std::min(kTileSize, own.rows() - first));
        if (!run.isZero(0)) add_product(result, plain(view.prior(first, run.rows())), plain(run));
      }
      return result;
    });
  }

  Matrix covariance() const override {
    Matrix result = Matrix::Zero(count() + 1, count() + 1);
    const auto of_piece = [&](const Piece& piece, const PieceView& view) -> Matrix {
      const Matrix own = covariances(piece, view);
      for (Index j = 0; j < view.count(); ++j) {
        for (Index i = 0; i < view.count(); ++i)
          result(piece.targets[i], piece.targets[j]) = own(i, j);
      }
      return own.rightCols(1);
    };
    const Vector average = gather(1, of_piece);
    result.row(count()) = result.col(count()) = average;
    return result;
  }

  Matrix deviations(Index draws, const NormalSource& normals) const override {
    Matrix result = Matrix::Zero(count() + 1, draws);
    for (const Piece& piece : pieces_) {
      poll();
      const PieceView view(kernel_, inputs_, request_, piece);
      const Matrix own = draw(piece, view, draws, normals);
      for (Index i = 0; i < view.count(); ++i) result.row(piece.targets[i]) = own.row(i);
      if (own.rows() > view.count()) result.row(count()) += own.row(view.count());
    }
    return result;
  }

 private:
  using OfPiece = std::function<Matrix(const Piece&, const PieceView&)>;

  Index count() const { return request_.inputs.rows(); }

  // Puts each piece's rows in their places, and adds up the last.
  Matrix gather(Index columns, const OfPiece& of_piece) const {
    Matrix result(count() + 1, columns), shares(length(pieces_), columns);
    for_each_block(length(pieces_), [&](Index number) {
      const Piece& piece = pieces_[number];
      const Matrix own = of_piece(piece, PieceView(kernel_, inputs_, request_, piece));
      for (Index i = 0; i + 1 < own.rows(); ++i) result.row(piece.targets[i]) = own.row(i);
      shares.row(number) = own.bottomRows(1);
    });
    result.row(count()) = shares.colwise().sum();
    return result;
  }

  Matrix factor(const Piece& piece, const PieceView& view) const {
    Matrix lower = block_factor(kernel_, view.known(), noise_.segment(piece.first_row, piece.rows));
    if (lower.rows() < piece.rows) throw Refusal("unfactorised");
    return lower;
  }

  Matrix whitened(const Piece& piece, const PieceView& view) const {
    Matrix cross = view.cross();
    if (piece.rows > 0) solve_rows(cross, factor(piece, view));
    return cross;
  }

  Matrix covariances(const Piece& piece, const PieceView& view) const {
    const Matrix cross = whitened(piece, view);
    Matrix result = view.prior(0, cross.rows());
    add_product(result, plain(cross), transposed(cross), -1);
    return result;
  }

  // Many targets in one group are drawn as from any exact fit.
  Matrix draw(const Piece& piece, const PieceView& view, Index draws,
              const NormalSource& normals) const {
    if (view.count() <= kLargestDenseDraw || !piece.references.empty())
      return dense_deviations(covariances(piece, view), draws, normals);
    // A new group is given a row of another, which tells nothing about it.
    const Piece known{piece.first_row, std::max<Index>(piece.rows, 1), {}, {}};
    const Record posterior =
        Record::list({{"inputs", Matrix(inputs_.middleRows(known.first_row, known.rows))},
                      {"lower", factor(known, PieceView(kernel_, inputs_, request_, known))},
                      {"weights", Matrix(known.rows, 0)},
                      {"coefficients", Matrix()},
                      {"restoring", Matrix(known.rows, 0)}});
    return GlobalPredictor(kernel_, posterior, view.request()).deviations(draws, normals);
  }

  const Kernel& kernel_;
  ConstMap inputs_;
  ConstVectorMap noise_;
  const TargetRequest& request_;
  std::vector<Piece> pieces_;
};

class Blocks final : public Layer {
 public:
  Blocks(const Kernel& kernel, const ConstMap& inputs)
      : kernel_(kernel),
        inputs_(inputs),
        starts_(run_starts(inputs, common_group_columns(kernel))) {}

  double factorise(const Kernel& kernel, const Vector& noise) override {
    kernel_ = kernel;
    points_ = kernel.features(inputs_);
    roots_.resize(count());
    Vector logs(count());
    for_each_block(count(), [&](Index block) {
      const Matrix lower = block_factor(kernel_, points_.middleCols(starts_[block], size(block)),
                                        noise.segment(starts_[block], size(block)));
      logs[block] = lower.size() > 0 ? log_determinant(lower) : kNaN;
      roots_[block] = lower.size() > 0 ? inverse_root(lower) : lower;
    });
    return logs.sum();
  }

  void release() override { roots_ = {}; }

  Matrix whiten(Matrix columns) const override {
    for_each_block(count(), [&](Index block) {
      auto own = columns.middleRows(starts_[block], size(block));
      own = product(transposed(roots_[block]), plain(own));
    });
    return columns;
  }

  Matrix solve_whitened(Matrix columns) const override {
    for_each_block(count(), [&](Index block) {
      auto own = columns.middleRows(starts_[block], size(block));
      own = product(plain(roots_[block]), plain(own));
    });
    return columns;
  }

  Vector inverse_diagonal() const override {
    Vector diagonal(inputs_.rows());
    for (Index block = 0; block < count(); ++block)
      diagonal.segment(starts_[block], size(block)) = row_squares(roots_[block]);
    return diagonal;
  }

  CovarianceDerivatives contract(const Matrix& a, double times, const ConstVectorView& probe,
                                 Index spare) const override {
    const Index free = kernel_.free_count();
    Matrix gradients(free, count()), moved(probe.size(), probe.size() > 0 ? free + spare : 0);
    for_each_block(count(), [&](Index block) {
      const Index top = starts_[block], rows = size(block);
      Matrix weights(rows, rows);
      set_product(weights, plain(roots_[block]), transposed(roots_[block]), -times / 2,
                  Shape::kLowerFromUpper);
      add_product(weights, plain(a.middleRows(top, rows)), transposed(a.middleRows(top, rows)), 0.5,
                  Shape::kLower);
      const Contraction sums =
          contract_symmetric(kernel_, points_.middleCols(top, rows), weights,
                             moved.size() > 0 ? Vector(probe.segment(top, rows)) : Vector(), 0);
      gradients.col(block) = sums.parameters;
      if (moved.size() > 0) moved.block(top, 0, rows, free) = sums.row_products;
    });
    return {gradients.rowwise().sum(), std::move(moved),
            noise_slopes(a, times, inverse_diagonal())};
  }

  std::unique_ptr<LayerPosterior> given(const Kernel& kernel, const ConstVectorView& noise,
                                        const TargetRequest& request) override {
    return std::make_unique<BlocksPosterior>(*this, kernel, inputs_, noise, request);
  }

 private:
  Index count() const { return length(starts_) - 1; }
  Index size(Index block) const { return starts_[block + 1] - starts_[block]; }

  Kernel kernel_;
  ConstMap inputs_;
  Rows starts_;
  Features points_;
  // L^-T for each block's factor L.
  std::vector<Matrix> roots_;
};

}  // namespace

std::unique_ptr<Layer> blocks_layer(const Kernel& kernel, const ConstMap& inputs,
                                    const LayerSettings& /*settings*/) {
  return std::make_unique<Blocks>(kernel, inputs);
}

}  // namespace woodbury
