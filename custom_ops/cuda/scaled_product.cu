#include "cuda/column_terms.cuh"
#include "cuda/cublaslt.h"
#include "cuda/padding.h"
#include "cuda/scaled_product.h"
#include "math/activation.h"

namespace pf::cuda {
namespace {

constexpr int kThreads = 256;

struct Params : Product {
  Matrix sums;
  PackGrid grid;
};

template <typename T>
__global__ void __launch_bounds__(kThreads) scale_sums_kernel(const __grid_constant__ Params p) {
  constexpr int N = kPerVector<T>;
  const auto [row, col, inside] = p.grid.place<T>(int64_t{blockIdx.x} * kThreads + threadIdx.x);
  await_previous_kernel();
  if (!inside) return;
  const int32_t* sums = static_cast<const int32_t*>(p.sums.data) + row * p.sums.pitch + col;
  Accumulator<T> values[N] = {};
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (!(inside >> i & 1)) continue;
    if constexpr (std::is_integral_v<T>) {
      values[i] = sums[i];
    } else {
      const float sum =
          p.sums.dtype == DType::Int32 ? static_cast<float>(sums[i]) : __int_as_float(sums[i]);
      values[i] = ColumnTerms(p, col + i).applied(sum, p.a_scales[row]);
    }
  }
  const int64_t at = row * p.grid.pitch + col;
  if constexpr (!std::is_integral_v<T>) {
    if (p.preactivation.data)
      store(static_cast<T*>(p.preactivation.data) + at, Pack<T>::of(values), inside);
    dispatch_activation(p.activation, [&](auto activation) {
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = activation.value(values[i]);
    });
  }
  store(static_cast<T*>(p.out.data) + at, Pack<T>::of(values), inside);
}

template <typename T>
void scale_sums(Context& context, const Product& p, const Matrix& sums) {
  const Params params{p, sums, PackGrid::over<T>(p.a.rows, p.b.rows, p.b.rows)};
  launch(context, scale_sums_kernel<T>, {params.grid.blocks(kThreads), kThreads}, params);
}

}  // namespace

void multiply_scaled(Context& context, const Product& p) {
  constexpr int kColumnStep = 4;  // what the library asks of int8 products
  const bool integers = p.a.dtype == DType::Int8;
  // The library has no product of two e5m2 matrices. bfloat16 holds their values exactly.
  const bool widens = p.a.dtype == DType::Float8E5M2 && p.b.dtype == DType::Float8E5M2;
  const int64_t m = p.m(), n = round_up(p.n(), kColumnStep),
                k = round_up(std::max<int64_t>(p.k(), 1), kVectorBytes);
  const bool is_final = p.out.dtype == DType::Int32 && n == p.n();
  const Buffer sums_memory =
      is_final ? p.out : Buffer{context.allocate({m, n}, integers ? DType::Int32 : DType::Float32)};
  const Matrix sums{sums_memory, m, n, n};
  const Matrix a = padded(context, p.a, m, k, widens ? DType::BFloat16 : p.a.dtype);
  const auto sum_columns = [&](int64_t first, int64_t count) {
    if (count == 0) return;
    Matrix b = p.b;
    b.data = b.advanced(first * b.pitch).data, b.rows = count;
    b = padded(context, b, k, round_up(count, kColumnStep), widens ? DType::BFloat16 : b.dtype);
    if (cublaslt_multiply(context, {a, b, sums.advanced(first)}, n)) return;
    refuse("cuBLASLt has no ", p.a.dtype, " kernel for a product of ", Shape{m, p.k(), p.n()},
           " on this GPU", integers ? "" : "; FP8 needs compute capability 8.9 or later");
  };
  // Apart, the odd columns spare a copy of the other weights, and cost another pass over `a`.
  const int64_t uncopied = m < p.n() ? p.n() - p.n() % kColumnStep : 0;
  sum_columns(0, uncopied);
  sum_columns(uncopied, p.n() - uncopied);
  if (is_final) return;
  switch (p.out.dtype) {
    case DType::Int32: return scale_sums<int32_t>(context, p, sums);
    case DType::Float16: return scale_sums<Float16>(context, p, sums);
    case DType::BFloat16: return scale_sums<BFloat16>(context, p, sums);
    default: return scale_sums<float>(context, p, sums);
  }
}

}  // namespace pf::cuda
