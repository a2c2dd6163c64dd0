// Sums of column windows, and their gradient. Tensor addresses travel as kernel arguments.
#include "cuda/kernels.h"
#include "cuda/pack.cuh"

namespace pf::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kInArguments = 64;  // addresses that ride with the kernel that uses them
constexpr int kPerUpload = 480;   // addresses that fit in 4 KiB of arguments
constexpr int kLoadsInFlight = 8;
constexpr int kOutputsPerThread = 8;

struct Upload {
  void** to;
  int count;
  void* addresses[kPerUpload];
};

__global__ void upload_kernel(const __grid_constant__ Upload p) {
  await_previous_kernel();
  if (threadIdx.x < p.count) p.to[threadIdx.x] = p.addresses[threadIdx.x];
}

struct AddressTable {
  int count;
  void** uploaded;
  void* nearby[kInArguments];

  template <typename T>
  PF_DEVICE T* at(int i) const {
    T* address = static_cast<T*>(uploaded ? uploaded[i] : nearby[i]);
    __builtin_assume(__isGlobal(address));
    return address;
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
  for (int done = 0; done < table.count; done += kPerUpload) {
    Upload upload{table.uploaded + done, std::min(kPerUpload, table.count - done)};
    std::copy_n(addresses.begin() + done, upload.count, upload.addresses);
    launch(context, upload_kernel, {1, kPerUpload}, upload);
  }
  return table;
}

struct Params {
  PackGrid grid;  // over what the kernel writes
  void* narrow;
  int64_t width, start, length;
  AddressTable wide;
};

template <typename T>
__global__ void __launch_bounds__(kThreads) sum_kernel(const __grid_constant__ Params p) {
  const auto [row, col, inside] = p.grid.place<T>(int64_t{blockIdx.x} * kThreads + threadIdx.x);
  const int64_t at = row * p.width + p.start + col;
  await_previous_kernel();
  if (!inside) return;
  Accumulator<T> sums[kPerVector<T>] = {};
  for (int first = 0; first < p.wide.count; first += kLoadsInFlight) {
    Fetch<T> fetches[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (first + i < p.wide.count) fetches[i].start(p.wide.at<T>(first + i) + at, inside);
    }
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      if (first + i >= p.wide.count) break;
      Accumulator<T> values[kPerVector<T>];
      fetches[i].pack().unpack(values);
#pragma unroll
      for (int j = 0; j < kPerVector<T>; ++j) sums[j] += values[j];
    }
  }
  store(static_cast<T*>(p.narrow) + row * p.length + col, Pack<T>::of(sums), inside);
}

template <typename T>
__global__ void __launch_bounds__(kThreads) spread_kernel(const __grid_constant__ Params p) {
  const auto [row, col, inside] = p.grid.place<T>(int64_t{blockIdx.x} * kThreads + threadIdx.x);
  await_previous_kernel();
  if (!inside) return;
  const unsigned in_window = columns_inside<kPerVector<T>>(col - p.start, p.length);
  Fetch<T> fetch;
  fetch.start(static_cast<T*>(p.narrow) + row * p.length + col - p.start, in_window);
  Accumulator<T> values[kPerVector<T>];
  fetch.pack().unpack(values);
  blank_outside<kPerVector<T>>(in_window, values);
  const Pack<T> pack = Pack<T>::of(values);
  for (int i = blockIdx.y; i < p.wide.count; i += gridDim.y)
    store(p.wide.at<T>(i) + row * p.width + col, pack, inside);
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
    launch(context, sum_kernel<T>, {params.grid.blocks(kThreads), kThreads}, params);
  });
}

void spread_window(Context& context, const ColumnWindow& w) {
  dispatch_summable(w.narrow.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Params params{PackGrid::over<T>(w.rows, w.width, w.width),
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
