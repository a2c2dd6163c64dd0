// Conversion between a storage type and its accumulator, rounding to nearest even.
// The host forms have no branches, so that loops over them vectorise.
#pragma once

#include "core/dtype.h"
#include "core/portable.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace pf {

template <typename T>
PF_INLINE T widen(T value) {
  return value;
}

PF_INLINE float widen(BFloat16 value) { return bit_cast<float>(uint32_t{value.bits} << 16); }

PF_INLINE float widen(Float16 value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const uint32_t sign = (value.bits & 0x8000u) << 16, rest = (value.bits & 0x7fffu) << 13;
  // The multiplication moves the exponent's bias and normalises subnormal values.
  const uint32_t finite = bit_cast<uint32_t>(bit_cast<float>(rest) * 0x1p112f);
  return bit_cast<float>(sign | (rest >= (0x7c00u << 13) ? rest | 0x7f800000u : finite));
#endif
}

template <typename T>
PF_INLINE T narrow(Accumulator<T> value) {
  return value;
}

template <>
PF_INLINE BFloat16 narrow<BFloat16>(float value) {
#ifdef __CUDA_ARCH__
  return {__bfloat16_as_ushort(__float2bfloat16_rn(value))};
#else
  const uint32_t bits = bit_cast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7fffu + (bits >> 16 & 1u);
  return {static_cast<uint16_t>((value != value ? bits | 0x400000u : rounded) >> 16)};
#endif
}

template <>
PF_INLINE Float16 narrow<Float16>(float value) {
#ifdef __CUDA_ARCH__
  return {__half_as_ushort(__float2half_rn(value))};
#else
  const uint32_t bits = bit_cast<uint32_t>(value), size = bits & 0x7fffffffu;
  // Next to 0.5, float32 has the spacing of float16's subnormal values, so the sum rounds for us.
  const uint32_t subnormal = bit_cast<uint32_t>(bit_cast<float>(size) + 0.5f) - 0x3f000000u;
  const uint32_t normal = (size - (112u << 23) + 0xfffu + (size >> 13 & 1u)) >> 13;
  const uint32_t huge = size > 0x7f800000u ? 0x7e00u : 0x7c00u;
  const uint32_t rest = size >= (143u << 23) ? huge : size < (113u << 23) ? subnormal : normal;
  return {static_cast<uint16_t>((bits >> 16 & 0x8000u) | rest)};
#endif
}

}  // namespace pf
