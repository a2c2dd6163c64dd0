#include "cuda/column_sums.h"
#include "cuda/pack.cuh"
#include "math/arithmetic.h"

namespace pf::cuda {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kLoadsInFlight = 8;

template <typename Acc>
__global__ void __launch_bounds__(kMaxThreads)
    column_sums_kernel(const __grid_constant__ ColumnSums p) {
  __shared__ Acc shares[kMaxThreads];
  const Buffer out = p.outputs[blockIdx.y];
  const int64_t col = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const Acc* column = static_cast<const Acc*>(p.partials) + blockIdx.y * p.parts * p.width + col;
  await_previous_kernel();
  if (!out.data) return;
  Acc sum{};
  for (int64_t first = threadIdx.y; first < p.parts && col < p.width;
       first += kLoadsInFlight * blockDim.y) {
    Acc values[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int64_t part = first + i * blockDim.y;
      values[i] = part < p.parts ? column[part * p.width] : Acc{};
    }
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) sum = plus(sum, values[i]);
  }
  Acc* const own = shares + threadIdx.y * blockDim.x + threadIdx.x;
  // Each round folds the rows of threads by a factor of kLoadsInFlight.
  for (int left = blockDim.y; left > 1;) {
    const int kept = (left + kLoadsInFlight - 1) / kLoadsInFlight;
    if (threadIdx.y >= kept && threadIdx.y < left) *own = sum;
    __syncthreads();
#pragma unroll
    for (int i = 1; i < kLoadsInFlight; ++i) {
      if (threadIdx.y < kept && threadIdx.y + i * kept < left)
        sum = plus(sum, own[i * kept * blockDim.x]);
    }
    left = kept;
  }
  if (threadIdx.y > 0 || col >= p.width) return;
  dispatch_any(out.dtype, [&](auto zero) {
    static_cast<decltype(zero)*>(out.data)[col] = convert<decltype(zero)>(sum);
  });
}

}  // namespace

void finish_column_sums(Context& context, const ColumnSums& sums) {
  const auto& [first, second] = sums.outputs;
  if (!first.data && !second.data) return;
  const int per_thread =
      kLoadsInFlight * (sums.width > 8192 ? 4 : 1);  // wide rows fill the GPU anyway
  constexpr int kNarrowest = 8;                      // a memory sector
  const int64_t wanted = ceil_div(sums.parts, per_thread);
  const unsigned down = std::min<int64_t>(wanted, kMaxThreads / kNarrowest);
  const unsigned across =
      down > kMaxThreads / kWarp ? kNarrowest : round_up(ceil_div(256, down), kWarp);
  const Launch shape{{grid_size(ceil_div(sums.width, across)), second.data ? 2u : 1u},
                     {across, down}};
  dispatch_any(sums.accumulator, [&](auto zero) {
    using Acc = decltype(zero);
    if constexpr (std::is_floating_point_v<Acc> || kIsComplex<Acc>)
      launch(context, column_sums_kernel<Acc>, shape, sums);
  });
}

}  // namespace pf::cuda
