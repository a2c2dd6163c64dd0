// The activation's gradient and the bias gradient in one pass.
#include "cpu/column_sums.h"
#include "cpu/kernels.h"
#include "math/activation.h"

namespace pf::cpu {
namespace {

template <typename T>
PF_INLINE void add_row(const ActivationGrad& p, int64_t row, Buffer dz, T* sums, T* spare,
                       T* other_spare) {
  const int64_t width = p.dy.cols, at = row * width;
  const T* dy = read_run(p.dy.advanced(at), width, spare);
  const T* z = p.saved.data ? read_run(p.saved.advanced(at), width, other_spare) : dy;
  T* out = run_for(dz.advanced(at), spare);
  dispatch_activation(p.activation, [=](auto activation) {
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) {
      const T gradient = activation.gradient(dy[i], z[i]);
      out[i] = gradient;
      sums[i] += gradient;
    }
  });
}

template <typename T>
void run(Context& context, const ActivationGrad& p, Buffer dz) {
  const int threads = threads_for(p.dy.rows, p.dy.rows * p.dy.cols);
  const Spares<T> spares(context, threads, 2, p.dy.cols);
  const ColumnSums<T> sums(context, threads, p.dy.cols);
  parallel_for(threads, p.dy.rows, [&](int thread, int64_t begin, int64_t end) {
    vectorised([&] {
      sums.add_rows(thread, begin, end, [&](int64_t from, int64_t to, T* row_sums) {
        for (int64_t row = from; row < to; ++row)
          add_row(p, row, dz, row_sums, spares(thread, 0), spares(thread, 1));
      });
    });
  });
  sums.write(p.d_bias, 0, p.dy.cols);
}

}  // namespace

Matrix activation_grad(Context& context, const ActivationGrad& problem) {
  const Matrix& dy = problem.dy;
  Buffer dz;
  if (problem.wants_dz && problem.activation != Activation::None) {
    dz = context.allocate({dy.rows, dy.cols}, accumulator_of(dy.dtype));
  }
  if (dz.data || problem.d_bias.data) {
    dispatch_accumulator(dy.dtype, [&](auto zero) { run<decltype(zero)>(context, problem, dz); });
  }
  return dz.data ? Matrix{dz, dy.rows, dy.cols, dy.cols} : dy;
}

}  // namespace pf::cpu
