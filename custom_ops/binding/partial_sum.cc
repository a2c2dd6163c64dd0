#include "ops/partial_sum.h"

#include "binding/adapters.h"

namespace {

using namespace pf::binding;
using pf::ops::PartialSum;

Names attributes() { return attribute_names({"start_index: int64_t", "length: int64_t"}); }

PartialSum read_op(Attributes values) {
  return {values.roles(), values.next<int64_t>(), values.next<int64_t>()};
}

Names inputs() { return {paddle::Vec("X")}; }
Names grad_inputs() { return {paddle::Vec("X"), paddle::Grad("Out")}; }

}  // namespace

PF_BUILD_OP(pf_partial_sum, PartialSum, read_op, inputs(), Names{"Out"}, attributes());
PF_BUILD_GRAD_OPS(pf_partial_sum, inputs(), grad_inputs(), attributes(),
                  SetKernelFn(kernel<read_op, &PartialSum::backward>));
