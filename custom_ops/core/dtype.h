// Element types, and dispatch from a run-time DType to a C++ type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <ostream>
#include <string_view>
#include <type_traits>

#include "core/error.h"
#include "core/portable.h"

namespace pf {

enum class DType : uint8_t {
  Bool,
  UInt8,
  Int8,
  Int16,
  Int32,
  Int64,
  Float16,
  BFloat16,
  Float32,
  Float64,
  Complex64,
  Complex128,
  Float8E4M3,
  Float8E5M2,
  Other,
};

struct DTypeInfo {
  std::string_view name;
  int bytes;
};

inline constexpr DTypeInfo kDTypes[] = {
    {"bool", 1},          {"uint8", 1},       {"int8", 1},
    {"int16", 2},         {"int32", 4},       {"int64", 8},
    {"float16", 2},       {"bfloat16", 2},    {"float32", 4},
    {"float64", 8},       {"complex64", 8},   {"complex128", 16},
    {"float8_e4m3fn", 1}, {"float8_e5m2", 1}, {"an unknown type", 0},
};

inline int size_of(DType dtype) { return kDTypes[static_cast<int>(dtype)].bytes; }

inline std::ostream& operator<<(std::ostream& out, DType dtype) {
  return out << kDTypes[static_cast<int>(dtype)].name;
}

inline DType parse_dtype(std::string_view name) {
  for (size_t i = 0; i < std::size(kDTypes); ++i) {
    if (kDTypes[i].name == name) return static_cast<DType>(i);
  }
  refuse("unknown dtype '", name, "'");
}

constexpr bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

constexpr bool is_float(DType dtype) {
  return is_half(dtype) || dtype == DType::Float32 || dtype == DType::Float64;
}

constexpr bool is_integer(DType dtype) { return dtype >= DType::UInt8 && dtype <= DType::Int64; }
constexpr bool is_complex(DType dtype) {
  return dtype == DType::Complex64 || dtype == DType::Complex128;
}
constexpr bool is_float8(DType dtype) {
  return dtype == DType::Float8E4M3 || dtype == DType::Float8E5M2;
}

// Storage only: arithmetic happens in Accumulator<T>.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};
struct Float8E4M3 {
  uint8_t bits;
};
struct Float8E5M2 {
  uint8_t bits;
};
struct Bool {
  uint8_t bits;
};

template <typename Real>
struct Complex {
  Real real, imag;
};

template <typename T, typename... Choices>
inline constexpr bool kIsOneOf = (std::is_same_v<T, Choices> || ...);

template <typename T>
inline constexpr bool kIsHalf = kIsOneOf<T, Float16, BFloat16>;
template <typename T>
inline constexpr bool kIsFloat8 = kIsOneOf<T, Float8E4M3, Float8E5M2>;
template <typename T>
inline constexpr bool kIsComplex = kIsOneOf<T, Complex<float>, Complex<double>>;

template <typename T>
using Accumulator =
    std::conditional_t<kIsHalf<T> || kIsFloat8<T> || std::is_same_v<T, Bool>, float, T>;

// clang-format off
#define PF_ELEMENT_TYPES(X)                                                                     \
  X(Bool, Bool) X(UInt8, uint8_t) X(Int8, int8_t) X(Int16, int16_t) X(Int32, int32_t)           \
  X(Int64, int64_t) X(Float16, Float16) X(BFloat16, BFloat16) X(Float32, float)                 \
  X(Float64, double) X(Complex64, Complex<float>) X(Complex128, Complex<double>)                \
  X(Float8E4M3, Float8E4M3) X(Float8E5M2, Float8E5M2)
// clang-format on

template <typename T>
inline constexpr DType kDTypeOf = DType::Other;
#define PF_CASE(name, Type) \
  template <>               \
  inline constexpr DType kDTypeOf<Type> = DType::name;
PF_ELEMENT_TYPES(PF_CASE)
#undef PF_CASE

inline DType accumulator_of(DType dtype) {
  return is_half(dtype) || is_float8(dtype) || dtype == DType::Bool ? DType::Float32 : dtype;
}

// Each dispatch calls `body` with a value of the C++ type; use decltype on it.
PF_ANY_CALLER
template <typename Body>
PF_INLINE void dispatch_any(DType dtype, Body&& body) {
  switch (dtype) {
#define PF_CASE(name, Type) \
  case DType::name: return body(Type{});
    PF_ELEMENT_TYPES(PF_CASE)
#undef PF_CASE
    case DType::Other: return;
  }
}

template <typename Body>
void dispatch_float(DType dtype, Body&& body) {
  switch (dtype) {
    case DType::Float16: return body(Float16{});
    case DType::BFloat16: return body(BFloat16{});
    case DType::Float32: return body(float{});
    case DType::Float64: return body(double{});
    default: refuse("no kernel for ", dtype);
  }
}

template <typename Body>
void dispatch_accumulator(DType dtype, Body&& body) {
  dtype == DType::Float64 ? body(double{}) : body(float{});
}

// Integers are summed as unsigned, where wrapping around is defined.
template <typename Body>
void dispatch_summable(DType dtype, Body&& body) {
  if (dtype == DType::Int32) return body(uint32_t{});
  if (dtype == DType::Int64) return body(uint64_t{});
  dispatch_float(dtype, body);
}

}  // namespace pf
