// Sums of column windows, and their gradient.
#include "cpu/kernels.h"
#include "cpu/rows.h"
#include "cpu/simd.h"
#include "cpu/threads.h"

namespace pf::cpu {
namespace {

// A tile's sums stay in the first-level cache while the inputs stream through.
constexpr int64_t kTileElements = 2048;
constexpr int kStreams = 8;  // inputs read side by side, which keeps more requests in flight
constexpr int64_t kRowsAhead = 8, kDensePitch = 128;
constexpr int64_t kCopiedBytes = 65536;
constexpr int64_t kCacheBytes = 32 << 20;  // larger results will be read from memory anyway

struct Tile {
  int64_t corner, rows, cols;
};

// Adds the inputs from `first` on, kCount at a time and then fewer.
// Not PF_INLINE, or GCC leaves the lambdas out of `vectorised` and compiles them for the baseline.
template <int kCount, typename T>
void add_inputs(const ColumnWindow& p, size_t first, const Tile& tile, T* tile_sums) {
  alignas(64) static constexpr T kZeros[kTileElements] = {};
  alignas(64) T spares[kCount][kTileElements];
  const DType dtype = p.narrow.dtype;
  const int64_t cols = tile.cols, bytes = size_of(dtype), pitch = p.width * bytes;
  // The processor's own prefetcher needs long runs, or rows that lie close together.
  const bool prefetches = p.length < kTileElements / 2 && pitch > kDensePitch;
  for (; first + kCount <= p.wide.size(); first += kCount) {
    char* corners[kCount];
    for (int j = 0; j < kCount; ++j)
      corners[j] = static_cast<char*>(p.wide[first + j]) + tile.corner * bytes;
    const auto add_rows = [&](const auto& read_row) {
      for (int64_t r = 0; r < tile.rows; ++r) {
        const T* values[kCount];
#pragma GCC unroll 8
        for (int j = 0; j < kCount; ++j) {
          if (prefetches) prefetch_run(corners[j] + (r + kRowsAhead) * pitch, cols * bytes);
          values[j] = read_row(corners[j] + r * pitch, j);
        }
        T* sums = tile_sums + r * cols;
        const T* so_far = first == 0 ? kZeros : sums;
        each_index<T>(cols, {}, [&](int64_t i) {
          T sum = so_far[i];
#pragma GCC unroll 8
          for (int j = 0; j < kCount; ++j) sum += values[j][i];
          sums[i] = sum;
        });
      }
    };
    if (std::is_same_v<T, float> && is_half(dtype)) {
      add_rows([&](char* row, int j) { return read_run({row, dtype}, cols, spares[j]); });
    } else {
      add_rows([](char* row, int) { return reinterpret_cast<const T*>(row); });
    }
  }
  if constexpr (kCount > 1) add_inputs<kCount / 2>(p, first, tile, tile_sums);
}

template <typename T>
void sum_tile(const ColumnWindow& p, int64_t row, int64_t rows, int64_t col, int64_t cols) {
  alignas(64) T spare[kTileElements];
  const Buffer out = p.narrow.advanced(row * p.length + col);
  T* sums = run_for(out, spare);
  add_inputs<kStreams>(p, 0, {row * p.width + p.start + col, rows, cols}, sums);
  write_run(sums, out, rows * cols);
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

// Some rows are made in the first output, and copied from cache to the others in one piece.
void spread_window(Context&, const ColumnWindow& p) {
  const int64_t bytes = size_of(p.narrow.dtype), count = p.wide.size();
  const int64_t before = p.start * bytes, inside = p.length * bytes, pitch = p.width * bytes;
  const int64_t height = ceil_div(kCopiedBytes, pitch);
  const int threads = threads_for(p.rows, count * p.rows * p.width);
  parallel_for(threads, p.rows, [&](int, int64_t begin, int64_t end) {
    for (int64_t top = begin; top < end; top += height) {
      const int64_t rows = std::min(height, end - top);
      const auto tile = [&](int64_t output) {
        return static_cast<char*>(p.wide[output]) + top * pitch;
      };
      std::memset(tile(0), 0, rows * pitch);
      for (int64_t r = 0; r < rows; ++r)
        std::memcpy(tile(0) + r * pitch + before,
                    static_cast<char*>(p.narrow.data) + (top + r) * inside, inside);
      for (int64_t output = 1; output < count; ++output) {
        if (count * p.rows * pitch > kCacheBytes) {
          copy_past_cache(tile(output), tile(0), rows * pitch);
        } else {
          std::memcpy(tile(output), tile(0), rows * pitch);
        }
      }
    }
  });
}

}  // namespace pf::cpu
