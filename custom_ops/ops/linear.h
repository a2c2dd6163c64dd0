// activation(x @ weight + bias). Inputs: x, weight, bias.
#pragma once

#include "core/activation.h"
#include "core/context.h"
#include "ops/operands.h"
#include "ops/products.h"

namespace pf::ops {

struct Linear {
  Roles roles;
  bool transpose_x, transpose_weight;
  Activation activation;
  Precision precision;
  enum class Kept { Nothing, Output, Preactivation } kept;  // for the activation's gradient

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;

  // Takes the inputs, then the pre-activation or relu's output if one was kept, then dy.
  // Without a kept tensor the pre-activation is computed again.
  Tensors backward(Context& context, const Tensors& inputs) const;
  bool backward_reads(size_t input) const;
};

}  // namespace pf::ops
