// Targets join the timeline as rows that are not observed. Given all the rows, the covariance of a
// later target with an earlier one is again of a chain's form: reading' F entering, where F is the
// product of the transitions between them, each less what its row's gain takes out.
#include "layered/chain.h"
#include "layered/chain_sweeps.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// A sweep over these takes longer than starting a thread.
constexpr Index kRowsForThreads = 5000;

// A column for each target and then each reference point.
struct Ends {
  Matrix entering, reading;
};

// The sweeps' states on reaching a row: the filter's and the smoother's, and those of the columns
// from the earlier rows and the later ones, with a row for each column.
struct SweepStates {
  Matrix explained, sums, earlier, later;
};

// Each checkpoint's are a column of cells.
constexpr std::pair<const char*, Matrix SweepStates::*> kSweepFields[] = {
    {"explained", &SweepStates::explained},
    {"sums", &SweepStates::sums},
    {"earlier", &SweepStates::earlier},
    {"later", &SweepStates::later}};

class ChainPosterior final : public ExactPosterior {
 public:
  ChainPosterior(Layer& layer, const Kernel& kernel, const ConstMap& inputs,
                 const ConstVectorView& noise, const TargetRequest& request,
                 const ConstView& levels = Matrix())
      : ExactPosterior(layer, kernel, noise),
        noise_(noise.data()),
        rows_(inputs.rows()),
        targets_(request.inputs.rows()),
        references_(request.has_average() ? request.reference.rows() : 0),
        merged_(stacked(stacked(inputs, request.inputs), request.reference.topRows(references_))),
        sources_(merged_order(kernel)),
        timeline_(kernel, ConstMap(merged_.data(), merged_.rows(), merged_.cols()), levels) {
    const Ends own = ends_at(request.inputs, request.included, request.directions);
    const Ends averaged = ends_at(request.reference.topRows(references_),
                                  request.averaged / std::max<Index>(references_, 1), Matrix());
    prior_ = {side_by_side(own.entering, averaged.entering),
              side_by_side(own.reading, averaged.reading)};
  }

  // For a stretch that starts at row `first`. It fails if a target's group is a new one.
  bool go_on_from(const Record& checkpoints, Index first) {
    const Index size = timeline_.states(), spacing = checkpoints["spacing"].count();
    if (size != checkpoints["states"].count()) return false;
    const auto read = [&](const char* name, Index row, Index width) -> Matrix {
      const ConstMap all = checkpoints[name].matrix();
      require(all.rows() % width == 0 && row / spacing < all.cols(),
              "the checkpoints must match the posterior");
      return ConstMap(all.col(row / spacing).data(), all.rows() / width, width);
    };
    borders_.explained = read("explained", first, size);
    borders_.earlier = read("earlier", first, size);
    // A stretch that ends between checkpoints ends the series.
    const Index last = first + rows_ - 1;
    if (last % spacing != 0) return true;
    borders_.sums = read("sums", last, size + timeline_.loading_count());
    borders_.later = read("later", last, size);
    return true;
  }

  // Of a timeline without targets.
  Record checkpoints(const ConstView& columns, double most_cells) {
    // A stretch's sweeps then take about as long as the call that asks for them.
    constexpr Index kSpacing = 128;
    const Index size = timeline_.states(), wide = size + timeline_.loading_count();
    const Index count = block_count(rows_, kSpacing);
    if (static_cast<double>(count * size * (size + wide + 2 * columns.cols())) > most_cells)
      return {};
    spacing_ = kSpacing;
    const Matrix of_columns(columns.cols(), size);
    noted_.assign(count, {{}, {}, of_columns, of_columns});
    combine(columns);
    condition();
    Record made = Record::list({{"spacing", static_cast<int>(kSpacing)},
                                {"states", static_cast<int>(size)},
                                {"levels", timeline_.level_rows()}});
    for (const auto& [name, field] : kSweepFields) {
      Matrix all((noted_[0].*field).size(), count);
      for (Index k = 0; k < count; ++k) all.col(k) = cells_of(noted_[k].*field);
      made.set(name, std::move(all));
    }
    return made;
  }

  bool is_serial() const override { return timeline_.is_plain() && rows_ > kRowsForThreads; }

  Matrix combine(const ConstView& weights) const override {
    require(weights.rows() == rows_, "the parts of the posterior must agree in size");
    Matrix result = Matrix::Zero(targets_ + 1, weights.cols());
    with_motion(timeline_, [&](const auto& motion) {
      constexpr int kTogether = std::decay_t<decltype(motion)>::kTogether;
      parallel_blocks(weights.cols(), kTogether, [&](Index first, Index count) {
        combine_group(motion, {weights.data(), weights.outerStride(), first, count},
                      {result.data(), result.rows(), first, count}, first, count);
      });
    });
    return result;
  }

  Vector variances() const override {
    condition();
    return given_.reading.cwiseProduct(given_.entering).colwise().sum().head(targets_);
  }

  Matrix covariances_with(const ConstView& weights) const override {
    condition();
    Matrix result(targets_ + 1, weights.cols());
    parallel_for(weights.cols(), [&](Index k) { result.col(k) = with_sum(weights.col(k)); });
    return result;
  }

  Matrix covariance() const override {
    Matrix result(targets_ + 1, targets_ + 1), earlier(targets_, timeline_.states());
    Rows passed;
    for_each_end(targets_, [&](Index end, const Matrix& transition) {
      auto known = earlier.topRows(length(passed));
      known = product(plain(known), transposed(transition));
      earlier.row(length(passed)) = given_.entering.col(end);
      passed.push_back(static_cast<int>(end));
      const Vector own =
          product(plain(earlier.topRows(length(passed))), plain(given_.reading.col(end)));
      for (Index k = 0; k < own.size(); ++k)
        result(passed[k], end) = result(end, passed[k]) = own[k];
    });
    result.row(targets_) = result.col(targets_) = with_sum(Vector::Unit(targets_ + 1, targets_));
    return result;
  }

  // The filter once more, on the targets and with no noise, is their Cholesky factor.
  Matrix deviations(Index draws, const NormalSource& normals) const override {
    // Of the prior variance. It keeps the pivots of targets that nearly coincide above rounding.
    constexpr double kDrawJitter = 1e-12;
    const Index size = timeline_.states();
    Matrix result = Matrix::Zero(draws, targets_ + 1);
    Matrix explained = Matrix::Zero(size, size), states = Matrix::Zero(draws, size);
    for_each_end(targets_ + references_, [&](Index end, const Matrix& transition) {
      explained = transition.lazyProduct(explained.lazyProduct(transition.transpose()).eval());
      states = states.lazyProduct(transition.transpose()).eval();
      const auto reading = given_.reading.col(end);
      auto own = result.col(std::min(end, targets_));
      own += states.lazyProduct(reading);
      const Vector left = given_.entering.col(end) - explained.lazyProduct(reading);
      const double jitter = kDrawJitter * prior_.reading.col(end).dot(prior_.entering.col(end));
      const double pivot = reading.dot(left) + jitter;
      if (!(pivot > jitter / 2)) return;
      const Vector shocks = normals(draws, 1), gain = left / std::sqrt(pivot);
      own += std::sqrt(pivot) * shocks;
      states += shocks.lazyProduct(gain.transpose());
      explained += gain.lazyProduct(gain.transpose());
    });
    return result.transpose();
  }

 private:
  SweepStates* noted_at(Index row) const {
    return spacing_ > 0 && row % spacing_ == 0 ? &noted_[row / spacing_] : nullptr;
  }

  // The covariances with one weighted sum: what reaches each end from the earlier ones, and then
  // from the later ones.
  Vector with_sum(const ConstVectorView& weights) const {
    Vector result = Vector::Zero(targets_ + 1), states = Vector::Zero(timeline_.states());
    GeneralMotion motion(timeline_);
    const auto visit = [&](Index row, const Matrix& read, const Matrix& enter, bool with_itself) {
      const Index end = sources_[row] - rows_, place = std::min(end, targets_);
      if (with_itself) states += weights[place] * enter.col(end);
      result[place] += read.col(end).dot(states);
      if (!with_itself) states += weights[place] * enter.col(end);
    };
    for (Index row = 0; row < timeline_.count(); ++row) {
      poll_at(motion, row);
      motion.visit(row);
      motion.advance(states.transpose());
      states -= (motion.reading().dot(states) + kAboveSubnormal) * factor_.gains.col(row);
      if (sources_[row] >= rows_) visit(row, given_.reading, given_.entering, true);
    }
    states.setZero();
    for (Index row = timeline_.count() - 1; row >= 0; --row) {
      poll_at(motion, row);
      motion.visit(row);
      if (sources_[row] >= rows_) visit(row, given_.entering, given_.reading, false);
      states -= (factor_.gains.col(row).dot(states) + kAboveSubnormal) * motion.reading();
      motion.retreat(states.transpose());
    }
    return result;
  }

  // Sorts `merged_`, whose first rows are in order already, and returns where each row came from.
  Rows merged_order(const Kernel& kernel) {
    const InputColumns columns = chain_order(kernel);
    Rows order = first_rows(merged_.rows());
    const Rows added = order_by_columns(merged_.bottomRows(merged_.rows() - rows_), columns);
    for (Index k = 0; k < length(added); ++k) order[rows_ + k] = static_cast<int>(rows_ + added[k]);
    std::inplace_merge(order.begin(), order.begin() + rows_, order.end(),
                       [&](int a, int b) { return comes_before(merged_, columns, a, b); });
    merged_ = take_rows(merged_, order);
    return order;
  }

  // Moving in time turns the states by the transition's derivative, dT = (unit * shift - rate) T.
  Ends ends_at(const ConstView& inputs, const Vector& weights, const Matrix& directions) const {
    const bool moves = directions.size() > 0;
    Ends ends{Matrix::Zero(timeline_.states(), inputs.rows()),
              Matrix(timeline_.states(), inputs.rows())};
    if (inputs.rows() == 0) return ends;
    const Matrix values = timeline_.loadings_at(inputs, directions);
    Matrix timed = Matrix::Zero(values.rows(), values.cols());
    if (moves)
      timed =
          timeline_.loadings_at(inputs, Matrix()) * directions.col(timeline_.time()).asDiagonal();
    for (Index number = 0; number < weights.size(); ++number) {
      const Strand& strand = timeline_.strands()[number];
      const Matrix own = weights[number] * values.middleRows(strand.first_loading, strand.width);
      const Matrix speed = weights[number] * timed.middleRows(strand.first_loading, strand.width);
      for (Index j = 0; j < strand.powers(); ++j) {
        const Index first = strand.first_state + j * strand.width;
        const double next = j + 1 < strand.powers() ? strand.polynomial[j + 1] : 0;
        ends.reading.middleRows(first, strand.width) =
            strand.polynomial[j] * (own - strand.rate * speed) + strand.unit * next * speed;
        if (j == 0) ends.entering.middleRows(first, strand.width) = own + strand.rate * speed;
        if (j == 1) ends.entering.middleRows(first, strand.width) = -strand.unit * speed;
      }
    }
    return ends;
  }

  template <typename Motion>
  WOODBURY_SWEEP void combine_group(Motion motion,
                                    const ColumnGroup<Motion::kTogether, const double>& weights,
                                    const ColumnGroup<Motion::kTogether>& result, Index first,
                                    Index count) const {
    using States = Eigen::Matrix<double, Motion::kTogether, Motion::kStates>;
    States states = States::Zero(Motion::kTogether, motion.states());
    const auto visit = [&](Index row, const auto& enter, const Matrix& read) {
      const Index end = sources_[row] - rows_, place = std::min(end, targets_);
      if (end < 0) {
        states += weights.get(sources_[row]).lazyProduct(enter.transpose());
      } else {
        result.set(place, result.get(place) + states.lazyProduct(read.col(end)));
      }
    };
    const auto start_from = [&](const Matrix& border) {
      states.setZero();
      // A group's spare rows repeat its last column.
      for (Index k = 0; k < states.rows() && border.size() > 0; ++k)
        states.row(k) = border.row(first + std::min(k, count - 1));
    };
    const auto note = [&](Index row, Matrix SweepStates::*field) {
      if (SweepStates* own = noted_at(row))
        (own->*field).middleRows(first, count) = states.topRows(count);
    };
    for (Index row = 0; row < timeline_.count(); ++row) {
      poll_at(motion, row);
      motion.visit(row);
      motion.advance(states);
      if (row == 0) start_from(borders_.earlier);
      note(row, &SweepStates::earlier);
      visit(row, motion.entering(), prior_.reading);
    }
    start_from(borders_.later);
    for (Index row = timeline_.count() - 1; row >= 0; --row) {
      poll_at(motion, row);
      motion.visit(row);
      note(row, &SweepStates::later);
      visit(row, motion.reading(), prior_.entering);
      motion.retreat(states);
    }
  }

  // Takes what the earlier rows explain out of each target's entering, and what the later ones
  // explain out of its reading.
  void condition() const {
    if (factor_.roots.size() > 0) return;
    given_ = prior_;
    with_motion(timeline_, [this](const auto& start) {
      using Motion = std::decay_t<decltype(start)>;
      const auto noise = [this](Index row) {
        return sources_[row] < rows_ ? noise_[sources_[row]] : kInfinity;
      };
      const auto forward = [this](Index row, auto& explained) {
        if (row == 0 && borders_.explained.size() > 0) explained = borders_.explained;
        if (SweepStates* own = noted_at(row)) own->explained = explained;
        const Index end = sources_[row] - rows_;
        if (end >= 0) given_.entering.col(end) -= explained.lazyProduct(prior_.reading.col(end));
      };
      if (std::isnan(filter(start, timeline_.count(), noise, forward, factor_)))
        throw Refusal("unfactorised");
      typename Motion::Wide later(start.wide_states());
      typename Motion::State reversed(start.states());
      smooth(
          start, factor_,
          [&](Motion& motion, Index row, double /*own*/, const auto& /*later*/, const auto& sums) {
            if (SweepStates* own = noted_at(row)) own->sums = sums;
            const Index end = sources_[row] - rows_;
            if (end < 0) return;
            later = sums.transpose().lazyProduct(given_.entering.col(end));
            motion.reverse(later, reversed);
            given_.reading.col(end) -= reversed;
          },
          borders_.sums);
    });
  }

  // Calls visit(end, F) for each of the first `count` ends in the timeline's order, with F from the
  // one before.
  void for_each_end(Index count, const std::function<void(Index, const Matrix&)>& visit) const {
    condition();
    GeneralMotion motion(timeline_);
    Matrix turned = Matrix::Zero(motion.states(), motion.states());
    Vector read(motion.states());
    for (Index row = 0, done = 0; done < count; ++row) {
      poll_at(motion, row);
      const Index end = sources_[row] - rows_;
      motion.visit(row);
      motion.advance(turned);
      read = turned.lazyProduct(motion.reading()).array() + kAboveSubnormal;
      turned -= read.lazyProduct(factor_.gains.col(row).transpose());
      if (end < 0 || end >= count) continue;
      visit(end, turned.transpose());
      turned.setIdentity();
      ++done;
    }
  }

  const double* noise_;
  Index rows_, targets_, references_;
  Matrix merged_;
  // For each row of the timeline, its place among the rows, the targets and the reference points.
  Rows sources_;
  Timeline timeline_;
  Ends prior_;
  // Means need neither of these, so they are made on demand.
  mutable Ends given_;
  mutable ChainFactor factor_;
  // What the rows beyond a stretch give it.
  SweepStates borders_;
  // While checkpoints are made.
  Index spacing_ = 0;
  mutable std::vector<SweepStates> noted_;
};

}  // namespace

std::unique_ptr<LayerPosterior> chain_posterior(Layer& layer, const Kernel& kernel,
                                                const ConstMap& inputs,
                                                const ConstVectorView& noise,
                                                const TargetRequest& request,
                                                const Record& checkpoints, Index first) {
  auto posterior = std::make_unique<ChainPosterior>(layer, kernel, inputs, noise, request,
                                                    checkpoints["levels"].matrix());
  if (checkpoints.present() && !posterior->go_on_from(checkpoints, first)) return nullptr;
  return posterior;
}

Record chain_checkpoints(Layer& layer, const Kernel& kernel, const ConstMap& inputs,
                         const ConstVectorView& noise, const ConstView& columns,
                         double most_cells) {
  TargetRequest none =
      plain_request(inputs.topRows(0), Vector::Zero(length(kernel.products())), {});
  return ChainPosterior(layer, kernel, inputs, noise, none).checkpoints(columns, most_cells);
}

}  // namespace woodbury
