// Loops over vectors. Include between pack_begin.h and pack_end.h.
#pragma once

namespace woodbury {
namespace {

inline double dot(const double* first, const double* second, Index size) {
  Pack sums[4] = {};
  Index i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
    WOODBURY_UNROLL
    for (Index j = 0; j < 4; ++j) {
      sums[j] = multiply_add(load(first + i + j * kLanes), load(second + i + j * kLanes), sums[j]);
    }
  }
  for (; i + kLanes <= size; i += kLanes) sums[0] += load(first + i) * load(second + i);
  if constexpr (kHasMasks) {
    const Mask mask = lanes_below(size - i);
    sums[1] += load(first + i, mask) * load(second + i, mask);
    i = size;
  }
  double sum = lane_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; i < size; ++i) sum += first[i] * second[i];
  return sum;
}

inline void add_scaled(double* target, double scale, const double* source, Index size) {
  Index i = 0;
  _Pragma("GCC unroll 2") for (; i + kLanes <= size; i += kLanes) {
    store(target + i, multiply_add(load(source + i), broadcast(scale), load(target + i)));
  }
  if constexpr (kHasMasks) {
    const Mask mask = lanes_below(size - i);
    return store(target + i, load(target + i, mask) + scale * load(source + i, mask), mask);
  }
  for (; i < size; ++i) target[i] += scale * source[i];
}

// A cubic spline has four neighbouring places, which go at once.
constexpr Index kPartLanes = kLanes < 4 ? kLanes : 4;
using Part = double __attribute__((vector_size(8 * kPartLanes)));

WOODBURY_INLINE bool starts_four(const SparseVector& x, Index entry) {
  return entry + 3 < x.count && x.places[entry + 3] == x.places[entry] + 3;
}

inline void add_outer(const SparseVector& given, double scale, double* matrix, Index stride) {
  const SparseVector x = given;
  for (Index b = 0; b < x.count;) {
    double* cells = matrix + x.places[b];
    if (!starts_four(x, b)) {
      const double own = scale * x.values[b++];
      for (Index a = 0; a < b; ++a) cells[x.places[a] * stride] += x.values[a] * own;
      continue;
    }
    for (Index lane = 0; lane < 4; lane += kPartLanes) {
      const Part own = scale * load<Part>(x.values + b + lane);
      for (Index a = 0; a < b + 4; ++a) {
        double* part = cells + x.places[a] * stride + lane;
        store(part, load<Part>(part) + x.values[a] * own);
      }
    }
    b += 4;
  }
}

inline double quadratic(const SparseVector& x, const double* matrix, Index stride) {
  Part sums{};
  double sum = 0;
  for (Index b = 0; b < x.count;) {
    const double* cells = matrix + x.places[b];
    if (!starts_four(x, b)) {
      double own = 0;
      for (Index a = 0; a < b; ++a) own += x.values[a] * cells[x.places[a] * stride];
      sum += x.values[b] * (2 * own + x.values[b] * cells[x.places[b] * stride]);
      ++b;
      continue;
    }
    for (Index lane = 0; lane < 4; lane += kPartLanes) {
      Part before{}, within{};
      for (Index a = 0; a < b; ++a)
        before += x.values[a] * load<Part>(cells + x.places[a] * stride + lane);
      for (Index a = b; a < b + 4; ++a)
        within += x.values[a] * load<Part>(cells + x.places[a] * stride + lane);
      sums += (2 * before + within) * load<Part>(x.values + b + lane);
    }
    b += 4;
  }
  for (Index lane = 0; lane < kPartLanes; ++lane) sum += sums[lane];
  return sum;
}

// A bit for each lane.
WOODBURY_INLINE std::uint64_t lanes_under(Pack values, double limit) {
#if WOODBURY_LANES == 8
  return _mm512_cmp_pd_mask(values, broadcast(limit), _CMP_LT_OQ);
#elif WOODBURY_LANES == 4
  return _mm256_movemask_pd(_mm256_cmp_pd(values, broadcast(limit), _CMP_LT_OQ));
#else
  return (values[0] < limit ? 1U : 0U) | (values[1] < limit ? 2U : 0U);
#endif
}

template <bool IsCapped>
WOODBURY_INLINE std::uint64_t measure_points(const Scan scan, double radius, double* distances) {
  constexpr Index kPacks = kPointsAtOnce / kLanes;
  const Pack largest = broadcast(kFarthest);
  std::uint64_t within = 0;
  for (Index i = 0; i < scan.count; i += kPointsAtOnce) {
    Pack sums[kPacks] = {};
    for (Index k = 0; k < scan.dimensions; ++k) {
      WOODBURY_UNROLL
      for (Index j = 0; j < kPacks; ++j) {
        const Pack difference =
            load(scan.points + k * scan.stride + i + j * kLanes) - scan.query[k];
        if constexpr (IsCapped) {
          const Pack square = difference * difference, cap = broadcast(scan.caps[k]);
          sums[j] += square < cap ? square : cap;
        } else {
          sums[j] = multiply_add(difference, difference, sums[j]);
        }
      }
    }
    WOODBURY_UNROLL
    for (Index j = 0; j < kPacks; ++j) {
      sums[j] = sums[j] < largest ? sums[j] : largest;
      store(distances + i + j * kLanes, sums[j]);
      within |= lanes_under(sums[j], radius) << static_cast<unsigned>(i + j * kLanes);
    }
  }
  return within & ~std::uint64_t{0} >> static_cast<unsigned>(kPointsMeasured - scan.count);
}

inline std::uint64_t measure(const Scan& scan, double radius, double* distances) {
  return scan.caps != nullptr ? measure_points<true>(scan, radius, distances)
                              : measure_points<false>(scan, radius, distances);
}

inline double repel(const Scan& given, double* nearness, double* pushes) {
  constexpr Index kPacks = kPointsAtOnce / kLanes;
  const Scan scan = given;
  Pack total{};
  for (Index i = 0; i < scan.count; i += kPointsAtOnce) {
    Pack sums[kPacks] = {};
    for (Index k = 0; k < scan.dimensions; ++k) {
      WOODBURY_UNROLL
      for (Index j = 0; j < kPacks; ++j) {
        const Pack gap = scan.query[k] - load(scan.points + k * scan.stride + i + j * kLanes);
        sums[j] = multiply_add(gap, gap, sums[j]);
      }
    }
    WOODBURY_UNROLL
    for (Index j = 0; j < kPacks; ++j) {
      const Pack own = 1.0 / (1.0 + sums[j]);
      store(nearness + i + j * kLanes, own);
      total += own;
    }
  }
  for (Index k = 0; k < scan.dimensions; ++k) {
    Pack sums[kPacks] = {};
    for (Index i = 0; i < scan.count; i += kPointsAtOnce) {
      WOODBURY_UNROLL
      for (Index j = 0; j < kPacks; ++j) {
        const Pack own = load(nearness + i + j * kLanes);
        const Pack gap = scan.query[k] - load(scan.points + k * scan.stride + i + j * kLanes);
        sums[j] = multiply_add(own * own, gap, sums[j]);
      }
    }
    for (Index j = 1; j < kPacks; ++j) sums[0] += sums[j];
    pushes[k] = lane_sum(sums[0]);
  }
  return lane_sum(total);
}

constexpr Index kPacksInRow = kSideBySide / kLanes;

inline Index scatter(const SparseVector& x, Index end, const double* factors, double* rows) {
  const SparseVector cells = x;
  Pack own[kPacksInRow];
  for (Index j = 0; j < kPacksInRow; ++j) own[j] = load(factors + j * kLanes);
  Index k = 0;
  for (; k < cells.count && cells.places[k] < end; ++k) {
    double* row = rows + kSideBySide * cells.places[k];
    const Pack value = broadcast(cells.values[k]);
    WOODBURY_UNROLL
    for (Index j = 0; j < kPacksInRow; ++j)
      store(row + j * kLanes, multiply_add(value, own[j], load(row + j * kLanes)));
  }
  return k;
}

inline Index gather(const SparseVector& x, Index end, const double* rows, double* sums) {
  Pack own[kPacksInRow];
  for (Index j = 0; j < kPacksInRow; ++j) own[j] = load(sums + j * kLanes);
  Index k = 0;
  for (; k < x.count && x.places[k] < end; ++k) {
    const double* row = rows + kSideBySide * x.places[k];
    const Pack value = broadcast(x.values[k]);
    WOODBURY_UNROLL
    for (Index j = 0; j < kPacksInRow; ++j)
      own[j] = multiply_add(value, load(row + j * kLanes), own[j]);
  }
  for (Index j = 0; j < kPacksInRow; ++j) store(sums + j * kLanes, own[j]);
  return k;
}

}  // namespace
}  // namespace woodbury
