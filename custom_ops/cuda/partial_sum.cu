// Sums of column windows, and their gradient. Tensor addresses travel as kernel arguments.
#include "cuda/kernels.h"
#include "cuda/pack.cuh"

namespace pf::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kInArguments = 480;  // addresses that fit in a launch's 4 KiB
constexpr int kLoadsInFlight = 4;
constexpr int kMaxShares = 32, kSharingThreads = 256;
constexpr int kOutputsPerThread = 8;

struct Upload {
  void** to;
  int count;
  void* addresses[kInArguments];
};

__global__ void upload_kernel(const __grid_constant__ Upload p) {
  await_previous_kernel();
  if (threadIdx.x < p.count) p.to[threadIdx.x] = p.addresses[threadIdx.x];
}

struct AddressTable {
  int count;
  void** uploaded;
  void* nearby[kInArguments];

  // Kept as two branches: one load that served both would wait for the data loads before it.
  template <typename T, int N>
  PF_DEVICE void read(int first, T* (&addresses)[N]) const {
    if (uploaded) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        addresses[i] = reinterpret_cast<T*>(
            __ldca(reinterpret_cast<const uintptr_t*>(uploaded) + min(first + i, count - 1)));
      }
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) addresses[i] = static_cast<T*>(nearby[first + i]);
    }
#pragma unroll
    for (int i = 0; i < N; ++i) __builtin_assume(__isGlobal(addresses[i]));
  }
};

// A long list goes up through launches, which unlike a host copy neither block nor break a graph
// capture.
AddressTable table_of(Context& context, const std::vector<void*>& addresses) {
  AddressTable table{static_cast<int>(addresses.size())};
  if (table.count <= kInArguments) {
    std::copy(addresses.begin(), addresses.end(), table.nearby);
    return table;
  }
  table.uploaded = context.scratch<void*>(table.count);
  for (int done = 0; done < table.count; done += kInArguments) {
    Upload upload{table.uploaded + done, std::min(kInArguments, table.count - done)};
    std::copy_n(addresses.begin() + done, upload.count, upload.addresses);
    launch(context, upload_kernel, {1, kInArguments}, upload);
  }
  return table;
}

struct Params {
  PackGrid grid;  // over what the kernel writes
  void* narrow;
  int64_t width, start, length;
  AddressTable wide;
};

// Where the output is small, the block's rows of threads each take a share of the list.
template <typename T>
__global__ void __launch_bounds__(kSharingThreads) sum_kernel(const __grid_constant__ Params p) {
  const auto [row, col, inside] = p.grid.place<T>(int64_t{blockIdx.x} * blockDim.x + threadIdx.x);
  const int64_t at = row * p.width + p.start + col;
  await_previous_kernel();
  Accumulator<T> sums[kPerVector<T>] = {};
#pragma unroll 1
  for (int first = threadIdx.y * kLoadsInFlight; first < p.wide.count;
       first += blockDim.y * kLoadsInFlight) {
    const T* inputs[kLoadsInFlight];
    p.wide.read(first, inputs);
    Fetch<T> fetches[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i)
      fetches[i].start(inputs[i] + at, first + i < p.wide.count ? inside : 0);
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      Accumulator<T> values[kPerVector<T>];
      fetches[i].pack().unpack(values);
#pragma unroll
      for (int j = 0; j < kPerVector<T>; ++j) sums[j] += values[j];
    }
  }
  if (blockDim.y > 1) {
    __shared__ Accumulator<T> shares[kPerVector<T>][kSharingThreads];
#pragma unroll
    for (int j = 0; j < kPerVector<T>; ++j)
      shares[j][threadIdx.y * blockDim.x + threadIdx.x] = sums[j];
    __syncthreads();
    if (threadIdx.y > 0) return;
    for (int share = 1; share < blockDim.y; ++share) {
#pragma unroll
      for (int j = 0; j < kPerVector<T>; ++j)
        sums[j] += shares[j][share * blockDim.x + threadIdx.x];
    }
  }
  store(static_cast<T*>(p.narrow) + row * p.length + col, Pack<T>::of(sums), inside);
}

// The gradient's pack at `col` of `row`, which may go on in the next rows.
template <typename T>
PF_DEVICE Pack<T> spread_pack(const Params& p, int64_t row, int64_t col, unsigned inside) {
  constexpr int N = kPerVector<T>;
  const T* narrow = static_cast<const T*>(p.narrow) + row * p.length - p.start;
  if (col + N > p.width) {
    return Pack<T>::generate([&](int i) {
      const bool in_window = inside >> i & 1 && col >= p.start && col < p.start + p.length;
      const T value = in_window ? narrow[col] : T{};
      if (++col == p.width) col = 0, narrow += p.length;
      return value;
    });
  }
  const unsigned in_window = columns_inside<N>(col - p.start, p.length);
  Fetch<T> fetch;
  fetch.start(narrow + col, in_window);
  Accumulator<T> values[N];
  fetch.pack().unpack(values);
  blank_outside<N>(in_window, values);
  return Pack<T>::of(values);
}

// The grid takes each output as one row, so that stores are whole at any width.
template <typename T>
__global__ void __launch_bounds__(kThreads) spread_kernel(const __grid_constant__ Params p) {
  const int64_t at = (int64_t{blockIdx.x} * kThreads + threadIdx.x) * kPerVector<T>,
                row = at / p.width;
  const unsigned inside = columns_inside<kPerVector<T>>(at, p.grid.length);
  await_previous_kernel();
  if (!inside) return;
  const Pack<T> pack = spread_pack<T>(p, row, at - row * p.width, inside);
  for (int first = blockIdx.y * kOutputsPerThread; first < p.wide.count;
       first += gridDim.y * kOutputsPerThread) {
    T* outputs[kOutputsPerThread];
    p.wide.read(first, outputs);
#pragma unroll
    for (int i = 0; i < kOutputsPerThread; ++i) {
      if (first + i < p.wide.count) store(outputs[i] + at, pack, inside);
    }
  }
}

}  // namespace

void sum_windows(Context& context, const ColumnWindow& w) {
  dispatch_summable(w.narrow.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Params params{PackGrid::over<T>(w.rows, w.length, w.length),
                        w.narrow.data,
                        w.width,
                        w.start,
                        w.length,
                        table_of(context, w.wide)};
    const int64_t threads_wanted = device_of(context).multiprocessors * int64_t{2048};
    const unsigned shares =
        std::min({ceil_div(threads_wanted, w.rows * params.grid.per_row),
                  ceil_div(params.wide.count, kLoadsInFlight), int64_t{kMaxShares}});
    const unsigned across =
        shares > 1 ? std::min<int>(kWarp, kSharingThreads / next_power_of_two(shares)) : kThreads;
    launch(context, sum_kernel<T>, {params.grid.blocks(across), {across, shares}}, params);
  });
}

void spread_window(Context& context, const ColumnWindow& w) {
  dispatch_summable(w.narrow.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Params params{PackGrid::over<T>(1, w.rows * w.width, 0),
                        w.narrow.data,
                        w.width,
                        w.start,
                        w.length,
                        table_of(context, w.wide)};
    const unsigned shares = std::min<int64_t>(ceil_div(params.wide.count, kOutputsPerThread), 1024);
    launch(context, spread_kernel<T>, {{params.grid.blocks(kThreads), shares}, kThreads}, params);
  });
}

}  // namespace pf::cuda
