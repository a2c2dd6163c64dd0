// The activation's gradient and the bias gradient in one pass, which also aligns the rows.
#include "cuda/column_sums.h"
#include "cuda/kernels.h"
#include "cuda/pack.cuh"
#include "cuda/padding.h"
#include "math/activation.h"

namespace pf::cuda {
namespace {

constexpr int kThreads = 256;

// A bare sum reads half as much of each row.
constexpr int rows_in_flight(bool is_bare) { return is_bare ? 4 : 2; }

struct Params : ActivationGrad {
  Matrix dz;
  void* partials;
};

// A thread keeps one pack of columns, of each half where there are two, and walks down its block's
// share of the rows.
template <typename T, int kHalves, bool kBare = false>
__global__ void __launch_bounds__(kThreads)
    activation_grad_kernel(const __grid_constant__ Params p) {
  using Acc = Accumulator<T>;
  constexpr int kCount = kPerVector<T>, kRowsInFlight = rows_in_flight(kBare);
  __shared__ Acc shares[kHalves][kThreads * kCount];
  const int64_t width = p.dy.cols, block_col = int64_t{blockIdx.x} * blockDim.x * kCount,
                col = block_col + threadIdx.x * kCount;
  const unsigned inside = columns_inside<kCount>(col, width);
  const int64_t step = int64_t{gridDim.y} * blockDim.y;
  Acc sums[kHalves][kCount] = {};
  await_previous_kernel();
  for (int64_t top = blockIdx.y * blockDim.y + threadIdx.y; inside && top < p.dy.rows;
       top += kRowsInFlight * step) {
    Fetch<T> incoming[kRowsInFlight], saved[kRowsInFlight][kHalves];
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      const int64_t row = top + i * step;
      const unsigned wanted = row < p.dy.rows ? inside : 0;
      incoming[i].start(static_cast<const T*>(p.dy.data) + row * width + col, wanted);
#pragma unroll
      for (int h = 0; h < kHalves; ++h)
        saved[i][h].start(static_cast<const T*>(p.saved.data) + (row * kHalves + h) * width + col,
                          kBare ? 0 : wanted);
    }
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      const int64_t row = top + i * step;
      if (row >= p.dy.rows) break;
      Acc dy[kCount], z[kHalves][kCount], dz[kHalves][kCount], value[kCount];
      incoming[i].pack().unpack(dy);
#pragma unroll
      for (int h = 0; h < kHalves; ++h) saved[i][h].pack().unpack(z[h]);
      if constexpr (kHalves == 2) {
        dispatch_gate(p.activation, [&](auto activation) {
#pragma unroll
          for (int j = 0; j < kCount; ++j) {
            const auto all = gate_gradients(activation, dy[j], z[0][j], z[1][j]);
            value[j] = all.value, dz[0][j] = all.d_gate, dz[1][j] = all.d_linear;
          }
        });
      } else {
        dispatch_activation(kBare ? Activation::None : p.activation, [&](auto activation) {
#pragma unroll
          for (int j = 0; j < kCount; ++j)
            value[j] = activation.value(z[0][j]), dz[0][j] = activation.gradient(dy[j], z[0][j]);
        });
      }
      if (!kBare && p.value.data)
        store_anywhere(static_cast<T*>(p.value.data) + row * width + col, Pack<T>::of(value),
                       inside);
#pragma unroll
      for (int h = 0; h < kHalves; ++h) {
#pragma unroll
        for (int j = 0; j < kCount; ++j) sums[h][j] += dz[h][j];
        if (!p.dz.data) continue;
        blank_outside<kCount>(inside, dz[h]);
        T* to = static_cast<T*>(p.dz.data) + row * p.dz.pitch + h * width + col;
        kHalves == 1 ? store(to, Pack<T>::of(dz[h]), (1u << kCount) - 1)
                     : store_anywhere(to, Pack<T>::of(dz[h]), inside);
      }
    }
  }
  if (!p.d_bias.data) return;
  const int thread = threadIdx.y * blockDim.x + threadIdx.x, block_width = blockDim.x * kCount;
#pragma unroll
  for (int i = 0; i < kHalves * kCount; ++i)
    shares[i / kCount][thread * kCount + i % kCount] = sums[i / kCount][i % kCount];
  __syncthreads();
  if (thread >= block_width || block_col + thread >= width) return;
  for (int h = 0; h < kHalves; ++h) {
    Acc sum = 0;
    for (int y = 0; y < blockDim.y; ++y) sum += shares[h][y * block_width + thread];
    static_cast<Acc*>(p.partials)[(blockIdx.y * kHalves + h) * width + block_col + thread] = sum;
  }
}

template <typename T>
void run(Context& context, Params& p) {
  const auto kernel = !p.saved.data ? activation_grad_kernel<T, 1, true>
                      : p.gated     ? activation_grad_kernel<T, 2>
                                    : activation_grad_kernel<T, 1>;
  const int64_t packs = ceil_div(p.dy.cols, kPerVector<T>);
  const unsigned across = std::min<int64_t>(kWarp, next_power_of_two(packs)),
                 down = kThreads / across;
  Launch shape{grid_size(ceil_div(packs, across)), {across, down}};
  const int resident = resident_clusters(context, reinterpret_cast<const void*>(kernel), shape);
  shape.grid.y = std::clamp<int64_t>(resident / shape.grid.x, 1,
                                     ceil_div(p.dy.rows, down * rows_in_flight(!p.saved.data)));
  if (p.d_bias.data) p.partials = context.scratch<Accumulator<T>>(shape.grid.y * p.z_cols());
  launch(context, kernel, shape, p);
  finish_column_sums(context, {p.partials, shape.grid.y, p.z_cols(), {p.d_bias, {}}});
}

}  // namespace

Matrix activation_grad(Context& context, const ActivationGrad& problem) {
  Params p{problem};
  const bool needs_aligning = is_half(p.dy.dtype) && !has_aligned_rows(p.dy);
  if (p.wants_dz && (p.activation != Activation::None || needs_aligning)) {
    p.dz = aligned_matrix(context, p.dy.rows, p.z_cols(), p.dy.dtype);
    p.dz.ends_in_zeros = !p.gated;
  }
  if (p.dz.data || p.d_bias.data || p.value.data)
    dispatch_float(p.dy.dtype, [&](auto zero) { run<decltype(zero)>(context, p); });
  return p.dz.data ? p.dz : p.dy;
}

}  // namespace pf::cuda
