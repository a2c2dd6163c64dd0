// An elementwise operation on x and y, which are broadcast and may be views.
#pragma once

#include <array>

#include "core/context.h"
#include "core/problems.h"
#include "ops/operands.h"

namespace pf::ops {

struct Binary {
  Roles roles;
  BinaryOp op;
  std::array<Number, 2> numbers;  // each stands for an absent input
  Number parameter;
  unsigned zero_dim;  // a bit for each input that promotes as one without axes

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;

  // Takes x, y and the incoming gradient.
  Tensors backward(Context& context, const Tensors& inputs) const;
  bool backward_reads(size_t input) const;
};

}  // namespace pf::ops
