// Quantisation to 8 bits, and products of such values.
#pragma once

#include <optional>

#include "core/context.h"
#include "core/problems.h"
#include "ops/operands.h"

namespace pf::ops {

// x to codes and a scale for each row.
struct Quantize {
  DType code;
  bool pads;  // each row with zeros, up to its padded_length

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;
};

// Takes a, b, their scales and the bias. Without scales it gives the exact sums of int8 values.
struct ScaledMatmul {
  Roles roles;
  Activation activation;
  std::optional<DType> out_dtype;

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;
};

// Takes a float x, the weight's codes as bytes, its scales and the bias.
struct QuantLinear {
  Roles roles;
  DType code;
  bool quantizes_input;
  int64_t in_features;  // the weight's rows go on with zeros up to their padded_length
  Activation activation;

  Shapes shapes(const Shapes& inputs) const;
  DTypes dtypes(const DTypes& inputs) const;
  Tensors forward(Context& context, const Tensors& inputs) const;

  // Takes the inputs, then dy. The gradient is that of a float layer with the rounded weight.
  // The pre-activation is computed again.
  Tensors backward(Context& context, const Tensors& inputs) const;
  bool backward_reads(size_t input) const;
};

}  // namespace pf::ops
