#include "binding/context.h"

#include "binding/host_blocks.h"

// clang-format off
#define PF_PADDLE_TYPES(X)                                                                      \
  X(BOOL, Bool) X(UINT8, UInt8) X(INT8, Int8) X(INT16, Int16) X(INT32, Int32) X(INT64, Int64)   \
  X(FLOAT16, Float16) X(BFLOAT16, BFloat16) X(FLOAT32, Float32) X(FLOAT64, Float64)             \
  X(COMPLEX64, Complex64) X(COMPLEX128, Complex128) PF_PADDLE_FLOAT8_TYPES(X)
// clang-format on

namespace pf::binding {

void* current_stream(const paddle::Tensor& tensor);

namespace {

bool is_cuda([[maybe_unused]] const paddle::Tensor& tensor) {
#ifdef PF_CUSTOM_DEVICE
  return tensor.is_custom_device() && tensor.place().GetDeviceType() == PF_CUSTOM_DEVICE;
#elif defined(PF_WITH_CUDA)
  return tensor.is_gpu();
#else
  return false;
#endif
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
    if (!inputs_.back().data) continue;
    if (!anchor) anchor = &input;
    require(input.place() == anchor->place(), "the inputs lie on different devices, ",
            anchor->place(), " and ", input.place());
  }
  const size_t first = inputs.size() > 1 && !inputs[0].defined();  // x may be a Python number
  require(inputs_.at(first).present(), "the first input holds no data");
  if (!anchor) anchor = &inputs[first];
  place_ = anchor->place();
  on_cuda = is_cuda(*anchor);
  require(on_cuda || anchor->is_cpu(), "this build has no kernels for ", place_);
#ifdef PF_WITH_CUDA
  if (on_cuda) {
    guard_.emplace(device_index = place_.GetDeviceId());
    stream = current_stream(*anchor);
  }
#endif
}

Tensor PaddleContext::allocate(Shape shape, DType dtype) {
  int64_t bytes;
  require(!__builtin_mul_overflow(element_count(shape), size_of(dtype), &bytes), "shape ", shape,
          " is too large");
  const auto on_host = [&] {
    return phi::DenseTensor(host_block(bytes), {to_paddle(dtype), common::make_ddim(shape)});
  };
  paddle::Tensor& tensor = allocations_.emplace_back(
      on_cuda || bytes == 0 ? allocate_tensor(shape, to_paddle(dtype), bytes, place_)
                            : paddle::Tensor(new_dense(on_host)));
  void* data = bytes > 0 ? tensor.data() : nullptr;
  return {{data, dtype}, std::move(shape), static_cast<int>(allocations_.size()) - 1};
}

PaddleTensors PaddleContext::release(const std::vector<Tensor>& outputs) {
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
