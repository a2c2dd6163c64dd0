#pragma once

#include "core/problems.h"

namespace pf::cpu {

inline constexpr int kFloatRowStep = 16;

// sums = a @ b', for a few rows of floats and 8-bit weights that are read once. The rows of `a` are
// filled up with zeros to a multiple of kFloatRowStep.
void sum_float_products(const float* a, int64_t rows, const Matrix& b, float* sums);

}  // namespace pf::cpu
