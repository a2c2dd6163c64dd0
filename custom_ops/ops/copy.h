#pragma once

#include "core/context.h"

namespace pf::ops {

// The view's elements in row-major order, in a new tensor of `shape`.
Tensor dense_copy(Context& context, const Tensor& view, Shape shape);

}  // namespace pf::ops
