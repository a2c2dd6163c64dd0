// Hopper's products, which finish their results before they store them.
// Rows of all matrices are aligned, and sizes fit 31 bits.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda::hopper {

inline constexpr int kTileRows = 128;
inline constexpr int kHalfTileColumns = 192;
inline constexpr int kSummingWarps = 4;

using Kernel = void(Context& context, const Product& product, int64_t out_pitch);

Kernel float16, float16_transposed, bfloat16, bfloat16_transposed;

// These take a float32 bias, and give float16 or bfloat16. Shallow products hide the epilogue
// behind the next tile's sums.
Kernel int8_deep, int8_shallow, e4m3, float16_by_int8, bfloat16_by_int8;
Kernel int8_to_words;  // gives float32 or int32

// `sums` get kSummingWarps rows of column sums for each row of tiles, for each half of a gated dz.
using GradKernel = void(Context& context, const ProductGrad& problem, Buffer dz, Pair<float*> sums);

GradKernel float16_grad_shallow, float16_grad_deep, float16_grad_gated;
GradKernel bfloat16_grad_shallow, bfloat16_grad_deep, bfloat16_grad_gated;

}  // namespace pf::cuda::hopper
