#include "ops/partial_sum.h"

#include "binding/adapters.h"

namespace {

using namespace pf::binding;
using pf::ops::PartialSum;

PartialSum read_op(Options& options) {
  return {options.roles(), options.integer("start_index"), options.integer("length")};
}

Names inputs() { return {paddle::Vec("X")}; }
Names grad_inputs() { return {paddle::Vec("X"), paddle::Grad("Out")}; }

}  // namespace

PF_BUILD_OP(pf_partial_sum, PartialSum, read_op, inputs(), Names{"Out"});
PF_BUILD_GRAD_OP(pf_partial_sum, PartialSum, read_op, inputs(), grad_inputs());
