#include "math/quantize.h"

#include "cpu/blocks.h"
#include "cpu/kernels.h"
#include "cpu/rows.h"
#include "cpu/simd.h"
#include "cpu/threads.h"

namespace pf::cpu {
namespace {

// A row's end is filled up to a whole run, since compilers would take it one value at a time.
constexpr int kRun = 16;

PF_INLINE uint32_t largest_size_bits(const float* x, int64_t count) {
  const int64_t whole = count / kRun * kRun;
  uint32_t largest = 0;
#pragma omp simd reduction(max : largest)
  for (int i = 0; i < kRun; ++i)
    largest = std::max(largest, size_bits(i < static_cast<int>(count - whole) ? x[whole + i] : 0));
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < whole; ++i) largest = std::max(largest, size_bits(x[i]));
  return largest;
}

// Zeros follow the quotients, up to `pitch` and for less than a run past it.
PF_INLINE void divide_row(const float* x, int64_t count, float scale, float* to, int64_t pitch) {
  int64_t done = each_run<float, kRun>(0, count, {}, [&](int64_t i, int) { to[i] = x[i] / scale; });
  for (; done < pitch; done += kRun) {
#pragma omp simd
    for (int i = 0; i < kRun; ++i)
      to[done + i] = i < static_cast<int>(count - done) ? x[done + i] / scale : 0;
  }
}

constexpr int kDirectRun = 64;

// Each step takes all the rows. One by one, short rows would wait for their divisions and fill few
// lanes. A row that comes alone has its first `direct` values rounded on the spot.
template <typename Q>
PF_INLINE void quantize_group(const float* x, const Matrix& q, int64_t direct, float* scales,
                              float* quotients, const Upcoming& upcoming) {
  const int64_t rows = q.rows, cols = q.cols, rest = q.pitch - direct;
  auto* codes = static_cast<uint8_t*>(q.data);
  for (int64_t row = 0; row < rows; ++row)
    scales[row] = scale_for<Q>(largest_size_bits(x + row * cols, cols));
  const float scale = scales[0];
  for (int64_t at = 0; at < direct; at += kDirectRun) {
    upcoming.prefetch<float, kDirectRun>(at);
#pragma omp simd
    for (int i = 0; i < kDirectRun; ++i) codes[at + i] = quantized<Q>(x[at + i], scale);
  }
  for (int64_t row = 0; row < rows; ++row)
    divide_row(x + row * cols + direct, cols - direct, scales[row], quotients + row * rest, rest);
  codes += direct;
#pragma omp simd
  for (int64_t i = 0; i < rows * rest; ++i) codes[i] = quantized<Q>(quotients[i], 1);
}

}  // namespace

void quantize_rows(Context& context, const RowQuantization& p) {
  if (p.x.transposed) {
    const Matrix rows{context.allocate({p.x.cols, p.x.rows}, p.x.dtype), p.x.cols, p.x.rows,
                      p.x.rows};
    elementwise(context, copy_of(p.x, rows));
    return quantize_rows(context, {rows, p.q, p.scales});
  }
  constexpr int kWork = 4;  // for each value, against a copy
  constexpr int64_t kLongRow = 256, kGroupValues = 1024;
  const int64_t cols = p.x.cols, pitch = p.q.pitch;
  const bool alone = cols >= kLongRow || p.x.pitch != cols;
  const int64_t group = alone ? 1 : ceil_div(kGroupValues, pitch + 1);
  const int64_t direct = alone ? cols / kDirectRun * kDirectRun : 0;
  const int threads = threads_for(p.x.rows, p.x.rows * (cols + kRun) * kWork);
  const Spares<float> widened(context, threads, is_half(p.x.dtype), group * cols);
  const Spares<float> quotients(context, threads, 1, group * (pitch - direct) + kRun);
  parallel_for(threads, p.x.rows, [&](int thread, int64_t begin, int64_t end) {
    dispatch_code(p.q.dtype, [&](auto code) {
      vectorised([&] {
        for (int64_t row = begin; row < end; row += group) {
          const Matrix q{p.q.advanced(row * pitch), std::min(group, end - row), cols, pitch};
          const Buffer x = p.x.advanced(row * p.x.pitch);
          quantize_group<decltype(code)>(read_run(x, q.rows * cols, widened(thread, 0)), q, direct,
                                         p.scales + row, quotients(thread, 0),
                                         Upcoming(x.advanced(p.x.pitch), {}));
        }
      });
    });
  });
}

void expand_rows(Context& context, const RowExpansion& p) {
  const int64_t cols = p.q.pitch;
  const int threads = threads_for(p.q.rows, p.q.rows * cols);
  const Spares<float> spares(context, threads, is_half(p.out.dtype), cols);
  parallel_for(threads, p.q.rows, [&](int thread, int64_t begin, int64_t end) {
    vectorised([&] {
      for (int64_t row = begin; row < end; ++row) {
        float* values = run_for(p.out.advanced(row * cols), spares(thread, 0));
        convert_run(p.q.advanced(row * cols), {values, DType::Float32}, cols);
        const float scale = p.scales[row];
#pragma omp simd
        for (int64_t i = 0; i < cols; ++i) values[i] *= scale;
        write_run(values, p.out.advanced(row * cols), cols);
      }
    });
  });
}

}  // namespace pf::cpu
