// Division with a remainder, with NumPy's values. The usual case has no branch and no call.
#pragma once

#include <limits>

#include "math/arithmetic.h"

namespace pf {

template <typename C>
struct Division {
  C quotient, remainder;
};

// Where this holds, only divide_rarely is right.
template <typename C>
PF_INLINE bool is_rare_division(C x, C y) {
  if constexpr (std::is_integral_v<C>) {
    return y == 0;
  } else {
    constexpr C kLastExactInteger = int64_t{1} << std::numeric_limits<C>::digits;
    return !(std::fabs(x / y) < kLastExactInteger) | (std::fabs(y) > std::numeric_limits<C>::max());
  }
}

// Never traps: a divisor of 0 gives any value, and the smallest integer over -1 wraps.
template <typename C>
PF_INLINE C truncated_quotient(C x, C y) {
#ifdef __CUDA_ARCH__
  using Exact = std::conditional_t<sizeof(C) <= 2, float, C>;
#else  // where only floats divide in vectors
  using Exact =
      std::conditional_t<sizeof(C) <= 2, float, std::conditional_t<sizeof(C) == 4, double, C> >;
#endif
  const bool by_minus_one = std::is_signed_v<C> && y == C(-1);
  const C divisor = y == 0 || by_minus_one ? 1 : y;
  return by_minus_one ? negated(x) : static_cast<C>(Exact(x) / Exact(divisor));
}

template <typename C>
PF_INLINE Division<C> divide_down(C x, C y) {
  C high;  // the floor, or one more
  if constexpr (std::is_integral_v<C>) {
    high = truncated_quotient(x, y);
  } else {
    high = std::floor(x / y);
  }
  const C left = multiply_add(negated(high), y, x);
  const bool over = (left != 0) & (is_negative(left) != is_negative(y));
  const C floor = over ? plus(high, C(-1)) : high;
  const C remainder = multiply_add(negated(floor), y, x);
  if constexpr (std::is_integral_v<C>) {
    return {floor, remainder};
  } else {
    return {floor, std::copysign(remainder, y)};
  }
}

template <typename C>
PF_RARE Division<C> divide_rarely(C x, C y) {
  if constexpr (std::is_integral_v<C>) {
    return {0, 0};
  } else {
    const C left = std::fmod(x, y);
    if (left != left) return {y == 0 ? x / y : left, left};
    const bool over = left != 0 && is_negative(left) != is_negative(y);
    return {over && std::isinf(y) ? -1 : std::floor(x / y),
            over ? left + y : std::copysign(left, y)};
  }
}

}  // namespace pf
