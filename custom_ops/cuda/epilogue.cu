#include "cuda/epilogue.h"
#include "cuda/pack.cuh"
#include "math/activation.h"

namespace pf::cuda {
namespace {

constexpr int kThreads = 256;

struct Params : Epilogue {
  PackGrid grid;
};

template <typename T, int kPacksPerThread>
__global__ void __launch_bounds__(kThreads) epilogue_kernel(const __grid_constant__ Params p) {
  using Acc = Accumulator<T>;
  constexpr int kCount = kPerVector<T>;
  PackGrid::Place places[kPacksPerThread];
  Fetch<T> fetches[kPacksPerThread];
  unsigned given[kPacksPerThread];
  await_previous_kernel();
#pragma unroll
  for (int i = 0; i < kPacksPerThread; ++i) {
    const auto [row, col, inside] = places[i] =
        p.grid.place<T>((int64_t{blockIdx.x} * kPacksPerThread + i) * kThreads + threadIdx.x);
    given[i] = row < p.from.rows ? inside & columns_inside<kCount>(col, p.from.cols) : 0;
    fetches[i].start(static_cast<const T*>(p.from.data) + row * p.from.pitch + col, given[i]);
  }
#pragma unroll
  for (int i = 0; i < kPacksPerThread; ++i) {
    const auto [row, col, inside] = places[i];
    if (!inside) continue;
    Acc values[kCount];
    fetches[i].pack().unpack(values);
    blank_outside<kCount>(given[i], values);
    if (p.bias.data) {
      Acc bias[kCount];
      fetches[i].start(static_cast<const T*>(p.bias.data) + col, inside);
      fetches[i].pack().unpack(bias);
#pragma unroll
      for (int j = 0; j < kCount; ++j) values[j] += bias[j];
    }
    const int64_t at = row * p.out.pitch + col;
    if (p.preactivation.data)
      store(static_cast<T*>(p.preactivation.data) + at, Pack<T>::of(values), inside);
    dispatch_activation(p.activation, [&](auto activation) {
#pragma unroll
      for (int j = 0; j < kCount; ++j) values[j] = activation.value(values[j]);
    });
    store(static_cast<T*>(p.out.data) + at, Pack<T>::of(values), inside);
  }
}

}  // namespace

void run_epilogue(Context& context, const Epilogue& e) {
  dispatch_float(e.out.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Params params{e, PackGrid::over<T>(e.out.rows, e.out.cols, e.out.pitch)};
    // A small pass takes as long as one thread does.
    if (params.grid.blocks(kThreads) <= 4 * device_of(context).multiprocessors)
      return launch(context, epilogue_kernel<T, 1>, {params.grid.blocks(kThreads), kThreads},
                    params);
    launch(context, epilogue_kernel<T, 2>, {params.grid.blocks(2 * kThreads), kThreads}, params);
  });
}

}  // namespace pf::cuda
