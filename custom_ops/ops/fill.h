// A row-major tensor of one value, on the device of the first input. The value is the second input
// where that is given.
#pragma once

#include <optional>

#include "core/context.h"
#include "core/number.h"
#include "ops/operands.h"

namespace pf::ops {

struct Fill {
  Roles roles;
  Number value;
  std::optional<Shape> shape;  // else the first input's
  std::optional<DType> dtype;  // likewise

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;
};

}  // namespace pf::ops
