// The sum of a gradient over its broadcast axes, block by block, in double precision.
#pragma once

#include "cpu/blocks.h"
#include "cpu/simd.h"

namespace pf::cpu {

inline DType total_type(DType dtype) {
  return is_complex(dtype) ? DType::Complex128 : DType::Float64;
}

// `totals` is the block's part of the sum: one row or column where the block's are summed.
// A complex value counts as kParts = 2 reals.
template <typename Real, int kParts>
PF_INLINE void add_block(const Real* values, const Block& block, double* totals) {
  const int64_t width = block.cols * kParts;
  const bool across = block.col_stride == 0;
  const int64_t pitch = block.row_stride == 0 ? 0 : across ? kParts : width;
  for (int64_t row = 0; row < block.rows; ++row, values += width, totals += pitch) {
    if (!across) {
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) totals[i] += values[i];
      continue;
    }
    constexpr int kCount = kLanes<double>;
    int64_t i = 0;
    if (width >= kCount) {
      double lanes[kCount] = {};
      for (; i + kCount <= width; i += kCount) {
#pragma omp simd
        for (int lane = 0; lane < kCount; ++lane) lanes[lane] += values[i + lane];
      }
      for (int lane = 0; lane < kCount; ++lane) totals[lane % kParts] += lanes[lane];
    }
    for (; i < width; ++i) totals[i % kParts] += values[i];
  }
}

// `values` are dense, and `block` says where they go: a stride of 0 is summed.
inline void add_block(Buffer values, const Block& block, double* totals) {
  vectorised([&] {
    const auto* floats = static_cast<const float*>(values.data);
    const auto* doubles = static_cast<const double*>(values.data);
    switch (values.dtype) {
      case DType::Float32: return add_block<float, 1>(floats, block, totals);
      case DType::Float64: return add_block<double, 1>(doubles, block, totals);
      case DType::Complex64: return add_block<float, 2>(floats, block, totals);
      default: return add_block<double, 2>(doubles, block, totals);
    }
  });
}

}  // namespace pf::cpu
