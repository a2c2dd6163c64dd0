// As for linear layers, the operator that keeps nothing serves inference.
#include "ops/mlp.h"

#include "binding/adapters.h"

namespace {

using namespace pf::binding;
using paddle::Grad;
using pf::ops::Mlp;

template <bool kKeepsPreactivation>
Mlp read_op(Options& options) {
  const auto precision = pf::ops::parse_precision(options.find("precision"));
  const std::string_view name = options.text("activation");
  for (const auto& [gated_name, activation] : pf::kGatedActivations) {
    if (name == gated_name)
      return {options.roles(), activation, true, precision, kKeepsPreactivation};
  }
  return {options.roles(), pf::parse_activation(name), false, precision, kKeepsPreactivation};
}

Names inputs() { return {"X", "Weight1", "Weight2", "Bias1", "Bias2"}; }
Names inputs_and(const Names& more) { return joined(more, {inputs()}); }

}  // namespace

PF_BUILD_OP(pf_mlp, Mlp, read_op<false>, inputs(), Names{"Out"});
PF_BUILD_GRAD_OP(pf_mlp, Mlp, read_op<false>, inputs(), inputs_and({Grad("Out")}));

PF_BUILD_OP(pf_mlp_pre, Mlp, read_op<true>, inputs(), Names({"Out", "Pre"}));
PF_BUILD_GRAD_OP(pf_mlp_pre, Mlp, read_op<true>, inputs(), inputs_and({"Pre", Grad("Out")}));
