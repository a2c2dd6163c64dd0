#include "ops/copy.h"

#include "ops/backend.h"

namespace pf::ops {

Tensor dense_copy(Context& context, const Tensor& view, Shape shape) {
  const Tensor out = context.allocate(std::move(shape), view.dtype);
  if (out.numel() == 0) return out;
  Elementwise copy = copy_of(view, {out, view.shape});
  copy.plan.merge_axes();
  PF_RUN(elementwise, context, copy);
  return out;
}

}  // namespace pf::ops
