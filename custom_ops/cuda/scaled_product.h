// The 8-bit product for any GPU: cuBLASLt's sums, then a pass that scales them.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

void multiply_scaled(Context& context, const Product& product);

}  // namespace pf::cuda
