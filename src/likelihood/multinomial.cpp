// Classes 1, 2, ..., whose probabilities are in proportion to the exponentials of their functions.
// Those add up to zero, and so are given by Helmert's orthonormal contrasts. Under one prior for
// every contrast, no class is special. A weight repeats its row.
#include "likelihood/joint.h"

namespace woodbury {
namespace {

class Multinomial final : public Joint {
 public:
  explicit Multinomial(Index classes)
      : norms_(classes - 1), probabilities_(classes), average_(classes - 1), squares_(classes - 1) {
    for (Index k = 0; k < norms_.size(); ++k)
      norms_[k] = 1 / std::sqrt(static_cast<double>((k + 1) * (k + 2)));
  }

  LinkScale link() const override { return kClassLink; }

  // Contrast k is -1 for the classes up to k, and k + 1 for the next.
  void add(const Outcome& outcome, const Vector& at, double share, RowScore& sum) override {
    const Index size = at.size(), seen = static_cast<Index>(outcome.value) - 1;
    require(seen >= 0 && seen <= size, "a class must be one of those known");
    share *= outcome.weight;
    sum.value += share * set_probabilities(at, seen);
    double before = 0;
    for (Index k = 0; k < size; ++k) {
      const auto rise = static_cast<double>(k + 1);
      before += probabilities_[k];
      average_[k] = norms_[k] * (rise * probabilities_[k + 1] - before);
      squares_[k] = square(norms_[k]) * (square(rise) * probabilities_[k + 1] + before);
      const double own = norms_[k] * (seen <= k ? -1 : (seen == k + 1 ? rise : 0));
      sum.gradient[k] += share * (own - average_[k]);
    }
    for (Index j = 0; j < size; ++j) {
      sum.information(j, j) += share * (squares_[j] - square(average_[j]));
      for (Index i = j + 1; i < size; ++i)
        sum.information(i, j) -= share * average_[j] * (norms_[i] + average_[i]);
    }
  }

  void start(const Outcome& outcome, Vector& at, RowScore& score) override {
    at.setZero();
    add(outcome, at, 1, score);
  }

  Index mean_count() const override { return probabilities_.size(); }
  void means(double /*weight*/, const Vector& at, VectorView into) override {
    set_probabilities(at, 0);
    into = probabilities_;
  }

 private:
  // Returns the log probability of the class that is `seen`.
  double set_probabilities(const Vector& at, Index seen) {
    double later = 0;
    for (Index k = at.size() - 1; k >= 0; --k) {
      probabilities_[k + 1] = static_cast<double>(k + 1) * norms_[k] * at[k] - later;
      later += norms_[k] * at[k];
    }
    probabilities_[0] = -later;
    const double top = probabilities_.maxCoeff(), own = probabilities_[seen] - top;
    double total = 0;
    for (Index k = 0; k < probabilities_.size(); ++k)
      total += probabilities_[k] = std::exp(probabilities_[k] - top);
    probabilities_ /= total;
    return own - std::log(total);
  }

  Vector norms_, probabilities_, average_, squares_;
};

}  // namespace

std::unique_ptr<Joint> make_multinomial(const LikelihoodSettings& settings) {
  return std::make_unique<Multinomial>(settings.classes);
}

}  // namespace woodbury
