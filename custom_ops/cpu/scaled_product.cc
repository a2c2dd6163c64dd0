// Products with 8-bit weights, tile by tile. Here `a` may also be of a float type.
#include "cpu/scaled_product.h"

#include <atomic>

#include "cpu/blocks.h"
#include "cpu/float_sums.h"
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

constexpr int64_t kTileHeight = 512, kTileWidth = 768;
constexpr int64_t kDepth = 1024;  // codes are widened this many inner steps at a time

bool widens_to_bfloat16(const Product& p) {
  return (is_float8(p.a.dtype) || p.a.dtype == DType::BFloat16) && has_bfloat16_gemm();
}

// Integer sums have a high fixed cost, which short ones cannot repay. Float32 holds them exactly.
bool sums_as_integers(const Product& p) {
  return p.a.dtype == DType::Int8 &&
         (p.k() >= 128 || (has_exact_int8_gemm() && p.k() > 0 && p.m() >= 8));
}

// For a few rows, packing the weights costs more than it gains. But each sum then ends by adding up
// a vector's lanes.
bool should_stream(const Product& p) {
  if (sums_as_integers(p)) return p.m() <= 2;
  return p.k() == 0 || p.m() <= std::min<int64_t>(3 + p.k() / 6, widens_to_bfloat16(p) ? 16 : 64);
}

Matrix rows_from(Matrix matrix, int64_t first, int64_t most) {
  matrix.data = matrix.advanced(first * matrix.pitch).data;
  matrix.rows = std::min(most, matrix.rows - first);
  return matrix;
}

// Rows that lie as closely in `to` as in `from` are converted in one run.
template <typename T>
void widen_block(const Matrix& from, int64_t col, int64_t cols, T* to, int64_t pitch) {
  if (from.pitch == pitch && from.cols == cols)
    return convert_run(from, {to, kDTypeOf<T>}, (from.rows - 1) * pitch + cols);
  constexpr int kRowsAhead = 4;
  for (int64_t row = 0; row < from.rows; ++row) {
    prefetch_run(from.advanced((row + kRowsAhead) * from.pitch + col).data,
                 std::min(cols, kDepth) * size_of(from.dtype));
    convert_run(from.advanced(row * from.pitch + col), {to + row * pitch, kDTypeOf<T>}, cols);
  }
}

// Rows of `pitch` values that end in zeros.
template <typename T>
void widen_and_pad(const Matrix& from, T* to, int64_t pitch) {
  parallel_for(
      threads_for(from.rows, from.rows * pitch), from.rows, [&](int, int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row)
          std::fill(to + row * pitch + from.cols, to + (row + 1) * pitch, 0);
        widen_block(rows_from(from, begin, end - begin), 0, from.cols, to + begin * pitch, pitch);
      });
}

// It asks for the weights to come as it goes.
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

// Reads each weight once.
void stream_weights(const int16_t* a, int64_t rows, int64_t pitch, const Matrix& b, int32_t* sums) {
  vectorised([&] {
    for (int64_t col = 0; col < b.rows; ++col) {
      const int8_t* weights = static_cast<const int8_t*>(b.data) + col * b.pitch;
      for (int64_t row = 0; row < rows; ++row)
        sums[row * b.rows + col] = dot(a + row * pitch, weights, b.cols);
    }
  });
}

template <typename Wide>
bool sum_widened(const Matrix& a, const Matrix& b, float* sums, Wide* a_spare) {
  const bool is_wide = a.dtype == kDTypeOf<Wide>;
  const int64_t a_pitch = is_wide ? a.pitch : std::min(a.pitch, kDepth),
                b_pitch = std::min(b.pitch, kDepth);
  Wide* b_spare = is_wide ? a_spare : a_spare + a.rows * a_pitch;
  for (int64_t inner = 0; inner < a.cols; inner += kDepth) {
    const int64_t depth = std::min(kDepth, a.cols - inner);
    if (!is_wide) widen_block(a, inner, depth, a_spare, a_pitch);
    widen_block(b, inner, depth, b_spare, b_pitch);
    const Wide* rows = is_wide ? static_cast<const Wide*>(a.data) + inner : a_spare;
    if (!gemm(Gemm<Wide>{false, true, a.rows, b.rows, depth, rows, a_pitch, b_spare, b_pitch,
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
        std::copy_n(sums, cols, static_cast<int32_t*>(out.data));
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

// The library multiplies operands of the type Wide.
template <typename Sum, typename Wide = Sum>
bool multiply_tiles(Context& context, const Product& p) {
  constexpr bool kIntegers = std::is_integral_v<Sum>;
  const int64_t m = p.a.rows, n = p.b.rows, k = p.a.cols;
  const bool streams = should_stream(p), widens = !streams && !kIntegers;
  constexpr int kLeastHeight = 8, kWidthWorthATile = 48;
  const int threads = threads_for(ceil_div(n, 16) * ceil_div(m, kLeastHeight),
                                  (m / 4 + 1) * (n + 16) * (k / 8 + 4));
  // Short sums cost less than a trip of their tile through the last-level cache.
  const int64_t most_height = std::clamp<int64_t>(2 * k, kTileHeight / 8, kTileHeight);
  // Narrow weights leave the threads to share the rows.
  const int64_t wanted_down =
      std::max(ceil_div(m, most_height),
               std::min(threads / ceil_div(n, kWidthWorthATile), m / kLeastHeight));
  const int64_t height = ceil_div(m, wanted_down), down = ceil_div(m, height);
  const int64_t wanted_across = ceil_div(round_up(ceil_div(n, kTileWidth) * down, threads), down);
  const int64_t width = round_up(ceil_div(n, wanted_across), 16), across = ceil_div(n, width);
  const int64_t depth = std::min(std::max(p.a.pitch, p.b.pitch), kDepth),
                pitch = round_up(k, kFloatRowStep);

  const Spares<float> columns(context, 1, 2, n);
  const Spares<std::conditional_t<kIntegers, int16_t, float>> few_rows(context, 1, streams,
                                                                       m * pitch);
  for (int64_t col = 0; col < n; ++col) columns(0, 0)[col] = p.b_scales[col];
  const float* bias = read_parameter(p.bias, n, 0.f, columns(0, 1));
  if (streams && k > 0) widen_and_pad(p.a, few_rows(0, 0), pitch);
  const Spares<Sum> tiles(context, threads, 1, height * width);
  const int64_t widened_rows = (p.a.dtype == kDTypeOf<Wide> ? 0 : height) + width;
  const Spares<Wide> operands(context, threads, widens, widened_rows * depth);

  std::atomic<bool> succeeded{true};
  parallel_for(threads, down * across, [&](int thread, int64_t begin, int64_t end) {
    Sum* sums = tiles(thread, 0);
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t row = tile / across * height, col = tile % across * width;
      const Matrix a = rows_from(p.a, row, height), b = rows_from(p.b, col, width);
      if constexpr (kIntegers) {
        const auto* codes = static_cast<const int8_t*>(a.data);
        if (streams) {
          stream_weights(few_rows(0, 0) + row * pitch, a.rows, pitch, b, sums);
        } else if (!has_exact_int8_gemm()) {
          sum_int8_products(a, b, sums);
        } else if (!gemm_int8(a.rows, b.rows, k, codes, a.pitch, static_cast<const int8_t*>(b.data),
                              b.pitch, sums)) {
          succeeded = false;
        }
      } else if (widens) {
        if (!sum_widened(a, b, sums, operands(thread, 0))) succeeded = false;
      } else {
        sum_float_products(few_rows(0, 0) + row * pitch, a.rows, b, sums);
      }
      finish_tile(p, sums, row, a.rows, col, b.rows, columns(0, 0) + col, bias + col);
    }
  });
  return succeeded;
}

}  // namespace

bool takes_float_rows(Context&, const Product&) { return true; }

void multiply_scaled(Context& context, const Product& p) {
  check_gemm(sums_as_integers(p)     ? multiply_tiles<int32_t>(context, p)
             : widens_to_bfloat16(p) ? multiply_tiles<float, BFloat16>(context, p)
                                     : multiply_tiles<float>(context, p),
             {p.m(), p.k(), p.n()});
}

}  // namespace pf::cpu
