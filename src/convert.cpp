#include "convert.h"

#include <cstring>
#include <string>

#include "support/large_matrix.h"

namespace woodbury {
namespace {

// R counts from 1, and writes 0 for "none".
std::vector<Index> as_positions(SEXP values) {
  require(TYPEOF(values) == INTSXP, "positions must be integers");
  std::vector<Index> positions(INTEGER(values), INTEGER(values) + Rf_xlength(values));
  for (Index& position : positions) --position;
  return positions;
}

Index as_position(SEXP value) {
  const std::vector<Index> positions = as_positions(value);
  require(positions.size() == 1, "a position must be one integer");
  return positions[0];
}

void set_type(const std::string& type, Leaf& leaf) {
  static const std::pair<const char*, Profile> profiles[] = {{"rbf", Profile::kRbf},
                                                             {"matern12", Profile::kMatern12},
                                                             {"matern32", Profile::kMatern32},
                                                             {"matern52", Profile::kMatern52},
                                                             {"rq", Profile::kRationalQuadratic},
                                                             {"same", Profile::kSame}};
  if (type == "periodic" || type == "linear") {
    leaf.kind = type == "linear" ? LeafKind::kLinear : LeafKind::kPeriodic;
    return;
  }
  for (const auto& [name, profile] : profiles) {
    leaf.profile = profile;
    if (type == name) return;
  }
  require(false, "a kernel must be of a known type");
}

Leaf as_leaf(SEXP from) {
  Leaf leaf;
  set_type(Rcpp::as<std::string>(field(from, "profile")), leaf);
  leaf.sd = as_position(field(from, "sd"));
  leaf.shape = as_position(field(from, "alpha"));
  const std::vector<Index> columns = as_positions(field(from, "columns"));
  const std::vector<Index> lengthscales = as_positions(field(from, "lengthscale"));
  const std::vector<Index> periods = as_positions(field(from, "period"));
  const auto is_level = Rcpp::as<std::vector<bool>>(field(from, "is_level"));
  const ConstVectorMap centres = as_vector(field(from, "centre"));
  const ConstVectorMap spreads = as_vector(field(from, "spread"));
  const Index count = length(columns);
  require(length(lengthscales) == count && length(periods) == count && length(is_level) == count &&
              centres.size() == count && spreads.size() == count,
          "a kernel must describe each of its columns");
  for (Index k = 0; k < count; ++k) {
    leaf.inputs.push_back(
        {columns[k], is_level[k], centres[k], spreads[k], lengthscales[k], periods[k]});
  }
  return leaf;
}

Vector or_constant(SEXP values, Index count, double constant) {
  if (Rf_isNull(values)) return Vector::Constant(count, constant);
  require(Rf_xlength(values) == count, "each column must have one origin and one scale");
  return as_vector(values);
}

}  // namespace

ConstVectorMap as_vector(SEXP values) {
  if (Rf_isNull(values)) return {nullptr, 0};
  require(TYPEOF(values) == REALSXP, "numbers must be stored as doubles");
  // R marks an empty vector with a pointer that is not even aligned.
  const Index count = Rf_xlength(values);
  return {count > 0 ? REAL(values) : nullptr, count};
}

ConstMap as_matrix(SEXP values) {
  const ConstVectorMap cells = as_vector(values);
  if (!Rf_isMatrix(values)) return {cells.data(), cells.size(), Rf_isNull(values) ? 0 : 1};
  const ConstMap matrix(cells.data(), Rf_nrows(values), Rf_ncols(values));
  require(matrix.size() == cells.size(), "a matrix must have as many cells as its dimensions say");
  return matrix;
}

double as_number(SEXP value) { return Rcpp::as<double>(value); }

SEXP field(SEXP list, const char* name) {
  require(TYPEOF(list) == VECSXP, "a record must be a list");
  SEXP names = Rf_getAttrib(list, R_NamesSymbol);
  for (Index i = 0; i < Rf_xlength(names); ++i) {
    if (std::strcmp(CHAR(STRING_ELT(names, i)), name) == 0) return VECTOR_ELT(list, i);
  }
  return R_NilValue;
}

RuntimeOptions as_options(const Rcpp::IntegerVector& settings) {
  require(settings.size() == 2, "settings must give the threads and the path");
  return {settings[0], settings[1] != 0, [] { Rcpp::checkUserInterrupt(); }};
}

Kernel as_kernel(SEXP kernel) {
  std::vector<Leaf> leaves;
  for (SEXP leaf : Rcpp::List(field(kernel, "leaves"))) leaves.push_back(as_leaf(leaf));
  std::vector<Product> products;
  for (SEXP product : Rcpp::List(field(kernel, "products")))
    products.push_back({as_positions(product)});
  return {std::move(leaves), std::move(products), as_vector(field(kernel, "values")),
          Rcpp::as<std::vector<bool>>(field(kernel, "free"))};
}

Observations as_observations(SEXP data) {
  return {as_matrix(field(data, "inputs")), as_vector(field(data, "response")),
          as_matrix(field(data, "mean_columns")), as_vector(field(data, "noise_variances")),
          as_matrix(field(data, "noise_basis"))};
}

Columns as_columns(SEXP columns) {
  Columns result;
  result.rows = Rcpp::as<int>(field(columns, "rows"));
  SEXP blocks = field(columns, "blocks");
  require(TYPEOF(blocks) == VECSXP && result.rows >= 0, "columns must come as a list of blocks");
  for (Index i = 0; i < Rf_xlength(blocks); ++i) {
    const ConstMap block = as_matrix(VECTOR_ELT(blocks, i));
    require(block.rows() == result.rows, "all columns must have the same rows");
    for (Index j = 0; j < block.cols(); ++j)
      result.values.push_back(block.data() + j * block.rows());
  }
  if (SEXP kept = field(columns, "kept"); !Rf_isNull(kept)) {
    std::vector<const double*> values;
    for (const Index j : as_positions(kept)) {
      require(j >= 0 && j < result.count(), "kept columns must exist");
      values.push_back(result.values[j]);
    }
    result.values = std::move(values);
  }
  result.origin = or_constant(field(columns, "origin"), result.count(), 0);
  result.scale = or_constant(field(columns, "scale"), result.count(), 1);
  return result;
}

// Allocation can fail with a long jump, which must not skip the destructors of running threads.
Output::Output(Index rows, Index columns)
    : r(Rcpp::unwindProtect([&] {
        return Rf_allocMatrix(REALSXP, static_cast<int>(rows), static_cast<int>(columns));
      })),
      view(rows * columns > 0 ? REAL(r) : nullptr, rows, columns) {
  prefer_huge_pages(view.data(), view.size());
}

Rcpp::NumericMatrix to_r(const Matrix& matrix) {
  Output output(matrix.rows(), matrix.cols());
  output.view = matrix;
  return output.r;
}

Rcpp::NumericVector to_r(const Vector& vector) {
  Output output(vector.size(), 1);
  output.view = vector;
  Rf_setAttrib(output.r, R_DimSymbol, R_NilValue);
  SEXP plain_vector = output.r;
  return plain_vector;
}

Rcpp::List to_r(const Posterior& posterior) {
  return Rcpp::List::create(Rcpp::Named("weights") = to_r(posterior.weights),
                            Rcpp::Named("coefficients") = to_r(posterior.coefficients),
                            Rcpp::Named("spread") = to_r(posterior.spread),
                            Rcpp::Named("log_evidence") = posterior.log_evidence,
                            Rcpp::Named("quadratic") = posterior.quadratic);
}

Rcpp::List to_r(const Score& score) {
  return Rcpp::List::create(Rcpp::Named("value") = score.value,
                            Rcpp::Named("gradient") = to_r(score.gradient),
                            Rcpp::Named("information") = to_r(score.information),
                            Rcpp::Named("by_points") = to_r(score.by_points));
}

}  // namespace woodbury
