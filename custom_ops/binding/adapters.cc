#include "binding/adapters.h"

namespace pf::binding {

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
