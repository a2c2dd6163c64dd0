#pragma once

#include "core/problems.h"
#include "cuda/panel.cuh"

namespace pf::cuda {

// What turns the sums of one column into values before their activation.
struct ColumnTerms {
  float scale = 1, bias = 0;

  PF_DEVICE ColumnTerms(const Product& p, int64_t col) : scale(p.b_scales[col]) {
    const auto read = [&](auto zero) {
      return widen(static_cast<const decltype(zero)*>(p.bias.data)[col]);
    };
    if (!p.bias.data) return;
    bias = p.bias.dtype == DType::Float16    ? read(Float16{})
           : p.bias.dtype == DType::BFloat16 ? read(BFloat16{})
                                             : read(0.f);
  }

  static PF_DEVICE void prefetch(const Product& p, int64_t col) {
    if (p.b_scales.data) prefetch_to_l2(p.b_scales.data + col * p.b_scales.step);
    if (p.bias.data)
      prefetch_to_l2(static_cast<const char*>(p.bias.data) +
                     col * (p.bias.dtype == DType::Float32 ? 4 : 2));
  }

  PF_DEVICE float applied(float sum, float row_scale) const {
    return sum * row_scale * scale + bias;
  }
};

}  // namespace pf::cuda
