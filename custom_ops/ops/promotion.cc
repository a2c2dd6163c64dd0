#include "ops/promotion.h"

#include "math/convert.h"

namespace pf::ops {
namespace {

// The smallest type that covers both. DType lists the types from small to large.
DType covering(DType a, DType b) {
  const auto [small, large] = std::minmax(a, b);
  if (small == DType::UInt8 && large == DType::Int8) return DType::Int16;
  if (small == DType::Float16 && large == DType::BFloat16) return DType::Float32;
  if (small == DType::Float64 && large == DType::Complex64) return DType::Complex128;
  return large;
}

DType with_number(DType tensor, DType number) {
  if (kind_of(number) <= kind_of(tensor)) return tensor;
  return covering(tensor, number == DType::Int64     ? number
                          : number == DType::Float64 ? DType::Float32
                                                     : DType::Complex64);
}

bool is_extreme(BinaryOp op) {
  return op == BinaryOp::Maximum || op == BinaryOp::Minimum || op == BinaryOp::FMax ||
         op == BinaryOp::FMin;
}

DType common_type(BinaryOp op, TypedOperand x, TypedOperand y) {
  if (x.form == x.kNumber) return with_number(y.dtype, x.dtype);
  if (y.form == y.kNumber) {
    const bool only_a_sign = op == BinaryOp::CopySign && !is_complex(y.dtype);
    return only_a_sign ? x.dtype : with_number(x.dtype, y.dtype);
  }
  if (x.form != y.form && kind_of(x.dtype) == kind_of(y.dtype) && !is_extreme(op))
    return x.form == x.kWithAxes ? x.dtype : y.dtype;
  require(x.dtype == y.dtype || x.form == x.kZeroDim || y.form == y.kZeroDim ||
              (is_float(x.dtype) && is_float(y.dtype)) || is_complex(x.dtype) ||
              is_complex(y.dtype),
          "x is ", x.dtype, " and y is ", y.dtype,
          "; as in Paddle, only floats mix with each other, and complex types with any. Cast one "
          "of them");
  return covering(x.dtype, y.dtype);
}

template <typename T>
bool holds_part(double part) {
  return std::isnan(part) || widen(convert<T>(part)) == part ||
         (std::isfinite(part) && std::isfinite(widen(convert<T>(part))));
}

}  // namespace

Shape broadcast(const Shape& x, const Shape& y) {
  Shape shape = x.size() >= y.size() ? x : y;
  const Shape& shorter = x.size() >= y.size() ? y : x;
  auto extent = shape.rbegin();
  for (auto other = shorter.rbegin(); other != shorter.rend(); ++other, ++extent) {
    if (*other == 1) continue;
    require(*extent == 1 || may_equal(*extent, *other), "shapes ", x, " and ", y,
            " do not broadcast");
    if (*extent == 1 || *extent < 0) *extent = *other;
  }
  return shape;
}

DType result_type(BinaryOp op, TypedOperand x, TypedOperand y) {
  for (const DType dtype : {x.dtype, y.dtype})
    require(kind_of(dtype) & (kNumbers | kBools), "it does not take ", dtype);
  DType dtype = common_type(op, x, y);
  if (op == BinaryOp::Divide && is_integer(dtype)) dtype = DType::Float32;
  require(kind_of(dtype) & info_of(op).kinds, "it does not take ", dtype);
  return dtype;
}

void require_holds(DType dtype, const char* name, const Number& number) {
  bool holds = number.imag == 0 || is_complex(dtype);
  dispatch_any(dtype, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (std::is_integral_v<T>) {
      holds &= number.in_int64 && number.as<T>() == number.integer;
    } else if constexpr (kIsComplex<T>) {
      holds &=
          holds_part<decltype(T::real)>(number.real) && holds_part<decltype(T::real)>(number.imag);
    } else if constexpr (!std::is_same_v<T, Bool>) {
      holds &= holds_part<T>(number.real);
    }
  });
  require(holds, name, " is ", number, ", which ", dtype, " cannot hold");
}

}  // namespace pf::ops
