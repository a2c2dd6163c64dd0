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

PF_INLINE float widen(Bool value) { return value.bits != 0; }

// A float format that is narrower than float32 in both fields. Without infinities, it has one NaN.
template <int kExponentBits, int kMantissaBits, bool kHasInfinity>
struct SmallFloat {
  static constexpr int kDropped = 23 - kMantissaBits,
                       kSignShift = 31 - kExponentBits - kMantissaBits;
  static constexpr uint32_t kSign = 0x80000000u >> kSignShift, kAllOnes = kSign - 1;
  static constexpr uint32_t kRebias = (128u - (1u << (kExponentBits - 1))) << 23;
  static constexpr uint32_t kOverflow = kHasInfinity ? kSign - (1u << kMantissaBits) : kAllOnes;
  static constexpr uint32_t kNan = kOverflow | 1u << (kMantissaBits - 1);
  // Next to this float32 value, the spacing is that of the format's subnormal values.
  static constexpr uint32_t kSubnormalBase = kRebias + ((kDropped + 1u) << 23);

  static PF_INLINE float decode(uint32_t code) {
    const uint32_t size = code & kAllOnes;
    const float subnormal =
        bit_cast<float>(kSubnormalBase + size) - bit_cast<float>(+kSubnormalBase);
    const uint32_t finite =
        size >> kMantissaBits ? (size << kDropped) + kRebias : bit_cast<uint32_t>(subnormal);
    const uint32_t rest = size >= kOverflow ? size << kDropped | 0x7f800000u : finite;
    return bit_cast<float>((code & kSign) << kSignShift | rest);
  }

  static PF_INLINE uint32_t encode(float value) {
    const uint32_t bits = bit_cast<uint32_t>(value), size = bits & 0x7fffffffu;
    const uint32_t subnormal =
        bit_cast<uint32_t>(bit_cast<float>(size) + bit_cast<float>(+kSubnormalBase)) -
        kSubnormalBase;
    const uint32_t normal =
        (size - kRebias + (1u << (kDropped - 1)) - 1 + (size >> kDropped & 1u)) >> kDropped;
    const uint32_t finite = size < kRebias + (1u << 23) ? subnormal
                            : normal < kOverflow        ? normal
                                                        : kOverflow;
    return (bits >> kSignShift & kSign) | (size > 0x7f800000u ? kNan : finite);
  }
};

using Float16Format = SmallFloat<5, 10, true>;
using E4M3Format = SmallFloat<4, 3, false>;
using E5M2Format = SmallFloat<5, 2, true>;

PF_INLINE float widen(Float16 value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  return Float16Format::decode(value.bits);
#endif
}

PF_INLINE float widen(Float8E4M3 value) { return E4M3Format::decode(value.bits); }
PF_INLINE float widen(Float8E5M2 value) { return E5M2Format::decode(value.bits); }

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
  return {static_cast<uint16_t>(Float16Format::encode(value))};
#endif
}

template <>
PF_INLINE Float8E4M3 narrow<Float8E4M3>(float value) {
  return {static_cast<uint8_t>(E4M3Format::encode(value))};
}

template <>
PF_INLINE Float8E5M2 narrow<Float8E5M2>(float value) {
  return {static_cast<uint8_t>(E5M2Format::encode(value))};
}

template <>
PF_INLINE Bool narrow<Bool>(float value) {
  return {value != 0};
}

// Between any two types. A complex value loses its imaginary part. A float is truncated into int64,
// where it saturates and NaN is 0; from there it wraps into a narrower integer.
template <typename To, typename From>
PF_INLINE To convert(From from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return {convert<decltype(To::real)>(from.real), convert<decltype(To::real)>(from.imag)};
  } else if constexpr (kIsComplex<To>) {
    return {convert<decltype(To::real)>(from), 0};
  } else if constexpr (kIsComplex<From>) {
    return convert<To>(from.real);
  } else if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
    const auto value = widen(from);
    const int64_t outside = value > 0 ? INT64_MAX : value < 0 ? INT64_MIN : 0;
    return static_cast<To>(value > -0x1p63f && value < 0x1p63f ? static_cast<int64_t>(value)
                                                               : outside);
  } else {
    return narrow<To>(static_cast<Accumulator<To>>(widen(from)));
  }
}

}  // namespace pf
