// exp and log1p on packs, to about two units in the last place.
// Include between pack_begin.h and pack_end.h.
#pragma once

namespace woodbury {
namespace {

// log(2) in two parts, of which the first has enough trailing zeros to multiply exactly.
constexpr double kLogTwoHigh = 0x1.62e42fee00000p-1;
constexpr double kLogTwoLow = 0x1.a39ef35793c76p-33;
// Adding this rounds to a whole number, and leaves that number in the low bits.
constexpr double kRounder = 0x1.8p52;

#if WOODBURY_LANES == 8
// exp(x) for x <= 0, and 0 where that would be subnormal. With x = (k + j / 16) log(2) + r, two
// registers hold the powers 2^(j / 16), and r is so small that a short series serves.
WOODBURY_INLINE Pack exp_of_negative(Pack x) {
  constexpr Pack kLowPowers{0x1.0000000000000p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0,
                            0x1.2387a6e756238p+0, 0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0,
                            0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0};
  constexpr Pack kHighPowers{0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0,
                             0x1.9c49182a3f090p+0, 0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0,
                             0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
  const Pack shifted = x * 1.4426950408889634074 + kRounder / 16;
  const Pack k = shifted - kRounder / 16;
  const Pack r = (x - k * kLogTwoHigh) - k * kLogTwoLow;
  const Pack r2 = r * r;
  const Pack rest = (1.0 / 2 + r * (1.0 / 6)) +
                    r2 * ((1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040)));
  const Pack power =
      _mm512_permutex2var_pd(kLowPowers, reinterpret_cast<__m512i>(shifted), kHighPowers);
  const __mmask8 is_normal = _mm512_cmp_pd_mask(x, broadcast(-708.0), _CMP_NLT_UQ);
  return _mm512_maskz_scalef_pd(is_normal, power + power * (r + r2 * rest), k);
}

template <Index Count>
WOODBURY_INLINE void exp_of_negative(Pack (&values)[Count]) {
  WOODBURY_UNROLL
  for (Pack& value : values) value = exp_of_negative(value);
}
#else
// exp(x) for x <= 0, and 0 where that would be subnormal. With x = k log(2) + r, it is 2^k times a
// polynomial in r. Each step waits for the last, so several packs take them side by side.
template <Index Count>
WOODBURY_INLINE void exp_of_negative(Pack (&values)[Count]) {
  // 1 + r + r^2 q(r), where q interpolates at ten Chebyshev nodes. Highest power first.
  constexpr double kHighestTerm = 0x1.af38a9b0ec855p-26;
  constexpr double kTerms[] = {0x1.289185613a3d6p-22,
                               0x1.71de0dae63bb3p-19,
                               0x1.a019b90d2ae7ap-16,
                               0x1.a01a01a7c41d5p-13,
                               0x1.6c16c1788bd90p-10,
                               0x1.11111111109b3p-7,
                               0x1.5555555553d63p-5,
                               0x1.5555555555556p-3,
                               0x1.0000000000001p-1,
                               1,
                               1};
  Pack r[Count], series[Count];
  WOODBURY_UNROLL
  for (Index i = 0; i < Count; ++i) {
    const Pack x = values[i];
    const Pack shifted = x * 1.4426950408889634074 + (kRounder + 1023);
    const Pack k = shifted - (kRounder + 1023);
    const auto is_normal = ~reinterpret_cast<PackBits>(x < -708.0);
    r[i] = reinterpret_cast<Pack>(
        reinterpret_cast<PackBits>((x - k * kLogTwoHigh) - k * kLogTwoLow) & is_normal);
    values[i] = reinterpret_cast<Pack>((reinterpret_cast<PackBits>(shifted) << 52U) & is_normal);
    series[i] = broadcast(kHighestTerm);
  }
  WOODBURY_UNROLL
  for (const double term : kTerms) {
    WOODBURY_UNROLL
    for (Index i = 0; i < Count; ++i) series[i] = multiply_add(series[i], r[i], broadcast(term));
  }
  WOODBURY_UNROLL
  for (Index i = 0; i < Count; ++i) values[i] *= series[i];
}
#endif

// log(1 + x) for x >= 0. With 1 + x = 2^k m and s = (m - 1) / (m + 1), log(m) = 2 atanh(s).
WOODBURY_INLINE Pack log_one_plus(Pack x) {
  const Pack whole = 1.0 + x;
  const PackBits exponent = reinterpret_cast<PackBits>(whole * 1.4142135623730950488) >> 52U;
  const auto m =
      reinterpret_cast<Pack>(reinterpret_cast<PackBits>(whole) - ((exponent - 1023U) << 52U));
  const Pack k =
      reinterpret_cast<Pack>(exponent | reinterpret_cast<PackBits>(broadcast(kRounder))) -
      (kRounder + 1023);
  const Pack s = (m - 1.0) / (m + 1.0);
  const Pack s2 = s * s;
  Pack series = broadcast(2.0 / 21);
  WOODBURY_UNROLL
  for (int power = 19; power >= 1; power -= 2) series = series * s2 + 2.0 / power;
  const Pack lost_in_rounding = (x - (whole - 1.0)) / whole;
  return k * kLogTwoHigh + (s * series + (k * kLogTwoLow + lost_in_rounding));
}

}  // namespace
}  // namespace woodbury
