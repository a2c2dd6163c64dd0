// Paddle's rules for broadcasting, and for the type of a result.
#pragma once

#include "core/binary_op.h"
#include "core/number.h"
#include "core/tensor.h"

namespace pf::ops {

// Either shape may have extents of -1.
Shape broadcast(const Shape& x, const Shape& y);

struct TypedOperand {
  DType dtype;
  enum Form { kNumber, kZeroDim, kWithAxes } form;
};

DType result_type(BinaryOp op, TypedOperand x, TypedOperand y);

// Refuses a number that would overflow `dtype`, or lose its imaginary part.
void require_holds(DType dtype, const char* name, const Number& number);

}  // namespace pf::ops
