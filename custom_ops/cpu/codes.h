// 8-bit codes as floats, in a form that compilers vectorise.
#pragma once

#include "math/convert.h"

namespace pf::cpu {

// No step meets a subnormal float, on which some processors are slow.
PF_INLINE float e4m3_value(int8_t code) {
  const uint32_t bits = static_cast<uint32_t>(code) << 20, size = bits & 0x07f00000;
  const float twice = bit_cast<float>(size + (121 << 23));  // for a code with a leading one
  const uint32_t value =
      std::min(bit_cast<int32_t>(twice * 0.5f), bit_cast<int32_t>(twice - 0x1p-6f));
  return bit_cast<float>(size == 0x07f00000 ? 0x7fc00000 : value | (bits & 0x80000000));
}

template <typename Q>
PF_INLINE float code_value(int8_t code) {
  if constexpr (std::is_same_v<Q, Float8E5M2>) return widen(Q{static_cast<uint8_t>(code)});
  return kIsFloat8<Q> ? e4m3_value(code) : code;
}

template <typename Q>
PF_INLINE void widen_codes(const int8_t* codes, float* to, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = code_value<Q>(codes[i]);
}

// To the bits of bfloat16, which holds every code exactly. In one loop, GCC would use short
// vectors.
template <typename Q>
PF_INLINE void widen_codes(const int8_t* codes, uint16_t* to, int64_t count) {
  constexpr int64_t kRun = 512;
  alignas(64) float values[kRun];
  for (int64_t done = 0; done < count; done += kRun) {
    const int64_t run = std::min(kRun, count - done);
    widen_codes<Q>(codes + done, values, run);
#pragma omp simd
    for (int64_t i = 0; i < run; ++i) to[done + i] = bit_cast<uint32_t>(values[i]) >> 16;
  }
}

}  // namespace pf::cpu
