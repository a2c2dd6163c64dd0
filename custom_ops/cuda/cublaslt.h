// The only door to cuBLASLt.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

// Whether, on Hopper, the library may be given the scales of this 8-bit product.
bool cublaslt_takes_scales(const Product& product);

// Whether the library's epilogue gives the product's activation, and its pre-activation if wanted.
bool cublaslt_applies_activation(const Product& product);

// Runs the whole product, epilogue included, into rows that lie `out_pitch` elements apart.
// Takes k > 0, an aligned bias, and an activation that it applies.
// False means that the library has no kernel for it, and that nothing was done.
[[nodiscard]] bool cublaslt_multiply(Context& context, const Product& product, int64_t out_pitch);

}  // namespace pf::cuda
