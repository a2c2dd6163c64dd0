#include "ops/copy.h"

#include "ops/backend.h"

namespace pf::ops {

Tensor dense_copy(Context& context, const Tensor& view, Shape shape) {
  const Tensor out = context.allocate(std::move(shape), view.dtype);
  if (out.numel() == 0) return out;
  const DType moved = is_float8(view.dtype) ? DType::UInt8 : view.dtype;
  Elementwise copy{BinaryOp::Second, moved, StridePlan(view.shape)};
  copy.operands[kY] = {view.data, moved}, copy.operands[kOut] = {out.data, moved};
  copy.plan.add_operand(kY, view);
  copy.plan.add_operand(kOut, {out, view.shape});
  copy.plan.merge_axes();
  PF_RUN(elementwise, context, copy);
  return out;
}

}  // namespace pf::ops
