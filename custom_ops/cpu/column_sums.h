// Sums over rows, such as a bias gradient, in an order that depends on the thread count alone.
#pragma once

#include "cpu/rows.h"
#include "cpu/simd.h"
#include "cpu/threads.h"

namespace pf::cpu {

// Each thread adds rows into its own T values, which carry over into double every few hundred rows.
template <typename T>
class ColumnSums {
 public:
  ColumnSums(Context& context, int threads, int64_t width)
      : threads_(threads),
        width_(width),
        recent_(context, threads, 1, width),
        totals_(context, threads, 1, width) {
    for (int thread = 0; thread < threads; ++thread) std::fill_n(totals_(thread, 0), width, 0.0);
  }

  // Calls add(from, to, sums) for runs of rows that make up [begin, end).
  template <typename Add>
  PF_INLINE void add_rows(int thread, int64_t begin, int64_t end, const Add& add) const {
    constexpr int64_t kRowsPerCarry = 256;
    T* recent = recent_(thread, 0);
    double* totals = totals_(thread, 0);
    const int64_t width = width_;

    for (int64_t row = begin; row < end; row += kRowsPerCarry) {
      std::fill_n(recent, width, T{0});
      add(row, std::min(end, row + kRowsPerCarry), recent);
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) totals[i] += recent[i];
    }
  }

  // Writes the sums of columns [first, first + count) over all threads.
  void write(Buffer to, int64_t first, int64_t count) const {
    if (!to.data) return;
    parallel_for(threads_for(count, count * threads_), count, [&](int, int64_t begin, int64_t end) {
      double* totals = totals_(0, 0) + first;
      for (int thread = 1; thread < threads_; ++thread) {
        const double* more = totals_(thread, 0) + first;
        for (int64_t i = begin; i < end; ++i) totals[i] += more[i];
      }
      T* sums = recent_(0, 0) + first;
      std::copy(totals + begin, totals + end, sums + begin);
      write_run(sums + begin, to.advanced(begin), end - begin);
    });
  }

 private:
  const int threads_;
  const int64_t width_;
  Spares<T> recent_;
  Spares<double> totals_;
};

}  // namespace pf::cpu
