// 8-bit codes as floats.
#pragma once

#include "cpu/simd.h"
#include "math/convert.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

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

// With AVX2, code_value takes twice the instructions of a trip through float16.
PF_INLINE bool widens_with_f16c(DType code, Isa isa) { return is_float8(code) && isa == Isa::Avx2; }

#ifdef __x86_64__
// Returns how many codes it did. An E5M2 code is the high byte of its float16. An E4M3 code, one
// bit lower, is the float16 of a 256th of its value.
template <typename Q>
[[PF_TARGET_AVX2]] int64_t widen_fp8_with_f16c(const int8_t* codes, float* to, int64_t count) {
  constexpr bool kIsE4M3 = std::is_same_v<Q, Float8E4M3>;
  constexpr float kScale = kIsE4M3 ? 256 : 1;
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(codes + i));
    __m256i halves = _mm256_slli_epi16(_mm256_cvtepi8_epi16(bytes), kIsE4M3 ? 7 : 8);
    // Clears the sign's copy from the top of the exponent. Only NaN carries a one into it.
    if constexpr (kIsE4M3)
      halves ^= _mm256_add_epi16(halves, _mm256_set1_epi16(0x80)) & _mm256_set1_epi16(0x4000);
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm256_castsi256_si128(halves)) * kScale);
    _mm256_storeu_ps(to + i + 8, _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)) * kScale);
  }
  return i;
}
#endif

template <typename Q>
PF_INLINE void widen_codes(Isa isa, const int8_t* codes, float* to, int64_t count) {
  int64_t done = 0;
#ifdef __x86_64__
  if (widens_with_f16c(kDTypeOf<Q>, isa)) done = widen_fp8_with_f16c<Q>(codes, to, count);
#endif
#pragma omp simd
  for (int64_t i = done; i < count; ++i) to[i] = code_value<Q>(codes[i]);
}

// To the bits of bfloat16, which holds every code exactly. In one loop, GCC would use short
// vectors.
template <typename Q>
PF_INLINE void widen_codes(Isa isa, const int8_t* codes, uint16_t* to, int64_t count) {
  constexpr int64_t kRun = 512;
  alignas(64) float values[kRun];
  for (int64_t done = 0; done < count; done += kRun) {
    const int64_t run = std::min(kRun, count - done);
    widen_codes<Q>(isa, codes + done, values, run);
#pragma omp simd
    for (int64_t i = 0; i < run; ++i) to[done + i] = bit_cast<uint32_t>(values[i]) >> 16;
  }
}

}  // namespace pf::cpu
