// activation(a @ b + bias), and the gate that may follow it.
#include "cpu/kernels.h"
#include "cpu/product_tiles.h"
#include "cpu/scaled_product.h"
#include "cpu/simd.h"
#include "cpu/threads.h"
#include "math/activation.h"

namespace pf::cpu {
namespace {

template <typename T>
PF_INLINE void finish_row(const Product& p, int64_t at, int64_t count, T* z, const T* bias) {
  if (bias) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) z[i] += bias[i];
  }
  write_run(z, p.preactivation.advanced(at), count);
  T* y = run_for(p.out.advanced(at), z);
  dispatch_activation(p.activation, [=](auto activation) {
    if (std::is_same_v<decltype(activation), Identity> && y == z) return;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) y[i] = activation.value(z[i]);
  });
  write_run(y, p.out.advanced(at), count);
}

template <typename T>
void multiply_floats(Context& context, const Product& p) {
  const int64_t n = p.n();
  const bool is_bare = !p.bias.data && !p.preactivation.data && p.activation == Activation::None;
  if (is_bare && !is_half(p.out.dtype) && p.k() > 0) return multiply_whole<T>(p);
  const Spares<T> bias_spare(context, is_half(p.bias.dtype), 1, n);
  const T* bias = p.bias.data ? read_run(p.bias, n, bias_spare(0, 0)) : nullptr;
  const ProductTiles<T> tiles(context, p, p.preactivation.data ? p.preactivation : p.out, n);
  tiles.each([&](int, const Tile& tile, T* z, int64_t pitch) {
    vectorised([&] {
      for (int64_t i = 0; i < tile.rows; ++i)
        finish_row(p, (tile.row + i) * n + tile.col, tile.cols, z + i * pitch,
                   bias ? bias + tile.col : nullptr);
    });
  });
}

template <typename T>
void gate_rows(Context& context, const Gating& p) {
  const int64_t width = p.z.cols / 2;
  const int threads = threads_for(p.z.rows, p.z.rows * p.z.cols);
  const Spares<T> spares(context, threads, is_half(p.z.dtype), p.z.cols);
  parallel_for(threads, p.z.rows, [&](int thread, int64_t begin, int64_t end) {
    vectorised([&] {
      for (int64_t row = begin; row < end; ++row) {
        const T* z = read_run(p.z.advanced(row * p.z.pitch), p.z.cols, spares(thread, 0));
        T* out = run_for(p.out.advanced(row * width), spares(thread, 0));
        dispatch_gate(p.activation, [=](auto activation) {
#pragma omp simd
          for (int64_t i = 0; i < width; ++i) out[i] = activation.value(z[i]) * z[width + i];
        });
        write_run(out, p.out.advanced(row * width), width);
      }
    });
  });
}

}  // namespace

void multiply(Context& context, const Product& p) {
  if (p.is_scaled()) return multiply_scaled(context, p);
  dispatch_accumulator(p.out.dtype,
                       [&](auto zero) { multiply_floats<decltype(zero)>(context, p); });
}

void apply_gate(Context& context, const Gating& p) {
  dispatch_accumulator(p.z.dtype, [&](auto zero) { gate_rows<decltype(zero)>(context, p); });
}

}  // namespace pf::cpu
