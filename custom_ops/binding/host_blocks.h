// Large blocks of host memory, kept for the next call once their tensor is gone. The C library
// would return them to the system, and new pages take longer to fault in than most kernels run.
#pragma once

#include <memory>

#include "binding/compat.h"

namespace pf::binding {

// At least `bytes` of Paddle's host memory, uninitialised.
std::shared_ptr<phi::Allocation> host_block(int64_t bytes);

}  // namespace pf::binding
