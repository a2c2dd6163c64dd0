// Paddle declares Tensor::stream() only under a device macro, and with PADDLE_WITH_CUDA its other
// headers need cuDNN, cuRAND and more. So this file alone sets the macro.
#ifdef PF_CUSTOM_DEVICE
#define PADDLE_WITH_CUSTOM_DEVICE
#elif defined(PF_WITH_CUDA)
#define PADDLE_WITH_CUDA
#endif

#include "paddle/phi/api/include/tensor.h"

namespace pf::binding {

#ifdef PF_WITH_CUDA
void* current_stream(const paddle::Tensor& tensor) { return tensor.stream(); }
#endif

}  // namespace pf::binding
