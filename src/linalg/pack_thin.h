// A large matrix times a few vectors. Memory sets the pace, so the matrix is read once, in place
// and along its columns. Include between pack_begin.h and pack_end.h.
#pragma once

namespace woodbury {
namespace {

// Columns of the matrix that are read side by side.
constexpr Index kStreams = kLanes == 8 ? 3 : 2;
constexpr Index kVectorsAtOnce = kLanes == 8 ? 8 : 4;

// result += matrix * right, for Count of the matrix's columns from `first`.
template <Index Count>
WOODBURY_INLINE void add_columns(const ProductTask& task, Index first) {
  double factors[kThinColumns][Count];
  for (Index j = 0; j < task.columns; ++j) {
    for (Index k = 0; k < Count; ++k)
      factors[j][k] = task.scale * task.right.data[j * task.right.step + first + k];
  }
  const double* left = task.left.data + first * task.left.depth_step;
  const Index step = task.left.depth_step, rows = task.rows, columns = task.columns,
              stride = task.stride;
  double* const result = task.result;
  Index i = 0;
  for (; i + kLanes <= rows; i += kLanes) {
    Pack own[Count];
    WOODBURY_UNROLL
    for (Index k = 0; k < Count; ++k) own[k] = load(left + k * step + i);
    for (Index j = 0; j < columns; ++j) {
      Pack sum = load(result + j * stride + i);
      WOODBURY_UNROLL
      for (Index k = 0; k < Count; ++k) sum = multiply_add(own[k], broadcast(factors[j][k]), sum);
      store(result + j * stride + i, sum);
    }
  }
  for (; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) {
      for (Index k = 0; k < Count; ++k)
        result[j * stride + i] += left[k * step + i] * factors[j][k];
    }
  }
}

// The same for a transposed matrix, whose rows from `top` and the vectors from `first` meet in
// inner products. Those past the end repeat the last.
WOODBURY_INLINE void add_inner_products(const ProductTask& task, Index top, Index first) {
  const double* rows[kStreams];
  const double* vectors[kVectorsAtOnce];
  for (Index i = 0; i < kStreams; ++i)
    rows[i] = task.left.data + std::min(top + i, task.rows - 1) * task.left.step;
  for (Index j = 0; j < kVectorsAtOnce; ++j)
    vectors[j] = task.right.data + std::min(first + j, task.columns - 1) * task.right.step;
  Pack sums[kStreams][kVectorsAtOnce] = {};
  const Index whole = task.depth - task.depth % kLanes;
  for (Index k = 0; k < whole; k += kLanes) {
    WOODBURY_UNROLL
    for (Index j = 0; j < kVectorsAtOnce; ++j) {
      const Pack own = load(vectors[j] + k);
      WOODBURY_UNROLL
      for (Index i = 0; i < kStreams; ++i)
        sums[i][j] = multiply_add(load(rows[i] + k), own, sums[i][j]);
    }
  }
  WOODBURY_UNROLL
  for (Index cell = 0; cell < kStreams * kVectorsAtOnce; ++cell) {
    const Index i = cell / kVectorsAtOnce, j = cell % kVectorsAtOnce;
    if (top + i >= task.rows || first + j >= task.columns) continue;
    double sum = lane_sum(sums[i][j]);
    for (Index k = whole; k < task.depth; ++k) sum += rows[i][k] * vectors[j][k];
    task.result[top + i + (first + j) * task.stride] += task.scale * sum;
  }
}

inline void thin_product(const ProductTask& task) {
  for (Index j = 0; !task.accumulate && j < task.columns; ++j)
    std::fill_n(task.result + j * task.stride, task.rows, 0.0);
  if (task.left.step == 1) {
    constexpr Index kTogether = 8;
    Index first = 0;
    for (; first + kTogether <= task.depth; first += kTogether) add_columns<kTogether>(task, first);
    for (; first < task.depth; ++first) add_columns<1>(task, first);
    return;
  }
  for (Index top = 0; top < task.rows; top += kStreams) {
    for (Index first = 0; first < task.columns; first += kVectorsAtOnce)
      add_inner_products(task, top, first);
  }
}

// Count columns from `first` meet the vectors, and are added to the result while they are still in
// the cache. Meanwhile the next ones are fetched.
template <Index Count>
WOODBURY_INLINE void project_columns(const Projection& task, Index first) {
  const Index rows = task.rows, whole = rows - rows % kLanes;
  const double* const vectors = task.vectors;
  double* const result = task.result;
  const double* columns[Count];
  const double* next[Count];
  Pack origins[Count];
  for (Index k = 0; k < Count; ++k) {
    columns[k] = task.columns[first + k];
    next[k] = task.columns[std::min(first + Count + k, task.count - 1)];
    origins[k] = broadcast(task.origins[first + k]);
  }
  Pack sums[Count][kProjectedVectors] = {};
  for (Index i = 0; i < whole; i += kLanes) {
    WOODBURY_UNROLL
    for (Index k = 0; k < Count; ++k) {
      const Pack own = load(columns[k] + i) - origins[k];
      WOODBURY_UNROLL
      for (Index j = 0; j < kProjectedVectors; ++j)
        sums[k][j] = multiply_add(own, load(vectors + j * rows + i), sums[k][j]);
    }
  }
  Pack factors[Count][kProjectedVectors];
  WOODBURY_UNROLL
  for (Index cell = 0; cell < Count * kProjectedVectors; ++cell) {
    const Index k = cell / kProjectedVectors, j = cell % kProjectedVectors;
    double sum = lane_sum(sums[k][j]);
    for (Index i = whole; i < rows; ++i)
      sum += (columns[k][i] - origins[k][0]) * vectors[j * rows + i];
    sum = sum * task.scales[first + k] * task.scales[first + k];
    for (Index i = whole; i < rows; ++i)
      result[j * rows + i] += (columns[k][i] - origins[k][0]) * sum;
    factors[k][j] = broadcast(sum);
  }
  for (Index i = 0; i < whole; i += kLanes) {
    Pack own[Count];
    WOODBURY_UNROLL
    for (Index k = 0; k < Count; ++k) {
      __builtin_prefetch(next[k] + i, 0, 2);
      own[k] = load(columns[k] + i) - origins[k];
    }
    WOODBURY_UNROLL
    for (Index j = 0; j < kProjectedVectors; ++j) {
      Pack sum = load(result + j * rows + i);
      WOODBURY_UNROLL
      for (Index k = 0; k < Count; ++k) sum = multiply_add(own[k], factors[k][j], sum);
      store(result + j * rows + i, sum);
    }
  }
}

inline void project(const Projection& task) {
  constexpr Index kTogether = 3;
  Index first = 0;
  for (; first + kTogether <= task.count; first += kTogether)
    project_columns<kTogether>(task, first);
  for (; first < task.count; ++first) project_columns<1>(task, first);
}

}  // namespace
}  // namespace woodbury
