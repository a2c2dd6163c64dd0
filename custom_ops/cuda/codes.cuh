// math/quantize.h's rounding, with the GPU's own instructions.
#pragma once

#include <cuda_fp8.h>

#include "cuda/pack.cuh"
#include "math/quantize.h"

namespace pf::cuda {

class Quantizer {
 public:
  PF_DEVICE Quantizer(DType code, uint32_t largest_size_bits) {
    dispatch_code(code, [&](auto q) { scale_ = scale_for<decltype(q)>(largest_size_bits); });
    inverse_ = 1 / scale_;
  }

  PF_DEVICE float scale() const { return scale_; }

  template <typename Q, int N>
  PF_DEVICE Pack<uint8_t, N> codes(const float (&values)[N]) const {
    Pack<uint8_t, N> pack;
#pragma unroll
    for (int i = 0; i < N; i += 4) {
      const float4 four{quotient(values[i]), quotient(values[i + 1]), quotient(values[i + 2]),
                        quotient(values[i + 3])};
      pack.words[i / 4] = rounded(Q{}, four);
    }
    return pack;
  }

 private:
  // One step of refinement gives what a division would, the sign of zero included.
  PF_DEVICE float quotient(float value) const {
    const float guess = __fmul_rn(value, inverse_);
    return fmaf(-fmaf(guess, scale_, -value), inverse_, guess);
  }

  static PF_DEVICE uint32_t rounded(int8_t, float4 four) {
    // Next to this value, a float32's low byte is the nearest integer.
    const auto low = [](float value) { return __float_as_uint(value + 0x1.8p23f); };
    return __byte_perm(__byte_perm(low(four.x), low(four.y), 0x40),
                       __byte_perm(low(four.z), low(four.w), 0x40), 0x5410);
  }
  static PF_DEVICE uint32_t rounded(Float8E4M3, float4 four) { return __nv_fp8x4_e4m3(four).__x; }
  static PF_DEVICE uint32_t rounded(Float8E5M2, float4 four) { return __nv_fp8x4_e5m2(four).__x; }

  float scale_, inverse_;
};

template <typename Q, int N>
PF_DEVICE float code_value(const Pack<Q, N>& codes, int i) {
  if constexpr (std::is_same_v<Q, int8_t>) {
    // As the low byte of 2^23, a code needs no conversion instruction.
    return __uint_as_float(
               __byte_perm(codes.words[i / 4] ^ 0x80808080u, 0x4b000000u, 0x7440 + i % 4)) -
           (0x1p23f + 128);
  } else {
    constexpr auto kFormat = std::is_same_v<Q, Float8E4M3> ? __NV_E4M3 : __NV_E5M2;
    const __half2 two = __nv_cvt_fp8x2_to_halfraw2(codes.words[i / 4] >> i % 4 / 2 * 16, kFormat);
    return i % 2 ? __high2float(two) : __low2float(two);
  }
}

// The largest size in each place of some packs, as size_bits compares them.
template <typename T>
class LargestSizes {
 public:
  PF_DEVICE void add(const Pack<T>& pack) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      uint32_t& word = sizes_.words[i];
      word = kIsHalf<T> ? __vmaxu2(word, pack.words[i] & 0x7fff7fffu)
                        : max(word, pack.words[i] & 0x7fffffffu);
    }
  }

  PF_DEVICE uint32_t operator[](int place) const { return size_bits(sizes_.value(place)); }

 private:
  Pack<T> sizes_ = {};
};

// Calls body(T{}) for the types that can be quantised.
template <typename Body>
void dispatch_narrow_float(DType dtype, const Body& body) {
  dispatch_float(dtype, [&](auto zero) {
    if constexpr (sizeof zero <= sizeof(float)) body(zero);
  });
}

}  // namespace pf::cuda
