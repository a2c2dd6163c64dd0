// Attention's [batch, length, heads * depth] as a dense [batch, heads, length, depth], or back.
#pragma once

#include "core/context.h"
#include "ops/operands.h"

namespace pf::ops {

struct Heads {
  Roles roles;
  int64_t count;
  bool joins;

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;

  // Takes the input and the incoming gradient.
  Tensors backward(Context& context, const Tensors& inputs) const;
  bool backward_reads(size_t) const { return false; }
};

}  // namespace pf::ops
