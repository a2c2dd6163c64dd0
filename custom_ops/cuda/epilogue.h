// Passes over a matrix before or after a product. Rows may have any alignment.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

struct Epilogue {
  Matrix from;  // no data stands for zeros; may be the same memory as `out` or `preactivation`
  Buffer out;   // aligned
  int64_t out_pitch;
  Buffer bias = {};
  Activation activation = Activation::None;
  Buffer preactivation = {};  // laid out like `out`
};

void run_epilogue(Context& context, const Epilogue& epilogue);

// Tensor cores want every row to start on a 16-byte boundary.
bool has_aligned_rows(const Matrix& matrix);

// Uninitialised scratch of the same extents and type, with aligned rows.
Matrix aligned_like(Context& context, const Matrix& matrix);

}  // namespace pf::cuda
