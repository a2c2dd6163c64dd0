// LayerNorm, RMSNorm and their residual forms. A row comes from memory once, and later passes find
// it in cache. Short rows go in batches, pass by pass, so that their sums overlap in time.
#include <cmath>

#include "cpu/column_sums.h"
#include "cpu/dropout.h"
#include "cpu/kernels.h"
#include "math/moments.h"

namespace pf::cpu {
namespace {

constexpr int64_t kBatchElements = 1024, kMostRows = 32;

int64_t batch_rows(int64_t width) {
  return std::clamp<int64_t>(kBatchElements / width, 1, kMostRows);
}

// Some rows, and one thread's room to widen them.
template <typename T>
struct Batch {
  int64_t first_row, rows, width;
  T *spare, *other_spare;

  int64_t size() const { return rows * width; }
  Buffer of(Buffer tensor) const { return tensor.advanced(first_row * width); }
  Buffer next_of(Buffer tensor) const { return of(tensor).advanced(size()); }
};

template <typename T>
PF_INLINE void add_runs(const T* a, const T* b, T* sums, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) sums[i] = a[i] + b[i];
}

template <typename T>
PF_INLINE Pair<T> sums_about(T guess, const T* x, int64_t width, const Upcoming& upcoming) {
  return sum_pairs<T>(width, upcoming, [=](int64_t i, T& sum, T& sum_of_squares) {
    const T deviation = x[i] - guess;
    sum += deviation;
    sum_of_squares += deviation * deviation;
  });
}

template <typename T>
PF_INLINE void find_stats(const NormForward& p, const Batch<T>& batch, const T* x, Pair<T>* stats) {
  const int64_t width = batch.width;
  const T share = T{1} / width, mean_share = p.centered ? share : 0, epsilon = p.epsilon;
  const auto guess = [&](int64_t row) { return p.centered ? x[row * width + width / 2] : 0; };
  const Upcoming outputs(batch.of(p.y), batch.next_of(p.sum));
  for (int64_t row = 0; row < batch.rows; ++row)
    stats[row] = sums_about(guess(row), x + row * width, width, outputs + row * width);
  for (int64_t row = 0; row < batch.rows; ++row) {
    Moments<T> moments(guess(row), stats[row], mean_share);
    if (moments.imprecise)
      moments = {moments.mean, sums_about(moments.mean, x + row * width, width, {}), mean_share};
    stats[row] = {moments.mean, moments.squares};
  }
#pragma omp simd
  for (int64_t row = 0; row < batch.rows; ++row) {
    const T squares = stats[row].second;
    stats[row].second = 1 / std::sqrt((squares < 0 ? 0 : squares) * share + epsilon);
  }
}

template <typename T>
PF_INLINE void forward_batch(const NormForward& p, const Batch<T>& batch, const T* weight,
                             const T* bias) {
  const int64_t width = batch.width, size = batch.size();
  const T* x = read_run(batch.of(p.x), size, batch.spare);
  if (p.residual.data) {
    T* sum = run_for(batch.of(p.sum), batch.spare);
    if (p.dropout.seed) drop_run(p.dropout, batch.first_row * width, size, x, sum), x = sum;
    add_runs(x, read_run(batch.of(p.residual), size, batch.other_spare), sum, size);
    write_run(sum, batch.of(p.sum), size);
    x = read_run(batch.of(p.sum), size, batch.spare);
  }
  Pair<T>* stats = static_cast<Pair<T>*>(p.stats.data) + batch.first_row;
  find_stats(p, batch, x, stats);
  T* y = run_for(batch.of(p.y), batch.spare);
  const Upcoming inputs(batch.next_of(p.x), batch.next_of(p.residual));
  for (int64_t at = 0; at < size; at += width, ++stats) {
    const T mean = stats->first, rstd = stats->second;
    each_index<T>(width, inputs + at,
                  [=](int64_t i) { y[at + i] = (x[at + i] - mean) * rstd * weight[i] + bias[i]; });
  }
  write_run(y, batch.of(p.y), size);
}

template <typename T>
PF_INLINE void backward_batch(const NormBackward& p, const Batch<T>& batch, const T* weight,
                              T* d_weight, T* d_bias) {
  const int64_t width = batch.width, size = batch.size();
  const T* x = read_run(batch.of(p.x), size, batch.spare);
  const T* dy = read_run(batch.of(p.dy), size, batch.other_spare);
  const Pair<T>* stats = static_cast<Pair<T>*>(p.stats.data) + batch.first_row;
  const Upcoming first_wanted(batch.of(p.dx), batch.of(p.d_sum)),
      then_wanted(batch.next_of(p.x), batch.next_of(p.dy));
  Pair<T> sums[kMostRows];
  for (int64_t row = 0, at = 0; row < batch.rows; ++row, at += width) {
    const T mean = stats[row].first, rstd = stats[row].second;
    sums[row] = sum_pairs<T>(width, first_wanted + at, [=](int64_t i, T& sum, T& weighted_sum) {
      const T incoming = dy[at + i], normal = (x[at + i] - mean) * rstd,
              scaled = incoming * weight[i];
      d_weight[i] += incoming * normal;
      d_bias[i] += incoming;
      sum += scaled;
      weighted_sum += scaled * normal;
    });
  }
  if (!p.dx.data && !p.d_residual.data) return;

  T* dx = run_for(batch.of(p.dx), batch.spare);
  const T share = T{1} / width;
  for (int64_t row = 0, at = 0; row < batch.rows; ++row, at += width) {
    const T mean = stats[row].first, rstd = stats[row].second;
    const T offset = p.centered ? sums[row].first * share : 0,
            slope = sums[row].second * share * rstd;
    each_index<T>(width, then_wanted + at, [=](int64_t i) {
      dx[at + i] = (dy[at + i] * weight[i] - offset - (x[at + i] - mean) * slope) * rstd;
    });
  }
  if (p.d_sum.data) add_runs<T>(dx, read_run(batch.of(p.d_sum), size, batch.other_spare), dx, size);
  write_run(dx, batch.of(p.d_residual), size);
  if (p.dropout.seed) drop_run<T>(p.dropout, batch.first_row * width, size, dx, dx);
  write_run(dx, batch.of(p.dx), size);
}

// Each thread's batches.
template <typename T>
class Batches {
 public:
  const int threads;

  Batches(Context& context, const NormRows& p)
      : threads(threads_for(p.rows, p.rows * p.width)),
        width_(p.width),
        rows_(batch_rows(p.width)),
        spares_(context, threads, 2, rows_ * width_) {}

  template <typename Body>
  PF_INLINE void each(int thread, int64_t begin, int64_t end, const Body& body) const {
    for (int64_t row = begin; row < end; row += rows_)
      body(Batch<T>{row, std::min(rows_, end - row), width_, spares_(thread, 0),
                    spares_(thread, 1)});
  }

 private:
  const int64_t width_, rows_;
  const Spares<T> spares_;
};

template <typename T>
void forward(Context& context, const NormForward& p) {
  const Batches<T> batches(context, p);
  const Spares<T> parameters(context, 1, 2, p.width);
  const T* weight = read_parameter<T>(p.weight, p.width, 1, parameters(0, 0));
  const T* bias = read_parameter<T>(p.bias, p.width, 0, parameters(0, 1));
  parallel_for(batches.threads, p.rows, [&](int thread, int64_t begin, int64_t end) {
    vectorised([&] {
      batches.each(thread, begin, end,
                   [&](const Batch<T>& batch) { forward_batch(p, batch, weight, bias); });
    });
  });
}

template <typename T>
void backward(Context& context, const NormBackward& p) {
  const Batches<T> batches(context, p);
  const Spares<T> parameters(context, 1, 1, p.width);
  const T* weight = read_parameter<T>(p.weight, p.width, 1, parameters(0, 0));
  const ColumnSums<T> sums(context, batches.threads, 2 * p.width);
  parallel_for(batches.threads, p.rows, [&](int thread, int64_t begin, int64_t end) {
    vectorised([&] {
      sums.add_rows(thread, begin, end, [&](int64_t from, int64_t to, T* both) {
        batches.each(thread, from, to, [&](const Batch<T>& batch) {
          backward_batch(p, batch, weight, both, both + p.width);
        });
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
