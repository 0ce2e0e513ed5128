// Threads, records and the factorisations that R does not reach directly.
#include <atomic>
#include <cfenv>

#include "helpers.h"
#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "linalg/qr.h"
#include "linear/columns.h"
#include "support/parallel.h"

namespace woodbury {
namespace {

TEST_CASE("every task runs once, and a worker's error reaches the caller") {
  for (int round = 0; round < 200; ++round) {
    std::vector<int> runs(17, 0);
    parallel_for(length(runs), [&](Index task) { ++runs[task]; });
    REQUIRE(std::count(runs.begin(), runs.end(), 1) == length(runs));
    REQUIRE_THROWS_WITH(
        parallel_for(17, [&](Index task) { require(task != round % 17, "this one"); }), "this one");
  }
}

TEST_CASE("an interrupt stops work that would never end") {
  const Runtime runtime({2, true, [] { throw std::runtime_error("stop"); }, nullptr});
  const auto endless = [](Index /*task*/) {
    for (;;) poll();
  };
  CHECK_THROWS_WITH(parallel_for(4, endless), "stop");
}

TEST_CASE("code that is called back keeps its subnormal numbers") {
  static int calls = 0;
  const auto check = [] {
    const volatile double least = std::numeric_limits<double>::min();
    CHECK(least / 4 > 0);
    ++calls;
  };
  // The tests' own runtime has changed the arithmetic already.
  std::fenv_t outer;
  std::fegetenv(&outer);
  std::fesetenv(FE_DFL_ENV);
  {
    const Runtime runtime({1, 2, check, [&](double /*share*/) { check(); }});
    report_progress(0.5);
    while (calls < 2) poll();
  }
  std::fesetenv(&outer);
}

TEST_CASE("columns that are read in place give the products and moments of their copy") {
  for (const auto& [rows, count] : {std::pair<Index, Index>(3, 2), {37, 601}, {4101, 7}}) {
    Columns columns = columns_of(uniform(rows, count, 1).array() + 100);
    const Vector weights = uniform(rows, 1, 2).array().max(0.2) - 0.2 + 1e-3;
    const ColumnMoments moments = column_moments(columns, weights);
    const Matrix raw = to_matrix(columns);
    CHECK(gap(moments.means, raw.transpose().lazyProduct(weights) / weights.sum()) < 1e-13);
    const Matrix squares = (raw.rowwise() - moments.means.transpose()).cwiseAbs2();
    CHECK(gap(moments.squares, squares.transpose().lazyProduct(weights)) < 1e-11);

    columns.origin = moments.means;
    columns.scale = uniform(count, 1, 3).array() + 2;
    const Matrix values = to_matrix(columns), vectors = uniform(rows, 6, 4);
    const Matrix along = values.transpose().lazyProduct(vectors);
    CHECK(gap(gram_product(columns, vectors), values.lazyProduct(along)) < 1e-11);
  }
}

TEST_CASE("a record refuses to be read as what it is not") {
  const Record record =
      Record::list({{"numbers", numbers({1, 2})}, {"name", "text"}, {"count", 3}});
  CHECK(record["count"].number() == 3);
  CHECK(record["absent"]["deeper"].vector().size() == 0);
  CHECK_THROWS(record["numbers"].number());
  CHECK_THROWS(record["numbers"].integers());
  CHECK_THROWS(record["count"].matrix());
  CHECK_THROWS(record["name"]["field"]);
}

TEST_CASE("QR, inverses and extended factors are right at sizes around every tile edge") {
  for (const Index size : {1, 2, 3, 5, 12, 13, 64, 65, 97, 144, 145, 257, 301}) {
    INFO(size);
    const Matrix rows = uniform(size + 220, size, 1).array() - 0.5;
    const Matrix covariance = outer_square(transposed(rows));
    const Matrix lower = covariance.llt().matrixL();
    CHECK(gap(triangle_of(rows), lower) < 1e-11);
    CHECK(gap(product(transposed(lower), plain(inverse_root(lower))),
              Matrix::Identity(size, size)) < 1e-11);
    Matrix extended = covariance;
    extended.topRows(size / 3) = lower.topRows(size / 3);
    CHECK(extend_cholesky(extended, size / 3));
    CHECK(gap(extended, lower) < 1e-11);
    const Vector vector = uniform(size, 1, 2);
    CHECK(gap(product(plain(lower), plain(vector)), lower.lazyProduct(vector)) < 1e-12);
    CHECK(gap(product(transposed(lower), plain(vector)), lower.transpose().lazyProduct(vector)) <
          1e-12);
  }
}

}  // namespace
}  // namespace woodbury
