// Each elementwise operation's value, and its gradients by Paddle's conventions.
// `c` is the operation's parameter, and `g` the incoming gradient.
#pragma once

#include "core/binary_op.h"
#include "math/division.h"

#define PF_VALUE        \
  template <typename C> \
  static PF_INLINE C value([[maybe_unused]] C x, [[maybe_unused]] C y, [[maybe_unused]] C c)

#define PF_GRADIENTS                                                                  \
  template <typename C>                                                               \
  static PF_INLINE Gradients<C> gradients([[maybe_unused]] C g, [[maybe_unused]] C x, \
                                          [[maybe_unused]] C y, [[maybe_unused]] C c)

namespace pf::binary {

template <typename C>
struct Gradients {
  C dx, dy;
};

struct Formula {
  // If so, rare_value takes the place of value where is_rare_division holds.
  template <typename C>
  static constexpr bool kDivides = false;

  PF_GRADIENTS { return {}; }
};

struct Add : Formula {
  PF_VALUE { return plus(x, y); }
  PF_GRADIENTS { return {g, g}; }
};

struct Subtract : Formula {
  PF_VALUE { return plus(x, negated(y)); }
  PF_GRADIENTS { return {g, negated(g)}; }
};

struct AddScaled : Formula {
  PF_VALUE { return multiply_add(y, c, x); }
  PF_GRADIENTS { return {g, times(g, conjugate(c))}; }
};

struct Multiply : Formula {
  PF_VALUE { return times(x, y); }
  PF_GRADIENTS { return {times(g, conjugate(y)), times(g, conjugate(x))}; }
};

struct Divide : Formula {
  PF_VALUE { return quotient(x, y); }
  PF_GRADIENTS {
    const C dx = quotient(g, conjugate(y));
    return {dx, negated(times(dx, conjugate(quotient(x, y))))};
  }
};

struct TruncDivide : Formula {
  template <typename C>
  static constexpr bool kDivides = std::is_integral_v<C>;

  PF_VALUE {
    if constexpr (kDivides<C>) {
      return truncated_quotient(x, y);
    } else {
      return std::trunc(x / y);
    }
  }
  template <typename C>
  static PF_INLINE C rare_value(C, C) {
    return 0;
  }
};

struct FloorDivide : Formula {
  template <typename C>
  static constexpr bool kDivides = true;

  PF_VALUE { return divide_down(x, y).quotient; }
  template <typename C>
  static PF_INLINE C rare_value(C x, C y) {
    return divide_rarely(x, y).quotient;
  }
};

// For complex numbers, Paddle takes away the nearest multiple of y.
struct Remainder : Formula {
  template <typename C>
  static constexpr bool kDivides = !kIsComplex<C>;

  template <typename C>
  static PF_INLINE C multiple(C x, C y) {
    const C exact = quotient(x, y);
    if constexpr (kIsComplex<C>) {
      return {std::round(exact.real), std::round(exact.imag)};
    } else {
      return std::floor(exact);
    }
  }
  PF_VALUE {
    if constexpr (kDivides<C>) {
      return divide_down(x, y).remainder;
    } else {
      return multiply_add(negated(multiple(x, y)), y, x);
    }
  }
  template <typename C>
  static PF_INLINE C rare_value(C x, C y) {
    return divide_rarely(x, y).remainder;
  }
  PF_GRADIENTS { return {g, negated(times(g, conjugate(multiple(x, y))))}; }
};

struct CopySign : Formula {
  PF_VALUE {
    if constexpr (std::is_integral_v<C>) {
      return is_negative(x) == is_negative(y) ? x : negated(x);
    } else {
      return std::copysign(x, y);
    }
  }
  PF_GRADIENTS { return {x == 0 ? 0 : g * std::copysign(C{1}, x) * std::copysign(C{1}, y), 0}; }
};

template <bool kLarger>
struct Extreme : Formula {
  template <typename C>
  static PF_INLINE bool beats(C a, C b) {
    return kLarger ? a > b : a < b;
  }

  PF_VALUE { return beats(x, y) | (x != x) ? x : y; }
  PF_GRADIENTS {
    const C tied = x == y ? g / 2 : 0;
    return {beats(x, y) ? g : tied, beats(y, x) ? g : tied};
  }
};

template <bool kLarger>
struct ExtremeIgnoringNan : Formula {
  template <typename C>
  static PF_INLINE bool x_wins(C x, C y) {
    return (kLarger ? x >= y : x <= y) | (y != y);
  }

  PF_VALUE { return x_wins(x, y) ? x : y; }
  PF_GRADIENTS { return {x_wins(x, y) ? g : 0, x_wins(x, y) ? 0 : g}; }
};

using Maximum = Extreme<true>;
using Minimum = Extreme<false>;
using FMax = ExtremeIgnoringNan<true>;
using FMin = ExtremeIgnoringNan<false>;

struct Heaviside : Formula {
  PF_VALUE { return x == 0 ? y : x != x ? x : C(x > 0); }
  PF_GRADIENTS { return {0, x == 0 ? g : 0}; }
};

struct ScaleThenAdd : Multiply {
  PF_VALUE { return multiply_add(x, y, c); }
};

struct AddThenScale : Formula {
  PF_VALUE { return times(plus(x, c), y); }
  PF_GRADIENTS { return Multiply::gradients(g, plus(x, c), y, c); }
};

struct Second : Formula {
  PF_VALUE { return y; }
};

// Calls body with the formula, if that has results of type T.
PF_ANY_CALLER
template <typename T, typename Body>
PF_INLINE void dispatch(BinaryOp op, Body&& body) {
  switch (op) {
#define PF_CASE(Name, text, kinds, ...)                                \
  case BinaryOp::Name:                                                 \
    if constexpr (((kinds) & kind_of(kDTypeOf<T>)) != 0) body(Name{}); \
    return;
    PF_BINARY_OPS(PF_CASE)
#undef PF_CASE
  }
}

// The types that have gradient kernels.
template <typename T>
inline constexpr bool kIsDifferentiable = is_float(kDTypeOf<T>) || kIsComplex<T>;

}  // namespace pf::binary

#undef PF_VALUE
#undef PF_GRADIENTS
