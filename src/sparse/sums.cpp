#include "sparse/sums.h"

#include "solver/pooled.h"
#include "sparse/rows.h"
#include "support/rows.h"
#include "term/basis.h"

namespace woodbury {
namespace {

// Logarithms are taken of products of several values, as they would cost more than the sums.
double sum_of_logs(const Vector& values) {
  constexpr double kLargest = 1e100;
  double sum = 0, product = 1;
  for (Index i = 0; i < values.size(); ++i) {
    const double next = product * values[i];
    const bool fits = next < kLargest && next > 1 / kLargest;
    if (!fits) sum += std::log(product);
    product = fits ? next : values[i];
  }
  return sum + std::log(product);
}

}  // namespace

TermSums& TermSums::operator+=(const TermSums& other) {
  products += other.products;
  count += other.count;
  log_precisions += other.log_precisions;
  has_rows = false;
  return *this;
}

TermSums TermSums::scaled(double factor) const {
  TermSums sums{products, count, log_precisions - count * std::log(factor)};
  sums.products *= 1 / factor;
  return sums;
}

Record TermSums::record(const Forms& forms) const {
  return Record::list({{"products", products.corner},
                       {"count", count},
                       {"log_precisions", log_precisions},
                       {"forms", forms_record(forms)}});
}

TermSums TermSums::read(const Kernel& kernel, const Record& stored, const Forms& forms) {
  const Terms known = make_terms(kernel, read_forms(stored["forms"]));
  const Terms grown = make_terms(kernel, forms);
  require(known.size() == grown.size(), "the sums must match the grid");
  Rows places;
  Index size = 0;
  for (Index k = 0; k < length(known); ++k) {
    require(!grown[k]->has_levels() && !known[k]->has_levels(),
            "the sums of levels are not stored");
    for (const Index place : as_basis(*known[k])->places_in(*as_basis(*grown[k])))
      places.push_back(static_cast<int>(size + place));
    size += grown[k]->size();
  }
  const ConstMap products = stored["products"].matrix();
  require(products.rows() > length(places) && products.rows() == products.cols(),
          "the sums must match the grid");
  while (length(places) < products.rows()) places.push_back(static_cast<int>(size++));
  TermSums sums{{Matrix::Zero(size, size), Matrix(size, 0), {}},
                stored["count"].number(),
                stored["log_precisions"].number()};
  for (Index j = 0; j < products.cols(); ++j) {
    for (Index i = j; i < products.rows(); ++i)
      sums.products.corner(places[i], places[j]) = products(i, j);
  }
  mirror_lower(sums.products.corner);
  return sums;
}

Vector with_leftover(const TermLayout& layout, Vector precisions, double scale) {
  if (layout.leftover().size() > 0)
    precisions.array() /= 1 + precisions.array() * layout.leftover().array() / scale;
  return precisions;
}

TermSums sum_rows(const TermLayout& layout, const Matrix& response, Vector precisions) {
  Matrix dense = side_by_side(layout.rows()->flat_columns, response);
  TermMatrix products = TermRows(layout).products(dense, precisions);
  const double logs = sum_of_logs(precisions);
  return {std::move(products),  static_cast<double>(response.rows()), logs, true, std::move(dense),
          std::move(precisions)};
}

TermSums sum_sites(const TermLayout& layout, Sites sites, const Rows& pools) {
  const double scale = std::exchange(sites.scale, 1);
  sites.jitter = 0;
  PooledSites pooled = pools.empty() ? PooledSites{std::move(sites), {}, {}}
                                     : pool_sites(sites, pools, first_of_pools(pools));
  Sites& own = pooled.sites;
  require(own.response.rows() == layout.rows()->count() && own.response.cols() == 1,
          "the inputs and the response must have the same rows");
  if (layout.rows()->baseline.size() > 0) own.response -= layout.rows()->baseline;
  if (own.precisions.size() == 0) own.precisions.setOnes(own.response.rows());
  TermSums sums =
      sum_rows(layout, own.response, with_leftover(layout, std::move(own.precisions), scale));
  sums.count += pooled.freedom.sum();
  sums.log_precisions += pooled.log_precisions;
  sums.scatter = pooled.squares.sum();
  sums.products.corner.bottomRightCorner(1, 1).array() += sums.scatter;
  return sums;
}

Record add_term_sums(const Kernel& kernel, const Record& first, const Record& second) {
  const Forms forms = covering(read_forms(first["forms"]), read_forms(second["forms"]));
  return (TermSums::read(kernel, first, forms) += TermSums::read(kernel, second, forms))
      .record(forms);
}

}  // namespace woodbury
