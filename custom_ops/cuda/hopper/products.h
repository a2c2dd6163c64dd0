// Hopper's 8-bit products, which scale, add the bias and activate before they store.
// Rows of all three matrices are aligned, sizes fit 31 bits, and a bias is float32.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda::hopper {

void int8_sums(Context& context, const ScaledProduct& product);

// These give float16 or bfloat16. Shallow products hide the epilogue behind the next tile's sums.
void int8_deep(Context& context, const ScaledProduct& product);
void int8_shallow(Context& context, const ScaledProduct& product);
void e4m3(Context& context, const ScaledProduct& product);

}  // namespace pf::cuda::hopper
