// Floats to 8-bit codes with a scale for each row, and back.
#include "cuda/codes.cuh"
#include "cuda/kernels.h"
#include "cuda/padding.h"
#include "cuda/quantize_columns.h"

namespace pf::cuda {
namespace {

constexpr int kThreads = 256, kMostThreads = 1024;
constexpr int kPacksPerThread = 4;

// A row of the block takes a row of x, and holds it in registers unless it is too long.
template <typename T, bool kAligned>
__global__ void __launch_bounds__(kMostThreads)
    quantize_kernel(const __grid_constant__ RowQuantization p) {
  constexpr int N = kPerVector<T>;
  __shared__ uint32_t shares[kMostThreads / kWarp];
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const int64_t length = row < p.x.rows ? p.q.pitch : 0;
  const T* x = static_cast<const T*>(p.x.data) + row * p.x.pitch;
  const int stride = blockDim.x * N, span = kPacksPerThread * stride;
  Pack<T> packs[kPacksPerThread];
  const auto load = [&](int64_t first) {
#pragma unroll
    for (int i = 0; i < kPacksPerThread; ++i) {
      const int64_t col = first + i * stride;
      if constexpr (kAligned) {
        packs[i] = col < p.x.cols ? *reinterpret_cast<const Pack<T>*>(x + col) : Pack<T>{};
      } else {
        const unsigned inside = columns_inside<N>(col, p.x.cols);
        Fetch<T> fetch;
        fetch.start(x + col, inside);
        const Pack<T> pack = packs[i] = fetch.pack();
        if (inside != (1u << N) - 1)
          packs[i] = pack.generate([&](int j) { return inside >> j & 1 ? pack.get(j) : T{}; });
      }
    }
  };

  await_previous_kernel();
  LargestSizes<T> sizes;
  int64_t first = threadIdx.x * N;
  for (; first < length; first += span) {
    load(first);
    for (const Pack<T>& pack : packs) sizes.add(pack);
  }
  uint32_t largest = 0;
#pragma unroll
  for (int i = 0; i < N; ++i) largest = max(largest, sizes[i]);
  const auto spread_over_warp = [&] {
    for (int lanes = 1; lanes < min(blockDim.x, kWarp); lanes *= 2)
      largest = max(largest, shuffle_xor(largest, lanes));
  };
  spread_over_warp();
  if (const unsigned warps = blockDim.x / kWarp; warps > 1) {
    if (threadIdx.x % kWarp == 0) shares[threadIdx.y * warps + threadIdx.x / kWarp] = largest;
    __syncthreads();
    largest = shares[threadIdx.y * warps + min(threadIdx.x % kWarp, warps - 1)];
    spread_over_warp();
  }

  const Quantizer quantizer(p.q.dtype, largest);
  if (row < p.x.rows && threadIdx.x == 0) p.scales[row] = quantizer.scale();
  // Backwards, since the registers hold the end of the row.
  for (first -= span; first >= 0; first -= span) {
    if (first + span < length) load(first);
    dispatch_code(p.q.dtype, [&](auto code) {
#pragma unroll
      for (int i = 0; i < kPacksPerThread; ++i) {
        const int64_t col = first + i * stride;
        if (col >= length) break;
        float values[N];
        packs[i].unpack(values);
        const auto codes = quantizer.codes<decltype(code)>(values);
        uint8_t* to = static_cast<uint8_t*>(p.q.data) + row * p.q.pitch + col;
        if (kAligned || p.q.pitch % N == 0) {
          *reinterpret_cast<Pack<uint8_t, N>*>(to) = codes;
        } else {
#pragma unroll
          for (int j = 0; j < N; ++j) {
            if (col + j < length) to[j] = codes.get(j);
          }
        }
      }
    });
  }
}

struct Expansion : RowExpansion {
  unsigned blocks_per_row;
};

template <typename T>
__global__ void __launch_bounds__(kThreads) expand_kernel(const __grid_constant__ Expansion p) {
  constexpr int N = kPerVector<T>;
  const int64_t row = int64_t{blockIdx.x / p.blocks_per_row} * blockDim.y + threadIdx.y;
  const auto col = [&](int i) {
    return (int64_t{blockIdx.x % p.blocks_per_row * kPacksPerThread + i} * blockDim.x +
            threadIdx.x) *
           N;
  };
  await_previous_kernel();
  if (row >= p.q.rows) return;
  const float scale = p.scales[row];
  dispatch_code(p.q.dtype, [&](auto code) {
    using Codes = Pack<decltype(code), N>;
    Codes codes[kPacksPerThread];
#pragma unroll
    for (int i = 0; i < kPacksPerThread; ++i) {
      if (col(i) < p.q.pitch)
        codes[i] = static_cast<const Codes*>(p.q.data)[(row * p.q.pitch + col(i)) / N];
    }
#pragma unroll
    for (int i = 0; i < kPacksPerThread; ++i) {
      if (col(i) >= p.q.pitch) break;
      float values[N];
#pragma unroll
      for (int j = 0; j < N; ++j) values[j] = code_value(codes[i], j) * scale;
      store(static_cast<T*>(p.out.data) + row * p.q.pitch + col(i), Pack<T>::of(values),
            (1u << N) - 1);
    }
  });
}

}  // namespace

void quantize_rows(Context& context, const RowQuantization& p) {
  if (p.x.transposed) return quantize_columns(context, p);
  dispatch_narrow_float(p.x.dtype, [&](auto zero) {
    using T = decltype(zero);
    const int64_t packs = ceil_div(p.q.pitch, kPerVector<T>);
    // A few rows take less time with a pack for each thread.
    const bool is_few = p.x.rows <= device_of(context).multiprocessors;
    constexpr int64_t kPacksPerSector = 4;  // of codes, which neighbours had best store at once
    const int64_t wanted =
        is_few ? packs
               : std::max(ceil_div(packs, kPacksPerThread), std::min(packs, kPacksPerSector));
    const unsigned across = threads_for_row(std::min<int64_t>(wanted, kMostThreads)),
                   down = ceil_div(is_few ? kWarp : kThreads / 2, across);
    const bool is_even = has_aligned_rows(p.x) && p.x.cols % kPerVector<T> == 0;
    launch(context, is_even ? quantize_kernel<T, true> : quantize_kernel<T, false>,
           {grid_size(ceil_div(p.x.rows, down)), {across, down}}, p);
  });
}

void expand_rows(Context& context, const RowExpansion& problem) {
  dispatch_narrow_float(problem.out.dtype, [&](auto zero) {
    Expansion p{problem};
    p.q.data = aligned(context, p.q, p.q.rows * p.q.pitch).data;
    const int64_t threads = ceil_div(p.q.pitch, kPerVector<decltype(zero)> * kPacksPerThread);
    p.blocks_per_row = ceil_div(threads, kThreads);
    const unsigned across = threads_for_row(ceil_div(threads, p.blocks_per_row)),
                   down = kThreads / across;
    launch(context, expand_kernel<decltype(zero)>,
           {grid_size(ceil_div(p.q.rows, down) * p.blocks_per_row), {across, down}}, p);
  });
}

}  // namespace pf::cuda
