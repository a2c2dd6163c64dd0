// The choice of device, and what every family of operators shares.
#pragma once

#include "cpu/kernels.h"

#ifdef PF_WITH_CUDA
#include "cuda/kernels.h"
#define PF_RUN(kernel, context, problem) \
  ((context).on_cuda ? cuda::kernel(context, problem) : cpu::kernel(context, problem))
#else
#define PF_RUN(kernel, context, problem) cpu::kernel(context, problem)
#endif

namespace pf::ops {

inline Tensor allocate_if(bool wanted, Context& context, const Shape& shape, DType dtype) {
  return wanted ? context.allocate(shape, dtype) : Tensor{};
}

inline void fill_zero(Context& context, const Tensor& tensor) {
  if (tensor.present() && tensor.numel() > 0) PF_RUN(fill_zero, context, tensor);
}

inline void require_float(const char* name, DType dtype) {
  require(is_float(dtype), name, " is ", dtype, "; use float16, bfloat16, float32 or float64");
}

// By default the leading axes are rows.
inline Matrix matrix_of(const Tensor& tensor, bool split_after_first_axis = false,
                        bool transposed = false) {
  const Shape& shape = tensor.shape;
  const auto split = split_after_first_axis ? shape.begin() + 1 : shape.end() - 1;
  const int64_t rows = element_count({shape.begin(), split}),
                cols = element_count({split, shape.end()});
  return {tensor, rows, cols, cols, transposed};
}

inline void require_bias_shape(const Shape& bias, int64_t features, const char* name = "the bias") {
  require(may_equal(bias, Shape{features}), name, " must have shape [", features, "], but has ",
          bias);
}

// Paddle does not check a gradient that a caller or a hook supplies.
inline void require_incoming(const Tensor& grad, const Shape& shape, DType dtype) {
  require(grad.shape == shape && grad.dtype == dtype, "the output is ", dtype, " ", shape,
          " but its gradient is ", grad.dtype, " ", grad.shape);
}

}  // namespace pf::ops
