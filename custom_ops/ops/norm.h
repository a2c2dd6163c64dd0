// LayerNorm, RMSNorm and their residual forms.
// Inputs: x, [residual,] weight, bias, [dropout's seed]. Outputs: y, [sum,] per-row statistics.
#pragma once

#include <optional>

#include "core/context.h"
#include "ops/operands.h"

namespace pf::ops {

struct Norm {
  Roles roles;
  bool adds_residual;
  Shape normalized_shape;
  double epsilon;
  bool centered;
  std::optional<DType> out_dtype;
  DTypes addend_dtypes;  // backward keeps the sum, and so cannot see the types of its parts
  double dropout = 0;

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;

  // Take x or the sum, weight, bias, the statistics, dy and, with a residual, the sum's gradient
  // and the seed.
  Shapes grad_shapes(const Shapes& inputs) const;
  DTypes grad_dtypes(const DTypes& inputs) const;
  Tensors backward(Context& context, const Tensors& inputs) const;
  bool backward_reads(size_t input) const;
};

}  // namespace pf::ops
