// When Hopper's fused products pay, and what they need of their operands.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

// PADDLE_FUSED_HOPPER=0 makes a Hopper GPU take the routes of the others, so that they can be
// tested.
bool takes_hopper_routes(const Context& context);

// False where another route is better, or this one is not built.
bool suits_hopper(const Context& context, const Product& product);
void multiply_on_hopper(Context& context, const Product& product);

}  // namespace pf::cuda
