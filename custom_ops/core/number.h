// A Python number, kept exactly until the type of the computation is known.
#pragma once

#include <cmath>

#include "core/dtype.h"

namespace pf {

struct Number {
  DType dtype = DType::Int64;  // or Bool, Float64, Complex128
  double real = 0, imag = 0;
  int64_t integer = 0;   // the real part, truncated
  bool in_int64 = true;  // whether `integer` holds it

  static Number of(int64_t value) { return {DType::Int64, static_cast<double>(value), 0, value}; }

  static Number of(DType dtype, double real, double imag = 0) {
    const bool in_int64 = real >= -0x1p63 && real < 0x1p63;
    return {dtype, real, imag, in_int64 ? static_cast<int64_t>(real) : 0, in_int64};
  }

  bool is_whole() const { return in_int64 && real == std::trunc(real); }

  // C is an accumulator type. Integers wrap around.
  template <typename C>
  C as() const {
    if constexpr (kIsComplex<C>) {
      return {static_cast<decltype(C::real)>(real), static_cast<decltype(C::real)>(imag)};
    } else {
      return std::is_integral_v<C> ? static_cast<C>(integer) : static_cast<C>(real);
    }
  }
};

inline std::ostream& operator<<(std::ostream& out, const Number& number) {
  if (number.dtype == DType::Int64 && number.in_int64) return out << number.integer;
  out.precision(15);
  if (number.dtype != DType::Complex128) return out << number.real;
  return out << '(' << number.real << (number.imag < 0 ? "" : "+") << number.imag << "j)";
}

}  // namespace pf
