#include "latent/table_model.h"

#include "latent/packed.h"
#include "likelihood/cubature.h"
#include "support/rows.h"

namespace woodbury {

TableModel::TableModel(const Record& from)
    : coefficients(from["coefficients"].matrix()), uncertainty(from["doubt"].matrix()) {
  const std::vector<Index> kinds = from["kinds"].positions();
  const std::vector<Record::Field>& likelihoods = from["likelihoods"].fields();
  const std::vector<Record::Field>& parameters = from["parameters"].fields();
  const Rows& sized = from["has_size"].integers();
  const ConstVectorMap cells = from["cells"].vector();
  require(!kinds.empty() && sized.size() == kinds.size() && cells.size() == length(kinds) &&
              (parameters.empty() || parameters.size() == kinds.size()),
          "each column must have its family");
  // A likelihood without parameters keeps tables, which its columns can share.
  std::vector<std::shared_ptr<ColumnFamily>> shared(likelihoods.size());
  for (Index j = 0; j < length(kinds); ++j) {
    require(kinds[j] >= 0 && kinds[j] < length(likelihoods), "a family must be among those given");
    std::shared_ptr<ColumnFamily> family = shared[kinds[j]];
    if (!family) {
      LikelihoodSettings settings = read_likelihood(likelihoods[kinds[j]].second);
      if (!parameters.empty()) settings.parameters = parameters[j].second.matrix();
      require(settings.name != "gaussian" || parameters.empty() || settings.parameters->size() == 1,
              "a normal column must have one noise");
      family = make_column_family(settings, cells[j]);
      if (family->parameters().size() == 0) shared[kinds[j]] = family;
    }
    columns.push_back({family, functions, pairs, outputs, sized[j] != 0});
    functions += family->functions();
    pairs += columns.back().pairs();
    outputs += family->outputs();
  }
  if (coefficients.size() == 0) return;
  if (uncertainty.size() == 0) uncertainty.setZero(pairs, cell(coefficients.cols(), 0));
  require(coefficients.rows() == functions && coefficients.cols() > 1 &&
              uncertainty.rows() == pairs && uncertainty.cols() == cell(coefficients.cols(), 0),
          "each function must have its coefficients");
}

Matrix TableModel::assemble(const TableColumn& column, const Matrix& packed) const {
  const Index each = coefficients.cols(), size = column.functions() * each;
  Matrix whole(size, size);
  for (Index j = 0; j < size; ++j) {
    for (Index i = 0; i < size; ++i)
      whole(i, j) = packed(column.first_pair + cell(i / each, j / each), cell(i % each, j % each));
  }
  return whole;
}

Matrix draw_coefficients(const TableModel& model, const ConstView& shocks) {
  const Index each = model.coefficients.cols();
  require(shocks.rows() == model.functions && shocks.cols() == each,
          "each coefficient must have one shock");
  Matrix drawn = model.coefficients;
  for (const TableColumn& own : model.columns) {
    Matrix root = model.assemble(own, model.uncertainty);
    take_root(root);
    const Matrix scores = shocks.middleRows(own.first_function, own.functions()).transpose();
    const Vector change = root.lazyProduct(cells_of(scores));
    drawn.middleRows(own.first_function, own.functions()) +=
        ConstMap(change.data(), each, own.functions()).transpose();
  }
  return drawn;
}

Matrix draw_positions(const Placement& placed, const ConstView& shocks) {
  Matrix drawn = placed.positions, root(drawn.cols(), drawn.cols());
  require(shocks.rows() == drawn.rows() && shocks.cols() == drawn.cols(),
          "each position must have its shocks");
  for (Index i = 0; i < drawn.rows(); ++i) {
    for (Index k = 0; k < root.size(); ++k) root(k) = placed.covariances(i, k);
    take_root(root);
    drawn.row(i) += shocks.row(i).lazyProduct(root.transpose());
  }
  return drawn;
}

}  // namespace woodbury
