// LayerNorm, RMSNorm and their residual forms. A row comes from memory once; later passes hit
// cache.
#include <cmath>

#include "cpu/column_sums.h"
#include "cpu/kernels.h"

namespace pf::cpu {
namespace {

PF_INLINE Upcoming upcoming(Buffer first, Buffer second, int64_t at) {
  return {first.advanced(at).data, second.advanced(at).data, size_of(first.dtype)};
}

template <typename T>
PF_INLINE Pair<T> row_stats(const T* x, int64_t width, bool centered, T epsilon,
                            const Upcoming& outputs) {
  T guess = 0;
  if (centered)
    guess = sum_pairs<T>(width, {}, [=](int64_t i, T& sum, T&) { sum += x[i]; }).first / width;
  // The second pass also corrects the mean, which makes a constant row come out as exact zeros.
  const auto [drift, squares] =
      sum_pairs<T>(width, outputs, [=](int64_t i, T& sum, T& sum_of_squares) {
        const T deviation = x[i] - guess;
        sum += deviation;
        sum_of_squares += deviation * deviation;
      });
  const T correction = centered ? drift / width : 0;
  const T variance = squares / width - correction * correction;
  return {guess + correction, 1 / std::sqrt((variance < 0 ? 0 : variance) + epsilon)};
}

template <typename T>
PF_INLINE void forward_row(const NormForward& p, int64_t row, const T* weight, const T* bias,
                           T* spare, T* other_spare) {
  const int64_t width = p.width, at = row * width;
  const T* x = read_run(p.x.advanced(at), width, spare);
  if (p.residual.data) {
    const T* residual = read_run(p.residual.advanced(at), width, other_spare);
    T* sum = run_for(p.sum.advanced(at), spare);
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) sum[i] = x[i] + residual[i];
    write_run(sum, p.sum.advanced(at), width);
    x = read_run(p.sum.advanced(at), width, spare);
  }
  const Pair<T> stats = row_stats<T>(x, width, p.centered, p.epsilon, upcoming(p.y, {}, at));
  static_cast<Pair<T>*>(p.stats.data)[row] = stats;
  const T mean = stats.first, rstd = stats.second;
  T* y = run_for(p.y.advanced(at), spare);
  each_lane<T>(0, width, upcoming(p.x, p.residual, at + width),
               [=](int64_t i, int) { y[i] = (x[i] - mean) * rstd * weight[i] + bias[i]; });
  write_run(y, p.y.advanced(at), width);
}

template <typename T>
PF_INLINE void backward_row(const NormBackward& p, int64_t row, const T* weight, T* d_weight,
                            T* d_bias, T* spare, T* other_spare) {
  const int64_t width = p.width, at = row * width;
  const T* x = read_run(p.x.advanced(at), width, spare);
  const T* dy = read_run(p.dy.advanced(at), width, other_spare);
  const T mean = static_cast<const T*>(p.stats.data)[2 * row];
  const T rstd = static_cast<const T*>(p.stats.data)[2 * row + 1];
  const auto [plain, along_x] = sum_pairs<T>(
      width, upcoming(p.dx, p.dy.advanced(width), at), [=](int64_t i, T& sum, T& weighted_sum) {
        const T incoming = dy[i], normal = (x[i] - mean) * rstd, scaled = incoming * weight[i];
        d_weight[i] += incoming * normal;
        d_bias[i] += incoming;
        sum += scaled;
        weighted_sum += scaled * normal;
      });
  if (!p.dx.data && !p.d_residual.data) return;

  const T offset = p.centered ? plain / width : 0, slope = along_x / width * rstd;
  T* dx = run_for(p.dx.advanced(at), spare);
  each_lane<T>(0, width, upcoming(p.x, p.d_sum, at + width), [=](int64_t i, int) {
    dx[i] = (dy[i] * weight[i] - offset - (x[i] - mean) * slope) * rstd;
  });
  if (p.d_sum.data) {
    const T* d_sum = read_run(p.d_sum.advanced(at), width, other_spare);
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) dx[i] += d_sum[i];
  }
  write_run(dx, p.dx.advanced(at), width);
  write_run(dx, p.d_residual.advanced(at), width);
}

template <typename T>
void forward(Context& context, const NormForward& p) {
  const int threads = threads_for(p.rows, p.rows * p.width);
  const Spares<T> parameters(context, 1, 2, p.width), spares(context, threads, 2, p.width);
  const T* weight = read_parameter<T>(p.weight, p.width, 1, parameters(0, 0));
  const T* bias = read_parameter<T>(p.bias, p.width, 0, parameters(0, 1));
  parallel_for(threads, p.rows, [&](int thread, int64_t begin, int64_t end) {
    vectorised([&] {
      for (int64_t row = begin; row < end; ++row)
        forward_row(p, row, weight, bias, spares(thread, 0), spares(thread, 1));
    });
  });
}

template <typename T>
void backward(Context& context, const NormBackward& p) {
  const int threads = threads_for(p.rows, p.rows * p.width);
  const Spares<T> parameters(context, 1, 1, p.width), spares(context, threads, 2, p.width);
  const T* weight = read_parameter<T>(p.weight, p.width, 1, parameters(0, 0));
  const ColumnSums<T> sums(context, threads, 2 * p.width);
  parallel_for(threads, p.rows, [&](int thread, int64_t begin, int64_t end) {
    vectorised([&] {
      sums.add_rows(thread, begin, end, [&](int64_t row, T* both) {
        backward_row(p, row, weight, both, both + p.width, spares(thread, 0), spares(thread, 1));
      });
    });
  });
  sums.write(p.d_weight, 0, p.width);
  sums.write(p.d_bias, p.width, p.width);
}

}  // namespace

void norm_forward(Context& context, const NormForward& problem) {
  dispatch_accumulator(problem.x.dtype,
                       [&](auto zero) { forward<decltype(zero)>(context, problem); });
}

void norm_backward(Context& context, const NormBackward& problem) {
  dispatch_accumulator(problem.x.dtype,
                       [&](auto zero) { backward<decltype(zero)>(context, problem); });
}

}  // namespace pf::cpu
