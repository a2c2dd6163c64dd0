#include "cuda/kernels.h"
#include "cuda/pack.cuh"
#include "math/quantize.h"

namespace pf::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kPacksPerThread = 4;

// A row of the block takes a row of x. It reads the row twice, the second time from cache.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    quantize_kernel(const __grid_constant__ RowQuantization p) {
  constexpr int N = kPerVector<T>;
  __shared__ uint32_t shares[kThreads / kWarp];
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const bool has_row = row < p.x.rows;
  const T* x = static_cast<const T*>(p.x.data) + row * p.x.pitch;
  const auto each_pack = [&](int64_t end, const auto& use) {
    for (int64_t first = threadIdx.x * N; has_row && first < end;
         first += kPacksPerThread * blockDim.x * N) {
      Fetch<T> fetches[kPacksPerThread];
#pragma unroll
      for (int i = 0; i < kPacksPerThread; ++i) {
        const int64_t col = first + i * blockDim.x * N;
        fetches[i].start(x + col, columns_inside<N>(col, p.x.cols));
      }
#pragma unroll
      for (int i = 0; i < kPacksPerThread; ++i) {
        const int64_t col = first + i * blockDim.x * N;
        float values[N];
        fetches[i].pack().unpack(values);
        blank_outside<N>(columns_inside<N>(col, p.x.cols), values);
        if (col < end) use(col, values);
      }
    }
  };

  await_previous_kernel();
  uint32_t largest = 0;
  each_pack(p.x.cols, [&](int64_t, const float* values) {
#pragma unroll
    for (int i = 0; i < N; ++i) largest = max(largest, size_bits(values[i]));
  });
  for (int lanes = 1; lanes < kWarp; lanes *= 2)
    largest = max(largest, shuffle_xor(largest, lanes));
  const int warps = blockDim.x / kWarp;
  if (threadIdx.x % kWarp == 0) shares[threadIdx.y * warps + threadIdx.x / kWarp] = largest;
  __syncthreads();
  for (int warp = 0; warp < warps; ++warp)
    largest = max(largest, shares[threadIdx.y * warps + warp]);

  dispatch_code(p.q.dtype, [&](auto code) {
    using Q = decltype(code);
    const float scale = scale_for<Q>(largest);
    if (has_row && threadIdx.x == 0) p.scales[row] = scale;
    each_pack(p.q.pitch, [&](int64_t col, const float* values) {
      uint8_t* to = static_cast<uint8_t*>(p.q.data) + row * p.q.pitch + col;
      const auto codes =
          Pack<uint8_t, N>::generate([&](int i) { return quantized<Q>(values[i], scale); });
      if (p.q.pitch % N == 0) return void(*reinterpret_cast<Pack<uint8_t, N>*>(to) = codes);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (col + i < p.q.pitch) to[i] = codes.get(i);
      }
    });
  });
}

}  // namespace

void quantize_rows(Context& context, const RowQuantization& p) {
  dispatch_float(p.x.dtype, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (sizeof(T) <= sizeof(float)) {
      const int64_t wanted = next_power_of_two(ceil_div(p.x.cols, kPerVector<T> * kPacksPerThread));
      const unsigned across = std::clamp<int64_t>(wanted, kWarp, kThreads),
                     down = kThreads / across;
      launch(context, quantize_kernel<T>, {grid_size(ceil_div(p.x.rows, down)), {across, down}}, p);
    }
  });
}

}  // namespace pf::cuda
