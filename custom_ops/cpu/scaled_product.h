#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cpu {

// A product with 8-bit weights.
void multiply_scaled(Context& context, const Product& product);

}  // namespace pf::cpu
