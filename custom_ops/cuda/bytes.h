// Untyped access to device memory, in stream order.
#pragma once

#include "core/context.h"

namespace pf::cuda {

void fill_bytes(const Context& context, void* to, int value, int64_t count);

// To or from the host. Waits for the stream.
void copy_bytes(const Context& context, const void* from, void* to, int64_t count);

}  // namespace pf::cuda
