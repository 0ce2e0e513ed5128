// Vecchia's approximation of the function itself, which holds under any noise and keeps the
// products apart. Each has its values at some nodes. A node is a regression on earlier ones, and a
// row on its nearest, with the rest counted as noise (Datta et al. 2016). The posterior precision
// of all the nodes, P, is then sparse.
//
// The settings have a matrix of `nodes` for each product, in their order, and the `neighbours` of
// each point, which are found under the parameters in `metric`.
#pragma once

#include "field/regressions.h"
#include "linalg/sparse.h"

namespace woodbury {

// One product.
struct Field {
  Field(const Kernel& whole, Index product, const Record& settings, Index first);

  Index size() const { return nodes.rows(); }

  Matrix nodes;
  // Its first node's number among those of all the products.
  Index first;
  // A little noise on every value keeps the sources of a smooth kernel positive definite.
  double jitter;
};

std::vector<Field> read_fields(const Kernel& kernel, const Record& settings);

// The rows' covariance L under some fields. Each node and then each row gives one term, a contrast
// of nodes with a variance.
class NodeSystem {
 public:
  // The `extra` cliques of nodes get cells in the selected inverse too.
  NodeSystem(const Kernel& kernel, const ConstMap& inputs, const Record& settings,
             const RowMatrix& extra);

  // log |L|, or NaN.
  double factorise(const Kernel& kernel, const Vector& noise);

  // The nodes' posterior means given each column at the rows. Both have a row for each column.
  Matrix means(const Matrix& columns) const;
  // The terms' standardised errors at those means, and back from them.
  Matrix whiten(const Matrix& columns) const;
  Matrix means_from_whitened(const Matrix& whitened) const;
  Matrix solve_whitened(const Matrix& whitened) const;
  Vector inverse_diagonal() const;
  LayerDerivatives contract(const Matrix& a, double times, const ConstVectorView& probe) const;

  // These take a row for each vector over the nodes, and apply P^-1 or a root of it.
  Matrix solve(const Matrix& vectors) const;
  Matrix times_root(const Matrix& vectors) const;
  Matrix root_times(Matrix vectors) const;
  // P^-1 times each column of `values`, at its own clique of nodes.
  Matrix solve_within(const RowMatrix& cliques, const Matrix& values) const;

 private:
  // A field's nodes and then the rows.
  struct Part {
    Field field;
    Matrix inputs;
    Regressions regressions;
    // Where its sources start in a row's clique.
    Index top;
    Features points{};

    Vector jitters() const { return Vector::Constant(inputs.rows(), field.jitter); }
  };

  void lay_out(const RowMatrix& extra);
  bool regress(const Kernel& kernel);
  Matrix in_factor_order(const Matrix& vectors) const;
  Matrix in_node_order(const Matrix& vectors) const;
  Vector diagonal_from(const Matrix& solved) const;

  Kernel kernel_;
  std::vector<Part> parts_;
  Index nodes_ = 0;
  Index rows_;
  RowMatrix cliques_;
  Matrix contrasts_;
  // What the regressions leave of each term, and its precision with the noise.
  Vector left_, precisions_;
  // Each node's place in the factor.
  Rows places_;
  std::unique_ptr<SparseFactor> factor_;
  bool is_regressed_ = false;
};

std::unique_ptr<Layer> nodes_layer(const Kernel& kernel, const ConstMap& inputs,
                                   const Record& settings);

std::unique_ptr<LayerPosterior> nodes_posterior(const Kernel& kernel, const ConstMap& inputs,
                                                const Record& settings,
                                                const ConstVectorView& noise,
                                                const TargetRequest& request);

// The rows in the order in which they would become nodes of the kernel's only product, each with
// the ratio of signal to noise that is lost without it.
struct NodeRanking {
  Rows order;
  Vector gains;

  // Those that gain more than so much, and the first.
  Rows above(double gain) const;
};

NodeRanking rank_nodes(const Kernel& kernel, const Matrix& inputs, const Vector& noise,
                       Index neighbours);

}  // namespace woodbury
