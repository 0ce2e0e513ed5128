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
#else
// exp(x) for x <= 0, and 0 where that would be subnormal. With x = k log(2) + r, it is 2^k times
// the Taylor series of exp(r), grouped in pairs to shorten the chain of dependent operations.
WOODBURY_INLINE Pack exp_of_negative(Pack x) {
  const Pack shifted = x * 1.4426950408889634074 + kRounder;
  const Pack k = shifted - kRounder;
  const Pack r = (x - k * kLogTwoHigh) - k * kLogTwoLow;
  const Pack r2 = r * r;
  const Pack r4 = r2 * r2;
  const Pack low = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
  const Pack middle = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
  const Pack high =
      (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800));
  const Pack series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
  const auto power = reinterpret_cast<Pack>((reinterpret_cast<PackBits>(shifted) + 1023U) << 52U);
  return x < -708.0 ? Pack{} : series * power;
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
