// The CUDA runtime, behind the few calls that the kernels need.
#pragma once

#include <cuda_runtime_api.h>

#include "core/context.h"
#include "core/portable.h"

namespace pf::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffffu;
inline constexpr int kVectorBytes = 16;  // the widest access of one thread

struct Device {
  int multiprocessors;
  int shared_bytes;  // the most that one block may have
  int capability;    // the GPU's, such as 90
  int architecture;  // what our kernels were compiled for, such as 90

  bool runs_hopper_code() const { return architecture >= 90; }  // clusters, early launch
};

Device device_of(const Context& context);

struct Launch {
  dim3 grid, block;
  int shared_bytes = 0;
  int cluster = 1;
};

void launch_untyped(Context& context, const void* kernel, const Launch& shape, const void* params);

// The kernel must call await_previous_kernel() before it touches global memory.
template <typename Params>
void launch(Context& context, void (*kernel)(Params), const Launch& shape, const Params& params) {
  launch_untyped(context, reinterpret_cast<const void*>(kernel), shape, &params);
}

// How many clusters of this shape, or blocks where there is no cluster, the GPU runs at once.
int resident_clusters(Context& context, const void* kernel, const Launch& shape);

// At least `count` threads that shuffles can span: a power of two up to a warp, or whole warps.
inline int threads_for_row(int64_t count) {
  return count <= kWarp ? next_power_of_two(count) : round_up(count, kWarp);
}

// A grid of `count` blocks.
unsigned grid_size(int64_t count);

PF_INLINE bool is_aligned(const void* data) {
  return reinterpret_cast<uintptr_t>(data) % kVectorBytes == 0;
}

#ifdef __CUDACC__
// From Hopper on, a kernel is set up while the previous one runs, and here waits for its end. It
// also lets the next one be set up.
__device__ __forceinline__ void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <typename T>
__device__ __forceinline__ T shuffle_xor(T value, int lanes) {
  if constexpr (kIsComplex<T>) {
    return {shuffle_xor(value.real, lanes), shuffle_xor(value.imag, lanes)};
  } else {
    return __shfl_xor_sync(kAllLanes, value, lanes);
  }
}
#endif

}  // namespace pf::cuda
