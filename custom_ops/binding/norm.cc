// The residual form is an operator of its own, so that its gradient keeps the sum and not the
// parts.
#include "ops/norm.h"

#include "binding/adapters.h"

namespace {

using namespace pf::binding;
using paddle::Grad;
using pf::ops::Norm;

Names attributes(bool adds_residual) {
  Names names{"normalized_shape: std::string", "epsilon_bits: int64_t", "centered: bool",
              "out_dtype: std::string"};
  if (adds_residual)
    names.insert(names.end(), {"x_dtype: std::string", "residual_dtype: std::string"});
  return attribute_names(names);
}

template <bool kAddsResidual>
Norm read_op(Attributes values) {
  Norm op{values.roles(),
          kAddsResidual,
          values.next_shape(),
          values.next_double(),
          values.next<bool>(),
          {},
          {}};
  if (const auto& name = values.next<std::string>(); !name.empty())
    op.out_dtype = pf::parse_dtype(name);
  if (kAddsResidual) {
    op.addend_dtypes = {pf::parse_dtype(values.next<std::string>()),
                        pf::parse_dtype(values.next<std::string>())};
  }
  return op;
}

Names plain_inputs() { return {"X", "Weight", "Bias"}; }
Names plain_grad_inputs() { return {"X", "Weight", "Bias", "Stats", Grad("Y")}; }
Names residual_inputs() { return {"X", "Residual", "Weight", "Bias"}; }
Names residual_grad_inputs() { return {"Sum", "Weight", "Bias", "Stats", Grad("Y"), Grad("Sum")}; }

}  // namespace

PF_BUILD_OP(pf_norm, Norm, read_op<false>, plain_inputs(), Names({"Y", "Stats"}),
            attributes(false));
PF_BUILD_GRAD_OPS(pf_norm, plain_inputs(), plain_grad_inputs(), attributes(false),
                  SetKernelFn(kernel<read_op<false>, &Norm::backward>));

PF_BUILD_OP(pf_add_norm, Norm, read_op<true>, residual_inputs(), Names({"Y", "Sum", "Stats"}),
            attributes(true));
PF_BUILD_GRAD_OPS(pf_add_norm, residual_inputs(), residual_grad_inputs(), attributes(true),
                  SetKernelFn(kernel<read_op<true>, &Norm::backward>)
                      .SetInferShapeFn(infer_shapes<read_op<true>, &Norm::grad_shapes>)
                      .SetInferDtypeFn(infer_dtypes<read_op<true>, &Norm::grad_dtypes>));
