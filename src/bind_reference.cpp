// R's weak references and an object's identity, which base R offers only to C.
#include "convert.h"

// It holds the `value` for as long as something else holds the environment `owner`.
// [[Rcpp::export(rng = false)]]
SEXP core_weak_reference(SEXP owner, SEXP value) {
  return Rcpp::unwindProtect([&] { return R_MakeWeakRef(owner, value, R_NilValue, FALSE); });
}

// NULL once the owner has gone.
// [[Rcpp::export(rng = false)]]
SEXP core_weak_value(SEXP reference) {
  return TYPEOF(reference) == WEAKREFSXP ? R_WeakRefValue(reference) : R_NilValue;
}

// identical() would read all of two large objects that are equal.
// [[Rcpp::export(rng = false)]]
bool core_is_same(SEXP first, SEXP second) { return first == second; }
