// One pass finds each column's largest size. In a second, a thread reads one pack of each of 16
// rows, which gives it a whole vector of codes for each of its columns.
#include "cuda/codes.cuh"
#include "cuda/kernels.h"
#include "cuda/padding.h"
#include "cuda/quantize_columns.h"

namespace pf::cuda {
namespace {

constexpr int kAcross = 8, kDown = 16;  // threads of a block
constexpr int kRows = kVectorBytes;     // for each of them

struct Params : RowQuantization {
  uint32_t* largest;
  unsigned strips;
  int rounds;
};

template <typename T>
PF_DEVICE void load_rows(const Matrix& x, int64_t top, int64_t col, Pack<T> (&packs)[kRows]) {
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    packs[i] = {};
    if (top + i < x.rows && col < x.cols)
      packs[i] = *reinterpret_cast<const Pack<T>*>(static_cast<const T*>(x.data) +
                                                   (top + i) * x.pitch + col);
  }
}

template <typename T>
__global__ void __launch_bounds__(kAcross* kDown) largest_kernel(const __grid_constant__ Params p) {
  const int64_t col = (int64_t{blockIdx.x % p.strips} * kAcross + threadIdx.x) * kPerVector<T>;
  LargestSizes<T> sizes;
  await_previous_kernel();
  for (int round = 0; round < p.rounds; ++round) {
    Pack<T> packs[kRows];
    load_rows(p.x,
              ((int64_t{blockIdx.x / p.strips} * p.rounds + round) * kDown + threadIdx.y) * kRows,
              col, packs);
    for (const Pack<T>& pack : packs) sizes.add(pack);
  }
  constexpr int kColumns = kAcross * kPerVector<T>;
  __shared__ uint32_t shares[kDown][kColumns + 1];
#pragma unroll
  for (int i = 0; i < kPerVector<T>; ++i)
    shares[threadIdx.y][threadIdx.x * kPerVector<T> + i] = sizes[i];
  __syncthreads();
  const int thread = threadIdx.y * kAcross + threadIdx.x;
  const int64_t own_col = int64_t{blockIdx.x % p.strips} * kColumns + thread;
  if (thread >= kColumns || own_col >= p.x.cols) return;
  uint32_t largest = 0;
  for (int y = 0; y < kDown; ++y) largest = max(largest, shares[y][thread]);
  atomicMax(p.largest + own_col, largest);
}

template <typename T>
__global__ void __launch_bounds__(kAcross* kDown) codes_kernel(const __grid_constant__ Params p) {
  const unsigned block = gridDim.x - 1 - blockIdx.x;  // the first pass left the last rows in cache
  const int64_t col = (int64_t{block % p.strips} * kAcross + threadIdx.x) * kPerVector<T>,
                top = (int64_t{block / p.strips} * kDown + threadIdx.y) * kRows;
  await_previous_kernel();
  if (top >= p.q.pitch) return;
  Pack<T> packs[kRows];
  load_rows(p.x, top, col, packs);
  uint32_t largest[kPerVector<T>];
#pragma unroll
  for (int i = 0; i < kPerVector<T>; ++i) largest[i] = col + i < p.x.cols ? p.largest[col + i] : 0;
  dispatch_code(p.q.dtype, [&](auto code) {
#pragma unroll
    for (int i = 0; i < kPerVector<T>; ++i) {
      if (col + i >= p.x.cols) break;
      const Quantizer quantizer(kDTypeOf<decltype(code)>, largest[i]);
      if (top == 0) p.scales[col + i] = quantizer.scale();
      float values[kRows];
#pragma unroll
      for (int row = 0; row < kRows; ++row) values[row] = packs[row].value(i);
      store(static_cast<uint8_t*>(p.q.data) + (col + i) * p.q.pitch + top,
            quantizer.codes<decltype(code)>(values), (1u << kRows) - 1);
    }
  });
}

}  // namespace

void quantize_columns(Context& context, const RowQuantization& problem) {
  constexpr int kMostRounds = 4;  // more rows for each block mean fewer atomic operations
  Params p{problem};
  p.x = padded(context, p.x, p.x.cols, p.x.rows, p.x.dtype);
  const Tensor largest = context.allocate({p.x.cols}, DType::Int32);
  fill_zero(context, largest);
  p.largest = static_cast<uint32_t*>(largest.data);
  dispatch_narrow_float(p.x.dtype, [&](auto zero) {
    using T = decltype(zero);
    p.strips = grid_size(ceil_div(p.x.cols, kAcross * kPerVector<T>));
    const int64_t bands = ceil_div(p.q.pitch, kDown * kRows);
    p.rounds = std::clamp<int64_t>(p.strips * bands / (16 * device_of(context).multiprocessors), 1,
                                   kMostRounds);
    launch(context, largest_kernel<T>,
           {grid_size(p.strips * ceil_div(bands, p.rounds)), {kAcross, kDown}}, p);
    launch(context, codes_kernel<T>, {grid_size(p.strips * bands), {kAcross, kDown}}, p);
  });
}

}  // namespace pf::cuda
