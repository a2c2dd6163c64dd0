// 8-bit codes as floats.
#pragma once

#include <cstring>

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

#ifdef __x86_64__
// Makes float16 of sign-extended codes. An E5M2 code is the high byte of its float16. An E4M3 code,
// one bit lower, is the float16 of a 256th of its value.
template <typename Q, typename Register>
PF_INLINE void shift_into_float16(Register& codes) {
  typedef uint16_t Words __attribute__((vector_size(sizeof(Register)), may_alias));
  Words& words = reinterpret_cast<Words&>(codes);
  if constexpr (std::is_same_v<Q, Float8E4M3>) {
    words <<= 7;
    // Clears the sign's copy from the top of the exponent. Only NaN carries a one into it.
    words ^= (words + 0x80) & 0x4000;
  } else {
    words <<= 8;
  }
}

template <typename Q>
inline constexpr float kFloat16Scale = std::is_same_v<Q, Float8E4M3> ? 256 : 1;

// These take half the instructions of code_value, and return how many codes they did.
template <typename Q>
[[PF_TARGET_AVX2]] int64_t widen_fp8_with_avx2(const int8_t* codes, float* to, int64_t count) {
  int64_t i = 0;
  for (; i + 16 <= count; i += 16) {
    __m256i halves =
        _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(codes + i)));
    shift_into_float16<Q>(halves);
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(_mm256_castsi256_si128(halves)) * kFloat16Scale<Q>);
    _mm256_storeu_ps(to + i + 8,
                     _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)) * kFloat16Scale<Q>);
  }
  return i;
}

template <typename Q>
[[PF_TARGET_AVX512]] int64_t widen_fp8_with_avx512(const int8_t* codes, float* to, int64_t count) {
  int64_t i = 0;
  for (; i + 32 <= count; i += 32) {
    __m512i halves =
        _mm512_cvtepi8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(codes + i)));
    shift_into_float16<Q>(halves);
    // GCC 12 warns wrongly about the unmasked conversion, and about the intrinsics that split.
    __m256i parts[2];
    std::memcpy(parts, &halves, sizeof parts);
    _mm512_storeu_ps(to + i, _mm512_maskz_cvtph_ps(0xffff, parts[0]) * kFloat16Scale<Q>);
    _mm512_storeu_ps(to + i + 16, _mm512_maskz_cvtph_ps(0xffff, parts[1]) * kFloat16Scale<Q>);
  }
  return i + widen_fp8_with_avx2<Q>(codes + i, to + i, count - i);
}
#endif

template <typename Q>
PF_INLINE void widen_codes(Isa isa, const int8_t* codes, float* to, int64_t count) {
  int64_t done = 0;
#ifdef __x86_64__
  if constexpr (kIsFloat8<Q>) {
    if (isa == Isa::Avx2) done = widen_fp8_with_avx2<Q>(codes, to, count);
    if (isa == Isa::Avx512) done = widen_fp8_with_avx512<Q>(codes, to, count);
  }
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
