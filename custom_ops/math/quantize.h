// Symmetric quantisation of a row to 8 bits. A row that is not finite gets a scale that is not.
#pragma once

#include <cfloat>
#include <cmath>

#include "math/convert.h"

namespace pf {

template <typename Q>
inline constexpr float kLargestCode = std::is_same_v<Q, int8_t>       ? 127
                                      : std::is_same_v<Q, Float8E4M3> ? 448
                                                                      : 57344;

// Sizes compare as their bits do, and so NaN is the largest.
PF_INLINE uint32_t size_bits(float value) { return bit_cast<uint32_t>(value) & 0x7fffffffu; }

template <typename Q>
PF_INLINE float scale_for(uint32_t largest_size_bits) {
  const float scale = bit_cast<float>(largest_size_bits) / kLargestCode<Q>;
  return scale < FLT_MIN ? FLT_MIN : scale;
}

// The code's bits; cuda/codes.cuh gives the same faster. The scale keeps the quotient from rounding
// past the largest code.
template <typename Q>
PF_INLINE uint8_t quantized(float value, float scale) {
  const float exact = value / scale;
  if constexpr (std::is_same_v<Q, int8_t>) {
    return static_cast<uint8_t>(static_cast<int>(std::nearbyint(exact == exact ? exact : 0)));
  } else {
    return narrow<Q>(exact).bits;
  }
}

PF_ANY_CALLER
template <typename Body>
PF_INLINE void dispatch_code(DType dtype, Body&& body) {
  if (dtype == DType::Int8) return body(int8_t{});
  dtype == DType::Float8E4M3 ? body(Float8E4M3{}) : body(Float8E5M2{});
}

}  // namespace pf
