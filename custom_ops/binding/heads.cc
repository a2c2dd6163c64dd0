#include "ops/heads.h"

#include "binding/adapters.h"

namespace {

using namespace pf::binding;
using pf::ops::Heads;

Heads read_op(Options& options) {
  return {options.roles(), options.integer("count"), options.flag("joins")};
}

}  // namespace

PF_BUILD_OP(pf_heads, Heads, read_op, Names{"X"}, Names{"Out"});
PF_BUILD_GRAD_OP(pf_heads, Heads, read_op, Names{"X"}, Names({"X", paddle::Grad("Out")}));
