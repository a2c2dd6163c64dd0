// The sum of one window of the last axis over a list of tensors.
#pragma once

#include "core/context.h"
#include "ops/operands.h"

namespace pf::ops {

struct PartialSum {
  Roles roles;
  int64_t start_index, length;

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;

  // Takes the inputs, then dy.
  Tensors backward(Context& context, const Tensors& inputs) const;
  bool backward_reads(size_t) const { return false; }
};

}  // namespace pf::ops
