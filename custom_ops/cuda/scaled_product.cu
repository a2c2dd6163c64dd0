// Chooses among the 8-bit products. The one for any GPU is cuBLASLt's sums, then a pass that
// scales.
#include "cuda/cublaslt.h"
#include "cuda/epilogue.h"
#include "cuda/hopper/products.h"
#include "cuda/kernels.h"
#include "cuda/scaled_sum.cuh"
#include "cuda/weight_stream.h"
#include "math/activation.h"

namespace pf::cuda {
namespace {

constexpr int kThreads = 256;

struct Params : ScaledProduct {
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
      values[i] = scaled_sum(p, row, col + i, sum);
    }
  }
  if constexpr (!std::is_integral_v<T>) {
    dispatch_activation(p.activation, [&](auto activation) {
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = activation.value(values[i]);
    });
  }
  store(static_cast<T*>(p.out.data) + row * p.grid.pitch + col, Pack<T>::of(values), inside);
}

template <typename T>
void scale_sums(Context& context, const ScaledProduct& p, const Matrix& sums) {
  const Params params{p, sums, PackGrid::over<T>(p.a.rows, p.b.rows, p.b.rows)};
  launch(context, scale_sums_kernel<T>, {params.grid.blocks(kThreads), kThreads}, params);
}

// The matrix as rows x cols of `dtype`, aligned and filled up with zeros.
Matrix padded(Context& context, Matrix matrix, int64_t rows, int64_t cols, DType dtype) {
  if (has_aligned_rows(matrix) && dtype == matrix.dtype && rows == matrix.rows &&
      (cols == matrix.cols || matrix.ends_in_zeros))
    return matrix.cols = cols, matrix;
  const Tensor copy = context.allocate({rows, cols}, dtype);
  if (rows != matrix.rows || cols != matrix.cols) fill_zero(context, copy);
  if (matrix.cols == 0) return {copy, rows, cols, cols};
  Elementwise move{BinaryOp::Second, dtype, StridePlan({matrix.rows, matrix.cols})};
  // FP8 codes move as bytes, which keeps them as they are.
  const bool same = dtype == matrix.dtype;
  if (same) move.work = DType::UInt8;
  move.operands[kY] = {matrix.data, same ? move.work : matrix.dtype};
  move.operands[kOut] = {copy.data, move.work};
  move.plan.add_operand(kY, {{}, {matrix.rows, matrix.cols}, -1, {matrix.pitch, 1}});
  move.plan.add_operand(kOut, {{}, {matrix.rows, matrix.cols}, -1, {cols, 1}});
  move.plan.axes[0].strides[kOut] = 1;
  elementwise(context, move);
  return {copy, rows, cols, cols};
}

#ifdef PF_WITH_HOPPER
bool suits_hopper(const Context& context, const ScaledProduct& p) {
  const bool has_kernel =
      p.a.dtype == p.b.dtype && p.a.dtype != DType::Float8E5M2 && p.out.dtype != DType::Float32;
  return has_kernel && device_of(context).capability == 90 &&
         p.b.rows * size_of(p.out.dtype) % kVectorBytes == 0 &&
         std::max({p.a.rows, p.a.cols, p.b.rows}) < 1 << 30;
}

void multiply_on_hopper(Context& context, ScaledProduct p) {
  constexpr int64_t kShallow = 1024;
  if (p.bias.data && p.bias.dtype != DType::Float32)
    p.bias = padded(context, {p.bias, 1, p.b.rows, p.b.rows}, 1, p.b.rows, DType::Float32);
  const auto kernel = p.out.dtype == DType::Int32 ? hopper::int8_sums
                      : is_float8(p.a.dtype)      ? hopper::e4m3
                      : p.a.cols <= kShallow      ? hopper::int8_shallow
                                                  : hopper::int8_deep;
  kernel(context, p);
}
#endif

}  // namespace

bool takes_float_rows(Context& context, const ScaledProduct& p) {
  return can_stream_weights(context, p);
}

void multiply_scaled(Context& context, const ScaledProduct& p) {
  if (can_stream_weights(context, p)) return stream_weights(context, p);
  const bool integers = p.a.dtype == DType::Int8;
  // The library has no product of two e5m2 matrices. bfloat16 holds their values exactly.
  const bool widens = p.a.dtype == DType::Float8E5M2 && p.b.dtype == DType::Float8E5M2;
  const int64_t m = p.a.rows, n = round_up(p.b.rows, 4),
                k = round_up(std::max<int64_t>(p.a.cols, 1), kVectorBytes);
  const auto prepared = [&](Matrix matrix, int64_t rows) {
    matrix.ends_in_zeros &= matrix.cols > 0;
    return padded(context, matrix, rows, k, widens ? DType::BFloat16 : matrix.dtype);
  };
#ifdef PF_WITH_HOPPER
  if (suits_hopper(context, p)) {
    ScaledProduct aligned = p;
    aligned.a = prepared(p.a, m), aligned.b = prepared(p.b, n);
    return multiply_on_hopper(context, aligned);
  }
#endif
  const bool is_final = p.out.dtype == DType::Int32 && n == p.b.rows;
  const Matrix sums{
      is_final ? p.out : Buffer{context.allocate({m, n}, integers ? DType::Int32 : DType::Float32)},
      m, n, n};
  if (!cublaslt_multiply(context, {prepared(p.a, m), prepared(p.b, n).t(), sums}, n)) {
    refuse("cuBLASLt has no ", p.a.dtype, " kernel for a product of ", Shape{m, p.a.cols, p.b.rows},
           " on this GPU", integers ? "" : "; FP8 needs compute capability 8.9 or later");
  }
  if (is_final) return;
  switch (p.out.dtype) {
    case DType::Int32: return scale_sums<int32_t>(context, p, sums);
    case DType::Float16: return scale_sums<Float16>(context, p, sums);
    case DType::BFloat16: return scale_sums<BFloat16>(context, p, sums);
    default: return scale_sums<float>(context, p, sums);
  }
}

}  // namespace pf::cuda
