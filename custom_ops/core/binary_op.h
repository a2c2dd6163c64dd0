// The one list of elementwise operations. math/binary.h has their formulas.
#pragma once

#include <string_view>

#include "core/dtype.h"

namespace pf {

enum TypeKinds : unsigned {
  kBools = 1,
  kIntegers = 2,
  kFloats = 4,
  kComplexes = 8,
  kFloat8s = 16,
  kReals = kIntegers | kFloats,
  kNumbers = kReals | kComplexes,
  kAllKinds = kNumbers | kBools | kFloat8s,
};

constexpr unsigned kind_of(DType dtype) {
  if (dtype == DType::Bool) return kBools;
  if (is_integer(dtype)) return kIntegers;
  if (is_float(dtype)) return kFloats;
  if (is_complex(dtype)) return kComplexes;
  return is_float8(dtype) ? kFloat8s : 0u;
}

enum Reads : unsigned { kNeither = 0, kReadsX = 1, kReadsY = 2, kBoth = 3 };

// The formula, its name in saved programs, the kinds of its result, and what dx and dy read.
// clang-format off
#define PF_BINARY_OPS(X)                                                            \
  X(Add,          "add",            kNumbers | kBools,             kNeither, kNeither) \
  X(Subtract,     "subtract",       kNumbers,                      kNeither, kNeither) \
  X(AddScaled,    "add_scaled",     kNumbers,                      kNeither, kNeither) \
  X(Multiply,     "multiply",       kNumbers | kBools,             kReadsY,  kReadsX)  \
  X(Divide,       "divide",         kFloats | kComplexes | kBools, kReadsY,  kBoth)    \
  X(TruncDivide,  "trunc_divide",   kReals,                        kNeither, kNeither) \
  X(FloorDivide,  "floor_divide",   kReals,                        kNeither, kNeither) \
  X(Remainder,    "remainder",      kNumbers,                      kNeither, kBoth)    \
  X(CopySign,     "copysign",       kReals | kBools,               kBoth,    kNeither) \
  X(Maximum,      "maximum",        kReals,                        kBoth,    kBoth)    \
  X(Minimum,      "minimum",        kReals,                        kBoth,    kBoth)    \
  X(FMax,         "fmax",           kReals,                        kBoth,    kBoth)    \
  X(FMin,         "fmin",           kReals,                        kBoth,    kBoth)    \
  X(Heaviside,    "heaviside",      kReals,                        kNeither, kReadsX)  \
  X(ScaleThenAdd, "scale_then_add", kAllKinds,                     kReadsY,  kReadsX)  \
  X(AddThenScale, "add_then_scale", kAllKinds,                     kReadsY,  kReadsX)  \
  X(Second,       "second",         kAllKinds,                     kNeither, kNeither)
// clang-format on

#define PF_CASE(Name, ...) Name,
enum class BinaryOp : uint8_t { PF_BINARY_OPS(PF_CASE) };
#undef PF_CASE

struct BinaryOpInfo {
  std::string_view name;
  unsigned kinds, dx_reads, dy_reads;
};

#define PF_CASE(Name, ...) {__VA_ARGS__},
inline constexpr BinaryOpInfo kBinaryOps[] = {PF_BINARY_OPS(PF_CASE)};
#undef PF_CASE

inline const BinaryOpInfo& info_of(BinaryOp op) { return kBinaryOps[static_cast<int>(op)]; }

inline BinaryOp parse_binary_op(std::string_view name) {
  for (size_t i = 0; i < std::size(kBinaryOps); ++i) {
    if (kBinaryOps[i].name == name) return static_cast<BinaryOp>(i);
  }
  refuse("unknown operation '", name, "'");
}

}  // namespace pf
