// A gradient operator keeps all of its inputs alive, so there is one operator for each thing that
// an activation's gradient can need: nothing, the output, or the pre-activation.
#include "ops/linear.h"

#include "binding/adapters.h"

namespace {

using namespace pf::binding;
using pf::ops::Linear;

Names attributes() {
  return attribute_names(
      {"transpose_x: bool", "transpose_weight: bool", "activation: std::string"});
}

template <bool kReturnsPreactivation>
Linear read_op(Attributes values) {
  return {values.roles(), values.next<bool>(), values.next<bool>(),
          pf::parse_activation(values.next<std::string>()), kReturnsPreactivation};
}

Names inputs() { return {"X", "Weight", "Bias"}; }

Names grad_inputs(Names kept) {
  Names names = inputs();
  names.insert(names.end(), kept.begin(), kept.end());
  names.push_back(paddle::Grad("Out"));
  return names;
}

constexpr auto kBackward = kernel<read_op<false>, &Linear::backward>;

}  // namespace

PF_BUILD_OP(pf_linear, Linear, read_op<false>, inputs(), Names{"Out"}, attributes());
PF_BUILD_GRAD_OPS(pf_linear, inputs(), grad_inputs({}), attributes(), SetKernelFn(kBackward));

PF_BUILD_OP(pf_linear_keep_out, Linear, read_op<false>, inputs(), Names{"Out"}, attributes());
PF_BUILD_GRAD_OPS(pf_linear_keep_out, inputs(), grad_inputs({"Out"}), attributes(),
                  SetKernelFn(kBackward));

PF_BUILD_OP(pf_linear_keep_pre, Linear, read_op<true>, inputs(), Names({"Out", "Pre"}),
            attributes());
PF_BUILD_GRAD_OPS(pf_linear_keep_pre, inputs(), grad_inputs({"Pre"}), attributes(),
                  SetKernelFn(kBackward));
