// Sums of column windows, and their gradient.
#include "cpu/kernels.h"
#include "cpu/rows.h"
#include "cpu/simd.h"
#include "cpu/threads.h"

namespace pf::cpu {
namespace {

// A tile's sums stay in the first-level cache while each input in turn streams through.
constexpr int64_t kTileElements = 2048;

template <typename T>
PF_INLINE void sum_tile(const ColumnWindow& p, int64_t row, int64_t rows, int64_t col,
                        int64_t cols) {
  alignas(64) T spare[kTileElements], other_spare[kTileElements];
  const Buffer out = p.narrow.advanced(row * p.length + col);
  T* tile = run_for(out, spare);
  std::fill_n(tile, rows * cols, T{0});
  const int64_t corner = row * p.width + p.start + col;
  const auto window = [&](size_t input, int64_t at) {
    return Buffer{p.wide[input], out.dtype}.advanced(at);
  };
  for (size_t input = 0; input < p.wide.size(); ++input) {
    // The processor's own prefetcher loses track at each gap and each change of input.
    const size_t ahead = input + 1;
    const Buffer next =
        window(ahead % p.wide.size(), corner + ahead / p.wide.size() * rows * p.width);
    for (int64_t r = 0; r < rows; ++r) {
      prefetch_run(next.advanced(r * p.width).data, cols * size_of(out.dtype));
      const T* values = read_run(window(input, corner + r * p.width), cols, other_spare);
      T* sums = tile + r * cols;
#pragma omp simd
      for (int64_t i = 0; i < cols; ++i) sums[i] += values[i];
    }
  }
  write_run(tile, out, rows * cols);
}

}  // namespace

void sum_windows(Context&, const ColumnWindow& p) {
  const int64_t width = std::min(p.length, kTileElements), height = kTileElements / width;
  const int64_t across = ceil_div(p.length, width), tiles = ceil_div(p.rows, height) * across;
  dispatch_summable(p.narrow.dtype, [&](auto zero) {
    const int threads = threads_for(tiles, p.rows * p.length * p.wide.size());
    parallel_for(threads, tiles, [&](int, int64_t begin, int64_t end) {
      vectorised([&] {
        for (int64_t tile = begin; tile < end; ++tile) {
          const int64_t row = tile / across * height, col = tile % across * width;
          sum_tile<Accumulator<decltype(zero)>>(p, row, std::min(height, p.rows - row), col,
                                                std::min(width, p.length - col));
        }
      });
    });
  });
}

void spread_window(Context&, const ColumnWindow& p) {
  const int64_t bytes = size_of(p.narrow.dtype), count = p.wide.size();
  const int64_t before = p.start * bytes, inside = p.length * bytes, pitch = p.width * bytes;
  const int threads = threads_for(count * p.rows, count * p.rows * p.width);
  parallel_for(threads, count * p.rows, [&](int, int64_t begin, int64_t end) {
    int64_t output = begin / p.rows, row = begin % p.rows;
    for (int64_t done = begin; done < end; ++done) {
      char* to = static_cast<char*>(p.wide[output]) + row * pitch;
      std::memset(to, 0, before);
      std::memcpy(to + before, static_cast<char*>(p.narrow.data) + row * inside, inside);
      std::memset(to + before + inside, 0, pitch - before - inside);
      if (++row == p.rows) row = 0, ++output;
    }
  });
}

}  // namespace pf::cpu
