#include "binding/context.h"

#include "binding/host_blocks.h"

#ifdef PF_WITH_CUDA
#include "cuda/bytes.h"
#endif

// clang-format off
#define PF_PADDLE_TYPES(X)                                                                      \
  X(BOOL, Bool) X(UINT8, UInt8) X(INT8, Int8) X(INT16, Int16) X(INT32, Int32) X(INT64, Int64)   \
  X(FLOAT16, Float16) X(BFLOAT16, BFloat16) X(FLOAT32, Float32) X(FLOAT64, Float64)             \
  X(COMPLEX64, Complex64) X(COMPLEX128, Complex128) PF_PADDLE_FLOAT8_TYPES(X)
// clang-format on

namespace pf::binding {

void* stream_of(const phi::DeviceContext& device);

namespace {

bool is_cuda([[maybe_unused]] const phi::Place& place) {
#ifdef PF_CUSTOM_DEVICE
  return place.GetType() == phi::AllocationType::CUSTOM &&
         place.GetDeviceType() == PF_CUSTOM_DEVICE;
#elif defined(PF_WITH_CUDA)
  return place.GetType() == phi::AllocationType::GPU;
#else
  return false;
#endif
}

phi::DeviceContext& device_context(const phi::Place& place) {
  return *phi::DeviceContextPool::Instance().Get(place);
}

// The gradient of an unused output is undefined in dygraph and has no holder in a static graph.
// An input that backward does not read has a holder without memory.
Tensor view_of(const paddle::Tensor& tensor) {
  if (!tensor.defined()) return {};
  require(tensor.is_dense_tensor(),
          "only dense tensors are supported, not sparse or distributed ones");
  const phi::DenseTensor& dense = dense_of(tensor);
  if (dense.numel() != 0 && !storage_of(dense)) return {};
  const bool has_data = dense.numel() != 0 && storage_of(dense)->ptr();
  Tensor view{{nullptr, from_paddle(dense.dtype())}, tensor.shape()};
  if (!has_data) return view;
  if (is_view(tensor)) view.strides = common::vectorize(dense.strides());
  require(lies_within_storage(dense), "a tensor of shape ", view.shape, " reaches outside its ",
          dense.capacity(), " bytes of memory");
  require(dense.meta().offset % (size_of(view.dtype) >> is_complex(view.dtype)) == 0, "a ",
          view.dtype, " tensor starts ", dense.meta().offset,
          " bytes into its memory, which is inside an element");
  // data() would refuse a view with more elements than its memory has.
  view.data = static_cast<char*>(storage_of(dense)->ptr()) + dense.meta().offset;
  return view;
}

}  // namespace

DType from_paddle(paddle::DataType dtype) {
#define PF_CASE(theirs, ours) \
  if (dtype == paddle::DataType::theirs) return DType::ours;
  PF_PADDLE_TYPES(PF_CASE)
#undef PF_CASE
  return DType::Other;
}

paddle::DataType to_paddle(DType dtype) {
#define PF_CASE(theirs, ours) \
  if (dtype == DType::ours) return paddle::DataType::theirs;
  PF_PADDLE_TYPES(PF_CASE)
#undef PF_CASE
  refuse("this Paddle has no ", dtype);
}

PaddleContext::PaddleContext(const PaddleTensors& inputs) {
  inputs_.reserve(inputs.size());
  const paddle::Tensor* anchor = nullptr;
  for (const paddle::Tensor& input : inputs) {
    inputs_.push_back(view_of(input));
    if (!inputs_.back().data || input.is_gpu_pinned()) continue;
    if (!anchor) anchor = &input;
    require(input.place() == anchor->place(), "the inputs lie on different devices, ",
            anchor->place(), " and ", input.place());
  }
  const size_t first = inputs.size() > 1 && !inputs[0].defined();  // x may be a Python number
  require(inputs_.at(first).present(), "the first input holds no data");
  if (!anchor) anchor = &inputs[first];
  place_ = anchor->is_gpu_pinned() ? phi::Place(paddle::DefaultGPUPlace()) : anchor->place();
  on_cuda = is_cuda(place_);
  require(on_cuda || anchor->is_cpu(), "this build has no kernels for ", place_);
#ifdef PF_WITH_CUDA
  if (!on_cuda) return;
  current_device_.emplace(device_index = place_.GetDeviceId());
  stream = stream_of(device_context(place_));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs_[i].data && inputs[i].is_gpu_pinned()) upload(inputs_[i], dense_of(inputs[i]));
  }
#endif
}

#ifdef PF_WITH_CUDA
void PaddleContext::upload(Tensor& pinned, const phi::DenseTensor& dense) {
  const Span span = span_of(dense);
  const Buffer copy = allocate({span.length}, pinned.dtype);
  cuda::copy_bytes(*this, pinned.advanced(-span.before).data, copy.data,
                   span.length * size_of(pinned.dtype));
  pinned.data = copy.advanced(span.before).data;
}
#endif

std::shared_ptr<phi::Allocation> PaddleContext::memory(int64_t bytes) const {
  bytes = std::max<int64_t>(bytes, 1);  // older Paddles refuse an output without memory
  if (!on_cuda) return host_block(bytes);
  // The context knows the stream, and whether Paddle is capturing a graph.
  const auto dense = new_dense([] { return phi::DenseTensor(); });
  meta_of(*dense) = {paddle::DataType::UINT8, common::make_ddim({bytes})};
  device_context(place_).DeviceContext::Alloc(dense.get(), paddle::DataType::UINT8);
  return storage_of(*dense);
}

Tensor PaddleContext::allocate(Shape shape, DType dtype) {
  int64_t bytes;
  require(!__builtin_mul_overflow(element_count(shape), size_of(dtype), &bytes), "shape ", shape,
          " is too large");
  const auto storage = bytes > 0 && Guards::are_on()
                           ? guards_.inside(*this, memory(bytes + 2 * Guards::kBytes), bytes)
                           : memory(bytes);
  allocations_.emplace_back(new_dense(
      [&] { return phi::DenseTensor(storage, {to_paddle(dtype), common::make_ddim(shape)}); }));
  void* data = bytes > 0 ? storage->ptr() : nullptr;
  return {{data, dtype}, std::move(shape), static_cast<int>(allocations_.size()) - 1};
}

PaddleTensors PaddleContext::release(const std::vector<Tensor>& outputs) {
  guards_.check(*this);
  PaddleTensors released;
  released.reserve(outputs.size());
  for (const Tensor& output : outputs) {
    const int handle = output.present() ? output.handle : allocate({0}, inputs_[0].dtype).handle;
    released.push_back(std::move(allocations_.at(handle)));
    if (output.strides.empty()) continue;
    meta_of(static_cast<phi::DenseTensor&>(*released.back().impl())).strides =
        common::make_ddim(output.strides);
  }
  return released;
}

}  // namespace pf::binding
