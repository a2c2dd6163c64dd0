#include "ops/partial_sum.h"

#include "ops/backend.h"

namespace pf::ops {
namespace {

ColumnWindow window_of(const PartialSum& op, const Shape& shape) {
  const int64_t width = shape.back();
  const int64_t start = op.start_index < 0 ? op.start_index + width : op.start_index;
  require(start >= 0 && start <= width && op.length <= width - start,
          "the window with start_index ", op.start_index, " and length ", op.length,
          " does not fit inputs of shape ", shape);
  const int64_t rows = element_count({shape.begin(), shape.end() - 1});
  return {{}, {}, rows, width, start, op.length < 0 ? width - start : op.length};
}

Shape common_shape(const Shapes& in) {
  Shape shape = in.at(0);
  for (size_t i = 1; i < in.size(); ++i) {
    require(may_equal(in[i], shape), "input ", i, " has shape ", in[i],
            " but those before it have ", shape);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = std::max(shape[axis], in[i][axis]);
  }
  return shape;
}

}  // namespace

Shapes PartialSum::shapes(const Shapes& in) const {
  Shape shape = common_shape(in);
  require(!shape.empty(), "the inputs must have at least 1 axis, but their shape is ", shape);
  require(length >= -1, "length must be -1 or more, but is ", length);
  shape.back() = shape.back() < 0 ? length : window_of(*this, shape).length;
  return {shape};
}

DTypes PartialSum::dtypes(const DTypes& in) const {
  const DType dtype = in.at(0);
  require(is_float(dtype) || dtype == DType::Int32 || dtype == DType::Int64, "the inputs are ",
          dtype, "; use float16, bfloat16, float32, float64, int32 or int64");
  for (size_t i = 1; i < in.size(); ++i)
    require(in[i] == dtype, "input ", i, " is ", in[i], " but input 0 is ", dtype);
  return {dtype};
}

Tensors PartialSum::forward(Context& context, const Tensors& in) const {
  const DType dtype = dtypes(dtypes_of(in))[0];
  const Tensor out = context.allocate(shapes(shapes_of(in))[0], dtype);
  ColumnWindow window = window_of(*this, in[0].shape);
  window.narrow = out;
  for (const Tensor& input : in) window.wide.push_back(input.data);
  if (out.numel() > 0) PF_RUN(sum_windows, context, window);
  return {out};
}

Tensors PartialSum::backward(Context& context, const Tensors& in) const {
  const Tensor &first = in[0], &dy = in.back();
  ColumnWindow window = window_of(*this, first.shape);
  Tensors grads;
  for (size_t i = 0; i + 1 < in.size(); ++i) {
    grads.push_back(allocate_if(roles.wants_grad(i), context, first.shape, first.dtype));
    if (grads.back().present()) window.wide.push_back(grads.back().data);
  }
  if (!dy.present() || dy.numel() == 0 || window.wide.empty()) {
    for (const Tensor& grad : grads) fill_zero(context, grad);
    return grads;
  }
  require_incoming(dy, shapes({first.shape})[0], first.dtype);
  window.narrow = dy;
  PF_RUN(spread_window, context, window);
  return grads;
}

}  // namespace pf::ops
