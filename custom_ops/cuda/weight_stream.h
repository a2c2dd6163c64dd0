// Products by 8-bit or 16-bit weights in one launch, for any width. For a few rows it runs at the
// speed of memory.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

// The most blocks that can share one sum.
int most_stream_parts(const Context& context);

bool can_stream_weights(const Context& context, const Product& product);
void stream_weights(Context& context, const Product& product);

}  // namespace pf::cuda
