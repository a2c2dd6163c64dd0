// As int16, two products and their sum are one instruction, which compilers find by themselves.
#include "cpu/int8_sums.h"

#include "cpu/simd.h"

namespace pf::cpu {
namespace {

constexpr int kRows = 4, kColumns = 3;  // sums that stay in registers
constexpr int kDepth = 1024, kDepthStep = 32;
constexpr int kHeight = 64;  // rows of `a` that stay in the second-level cache
constexpr int kPitch = kDepth + kDepthStep;

// Rows past the end, and the last step's overhang, are zeros.
PF_INLINE void widen_rows(const Matrix& from, int64_t row, int rows, int64_t col, int depth,
                          int16_t (*to)[kPitch]) {
  for (int i = 0; i < rows; ++i) {
    const int count = row + i < from.rows ? depth : 0;
    const int8_t* codes = static_cast<const int8_t*>(from.data) + (row + i) * from.pitch + col;
#pragma omp simd
    for (int j = 0; j < count; ++j) to[i][j] = codes[j];
    std::fill(to[i] + count, to[i] + round_up(depth, kDepthStep), 0);
  }
}

PF_INLINE void add_block(const int16_t (*a)[kPitch], const int16_t (*b)[kPitch], int steps,
                         int rows, int cols, int32_t* sums, int64_t pitch) {
  int32_t block[kRows * kColumns] = {};
  for (int i = 0; i < steps * kDepthStep; ++i) {
#pragma GCC unroll 16
    for (int j = 0; j < kRows * kColumns; ++j) block[j] += a[j / kColumns][i] * b[j % kColumns][i];
  }
#pragma GCC unroll 16
  for (int j = 0; j < kRows * kColumns; ++j) {
    if (j / kColumns < rows && j % kColumns < cols)
      sums[j / kColumns * pitch + j % kColumns] += block[j];
  }
}

}  // namespace

void sum_int8_products(const Matrix& a, const Matrix& b, int32_t* sums) {
  std::fill_n(sums, a.rows * b.rows, 0);
  vectorised([&] {
    alignas(64) int16_t wide_a[kHeight][kPitch], wide_b[kColumns][kPitch];
    for (int64_t inner = 0; inner < a.cols; inner += kDepth) {
      const int depth = std::min<int64_t>(kDepth, a.cols - inner);
      for (int64_t top = 0; top < a.rows; top += kHeight) {
        const int height = std::min<int64_t>(kHeight, a.rows - top);
        widen_rows(a, top, round_up(height, kRows), inner, depth, wide_a);
        for (int64_t col = 0; col < b.rows; col += kColumns) {
          widen_rows(b, col, kColumns, inner, depth, wide_b);
          for (int next = kColumns; next < 2 * kColumns; ++next)
            prefetch_run(b.advanced((col + next) * b.pitch + inner).data, depth);
          for (int row = 0; row < height; row += kRows)
            add_block(wide_a + row, wide_b, ceil_div(depth, kDepthStep), height - row,
                      std::min<int64_t>(kColumns, b.rows - col), sums + (top + row) * b.rows + col,
                      b.rows);
        }
      }
    }
  });
}

}  // namespace pf::cpu
