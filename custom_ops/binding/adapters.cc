#include "binding/adapters.h"

namespace pf::binding {
namespace {

std::string api_name(const AttributeValues& attributes) {
  return "paddle_fused." + paddle::any_cast<std::string>(attributes.at(0));
}

}  // namespace

Shape Attributes::next_shape() {
  const char* text = next<std::string>().c_str();
  Shape shape;
  for (char* end; *text; text = end) {
    shape.push_back(std::strtoll(text, &end, 10));
    require(end != text, "'", text, "' is not a shape");
  }
  return shape;
}

Names gradient_names(const Names& names, const Names& taken) {
  Names gradients;
  for (const std::string& name : names) {
    const std::string gradient = paddle::Grad(name);
    const bool clashes = std::find(taken.begin(), taken.end(), gradient) != taken.end();
    gradients.push_back(clashes ? paddle::New(gradient) : gradient);
  }
  return gradients;
}

Names second_derivative_inputs(Names grad_inputs, const Names& forward_inputs) {
  for (std::string& name : gradient_names(gradient_names(forward_inputs)))
    grad_inputs.push_back(name);
  return grad_inputs;
}

void rethrow_for_paddle(const AttributeValues& attributes) {
  try {
    throw;
  } catch (const std::invalid_argument& error) {
    PADDLE_THROW(common::errors::InvalidArgument("%s: %s", api_name(attributes), error.what()));
  } catch (const std::bad_alloc&) {
    PADDLE_THROW(common::errors::ResourceExhausted("%s: out of memory", api_name(attributes)));
  } catch (const std::exception& error) {
    const bool exhausted =
        std::string_view(error.what()).find("ResourceExhausted") != std::string_view::npos;
    const auto code =
        exhausted ? common::ErrorCode::RESOURCE_EXHAUSTED : common::ErrorCode::EXTERNAL;
    PADDLE_THROW(code, api_name(attributes) + ": " + error.what());
  }
}

void assign_outputs(paddle::CustomOpKernelContext* call,
                    const std::vector<paddle::Tensor>& outputs) {
  const std::vector<paddle::Tensor*>& slots = *call->AllMutablePlainOutput();
  for (size_t i = 0; i < slots.size(); ++i) paddle::AssignTensorImpl(outputs.at(i), slots[i]);
}

void refuse_second_derivative(paddle::CustomOpKernelContext* call) {
  PADDLE_THROW(
      common::errors::Unimplemented("%s has no second derivative", api_name(call->Attrs())));
}

}  // namespace pf::binding
