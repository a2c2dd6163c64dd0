// Tensor cores want every row to start on a 16-byte boundary.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

// In bytes, up to a vector's.
int row_alignment(const Matrix& matrix);
bool has_aligned_rows(const Matrix& matrix);

// The buffer itself, or a copy of its `count` elements where it is not aligned for vector access.
Buffer aligned(Context& context, Buffer buffer, int64_t count);

// Uninitialised scratch with aligned rows.
Matrix aligned_matrix(Context& context, int64_t rows, int64_t cols, DType dtype);

// Fills `to` from the corner of `from`, as both are stored, and with zeros where that is smaller.
void copy_matrix(Context& context, Matrix from, const Matrix& to);

// The matrix as one of `dtype` that a product reads as rows x cols, aligned and filled with zeros.
Matrix padded(Context& context, Matrix matrix, int64_t rows, int64_t cols, DType dtype);

// Whether that takes no copy, given the type.
bool is_padded(const Matrix& matrix, int64_t rows, int64_t cols);

}  // namespace pf::cuda
