#include "cuda/padding.h"

#include "cuda/epilogue.h"
#include "cuda/kernels.h"
#include "cuda/runtime.h"

namespace pf::cuda {

int row_alignment(const Matrix& matrix) {
  const uintptr_t starts = reinterpret_cast<uintptr_t>(matrix.data) |
                           matrix.pitch * size_of(matrix.dtype) | kVectorBytes;
  return starts & -starts;
}

bool has_aligned_rows(const Matrix& matrix) { return row_alignment(matrix) == kVectorBytes; }

Buffer aligned(Context& context, Buffer buffer, int64_t count) {
  if (is_aligned(buffer.data)) return buffer;
  const Matrix copy = aligned_matrix(context, 1, count, buffer.dtype);
  elementwise(context, copy_of(Matrix{buffer, 1, count, copy.pitch}, copy));
  return copy;
}

Matrix aligned_matrix(Context& context, int64_t rows, int64_t cols, DType dtype) {
  // Long rows start on cache lines, which the tensor cores' copy engine reads faster.
  const int64_t bytes = cols * size_of(dtype);
  const int64_t pitch = round_up(bytes, bytes > 1024 ? 128 : kVectorBytes) / size_of(dtype);
  // As bytes, since Paddle 2 has no FP8 type.
  return {{context.scratch<char>(rows * pitch * size_of(dtype)), dtype}, rows, cols, pitch};
}

void copy_matrix(Context& context, Matrix from, const Matrix& to) {
  if (from.dtype == to.dtype && is_float(to.dtype)) return run_epilogue(context, {from, to});
  if (from.rows < to.rows || from.cols < to.cols) fill_zero(context, {to, {to.rows, to.pitch}});
  from = {from, std::min(from.rows, to.rows), std::min(from.cols, to.cols), from.pitch};
  if (from.cols > 0) elementwise(context, copy_of(from, to));
}

bool is_padded(const Matrix& matrix, int64_t rows, int64_t cols) {
  if (matrix.transposed) std::swap(rows, cols);
  const bool is_wide_enough = cols == matrix.cols || (matrix.ends_in_zeros && matrix.cols > 0);
  return has_aligned_rows(matrix) && rows == matrix.rows && is_wide_enough;
}

Matrix padded(Context& context, Matrix matrix, int64_t rows, int64_t cols, DType dtype) {
  const bool serves = dtype == matrix.dtype && is_padded(matrix, rows, cols);
  if (matrix.transposed) std::swap(rows, cols);
  if (serves) return matrix.cols = cols, matrix;
  Matrix copy = aligned_matrix(context, rows, cols, dtype);
  copy_matrix(context, matrix, copy);
  copy.transposed = matrix.transposed;
  return copy;
}

}  // namespace pf::cuda
