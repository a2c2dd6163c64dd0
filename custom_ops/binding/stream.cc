// Tensor::stream() asks a table of the whole process, which a predictor with a stream of its own
// overwrites. Paddle's own kernels ask the device context, whose header needs cuDNN's and more.
namespace phi {

class DeviceContext;  // the first base of both

struct GPUContext {
  void* stream() const;
};

struct CustomContext {
  void* stream() const;
};

}  // namespace phi

namespace pf::binding {

#ifdef PF_CUSTOM_DEVICE
using CudaContext = phi::CustomContext;
#else
using CudaContext = phi::GPUContext;
#endif

#ifdef PF_WITH_CUDA
void* stream_of(const phi::DeviceContext& device) {
  return reinterpret_cast<const CudaContext&>(device).stream();
}
#endif

}  // namespace pf::binding
