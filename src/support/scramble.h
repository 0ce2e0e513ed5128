// Repeatable pseudo-random numbers that leave R's random stream alone.
#pragma once

#include <cstdint>

namespace woodbury {

// The SplitMix64 mixing function (Steele, Lea and Flood 2014).
constexpr std::uint64_t scramble(std::uint64_t key) {
  key += 0x9e3779b97f4a7c15ULL;
  key = (key ^ (key >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  key = (key ^ (key >> 27U)) * 0x94d049bb133111ebULL;
  return key ^ (key >> 31U);
}

// Uniform on [0, 1).
constexpr double scrambled_uniform(std::uint64_t key) {
  return static_cast<double>(scramble(key) >> 11U) * 0x1p-53;
}

}  // namespace woodbury
