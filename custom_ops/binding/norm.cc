// The residual form is an operator of its own, so that its gradient keeps the sum and not the
// parts.
#include "ops/norm.h"

#include "binding/adapters.h"

namespace {

using namespace pf::binding;
using paddle::Grad;
using pf::parse_dtype;
using pf::ops::Norm;

template <bool kAddsResidual>
Norm read_op(Options& options) {
  Norm op{options.roles(),
          kAddsResidual,
          options.shape("shape"),
          options.number("epsilon"),
          options.flag("centered"),
          {},
          {}};
  if (const auto name = options.find("out_dtype")) op.out_dtype = parse_dtype(*name);
  if (kAddsResidual) {
    op.addend_dtypes = {parse_dtype(options.text("x_dtype")),
                        parse_dtype(options.text("residual_dtype"))};
    if (options.find("dropout")) op.dropout = options.number("dropout");
  }
  return op;
}

Names plain_inputs() { return {"X", "Weight", "Bias"}; }
Names plain_grad_inputs() { return {"X", "Weight", "Bias", "Stats", Grad("Y")}; }
Names residual_inputs() { return {"X", "Residual", "Weight", "Bias", "Seed"}; }
Names residual_grad_inputs() {
  return {"Sum", "Weight", "Bias", "Stats", Grad("Y"), Grad("Sum"), "Seed"};
}

}  // namespace

PF_BUILD_OP(pf_norm, Norm, read_op<false>, plain_inputs(), Names({"Y", "Stats"}));
PF_BUILD_GRAD_OP(pf_norm, Norm, read_op<false>, plain_inputs(), plain_grad_inputs());

PF_BUILD_OP(pf_add_norm, Norm, read_op<true>, residual_inputs(), Names({"Y", "Sum", "Stats"}));
PF_BUILD_GRAD_OP_WITH(pf_add_norm, Norm, read_op<true>, residual_inputs(), residual_grad_inputs(),
                      .SetInferShapeFn(infer_shapes<read_op<true>, &Norm::grad_shapes>)
                          .SetInferDtypeFn(infer_dtypes<read_op<true>, &Norm::grad_dtypes>));
