// The activation's gradient and the bias gradient in one pass, or as a product's epilogue.
#include "cpu/column_sums.h"
#include "cpu/kernels.h"
#include "cpu/product_tiles.h"
#include "math/activation.h"

namespace pf::cpu {
namespace {

constexpr int64_t kRun = 1024;

// Columns [col, col + count) of a row, where count <= kRun. `dz` is the whole matrix in T, or
// absent, and `sums` a whole row. `dy` may lie in dz.
template <typename T>
PF_INLINE void add_gradients(const ActivationGrad& p, int64_t row, int64_t col, int64_t count,
                             const T* dy, Buffer dz, T* sums) {
  alignas(64) T spares[4][kRun];
  const int64_t half = p.dy.cols, at = row * p.z_cols() + col;
  const Buffer value_home = p.value.advanced(row * half + col);
  const T* z = p.saved.data ? read_run(p.saved.advanced(at), count, spares[0]) : dy;
  T *out = run_for(dz.advanced(at), spares[1]), *value = run_for(value_home, spares[2]);
  sums += col;
  if (p.gated) {
    const T* linear = read_run(p.saved.advanced(at + half), count, spares[3]);
    T* d_linear = run_for(dz.advanced(at + half), spares[3]);
    dispatch_gate(p.activation, [=](auto activation) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        const auto [output, d_gate, d_other] = gate_gradients(activation, dy[i], z[i], linear[i]);
        value[i] = output;
        sums[i] += out[i] = d_gate;
        sums[half + i] += d_linear[i] = d_other;
      }
    });
  } else {
    dispatch_activation(p.activation, [=](auto activation) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        const T output = activation.value(z[i]), gradient = activation.gradient(dy[i], z[i]);
        value[i] = output;
        sums[i] += out[i] = gradient;
      }
    });
  }
  write_run(value, value_home, count);
}

// Some columns of rows [begin, end). read(row, col, count, spare) gives a run of dy.
template <typename T, typename Read>
void add_block(const ActivationGrad& p, const Tile& block, Buffer dz, const ColumnSums<T>& sums,
               int thread, const Read& read) {
  vectorised([&] {
    alignas(64) T spare[kRun];
    sums.add_rows(
        thread, block.row, block.row + block.rows, [&](int64_t from, int64_t to, T* row_sums) {
          for (int64_t row = from; row < to; ++row) {
            for (int64_t col = block.col, end = col + block.cols; col < end; col += kRun) {
              const int64_t count = std::min(kRun, end - col);
              add_gradients<T>(p, row, col, count, read(row, col, count, spare), dz, row_sums);
            }
          }
        });
  });
}

template <typename T>
void run_pass(Context& context, const ActivationGrad& p, Buffer dz) {
  const int threads = threads_for(p.dy.rows, p.dy.rows * p.dy.cols);
  const ColumnSums<T> sums(context, threads, p.z_cols());
  parallel_for(threads, p.dy.rows, [&](int thread, int64_t begin, int64_t end) {
    add_block(p, {begin, end - begin, 0, p.dy.cols}, dz, sums, thread,
              [&](int64_t row, int64_t col, int64_t count, T* spare) {
                return read_run(p.dy.advanced(row * p.dy.cols + col), count, spare);
              });
  });
  sums.write(p.d_bias, 0, p.z_cols());
}

template <typename T>
void run_as_epilogue(Context& context, const ProductGrad& p, const Matrix& dz) {
  const ProductTiles<T> tiles(context, p.source, dz, dz.pitch);
  const ColumnSums<T> sums(context, tiles.threads, p.z_cols());
  tiles.each([&](int thread, const Tile& tile, T*, int64_t) {
    add_block(p, tile, dz, sums, thread, [&](int64_t row, int64_t col, int64_t, T*) {
      return static_cast<const T*>(dz.data) + row * dz.pitch + col;
    });
  });
  sums.write(p.d_bias, 0, p.z_cols());
}

Matrix allocate_dz(Context& context, const ActivationGrad& p) {
  return {context.allocate({p.dy.rows, p.z_cols()}, accumulator_of(p.dy.dtype)), p.dy.rows,
          p.z_cols(), p.z_cols()};
}

}  // namespace

Matrix activation_grad(Context& context, const ActivationGrad& p) {
  const Matrix dz =
      p.wants_dz && p.activation != Activation::None ? allocate_dz(context, p) : Matrix{};
  if (dz.data || p.d_bias.data || p.value.data)
    dispatch_accumulator(p.dy.dtype, [&](auto zero) { run_pass<decltype(zero)>(context, p, dz); });
  return dz.data ? dz : p.dy;
}

std::optional<Matrix> product_activation_grad(Context& context, const ProductGrad& problem) {
  if (problem.source.is_scaled()) return {};
  const Matrix dz = allocate_dz(context, problem);
  dispatch_accumulator(dz.dtype,
                       [&](auto zero) { run_as_epilogue<decltype(zero)>(context, problem, dz); });
  return dz;
}

}  // namespace pf::cpu
