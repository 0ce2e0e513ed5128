// Entry points for algebra in R code, which would otherwise run on whatever BLAS R was built with.
#include "convert.h"
#include "kernel/matrices.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/qr.h"
#include "linalg/routines.h"
#include "linalg/spectrum.h"
#include "linear/basis.h"
#include "linear/smoother.h"
#include "linear/sparse_columns.h"
#include "support/rows.h"

using namespace woodbury;

namespace {

Record describe(const ColumnMoments& moments, bool intercept) {
  return Record::list(
      {{"means", moments.means}, {"squares", moments.squares}, {"sds", moments.sds(intercept)}});
}

// Of the `blocks` of columns if there are any, merged with the summaries of `other` rows.
Summary merged_summary(const Record& request) {
  std::vector<Summary> parts;
  for (const Record::Field& other : request["others"].fields())
    parts.push_back(read_summary(other.second));
  if (request["rows"].present())
    parts.push_back(summarise(read_columns(request), request["weights"].vector()));
  require(!parts.empty(), "there must be rows to summarise");
  return std::accumulate(parts.begin() + 1, parts.end(), parts[0], merge);
}

}  // namespace

// [[Rcpp::export(rng = false)]]
SEXP core_instruction_set(SEXP settings) {
  return run(settings, [] { return instruction_set_name(); });
}

// [[Rcpp::export(rng = false)]]
SEXP core_kernel_matrix(SEXP settings, SEXP covariance, SEXP rows, SEXP columns) {
  return run(settings, [&] {
    const Kernel kernel = read_kernel(as_record(covariance));
    const Features down = kernel.features(as_record(rows).matrix());
    const Features across = kernel.features(as_record(columns).matrix());
    Matrix result(down.cols(), across.cols());
    fill_cross(kernel, down, across, result);
    return result;
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_precision(SEXP settings, SEXP precision) {
  return run(settings, [&] { return SparsePrecision(as_record(precision)).describe(); });
}

// [[Rcpp::export(rng = false)]]
SEXP core_least_errors(SEXP settings, SEXP covariance, SEXP inputs, SEXP values, SEXP observed) {
  return run(settings, [&] {
    return least_errors(read_kernel(as_record(covariance)), as_record(inputs).matrix(),
                        as_record(values).matrix(), as_record(observed).matrix());
  });
}

// Reads columns where they lie (see linear/columns.h), perhaps with `weights` and an `intercept`.
// `wanted` is whether they are all "finite", their "matrix", their "moments" or their "summary".
// For "identified", it refuses unless they still allow a flat prior on those that are `kept`.
// Sparse columns give their "moments", or their "product" with some `vectors`.
// [[Rcpp::export(rng = false)]]
SEXP core_columns(SEXP settings, SEXP columns, const std::string& wanted) {
  return run(settings, [&]() -> Record {
    const Record request = as_record(columns);
    if (wanted == "summary") return merged_summary(request).record();
    if (is_sparse(request)) {
      const SparseColumns sparse(request);
      if (wanted == "product") return sparse.times(request["vectors"].matrix());
      return describe(sparse.moments(), true);
    }
    const Columns given = read_columns(request);
    if (wanted == "finite") return all_finite(given);
    if (wanted == "identified") {
      require_identified(given, request["kept"].positions(), request["intercept"].flag());
      return {};
    }
    if (wanted == "matrix") return to_matrix(given);
    return describe(column_moments(given, request["weights"].vector()),
                    request["intercept"].flag());
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_product(SEXP settings, SEXP left, SEXP right, bool transpose_left, bool transpose_right) {
  return run(settings, [&] {
    const ConstMap first = as_record(left).matrix();
    const ConstMap second = as_record(right).matrix();
    return product(transpose_left ? transposed(first) : plain(first),
                   transpose_right ? transposed(second) : plain(second));
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_span(SEXP settings, SEXP columns, double tolerance) {
  return run(settings, [&] {
    Span span = span_of(as_record(columns).matrix(), tolerance);
    return Record::list({{"kept", Record::of_positions(span.kept)},
                         {"axes", std::move(span.axes)},
                         {"weights", std::move(span.weights)}});
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_spectrum(SEXP settings, SEXP symmetric) {
  return run(settings, [&] {
    const ConstMap given = as_record(symmetric).matrix();
    require(given.rows() == given.cols(), "a covariance matrix must be square");
    Spectrum found = full_spectrum(given);
    return Record::list(
        {{"values", std::move(found.values)}, {"vectors", std::move(found.vectors)}});
  });
}

// With no `rows`, a root of a semidefinite covariance. Otherwise the `solved` rows, times L^-T for
// its Cholesky factor L, and its `log_determinant`; or NULL if it is singular.
// [[Rcpp::export(rng = false)]]
SEXP core_factorise(SEXP settings, SEXP covariance, SEXP rows) {
  return run(settings, [&]() -> Record {
    const ConstMap given = as_record(covariance).matrix();
    require(given.rows() == given.cols(), "a covariance matrix must be square");
    if (Rf_isNull(rows)) return semidefinite_root(given);
    Matrix lower = given;
    if (!extend_cholesky(lower, 0)) return {};
    Matrix solved = as_record(rows).matrix();
    solve_rows(solved, lower);
    return Record::list(
        {{"solved", std::move(solved)}, {"log_determinant", log_determinant(lower)}});
  });
}

// [[Rcpp::export(rng = false)]]
SEXP core_scramble_rows(SEXP settings, SEXP values) {
  return run(settings, [&] { return scramble_rows(as_record(values).matrix()); });
}
