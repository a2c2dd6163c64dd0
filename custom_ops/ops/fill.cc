#include "ops/fill.h"

#include "ops/backend.h"
#include "ops/promotion.h"

namespace pf::ops {

Shapes Fill::shapes(const Shapes& in) const {
  require(!roles.given(kY) || may_equal(element_count(in[kY]), 1),
          "fill_value must have one element, but its shape is ", in[kY]);
  if (!shape) return {in[kX]};
  const bool negative = std::any_of(shape->begin(), shape->end(), [](int64_t n) { return n < 0; });
  require(!negative && shape->size() <= kMaxRank, "shape must have at most ", kMaxRank,
          " sizes, none of them negative, but is ", *shape);
  element_count(*shape);
  return {*shape};
}

DTypes Fill::dtypes(const DTypes& in) const {
  const DType result = dtype.value_or(in[kX]);
  require(kind_of(result), "it does not take ", result);
  require_holds(result, "fill_value", value);
  return {result};
}

Tensors Fill::forward(Context& context, const Tensors& in) const {
  const DType result = dtypes(dtypes_of(in))[0];
  const Tensor out = context.allocate(shapes(shapes_of(in))[0], result);
  if (out.numel() == 0) return {out};
  Elementwise problem{BinaryOp::Second, result, StridePlan({out.numel()})};
  problem.plan.axes[0].strides[kOut] = 1;
  problem.numbers[kY] = result == DType::Bool ? Number::of(value.real != 0) : value;
  problem.operands[kY] = roles.buffer(kY, in[kY]);
  problem.operands[kOut] = out;
  PF_RUN(elementwise, context, problem);
  return {out};
}

}  // namespace pf::ops
