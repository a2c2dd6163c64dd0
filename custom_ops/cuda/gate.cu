#include "cuda/kernels.h"
#include "cuda/pack.cuh"
#include "math/activation.h"

namespace pf::cuda {
namespace {

constexpr int kThreads = 256;

struct Params : Gating {
  PackGrid grid;
};

template <typename T>
__global__ void __launch_bounds__(kThreads) gate_kernel(const __grid_constant__ Params p) {
  const auto [row, col, inside] = p.grid.place<T>(int64_t{blockIdx.x} * kThreads + threadIdx.x);
  await_previous_kernel();
  if (!inside) return;
  const T* z = static_cast<const T*>(p.z.data) + row * p.z.pitch + col;
  Fetch<T> left, right;
  left.start(z, inside);
  right.start(z + p.grid.length, inside);
  Accumulator<T> gates[kPerVector<T>], values[kPerVector<T>];
  left.pack().unpack(gates);
  right.pack().unpack(values);
  dispatch_gate(p.activation, [&](auto activation) {
#pragma unroll
    for (int i = 0; i < kPerVector<T>; ++i) values[i] *= activation.value(gates[i]);
  });
  store(static_cast<T*>(p.out.data) + row * p.grid.pitch + col, Pack<T>::of(values), inside);
}

}  // namespace

void apply_gate(Context& context, const Gating& problem) {
  dispatch_float(problem.out.dtype, [&](auto zero) {
    using T = decltype(zero);
    const int64_t width = problem.z.cols / 2;
    const Params p{problem, PackGrid::over<T>(problem.z.rows, width, width)};
    launch(context, gate_kernel<T>, {p.grid.blocks(kThreads), kThreads}, p);
  });
}

}  // namespace pf::cuda
