#include "linear/basis.h"

#include "linalg/cholesky.h"
#include "linalg/product.h"
#include "support/rows.h"

namespace woodbury {
namespace {

// `shares` has each column's part in a combination that vanishes.
[[noreturn]] void refuse_collinear(const Vector& shares, Index last,
                                   const std::vector<Index>& kept) {
  // Smaller parts are rounding, and would only confuse the message.
  constexpr double kNamedShare = 1e-4;
  std::vector<Index> involved;
  for (Index k = 0; k < shares.size(); ++k) {
    if (k != last && shares[k] > kNamedShare * shares.maxCoeff()) involved.push_back(kept[k]);
  }
  throw Refusal("collinear", Record::list({{"column", Record::of_positions({kept[last]})},
                                           {"involved", Record::of_positions(involved)}}));
}

}  // namespace

Record Basis::record() const {
  return Record::list({{"intercept", intercept},
                       {"kept", Record::of_positions(kept)},
                       {"origin", origin},
                       {"response_origin", response_origin},
                       {"scale", scale},
                       {"prior_mean", prior_mean},
                       {"root", root.rows() > 0 ? Record(root) : Record()},
                       {"log_volume", log_volume},
                       {"mixed", mixed.empty() ? Record() : Record::of_positions(mixed)}});
}

Basis read_basis(const Record& from) {
  Basis basis{from["intercept"].flag(), from["kept"].positions(),
              from["origin"].vector(),  from["response_origin"].number(),
              from["scale"].vector(),   from["prior_mean"].vector(),
              from["root"].matrix(),    from["log_volume"].number(),
              from["mixed"].positions()};
  const auto is_kept = [&](Index place) { return place >= 0 && place < length(basis.kept); };
  const Index rooted = basis.mixed.empty() ? length(basis.kept) : length(basis.mixed);
  const auto exists = [&](Index column) { return column >= 0 && column < basis.origin.size(); };
  require(std::all_of(basis.kept.begin(), basis.kept.end(), exists) &&
              basis.scale.size() == length(basis.kept) &&
              basis.prior_mean.size() == basis.origin.size() &&
              std::all_of(basis.mixed.begin(), basis.mixed.end(), is_kept) &&
              (basis.mixed.empty() || basis.root.cols() == rooted) &&
              (basis.root.rows() == 0 || basis.root.rows() == rooted),
          "the parts of a basis must agree in size");
  return basis;
}

Basis plain_basis(const Vector& means, bool intercept) {
  const Index count = means.size() - 1;
  const Rows all = first_rows(count);
  const Vector origins = intercept ? means : Vector::Zero(count + 1);
  return {intercept,
          {all.begin(), all.end()},
          origins.head(count),
          origins[count],
          Vector::Ones(count),
          Vector::Zero(count),
          {}};
}

Columns Basis::centred(Columns columns) const {
  require(columns.count() == origin.size(), "the columns must match the basis");
  columns.origin = origin;
  return columns;
}

Columns Basis::coordinates(const Columns& columns) const {
  Columns own = select(columns, kept);
  own.scale = scale;
  if (root.rows() == 0) return own;
  Columns made =
      columns_of(product(plain(to_matrix(mixed.empty() ? own : select(own, mixed))), plain(root)));
  if (mixed.empty()) return made;
  for (Index k = 0; k < length(mixed); ++k) {
    own.values[mixed[k]] = made.values[k];
    own.origin[mixed[k]] = 0;
    own.scale[mixed[k]] = 1;
  }
  own.storage = Record::list({{"", own.storage}, {"", made.storage}});
  return own;
}

Matrix Basis::through_root(Matrix rows) const {
  if (root.rows() == 0) return rows;
  if (mixed.empty()) return product(plain(rows), plain(root));
  const Matrix made = product(transposed(Matrix(take_rows(rows.transpose(), mixed))), plain(root));
  for (Index k = 0; k < length(mixed); ++k) rows.col(mixed[k]) = made.col(k);
  return rows;
}

Matrix Basis::with_constant(const Columns& columns, double constant) const {
  Matrix result(columns.rows, constants() + size());
  result.leftCols(constants()).setConstant(constant);
  if (size() > 0) read_all(coordinates(columns), result.rightCols(size()));
  return result;
}

Vector Basis::baseline(const Columns& columns, double constant) const {
  Vector result = Vector::Constant(columns.rows, constant * response_origin);
  if (!prior_mean.isZero(0)) result += combine(columns, prior_mean);
  return result;
}

Vector Basis::slopes(const ConstVectorView& coefficients) const {
  require(coefficients.size() == size(), "each coordinate must have one coefficient");
  Vector own = coefficients;
  if (!mixed.empty()) {
    const Vector made = product(plain(root), plain(take_rows(own, mixed)));
    for (Index k = 0; k < length(mixed); ++k) own[mixed[k]] = made[k];
  } else if (root.rows() > 0) {
    own = product(plain(root), plain(coefficients));
  }
  Vector result = Vector::Zero(origin.size());
  for (Index k = 0; k < length(kept); ++k) result[kept[k]] = scale[k] * own[k];
  return result;
}

Matrix Basis::transform(const ConstView& rows) const {
  const auto columns = rows.leftCols(length(kept));
  const Vector explained = product(plain(columns), plain(take_rows(prior_mean, kept)));
  return side_by_side(through_root(columns * scale.asDiagonal()),
                      rows.rightCols(rows.cols() - length(kept)).colwise() - explained);
}

Summary Basis::kept_part(const Summary& summary) const {
  std::vector<Index> wanted = kept;
  for (Index j = origin.size(); j < summary.means.size(); ++j) wanted.push_back(j);
  return summary.restricted(wanted);
}

std::vector<Index> identified_columns(const Summary& summary, bool intercept,
                                      const std::vector<Index>& aliased) {
  const Vector sds = summary.moments().sds(intercept);
  std::vector<Index> kept;
  for (Index j = 0; j + 1 < sds.size(); ++j) {
    if (sds[j] > 0 && std::count(aliased.begin(), aliased.end(), j) == 0) kept.push_back(j);
  }
  const auto coefficients = static_cast<double>(length(kept) + (intercept ? 1 : 0));
  if (summary.count < coefficients) {
    throw Refusal("few_rows",
                  Record::list({{"count", summary.count}, {"coefficients", coefficients}}));
  }
  if (kept.empty()) return kept;
  const Summary own = summary.restricted(kept);
  Matrix lower = own.triangle(intercept);
  // Column j of the inverse is the combination of columns whose residual has length 1. They are
  // collinear if the rounding in their values alone could make up that residual.
  const Vector lengths = (row_squares(own.lower) + own.weight * own.means.cwiseAbs2()).cwiseSqrt();
  lower.diagonal() = lower.diagonal().cwiseMax(kRounding / 100 * lengths);
  const Matrix combinations = inverse_root(lower).cwiseAbs();
  for (Index j = 0; j < length(kept); ++j) {
    if (10 * kRounding * combinations.col(j).dot(lengths) < 1) continue;
    refuse_collinear(combinations.col(j).cwiseProduct(row_squares(lower).cwiseSqrt()), j, kept);
  }
  return kept;
}

void require_identified(const Columns& columns, const std::vector<Index>& kept, bool intercept) {
  const Vector no_response = Vector::Zero(columns.rows);
  std::vector<Index> aside;
  for (Index j = 0; j < columns.count(); ++j) {
    if (!std::binary_search(kept.begin(), kept.end(), j)) aside.push_back(j);
  }
  const std::vector<Index> now =
      identified_columns(summarise(append(columns, no_response), Vector()), intercept, aside);
  std::vector<Index> lost;
  std::set_difference(kept.begin(), kept.end(), now.begin(), now.end(), std::back_inserter(lost));
  if (lost.empty()) return;
  throw Refusal("constant_column", Record::list({{"columns", Record::of_positions(lost)}}));
}

double response_size(double sd, double mean) {
  // Half of a double's digits, so that its square is still above rounding.
  constexpr double kSliver = 1e-8;
  return sd > 0 ? sd : kSliver * (mean != 0 ? std::abs(mean) : 1);
}

Trend describe_trend(const Summary& summary, bool intercept, const std::vector<Index>& aliased) {
  Basis basis = plain_basis(summary.means, intercept);
  basis.kept = identified_columns(summary, intercept, aliased);
  const Index count = length(basis.kept);
  const Matrix triangle = basis.kept_part(summary).triangle(intercept) / std::sqrt(summary.weight);
  basis.scale = Vector::Ones(count);
  basis.root = inverse_root(triangle.topLeftCorner(count, count));
  basis.log_volume = -log_determinant(triangle.topLeftCorner(count, count)) / 2;
  basis.prior_mean = basis.slopes(triangle.row(count).head(count).transpose());
  const double total = std::hypot(triangle.row(count).norm(), basis.response_origin);
  const bool nothing_left = triangle(count, count) <= kRounding * total;
  return {std::move(basis), response_size(nothing_left ? 0 : triangle(count, count), total),
          nothing_left};
}

}  // namespace woodbury
