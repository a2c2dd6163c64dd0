// The elementwise formulas as vector loops over rows of an accumulator type.
#pragma once

#include "core/binary_op.h"
#include "core/number.h"
#include "core/stride_plan.h"

namespace pf::cpu {

struct FormulaRows {
  void* data[kSlots];
  int64_t pitch[kSlots];
  int64_t rows, cols;
  bool single_y = false;  // y has one value for each row; only in the forward direction
};

// Returns false after an integer division by zero.
using FormulaLoop = bool (*)(const FormulaRows& rows, const Number& parameter);

FormulaLoop formula_loop(BinaryOp op, DType accumulator, bool backward);

}  // namespace pf::cpu
