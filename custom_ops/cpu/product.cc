// activation(a @ b + bias), tile by tile, so that the epilogue finds each tile in cache.
#include <atomic>

#include "cpu/gemm.h"
#include "cpu/kernels.h"
#include "cpu/rows.h"
#include "cpu/simd.h"
#include "cpu/threads.h"
#include "math/activation.h"

namespace pf::cpu {
namespace {

// The library packs both operands anew for each tile, which costs about 2% at this size.
constexpr int64_t kTileElements = 1 << 20;
constexpr int64_t kColumnStep = 48;  // a whole number of the library's register blocks
constexpr int64_t kHalfDepth = 512;  // halves are widened this many inner steps at a time

struct Tiling {
  int64_t height, width, down, across;
};

// The split into a multiple of `threads` tiles that repacks the least.
Tiling choose_tiling(int64_t m, int64_t n, int threads) {
  const int64_t wanted = round_up(ceil_div(m * n, kTileElements), threads);
  Tiling best{};
  double least = 0;
  for (int64_t across = 1; across <= wanted; ++across) {
    const int64_t width = std::min(n, round_up(ceil_div(n, across), kColumnStep));
    const int64_t height = ceil_div(m, ceil_div(wanted, across));
    const Tiling tiling{height, width, ceil_div(m, height), ceil_div(n, width)};
    constexpr double kPackingCost = 16;  // multiply-adds that packing one value takes the time of
    const double cost = ceil_div(tiling.down * tiling.across, threads) *
                        (1.0 * height * width + kPackingCost * (height + width));
    if (across == 1 || cost < least) best = tiling, least = cost;
  }
  return best;
}

// Rows [row, row + rows) and columns [col, col + cols) of the matrix as a product reads it.
Matrix block_of(const Matrix& matrix, int64_t row, int64_t rows, int64_t col, int64_t cols) {
  if (matrix.transposed) std::swap(row, col), std::swap(rows, cols);
  return {matrix.advanced(row * matrix.pitch + col), rows, cols, matrix.pitch, matrix.transposed};
}

template <typename T>
std::pair<const T*, int64_t> widened(const Matrix& block, T* spare) {
  if (!is_half(block.dtype)) return {static_cast<const T*>(block.data), block.pitch};
  for (int64_t row = 0; row < block.rows; ++row) {
    read_run(block.advanced(row * block.pitch), block.cols, spare + row * block.cols);
  }
  return {spare, block.cols};
}

template <typename T>
bool accumulate(const Product& p, T beta, T* out, int64_t pitch, T* a_spare, T* b_spare) {
  const auto [a, a_pitch] = widened(p.a, a_spare);
  const auto [b, b_pitch] = widened(p.b, b_spare);
  return gemm(Gemm<T>{p.a.transposed, p.b.transposed, p.m(), p.n(), p.k(), a, a_pitch, b, b_pitch,
                      beta, out, pitch});
}

template <typename T>
PF_INLINE void finish_row(const Product& p, int64_t at, int64_t count, T* z, const T* bias) {
  if (bias) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) z[i] += bias[i];
  }
  write_run(z, p.preactivation.advanced(at), count);
  T* y = run_for(p.out.advanced(at), z);
  dispatch_activation(p.activation, [=](auto activation) {
    if constexpr (!std::is_same_v<decltype(activation), Identity>) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) y[i] = activation.value(z[i]);
    }
  });
  write_run(y, p.out.advanced(at), count);
}

template <typename T>
bool multiply_tiles(Context& context, const Product& p) {
  const int64_t m = p.m(), n = p.n(), k = p.k();
  const bool halves = is_half(p.out.dtype);
  if (!halves && !p.bias.data && p.activation == Activation::None && k > 0) {
    return accumulate<T>(p, 0, static_cast<T*>(p.out.data), n, nullptr, nullptr);
  }
  const int threads = threads_for(m * ceil_div(n, kColumnStep), (m / 8 + 1) * n * (k / 4 + 1));
  const Tiling tiling = choose_tiling(m, n, threads);
  const int64_t depth = halves ? std::min(k, kHalfDepth) : k;
  const Spares<T> bias_spare(context, halves, 1, n),
      tiles(context, threads, halves, tiling.height * tiling.width);
  const Spares<T> a_spares(context, threads, halves, tiling.height * depth),
      b_spares(context, threads, halves, depth * tiling.width);
  const T* bias = p.bias.data ? read_run(p.bias, n, bias_spare(0, 0)) : nullptr;
  const Buffer first_home = p.preactivation.data ? p.preactivation : p.out;

  std::atomic<bool> succeeded{true};
  parallel_for(threads, tiling.down * tiling.across, [&](int thread, int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t row = tile / tiling.across * tiling.height,
                    rows = std::min(tiling.height, m - row);
      const int64_t col = tile % tiling.across * tiling.width,
                    cols = std::min(tiling.width, n - col);
      T* z = run_for(first_home.advanced(row * n + col), tiles(thread, 0));
      const int64_t pitch = halves ? cols : n;
      for (int64_t inner = 0; inner < k; inner += depth) {
        const int64_t steps = std::min(depth, k - inner);
        const Product part{
            block_of(p.a, row, rows, inner, steps), block_of(p.b, inner, steps, col, cols), {}};
        if (!accumulate<T>(part, inner > 0, z, pitch, a_spares(thread, 0), b_spares(thread, 0)))
          succeeded = false;
      }
      vectorised([&] {
        for (int64_t i = 0; i < rows; ++i) {
          if (k == 0) std::fill_n(z + i * pitch, cols, T{0});
          finish_row(p, (row + i) * n + col, cols, z + i * pitch, bias ? bias + col : nullptr);
        }
      });
    }
  });
  return succeeded;
}

}  // namespace

void multiply(Context& context, const Product& product) {
  dispatch_accumulator(product.out.dtype, [&](auto zero) {
    if (multiply_tiles<decltype(zero)>(context, product)) return;
    throw std::runtime_error(message("the matrix library failed on a product of ",
                                     Shape{product.m(), product.k(), product.n()}));
  });
}

}  // namespace pf::cpu
