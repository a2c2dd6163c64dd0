// Element types, and dispatch from a run-time DType to a C++ type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <ostream>
#include <string_view>
#include <type_traits>

#include "core/error.h"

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

inline bool is_half(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }

inline bool is_float(DType dtype) {
  return is_half(dtype) || dtype == DType::Float32 || dtype == DType::Float64;
}

// Storage only: arithmetic happens in Accumulator<T>.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

template <typename T>
using Accumulator = std::conditional_t<kIsHalf<T>, float, T>;

inline DType accumulator_of(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

// Each dispatch calls `body` with a value of the C++ type; use decltype on it.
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
