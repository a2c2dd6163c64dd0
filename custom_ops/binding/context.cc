#include "binding/context.h"

#include "cpu/pages.h"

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

const phi::DenseTensor& dense_of(const paddle::Tensor& tensor) {
  return static_cast<const phi::DenseTensor&>(*tensor.impl());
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
  return {{has_data ? const_cast<void*>(dense.data()) : nullptr, from_paddle(dense.dtype())},
          tensor.shape()};
}

bool is_row_major(const phi::DenseTensor& tensor) {
  const auto &dims = tensor.dims(), &strides = tensor.strides();
  int64_t expected = 1;
  for (int axis = dims.size() - 1; axis >= 0 && tensor.numel() > 0; --axis) {
    if (dims[axis] > 1 && strides[axis] != expected) return false;
    expected *= dims[axis];
  }
  return true;
}

}  // namespace

void make_dense(paddle::Tensor& tensor) {
  if (!tensor.initialized() || !tensor.is_dense_tensor() || is_row_major(dense_of(tensor))) return;
  tensor.set_impl(
      new_dense([&] { return paddle::experimental::Trans2Contiguous(dense_of(tensor)); }));
}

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
  require(inputs_.at(0).present(), "the first input holds no data");
  if (!anchor) anchor = &inputs[0];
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
  const int64_t bytes = element_count({element_count(shape), size_of(dtype)});
  paddle::Tensor& tensor =
      allocations_.emplace_back(allocate_tensor(shape, to_paddle(dtype), place_));
  void* data = bytes > 0 ? tensor.data() : nullptr;
  if (!on_cuda) cpu::prefer_huge_pages(data, bytes);
  return {{data, dtype}, std::move(shape), static_cast<int>(allocations_.size()) - 1};
}

PaddleTensors PaddleContext::release(const std::vector<Tensor>& outputs) {
  PaddleTensors released;
  released.reserve(outputs.size());
  for (const Tensor& output : outputs) {
    const int handle = output.present() ? output.handle : allocate({0}, inputs_[0].dtype).handle;
    released.push_back(std::move(allocations_.at(handle)));
  }
  return released;
}

}  // namespace pf::binding
