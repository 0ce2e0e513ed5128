// A fingerprint of a fit's layout. It is stored in saved fits, so the recipe must never change.
#include "convert.h"
#include "support/scramble.h"

namespace {

std::uint64_t add_shape(std::uint64_t key, SEXP value, int depth) {
  const auto add = [&key](std::uint64_t number) { key = woodbury::scramble(key ^ number); };
  if (!Rf_isVector(value)) return woodbury::scramble(key);
  add(TYPEOF(value));
  add(Rf_xlength(value));
  add(Rf_isMatrix(value) ? Rf_nrows(value) : 0);
  if (TYPEOF(value) != VECSXP || depth == 0) return key;
  for (R_xlen_t i = 0; i < Rf_xlength(value); ++i)
    key = add_shape(key, VECTOR_ELT(value, i), depth - 1);
  return key;
}

}  // namespace

// [[Rcpp::export(rng = false)]]
int core_shape_of(SEXP value) { return static_cast<int>(add_shape(0, value, 12) >> 34U); }
