#include "binding/adapters.h"

namespace pf::binding {
namespace {

[[noreturn]] void refuse_second_derivative(const AttributeValues& attributes) {
  const std::string api(Options(options_of(attributes)).text("api"));
  PADDLE_THROW(common::errors::Unimplemented("paddle_fused.%s has no second derivative", api));
}

}  // namespace

bool build_second_derivative(const char* name, const Names& grad_inputs,
                             const Names& grad_outputs) {
  paddle::OpMetaInfoBuilder(name, 2)
      .Inputs(gradient_names(grad_outputs))
      .Outputs(gradient_names(grad_inputs))
      .Attrs(attribute_names())
      .SetKernelFn([](auto* call) { refuse_second_derivative(call->Attrs()); })
      .SetInferShapeFn([](const auto&, const auto&, const auto& attributes) -> ops::Shapes {
        refuse_second_derivative(attributes);
      });
  return true;
}

Names gradient_names(Names names) {
  for (std::string& name : names) name = paddle::Grad(name);
  return names;
}

void rethrow_for_paddle(std::string_view options) {
  const std::string api =
      message("paddle_fused.", Options(options).find("api").value_or("?"), ": ");
  try {
    throw;
  } catch (const std::invalid_argument& error) {
    PADDLE_THROW(common::ErrorCode::INVALID_ARGUMENT, api + error.what());
  } catch (const std::bad_alloc&) {
    PADDLE_THROW(common::ErrorCode::RESOURCE_EXHAUSTED, api + "out of memory");
  } catch (const std::exception& error) {
    const bool exhausted =
        std::string_view(error.what()).find("ResourceExhausted") != std::string_view::npos;
    PADDLE_THROW(exhausted ? common::ErrorCode::RESOURCE_EXHAUSTED : common::ErrorCode::EXTERNAL,
                 api + error.what());
  }
}

void assign_outputs(paddle::CustomOpKernelContext* call, const PaddleTensors& outputs) {
  const std::vector<paddle::Tensor*>& slots = *call->AllMutablePlainOutput();
  for (size_t i = 0; i < outputs.size(); ++i) paddle::AssignTensorImpl(outputs[i], slots.at(i));
}

}  // namespace pf::binding
