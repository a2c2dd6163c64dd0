// activation(x @ weight1 + bias1) @ weight2 + bias2. Inputs: x, weight1, weight2, bias1, bias2.
#pragma once

#include "ops/operands.h"
#include "ops/products.h"

namespace pf::ops {

struct Mlp {
  Roles roles;
  Activation activation;
  bool gated;
  Precision precision;
  bool keeps_preactivation;  // as a second output

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;

  // Takes the inputs, then the pre-activation if it was kept, then dy.
  Tensors backward(Context& context, const Tensors& inputs) const;
  bool backward_reads(size_t input) const;
};

}  // namespace pf::ops
