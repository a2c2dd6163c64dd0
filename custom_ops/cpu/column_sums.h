// Sums over rows, such as a bias gradient, in an order that depends on the thread count alone.
#pragma once

#include "cpu/rows.h"
#include "cpu/simd.h"
#include "cpu/threads.h"

namespace pf::cpu {

// Each thread adds rows into its own T values, which carry over into double every few hundred rows.
// Memory is first touched when it is needed, since few wide rows cost less than clearing it.
template <typename T>
class ColumnSums {
 public:
  ColumnSums(Context& context, int threads, int64_t width)
      : threads_(threads),
        width_(width),
        rows_added_(context, threads, 1, 1),
        recent_(context, threads, 1, width),
        carried_(context, threads, 1, width) {
    for (int thread = 0; thread < threads; ++thread) *rows_added_(thread, 0) = 0;
  }

  // Calls add(from, to, sums) for runs of rows that make up [begin, end).
  template <typename Add>
  PF_INLINE void add_rows(int thread, int64_t begin, int64_t end, const Add& add) const {
    int64_t& added = *rows_added_(thread, 0);
    T* recent = recent_(thread, 0);
    double* carried = carried_(thread, 0);
    while (begin < end) {
      if (added % kRowsPerCarry == 0) {
        if (added == kRowsPerCarry) std::fill_n(carried, width_, 0.0);
        if (added > 0) add_run(recent, carried, width_);
        std::fill_n(recent, width_, T{0});
      }
      const int64_t rows = std::min(end - begin, kRowsPerCarry - added % kRowsPerCarry);
      add(begin, begin + rows, recent);
      begin += rows, added += rows;
    }
  }

  // Writes the sums of columns [first, first + count) over all threads.
  void write(Buffer to, int64_t first, int64_t count) const {
    if (!to.data) return;
    parallel_for(threads_for(count, count * threads_), count, [&](int, int64_t begin, int64_t end) {
      vectorised([&] {
        for (int64_t col = begin; col < end; col += kRun)
          write_totals(to.advanced(col), first + col, std::min(kRun, end - col));
      });
    });
  }

 private:
  static constexpr int64_t kRowsPerCarry = 256, kRun = 1024;

  template <typename Term>
  static PF_INLINE void add_run(const Term* terms, double* sums, int64_t count) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
  }

  PF_INLINE void write_totals(Buffer to, int64_t first, int64_t count) const {
    alignas(64) double totals[kRun];
    alignas(64) T rounded[kRun];
    std::fill_n(totals, count, 0.0);
    for (int thread = 0; thread < threads_; ++thread) {
      const int64_t added = *rows_added_(thread, 0);
      if (added > kRowsPerCarry) add_run(carried_(thread, 0) + first, totals, count);
      if (added > 0) add_run(recent_(thread, 0) + first, totals, count);
    }
    std::copy_n(totals, count, rounded);
    write_run(rounded, to, count);
  }

  const int threads_;
  const int64_t width_;
  Spares<int64_t> rows_added_;
  Spares<T> recent_;
  Spares<double> carried_;
};

}  // namespace pf::cpu
