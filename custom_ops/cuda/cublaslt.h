// The only door to cuBLASLt.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

// Whether, on Hopper, the library may be given the scales of this 8-bit product.
bool cublaslt_takes_scales(const Product& product);

// Runs the whole product, epilogue included, into rows that lie `out_pitch` elements apart.
// Takes k > 0, an aligned bias, and no activation, ReLU or the tanh GELU.
// False means that the library has no kernel for it, and that nothing was done.
[[nodiscard]] bool cublaslt_multiply(Context& context, const Product& product, int64_t out_pitch);

}  // namespace pf::cuda
