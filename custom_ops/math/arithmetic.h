// Arithmetic that means the same for integers, floats and complex numbers on every device.
//
// Integers wrap around. Fused multiply-adds are spelled out, so that a result does not depend on
// which loop the compiler put an element in.
#pragma once

#include <cmath>

#include "core/dtype.h"

namespace pf {

template <typename C>
PF_INLINE auto wrapping(C value) {
  if constexpr (std::is_integral_v<C>) {
    return static_cast<std::make_unsigned_t<decltype(+value)>>(value);
  } else {
    return value;
  }
}

template <typename C>
PF_INLINE C plus(C a, C b) {
  if constexpr (kIsComplex<C>) {
    return {a.real + b.real, a.imag + b.imag};
  } else {
    return static_cast<C>(wrapping(a) + wrapping(b));
  }
}

template <typename C>
PF_INLINE C negated(C a) {
  if constexpr (kIsComplex<C>) {
    return {-a.real, -a.imag};
  } else {
    return static_cast<C>(-wrapping(a));
  }
}

template <typename C>
PF_INLINE C conjugate(C a) {
  if constexpr (kIsComplex<C>) a.imag = -a.imag;
  return a;
}

template <typename C>
PF_INLINE C times(C a, C b) {
  if constexpr (kIsComplex<C>) {
    return {std::fma(a.real, b.real, -(a.imag * b.imag)),
            std::fma(a.real, b.imag, a.imag * b.real)};
  } else {
    return static_cast<C>(wrapping(a) * wrapping(b));
  }
}

template <typename C>
PF_INLINE C multiply_add(C a, C b, C c) {
  if constexpr (std::is_floating_point_v<C>) {
    return std::fma(a, b, c);
  } else {
    return plus(times(a, b), c);
  }
}

// Complex division scales by the larger part of the divisor, so that no square overflows.
template <typename C>
PF_INLINE C quotient(C a, C b) {
  if constexpr (kIsComplex<C>) {
    const bool turn = std::fabs(b.imag) > std::fabs(b.real);
    const auto large = turn ? b.imag : b.real, small = turn ? -b.real : b.imag;
    const auto real = turn ? a.imag : a.real, imag = turn ? -a.real : a.imag;
    const bool by_zero = large == 0 && small == 0;
    const auto ratio = small / large, size = by_zero ? 0 : std::fma(small, ratio, large);
    const auto across = std::fma(imag, ratio, real), up = std::fma(-real, ratio, imag);
    return {(by_zero ? real : across) / size, (by_zero ? imag : up) / size};
  } else {
    return a / b;
  }
}

template <typename C>
PF_INLINE bool is_negative(C a) {
  if constexpr (std::is_floating_point_v<C>) {
    return std::copysign(C{1}, a) < 0;
  } else if constexpr (std::is_signed_v<C>) {
    return a < 0;
  } else {
    return false;
  }
}

}  // namespace pf
