#include <array>
#include <climits>
#include <tuple>
#include <utility>

#include "cuda/bytes.h"
#include "cuda/device_guard.h"
#include "cuda/kernels.h"
#include "cuda/memo.h"
#include "cuda/runtime.h"

namespace pf::cuda {
namespace {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // lets the next call succeed
  throw std::runtime_error(message("CUDA error: ", cudaGetErrorString(status)));
}

cudaStream_t stream_of(const Context& context) { return static_cast<cudaStream_t>(context.stream); }

__global__ void probe_kernel() {}

void allow_large_shared_memory(Context& context, const void* kernel) {
  static Memo<std::pair<int, const void*>, bool> allowed;
  const int limit = device_of(context).shared_bytes;
  allowed.get({context.device_index, kernel}, [&] {
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, kernel));
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               limit - static_cast<int>(attributes.sharedSizeBytes)));
    return true;
  });
}

class Config : public cudaLaunchConfig_t {
 public:
  Config(Context& context, const void* kernel, const Launch& shape)
      : cudaLaunchConfig_t{shape.grid,         shape.block, static_cast<size_t>(shape.shared_bytes),
                           stream_of(context), attributes_, 0} {
    if (shape.shared_bytes > 0) allow_large_shared_memory(context, kernel);
    if (shape.cluster > 1)
      add(cudaLaunchAttributeClusterDimension).clusterDim = {static_cast<unsigned>(shape.cluster),
                                                             1, 1};
  }

  cudaLaunchAttributeValue& add(cudaLaunchAttributeID id) {
    attributes_[numAttrs].id = id;
    return attributes_[numAttrs++].val;
  }

 private:
  cudaLaunchAttribute attributes_[2];
};

}  // namespace

DeviceGuard::DeviceGuard(int device) {
  int current;
  check(cudaGetDevice(&current));
  // A new thread reports GPU 0 but has no context, which CUTLASS's calls to the driver need. Going
  // back would make one on a GPU that the process may never use.
  thread_local bool has_context = false;
  const bool is_new = !std::exchange(has_context, true) && current == 0;
  if (is_new || current != device) check(cudaSetDevice(device));
  if (!is_new && current != device) previous_ = current;
}

DeviceGuard::~DeviceGuard() {
  if (previous_ >= 0) cudaSetDevice(previous_);
}

Device device_of(const Context& context) {
  static Memo<int, Device> devices;
  return devices.get(context.device_index, [&] {
    Device device;
    check(cudaDeviceGetAttribute(&device.multiprocessors, cudaDevAttrMultiProcessorCount,
                                 context.device_index));
    check(cudaDeviceGetAttribute(&device.shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                 context.device_index));
    cudaFuncAttributes attributes;
    check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(probe_kernel)));
    int major, minor;
    check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, context.device_index));
    check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, context.device_index));
    device.capability = 10 * major + minor;
    device.architecture = attributes.ptxVersion;

    return device;
  });
}

void launch_untyped(Context& context, const void* kernel, const Launch& shape, const void* params) {
  Config config(context, kernel, shape);
  // Clusters that start early take whatever room is free, and then fewer of them fit.
  if (device_of(context).runs_hopper_code() && shape.cluster == 1) {
    config.add(cudaLaunchAttributeProgrammaticStreamSerialization)
        .programmaticStreamSerializationAllowed = 1;
  }
  void* arguments[] = {const_cast<void*>(params)};
  check(cudaLaunchKernelExC(&config, kernel, arguments));
}

int resident_clusters(Context& context, const void* kernel, const Launch& shape) {
  static Memo<std::tuple<int, const void*, int, int, int>, int> counts;
  const int threads = shape.block.x * shape.block.y;
  return counts.get(
      {context.device_index, kernel, threads, shape.shared_bytes, shape.cluster}, [&] {
        const Config config(context, kernel,
                            {dim3(shape.cluster), shape.block, shape.shared_bytes, shape.cluster});
        int count;
        if (shape.cluster > 1)
          return check(cudaOccupancyMaxActiveClusters(&count, kernel, &config)), count;
        check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, threads,
                                                            shape.shared_bytes));
        return count * device_of(context).multiprocessors;
      });
}

unsigned grid_size(int64_t count) {
  require(count <= INT_MAX, "the tensors need ", count, " blocks, more than one launch holds");
  return static_cast<unsigned>(count);
}

void fill_bytes(const Context& context, void* to, int value, int64_t count) {
  check(cudaMemsetAsync(to, value, count, stream_of(context)));
}

void copy_bytes(const Context& context, const void* from, void* to, int64_t count) {
  check(cudaMemcpyAsync(to, from, count, cudaMemcpyDefault, stream_of(context)));
  check(cudaStreamSynchronize(stream_of(context)));
}

void fill_zero(Context& context, const Tensor& tensor) {
  fill_bytes(context, tensor.data, 0, tensor.numel() * size_of(tensor.dtype));
}

}  // namespace pf::cuda
