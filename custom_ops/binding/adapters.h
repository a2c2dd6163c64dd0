// Turns an operator of ops/ into the callbacks that PD_BUILD_OP takes.
// `Read` builds the operator from its options; `Method` is the member to call on it.
#pragma once

#include <string>
#include <vector>

#include "binding/context.h"
#include "binding/eager.h"
#include "binding/options.h"

namespace pf::binding {

using AttributeValues = std::vector<paddle::any>;

inline Names attribute_names() { return {"options: std::string"}; }

inline const std::string& options_of(const AttributeValues& attributes) {
  return paddle::any_cast<const std::string&>(attributes.at(0));
}

// Whether eager calls hand the operator views as they are, in place of dense copies.
template <typename Op>
inline constexpr bool kReadsViews = false;

Names gradient_names(Names names);

// Registers the gradient of a gradient operator, which raises. Paddle would else drop it silently.
bool build_second_derivative(const char* name, const Names& grad_inputs, const Names& grad_outputs);

// Call in a catch block. Any exception but Paddle's own ends the process in some mode.
[[noreturn]] void rethrow_for_paddle(std::string_view options);

// Hands the outputs to Paddle. A list of them fills one slot.
void assign_outputs(paddle::CustomOpKernelContext* call, const PaddleTensors& outputs);

template <auto Read>
auto read_operator(std::string_view text) {
  Options options(text);
  auto op = Read(options);
  options.require_all_read();
  return op;
}

template <typename T>
std::vector<T> joined(const std::vector<T>& single, const std::vector<std::vector<T>>& lists) {
  std::vector<T> all;
  for (const auto& list : lists) all.insert(all.end(), list.begin(), list.end());
  all.insert(all.end(), single.begin(), single.end());
  return all;
}

template <auto Read, auto Method>
PaddleTensors compute(const PaddleTensors& inputs, std::string_view options) {
  try {
    const auto op = read_operator<Read>(options);
    PaddleContext context(inputs);
    return context.release((op.*Method)(context, context.inputs()));
  } catch (...) {
    rethrow_for_paddle(options);
  }
}

template <auto Read, auto Method>
void kernel(paddle::CustomOpKernelContext* call) {
  assign_outputs(call, compute<Read, Method>(*call->AllMutableInput(), options_of(call->Attrs())));
}

template <auto Read, auto Method>
ops::Shapes infer_shapes(const ops::Shapes& single, const std::vector<ops::Shapes>& lists,
                         const AttributeValues& attributes) {
  try {
    return (read_operator<Read>(options_of(attributes)).*Method)(joined(single, lists));
  } catch (...) {
    rethrow_for_paddle(options_of(attributes));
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
    for (DType dtype : (read_operator<Read>(options_of(attributes)).*Method)(inputs))
      outputs.push_back(to_paddle(dtype));
    return outputs;
  } catch (...) {
    rethrow_for_paddle(options_of(attributes));
  }
}

template <auto Read>
std::vector<bool> inputs_read_by_backward(size_t count, std::string_view options) {
  const auto op = read_operator<Read>(options);
  std::vector<bool> read(count);
  for (size_t input = 0; input < count; ++input) read[input] = op.backward_reads(input);
  return read;
}

}  // namespace pf::binding

// The forward operator, for graphs and for eager calls. `Op` is its struct in ops/.
#define PF_BUILD_OP(name, Op, read, inputs, outputs)                                   \
  static const bool eager_##name =                                                     \
      pf::binding::add_eager_operator(#name, pf::binding::compute<read, &Op::forward>, \
                                      pf::binding::kReadsViews<Op>, inputs, outputs);  \
  PD_BUILD_OP(name)                                                                    \
      .Inputs(inputs)                                                                  \
      .Outputs(outputs)                                                                \
      .Attrs(pf::binding::attribute_names())                                           \
      .SetKernelFn(pf::binding::kernel<read, &Op::forward>)                            \
      .SetInferShapeFn(pf::binding::infer_shapes<read, &Op::shapes>)                   \
      .SetInferDtypeFn(pf::binding::infer_dtypes<read, &Op::dtypes>)

// The gradient operator. Each gradient takes its input's shape and type unless rules follow.
#define PF_BUILD_GRAD_OP_WITH(name, Op, read, forward_inputs, grad_inputs, ...)                 \
  static const bool eager_grad_##name =                                                         \
      pf::binding::add_eager_gradient(#name, pf::binding::compute<read, &Op::backward>,         \
                                      pf::binding::inputs_read_by_backward<read>, grad_inputs); \
  PD_BUILD_GRAD_OP(name)                                                                        \
      .Inputs(grad_inputs)                                                                      \
      .Outputs(pf::binding::gradient_names(forward_inputs))                                     \
      .Attrs(pf::binding::attribute_names())                                                    \
      .SetKernelFn(pf::binding::kernel<read, &Op::backward>) __VA_ARGS__;                       \
  static const bool second_derivative_##name = pf::binding::build_second_derivative(            \
      #name, grad_inputs, pf::binding::gradient_names(forward_inputs))

#define PF_BUILD_GRAD_OP(name, Op, read, forward_inputs, grad_inputs) \
  PF_BUILD_GRAD_OP_WITH(name, Op, read, forward_inputs, grad_inputs, )
