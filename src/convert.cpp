#include "convert.h"

#include <algorithm>

#include "support/large_matrix.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

using Kind = Record::Kind;

Record as_numbers(SEXP values) {
  const Index count = Rf_xlength(values);
  // R marks an empty vector with a pointer that is not even aligned.
  const double* cells = count > 0 ? REAL(values) : nullptr;
  if (!Rf_isMatrix(values)) return Record::view({cells, count, 1}, Kind::kVector);
  const ConstMap matrix(cells, Rf_nrows(values), Rf_ncols(values));
  require(matrix.size() == count, "a matrix must have as many cells as its dimensions say");
  return Record::view(matrix, Kind::kMatrix);
}

Record as_record(SEXP value, int depth) {
  const Index count = Rf_isVector(value) ? Rf_xlength(value) : 0;
  switch (TYPEOF(value)) {
    case REALSXP:
      return as_numbers(value);
    case INTSXP:
    case LGLSXP:
      return {count > 0 ? Rows(INTEGER(value), INTEGER(value) + count) : Rows(),
              TYPEOF(value) == INTSXP ? Kind::kIntegers : Kind::kFlags};
    case STRSXP:
      return count == 1 ? Record(CHAR(STRING_ELT(value, 0))) : Record();
    case VECSXP:
      break;
    default:
      return {};
  }
  require(depth > 0, "a record must not be nested deeply");
  SEXP names = Rf_getAttrib(value, R_NamesSymbol);
  std::vector<Record::Field> fields;
  fields.reserve(count);
  for (Index i = 0; i < count; ++i) {
    fields.emplace_back(Rf_isNull(names) ? "" : CHAR(STRING_ELT(names, i)),
                        as_record(VECTOR_ELT(value, i), depth - 1));
  }
  return Record::list(std::move(fields));
}

// Makes no C++ object, so R may jump out of it. The numbers are left to be filled in.
SEXP allocate(const Record& record) {
  const Kind kind = record.kind();
  if (kind == Kind::kAbsent) return R_NilValue;
  if (kind == Kind::kText) return Rf_mkString(record.text().c_str());
  if (kind == Kind::kIntegers || kind == Kind::kFlags) {
    SEXP result = Rf_allocVector(kind == Kind::kFlags ? LGLSXP : INTSXP, length(record.integers()));
    std::copy(record.integers().begin(), record.integers().end(), INTEGER(result));
    return result;
  }
  if (kind != Kind::kList) {
    const ConstMap numbers = record.matrix();
    return kind == Kind::kVector ? Rf_allocVector(REALSXP, numbers.size())
                                 : Rf_allocMatrix(REALSXP, static_cast<int>(numbers.rows()),
                                                  static_cast<int>(numbers.cols()));
  }
  const Index count = length(record.fields());
  SEXP result = PROTECT(Rf_allocVector(VECSXP, count));
  SEXP names = PROTECT(Rf_allocVector(STRSXP, count));
  for (Index i = 0; i < count; ++i) {
    SET_STRING_ELT(names, i, Rf_mkChar(record.fields()[i].first.c_str()));
    SET_VECTOR_ELT(result, i, allocate(record.fields()[i].second));
  }
  Rf_setAttrib(result, R_NamesSymbol, names);
  UNPROTECT(2);
  return result;
}

// Faulting in a large matrix's pages takes longer than copying it, and threads share that.
void fill_numbers(const Record& record, SEXP result) {
  constexpr Index kCellsInTask = 1 << 19;
  if (record.kind() == Kind::kList) {
    for (Index i = 0; i < length(record.fields()); ++i)
      fill_numbers(record.fields()[i].second, VECTOR_ELT(result, i));
  } else if (TYPEOF(result) == REALSXP && Rf_xlength(result) > 0) {
    const ConstMap numbers = record.matrix();
    double* cells = REAL(result);
    prefer_huge_pages(cells, numbers.size());
    parallel_blocks(numbers.size(), kCellsInTask, [&](Index first, Index count) {
      std::copy_n(numbers.data() + first, count, cells + first);
    });
  }
}

// Allocation can fail with a long jump, which must not skip the caller's destructors.
Rcpp::RObject to_r(const Record& record) {
  Rcpp::RObject result = Rcpp::unwindProtect([&] { return allocate(record); });
  fill_numbers(record, result);
  return result;
}

// R's own jump goes on once the core has unwound, so that a time limit stays an error, where
// Rcpp::checkUserInterrupt() would turn it into an interrupt.
void check_interrupt() {
  Rcpp::unwindProtect([] {
    R_CheckUserInterrupt();
    return R_NilValue;
  });
}

}  // namespace

Record as_record(SEXP value) {
  constexpr int kDeepest = 12;
  return as_record(value, kDeepest);
}

SEXP run(SEXP settings, const std::function<Record()>& job) {
  const Record given = as_record(settings);
  RuntimeOptions options{static_cast<int>(given["threads"].count()),
                         static_cast<int>(given["lanes"].count()), check_interrupt, nullptr};
  if (SEXP show = Rcpp::List(settings)["progress"]; Rf_isFunction(show)) {
    options.show_progress = [show](double share) { Rcpp::Function{show}(share); };
  }
  const Runtime runtime(options);
  try {
    return to_r(job());
  } catch (const Refusal& refusal) {
    Rcpp::List refused(to_r(Record(refusal.details).set("cause", refusal.what())));
    refused.attr("class") = "woodbury_refusal";
    return refused;
  }
}

}  // namespace woodbury
