#pragma once

#include "core/problems.h"
#include "cuda/pack.cuh"

namespace pf::cuda {

// One element of the product before its activation.
PF_DEVICE float scaled_sum(const Product& p, int64_t row, int64_t col, float sum) {
  const auto bias = [&](auto zero) {
    return widen(static_cast<const decltype(zero)*>(p.bias.data)[col]);
  };
  const float scaled = sum * p.a_scales[row] * p.b_scales[col];
  if (!p.bias.data) return scaled;
  return scaled + (p.bias.dtype == DType::Float16    ? bias(Float16{})
                   : p.bias.dtype == DType::BFloat16 ? bias(BFloat16{})
                                                     : bias(0.f));
}

}  // namespace pf::cuda
