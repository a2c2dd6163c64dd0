// Products with 8-bit weights, tile by tile. Here `a` may also be of a float type.
#include "cpu/scaled_product.h"

#include <atomic>

#include "cpu/blocks.h"
#include "cpu/gemm.h"
#include "cpu/int8_sums.h"
#include "cpu/kernels.h"
#include "cpu/rows.h"
#include "cpu/simd.h"
#include "cpu/threads.h"
#include "math/activation.h"
#include "math/quantize.h"

namespace pf::cpu {
namespace {

constexpr int64_t kFewRows = 4;       // up to here, packing the weights costs more than it gains
constexpr int64_t kShortestSum = 64;  // that pays for adding up a vector's lanes
constexpr int64_t kTileHeight = 512, kTileWidth = 768;
constexpr int64_t kDepth = 1024;  // codes are widened this many inner steps at a time

Matrix rows_from(const Matrix& matrix, int64_t first, int64_t most) {
  return {matrix.advanced(first * matrix.pitch), std::min(most, matrix.rows - first), matrix.cols,
          matrix.pitch};
}

template <typename T>
void widen_block(const Matrix& from, int64_t col, int64_t cols, T* to) {
  for (int64_t row = 0; row < from.rows; ++row)
    convert_run(from.advanced(row * from.pitch + col), {to + row * cols, kDTypeOf<T>}, cols);
}

// Each asks for the weights to come as it goes.
constexpr int64_t kBytesAhead = 4096;

PF_INLINE int32_t dot(const int16_t* a, const int8_t* b, int64_t count) {
  constexpr int kRun = 512;
  int32_t sum = 0;
  int64_t done = 0;
  for (; done + kRun <= count; done += kRun) {
    for (int line = 0; line < kRun; line += 64) prefetch_line(b + done + line + kBytesAhead);
    for (int i = 0; i < kRun; ++i) sum += a[done + i] * int16_t{b[done + i]};
  }
  prefetch_run(b + done + kBytesAhead, count - done);
  for (; done < count; ++done) sum += a[done] * int16_t{b[done]};
  return sum;
}

template <typename Q>
PF_INLINE float dot(const float* a, const Q* b, int64_t count) {
  constexpr int kCount = 2 * kLanes<float>;
  alignas(64) float wide[kDepth], sums[kCount] = {};
  for (int64_t done = 0; done < count; done += kDepth, a += kDepth, b += kDepth) {
    const int length = std::min(kDepth, count - done);
    if constexpr (kIsFloat8<Q>)
      convert_run({const_cast<Q*>(b), kDTypeOf<Q>}, {wide, DType::Float32}, length);
    const auto add = [&](int first, int lanes) {
      prefetch_line(b + first + kBytesAhead);
#pragma omp simd
      for (int i = 0; i < lanes; ++i) {
        if constexpr (kIsFloat8<Q>) {
          sums[i] += a[first + i] * wide[first + i];
        } else {
          sums[i] += a[first + i] * b[first + i];
        }
      }
    };
    int first = 0;
    for (; first + kCount <= length; first += kCount) add(first, kCount);
    add(first, length - first);
  }
  return tree_sum<kCount>(sums);
}

// Reads each weight once.
template <typename A, typename Q, typename Sum>
void stream_weights(const A* a, int64_t rows, int64_t pitch, const Matrix& b, Sum* sums) {
  vectorised([&] {
    for (int64_t col = 0; col < b.rows; ++col) {
      const Q* weights = static_cast<const Q*>(b.data) + col * b.pitch;
      for (int64_t row = 0; row < rows; ++row)
        sums[row * b.rows + col] = dot(a + row * pitch, weights, b.cols);
    }
  });
}

bool sum_as_floats(const Matrix& a, const Matrix& b, float* sums, float* a_spare, float* b_spare) {
  for (int64_t inner = 0; inner < a.cols; inner += kDepth) {
    const int64_t depth = std::min(kDepth, a.cols - inner);
    widen_block(a, inner, depth, a_spare);
    widen_block(b, inner, depth, b_spare);
    if (!gemm(Gemm<float>{false, true, a.rows, b.rows, depth, a_spare, depth, b_spare, depth,
                          inner > 0 ? 1.f : 0.f, sums, b.rows}))
      return false;
  }
  return true;
}

// `factors` and `bias` start at the tile's first column.
template <typename Sum>
void finish_tile(const Product& p, const Sum* sums, int64_t row, int64_t rows, int64_t col,
                 int64_t cols, const float* factors, const float* bias) {
  vectorised([&] {
    alignas(64) float spare[kTileWidth];
    for (int64_t end = row + rows; row < end; ++row, sums += cols) {
      const Buffer out = p.out.advanced(row * p.b.rows + col);
      if (out.dtype == DType::Int32) {
        std::memcpy(out.data, sums, cols * sizeof(Sum));
        continue;
      }
      float* values = run_for(out, spare);
      const float row_scale = p.a_scales[row];
#pragma omp simd
      for (int64_t i = 0; i < cols; ++i) values[i] = sums[i] * row_scale * factors[i] + bias[i];
      write_run(values, p.preactivation.advanced(row * p.b.rows + col), cols);
      dispatch_activation(p.activation, [&](auto activation) {
#pragma omp simd
        for (int64_t i = 0; i < cols; ++i) values[i] = activation.value(values[i]);
      });
      write_run(values, out, cols);
    }
  });
}

template <typename Sum>
bool multiply_tiles(Context& context, const Product& p) {
  constexpr bool kIntegers = std::is_integral_v<Sum>;
  const int64_t m = p.a.rows, n = p.b.rows, k = p.a.cols;
  const bool streams = (m <= kFewRows && k >= kShortestSum) || k == 0,
             widens = !streams && !kIntegers;
  const int threads =
      threads_for(ceil_div(n, 16) * ceil_div(m, kTileHeight), (m / 8 + 1) * n * (k / 8 + 1));
  const int64_t height = ceil_div(m, ceil_div(m, kTileHeight)), down = ceil_div(m, height);
  const int64_t wanted_across = ceil_div(round_up(ceil_div(n, kTileWidth) * down, threads), down);
  const int64_t width = round_up(ceil_div(n, wanted_across), 16), across = ceil_div(n, width);
  const int64_t depth = std::min(k, kDepth);

  const Spares<float> columns(context, 1, 2, n);
  const Spares<std::conditional_t<kIntegers, int16_t, float>> few_rows(context, 1, streams, m * k);
  for (int64_t col = 0; col < n; ++col) columns(0, 0)[col] = p.b_scales[col];
  const float* bias = read_parameter(p.bias, n, 0.f, columns(0, 1));
  if (streams && k > 0) widen_block(p.a, 0, k, few_rows(0, 0));
  const Spares<Sum> tiles(context, threads, 1, height * width);
  const Spares<float> floats(context, threads, widens, (height + width) * depth);

  std::atomic<bool> succeeded{true};
  parallel_for(threads, down * across, [&](int thread, int64_t begin, int64_t end) {
    Sum* sums = tiles(thread, 0);
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t row = tile / across * height, col = tile % across * width;
      const Matrix a = rows_from(p.a, row, height), b = rows_from(p.b, col, width);
      if constexpr (kIntegers) {
        const auto* codes = static_cast<const int8_t*>(a.data);
        if (streams) {
          stream_weights<int16_t, int8_t>(few_rows(0, 0), a.rows, k, b, sums);
        } else if (!has_exact_int8_gemm()) {
          sum_int8_products(a, b, sums);
        } else if (!gemm_int8(a.rows, b.rows, k, codes, a.pitch, static_cast<const int8_t*>(b.data),
                              b.pitch, sums)) {
          succeeded = false;
        }
      } else if (widens) {
        if (!sum_as_floats(a, b, sums, floats(thread, 0), floats(thread, 0) + height * depth))
          succeeded = false;
      } else {
        dispatch_code(b.dtype, [&](auto code) {
          stream_weights<float, decltype(code)>(few_rows(0, 0), a.rows, k, b, sums);
        });
      }
      finish_tile(p, sums, row, a.rows, col, b.rows, columns(0, 0) + col, bias + col);
    }
  });
  return succeeded;
}

}  // namespace

bool takes_float_rows(Context&, const Product&) { return true; }

void multiply_scaled(Context& context, const Product& p) {
  check_gemm(p.a.dtype == DType::Int8 ? multiply_tiles<int32_t>(context, p)
                                      : multiply_tiles<float>(context, p),
             {p.m(), p.k(), p.n()});
}

}  // namespace pf::cpu
