// A target is what the term's values at the nodes predict, plus a leftover: the process, once it
// has been seen to be zero there. So it holds beyond the nodes too.
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "predict/global.h"
#include "support/parallel.h"
#include "support/rows.h"
#include "term/basis.h"

namespace woodbury {
namespace {

class BasisView final : public TermView {
 public:
  // The `request` and the `nodes` are in the term's own inputs.
  BasisView(const BasisTerm& term, const ConstMap& lower, Matrix nodes, TargetRequest request)
      : term_(term),
        lower_(lower),
        nodes_(std::move(nodes)),
        known_(term.kernel().features(nodes_)),
        request_(std::move(request)),
        target_(term.kernel(), request_, known_) {}

  void values(Index top, View result) const override {
    Tile tile(target_.kernel());
    target_.cross(tile, {top, result.rows()}, all_points(known_), result);
  }

  void whiten(View values) const override { solve_rows(values, lower_); }

  Vector leftover_variances(Index top, const ConstView& whitened) const override {
    Tile tile(target_.kernel());
    return (target_.prior_variances(tile, {top, whitened.rows()}) - row_squares(whitened))
        .cwiseMax(0);
  }

  void for_each_leftover(const LeftoverVisitor& visit) const override {
    const Record posterior = Record::list({{"inputs", nodes_},
                                           {"lower", Matrix(lower_)},
                                           {"weights", Matrix(Matrix::Zero(term_.size(), 1))},
                                           {"coefficients", Matrix(0, 1)},
                                           {"restoring", Matrix(term_.size(), 0)}});
    Rows order = first_rows(target_.count());
    const auto is_before = [&](int a, int b) { return levels.size() > 0 && levels(a) < levels(b); };
    std::stable_sort(order.begin(), order.end(), is_before);
    for (auto first = order.begin(); first != order.end();) {
      poll();
      const Rows rows(first, std::upper_bound(first, order.end(), *first, is_before));
      first += length(rows);
      visit(rows, GlobalPredictor(term_.kernel(), posterior,
                                  plain_request(take_rows(request_.inputs, rows), request_.included,
                                                take_rows(request_.directions, rows))));
    }
  }

 private:
  const BasisTerm& term_;
  ConstMap lower_;
  Matrix nodes_;
  Features known_;
  TargetRequest request_;
  Target target_;
};

}  // namespace

Index BasisTerm::count_levels(const Record& stored) const {
  return has_levels() ? stored["levels"].matrix().rows() : 1;
}

std::unique_ptr<TermView> BasisTerm::view(const Record& stored, TargetRequest request) const {
  const ConstMap lower = stored["lower"].matrix();
  require(lower.rows() == size() && lower.cols() == size(),
          "the parts of the posterior must agree in size");
  auto own = std::make_unique<BasisView>(*this, lower, nodes(node_order()), own_request(request));
  own->has_leftover = !axes_.empty();
  if (has_levels()) own->levels = levels_among(stored["levels"].matrix(), request.inputs);
  return own;
}

}  // namespace woodbury
