#include "math/quantize.h"

#include "cpu/blocks.h"
#include "cpu/kernels.h"
#include "cpu/rows.h"
#include "cpu/simd.h"
#include "cpu/threads.h"

namespace pf::cpu {
namespace {

// The row's end is filled up to a whole run, since compilers would take it one value at a time.
template <typename Q>
PF_INLINE float quantize_row(const float* x, uint8_t* codes, int64_t count) {
  constexpr int kRun = 32;
  const int64_t whole = count / kRun * kRun;
  float end[kRun];
  uint8_t end_codes[kRun];
  uint32_t largest = 0;
#pragma omp simd reduction(max : largest)
  for (int i = 0; i < kRun; ++i) {
    end[i] = i < static_cast<int>(count - whole) ? x[whole + i] : 0;
    largest = std::max(largest, size_bits(end[i]));
  }
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < whole; ++i) largest = std::max(largest, size_bits(x[i]));
  const float scale = scale_for<Q>(largest);
#pragma omp simd
  for (int64_t i = 0; i < whole; ++i) codes[i] = quantized<Q>(x[i], scale);
  if (whole == count) return scale;
#pragma omp simd
  for (int i = 0; i < kRun; ++i) end_codes[i] = quantized<Q>(end[i], scale);
  std::memcpy(codes + whole, end_codes, count - whole);
  return scale;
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
  const int64_t cols = p.x.cols;
  const int threads = threads_for(p.x.rows, p.x.rows * (cols + 32) * kWork);
  const Spares<float> spares(context, threads, is_half(p.x.dtype), cols);
  parallel_for(threads, p.x.rows, [&](int thread, int64_t begin, int64_t end) {
    vectorised([&] {
      for (int64_t row = begin; row < end; ++row) {
        const float* x = read_run(p.x.advanced(row * p.x.pitch), cols, spares(thread, 0));
        uint8_t* codes = static_cast<uint8_t*>(p.q.data) + row * p.q.pitch;
        dispatch_code(p.q.dtype, [&](auto code) {
          p.scales[row] = quantize_row<decltype(code)>(x, codes, cols);
        });
        std::fill(codes + cols, codes + p.q.pitch, 0);
      }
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
