// Dropout's random bits: Philox 4x32-10 (Salmon and others, 2011) over the element's index, so
// that backward, and every device, draws the same mask from one seed.
#pragma once

#include "core/portable.h"

namespace pf {

inline constexpr int kDropoutGroup = 8;

// Bit i says whether element kDropoutGroup * group + i is kept.
PF_INLINE uint32_t kept_in_group(Pair<uint32_t> key, uint64_t group, uint32_t threshold) {
  uint32_t a = group, b = group >> 32, c = 0, d = 0;
#ifdef __CUDA_ARCH__
#pragma unroll
#elif !defined(__CUDACC__)
#pragma GCC unroll 10
#endif
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{a} * 0xd2511f53u, second = uint64_t{c} * 0xcd9e8d57u;
    a = uint32_t(second >> 32) ^ b ^ key.first, b = second;
    c = uint32_t(first >> 32) ^ d ^ key.second, d = first;
    key.first += 0x9e3779b9u, key.second += 0xbb67ae85u;
  }
  const auto two = [=](uint32_t word) {
    return uint32_t{(word & 0xffff) >= threshold} | uint32_t{word >> 16 >= threshold} << 1;
  };
  return two(a) | two(b) << 2 | two(c) << 4 | two(d) << 6;
}

}  // namespace pf
