// Products of a few rows by 8-bit or 16-bit weights, which read each weight once at the speed of
// memory.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

bool can_stream_weights(const Context& context, const Product& product);
void stream_weights(Context& context, const Product& product);

}  // namespace pf::cuda
