// Turns an operator of ops/ into the callbacks that PD_BUILD_OP takes.
// `Read` builds the operator from its attributes; `Method` is the member to call on it.
#pragma once

#include <string>
#include <vector>

#include "binding/context.h"
#include "core/portable.h"
#include "ops/operands.h"

namespace pf::binding {

using Names = std::vector<std::string>;
using AttributeValues = std::vector<paddle::any>;

// Every operator's attributes begin with the public function's name, for messages, and ops::Roles.
inline Names attribute_names(Names own) {
  own.insert(own.begin(), {"api: std::string", "roles: std::string"});
  return own;
}

// The names of the gradients of `names`, marked as new where `taken` already holds one.
Names gradient_names(const Names& names, const Names& taken = {});
Names second_derivative_inputs(Names grad_inputs, const Names& forward_inputs);

// Hands out attributes in their declared order.
class Attributes {
 public:
  explicit Attributes(const AttributeValues& values) : values_(values) {}

  ops::Roles roles() const { return ops::Roles(paddle::any_cast<std::string>(values_.at(1))); }

  template <typename T>
  const T& next() {
    return paddle::any_cast<const T&>(values_.at(next_++));
  }

  // Static graphs hold no float64 attribute, so one travels as its bits.
  double next_double() { return bit_cast<double>(next<int64_t>()); }

  // Extents with spaces between them.
  Shape next_shape();

 private:
  const AttributeValues& values_;
  size_t next_ = 2;
};

// Lets module.cc call an operator without Paddle's dispatch.
struct DirectEntry {
  std::vector<paddle::Tensor> (*compute)(const std::vector<paddle::Tensor>&,
                                         const AttributeValues&);
  paddle::InferShapeFunc infer_shapes;
  paddle::InferDtypeFunc infer_dtypes;
};
const DirectEntry& add_direct_entry(const char* op, DirectEntry entry);

// Call in a catch block. Any exception but Paddle's own ends the process in some mode.
[[noreturn]] void rethrow_for_paddle(const AttributeValues& attributes);

// Hands the outputs to Paddle. A list of them fills one slot.
void assign_outputs(paddle::CustomOpKernelContext* call,
                    const std::vector<paddle::Tensor>& outputs);

// The kernel of every second derivative, which Paddle would otherwise drop without a word.
void refuse_second_derivative(paddle::CustomOpKernelContext* call);

template <typename T>
std::vector<T> joined(const std::vector<T>& single, const std::vector<std::vector<T>>& lists) {
  std::vector<T> all;
  for (const auto& list : lists) all.insert(all.end(), list.begin(), list.end());
  all.insert(all.end(), single.begin(), single.end());
  return all;
}

template <auto Read, auto Method>
std::vector<paddle::Tensor> compute(const std::vector<paddle::Tensor>& inputs,
                                    const AttributeValues& attributes) {
  try {
    const auto op = Read(Attributes(attributes));
    PaddleContext context(inputs);
    return context.release((op.*Method)(context, context.inputs()));
  } catch (...) {
    rethrow_for_paddle(attributes);
  }
}

template <auto Read, auto Method>
void kernel(paddle::CustomOpKernelContext* call) {
  assign_outputs(call, compute<Read, Method>(*call->AllMutableInput(), call->Attrs()));
}

template <auto Read, auto Method>
ops::Shapes infer_shapes(const ops::Shapes& single, const std::vector<ops::Shapes>& lists,
                         const AttributeValues& attributes) {
  try {
    return (Read(Attributes(attributes)).*Method)(joined(single, lists));
  } catch (...) {
    rethrow_for_paddle(attributes);
  }
}

template <auto Read, auto Method>
std::vector<paddle::DataType> infer_dtypes(const std::vector<paddle::DataType>& single,
                                           const std::vector<std::vector<paddle::DataType>>& lists,
                                           const AttributeValues& attributes) {
  try {
    ops::DTypes inputs;
    for (paddle::DataType dtype : joined(single, lists)) inputs.push_back(from_paddle(dtype));
    std::vector<paddle::DataType> outputs;
    for (DType dtype : (Read(Attributes(attributes)).*Method)(inputs))
      outputs.push_back(to_paddle(dtype));
    return outputs;
  } catch (...) {
    rethrow_for_paddle(attributes);
  }
}

}  // namespace pf::binding

// The forward operator. `Op` is its struct in ops/.
#define PF_BUILD_OP(name, Op, read, inputs, outputs, attributes)                            \
  static const auto& direct_##name =                                                        \
      pf::binding::add_direct_entry(#name, {pf::binding::compute<read, &Op::forward>,       \
                                            pf::binding::infer_shapes<read, &Op::shapes>,   \
                                            pf::binding::infer_dtypes<read, &Op::dtypes>}); \
  PD_BUILD_OP(name)                                                                         \
      .Inputs(inputs)                                                                       \
      .Outputs(outputs)                                                                     \
      .Attrs(attributes)                                                                    \
      .SetKernelFn(pf::binding::kernel<read, &Op::forward>)                                 \
      .SetInferShapeFn(direct_##name.infer_shapes)                                          \
      .SetInferDtypeFn(direct_##name.infer_dtypes)

// The gradient operator, with its callbacks last, and a second derivative that raises.
#define PF_BUILD_GRAD_OPS(name, forward_inputs, grad_inputs, attributes, ...)     \
  PD_BUILD_GRAD_OP(name)                                                          \
      .Inputs(grad_inputs)                                                        \
      .Outputs(pf::binding::gradient_names(forward_inputs))                       \
      .Attrs(attributes)                                                          \
      .__VA_ARGS__;                                                               \
  PD_BUILD_DOUBLE_GRAD_OP(name)                                                   \
      .Inputs(pf::binding::second_derivative_inputs(grad_inputs, forward_inputs)) \
      .Outputs(pf::binding::gradient_names(grad_inputs, grad_inputs))             \
      .Attrs(attributes)                                                          \
      .SetKernelFn(pf::binding::refuse_second_derivative)
