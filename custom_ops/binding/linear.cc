// A gradient operator keeps all of its inputs alive, so there is one operator for each thing that
// an activation's gradient can need: nothing, the output, or the pre-activation.
#include "ops/linear.h"

#include "binding/adapters.h"

namespace {

using namespace pf::binding;
using pf::ops::Linear;

template <Linear::Kept kKept>
Linear read_op(Options& options) {
  return {options.roles(),
          options.flag("transpose_x"),
          options.flag("transpose_weight"),
          pf::parse_activation(options.text("activation")),
          pf::ops::parse_precision(options.find("precision")),
          kKept};
}

Names inputs() { return {"X", "Weight", "Bias"}; }

Names grad_inputs(Names kept) {
  Names names = inputs();
  names.insert(names.end(), kept.begin(), kept.end());
  names.push_back(paddle::Grad("Out"));
  return names;
}

constexpr auto kPlain = read_op<Linear::Kept::Nothing>;
constexpr auto kKeepOut = read_op<Linear::Kept::Output>;
constexpr auto kKeepPre = read_op<Linear::Kept::Preactivation>;

}  // namespace

PF_BUILD_OP(pf_linear, Linear, kPlain, inputs(), Names{"Out"});
PF_BUILD_GRAD_OP(pf_linear, Linear, kPlain, inputs(), grad_inputs({}));

PF_BUILD_OP(pf_linear_out, Linear, kKeepOut, inputs(), Names{"Out"});
PF_BUILD_GRAD_OP(pf_linear_out, Linear, kKeepOut, inputs(), grad_inputs({"Out"}));

PF_BUILD_OP(pf_linear_pre, Linear, kKeepPre, inputs(), Names({"Out", "Pre"}));
PF_BUILD_GRAD_OP(pf_linear_pre, Linear, kKeepPre, inputs(), grad_inputs({"Pre"}));
