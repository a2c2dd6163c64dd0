#include "cpu/blocks.h"

#include <cstdlib>
#include <cstring>
#include <utility>

#include "cpu/simd.h"

namespace pf::cpu {
namespace {

constexpr int64_t kShortRow = 8, kLongRow = 128;

// Transposes squares of kSide elements in 16-byte registers, which every processor has.
template <typename Word>
struct Square {
  static constexpr int kSide = 16 / sizeof(Word);
  typedef Word Vector __attribute__((vector_size(16)));

  template <int kFrom, size_t... kLane>
  static PF_INLINE Vector interleave(Vector a, Vector b, std::index_sequence<kLane...>) {
    shuffle<(kFrom + kLane / 2 + kLane % 2 * kSide)...>(a, b, a);
    return a;
  }

  static PF_INLINE void transpose(const Word* from, int64_t from_pitch, Word* to,
                                  int64_t to_pitch) {
    constexpr std::make_index_sequence<kSide> kLanes;
    Vector rows[kSide], mixed[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) std::memcpy(&rows[i], from + i * from_pitch, 16);
#pragma GCC unroll 4
    for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
      for (int i = 0; i < kSide / 2; ++i) {
        mixed[2 * i] = interleave<0>(rows[i], rows[i + kSide / 2], kLanes);
        mixed[2 * i + 1] = interleave<kSide / 2>(rows[i], rows[i + kSide / 2], kLanes);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) std::memcpy(to + i * to_pitch, &rows[i], 16);
  }
};

template <typename Word>
PF_INLINE void gather_row(const Word* from, int64_t stride, Word* __restrict to, int64_t count) {
  const auto with_stride = [&](auto step) {
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * step];
  };
  // A stride that the compiler knows becomes shuffles.
  switch (stride) {
    case -1: return with_stride(std::integral_constant<int, -1>{});
    case 0: return with_stride(std::integral_constant<int, 0>{});
    case 1: return with_stride(std::integral_constant<int, 1>{});
    case 2: return with_stride(std::integral_constant<int, 2>{});
    default: return with_stride(stride);
  }
}

template <typename Word>
PF_INLINE void gather(const Block& block, Word* to) {
  const auto [corner, rows, cols, row_stride, col_stride] = block;
  const Word* from = static_cast<const Word*>(corner.data);
  const auto by_columns = [&](int64_t first_row, int64_t first_col, int64_t end_col) {
    for (int64_t col = first_col; col < end_col; ++col) {
      for (int64_t row = first_row; row < block.rows; ++row)
        to[row * block.cols + col] = from[row * block.row_stride + col * block.col_stride];
    }
  };
  const bool crosses = row_stride != 0 && std::abs(row_stride) < std::abs(col_stride);
  if (rows < kShortRow || (cols >= kShortRow && !crosses)) {
    for (int64_t row = 0; row < rows; ++row)
      gather_row(from + row * row_stride, col_stride, to + row * cols, cols);
    return;
  }
  int64_t col = 0;
  if constexpr (sizeof(Word) < 16) {
    constexpr int kSide = Square<Word>::kSide, kLine = 64 / sizeof(Word);
    // Whole cache lines on both sides, since long strides put many lines into one cache set.
    for (; row_stride == 1 && col + kSide <= cols;) {
      const int64_t end_col = col + std::min<int64_t>(kLine, (cols - col) / kSide * kSide);
      // In the order of memory, which is not the order of use.
      auto prefetch_next_strip = [&, c = col + kLine, r = int64_t{0}]() mutable {
        prefetch_line(from + c * block.col_stride + r);
        if ((r += kLine) >= block.rows) r = 0, ++c;
      };
      const int64_t end_row = rows / kSide * kSide;
      for (int64_t top = 0; top < end_row; top += kLine) {
        for (int64_t c = col; c < end_col; c += kSide) {
          for (int i = 0; i < kSide; ++i) prefetch_next_strip();
          for (int64_t r = top; r < std::min(end_row, top + kLine); r += kSide)
            Square<Word>::transpose(from + c * col_stride + r, col_stride, to + r * cols + c, cols);
        }
      }
      by_columns(end_row, col, end_col);
      col = end_col;
    }
  }
  by_columns(0, col, cols);
}

void gather_untyped(const Block& from, void* to) {
  const auto as = [&](auto word) {
    vectorised([&] { gather(from, static_cast<decltype(word)*>(to)); });
  };
  switch (size_of(from.corner.dtype)) {
    case 1: return as(uint8_t{});
    case 2: return as(uint16_t{});
    case 4: return as(uint32_t{});
    case 8: return as(uint64_t{});
    default: return as(Complex<double>{});
  }
}

}  // namespace

void read_block(const Block& from, Buffer to, void* spare) {
  if (from.is_dense()) return convert_run(from.corner, to, from.rows * from.cols);
  if (from.corner.dtype == to.dtype) return gather_untyped(from, to.data);
  if (from.has_dense_rows() && from.cols >= kLongRow) {
    for (int64_t row = 0; row < from.rows; ++row)
      convert_run(from.corner.advanced(row * from.row_stride), to.advanced(row * from.cols),
                  from.cols);
    return;
  }
  gather_untyped(from, spare);
  convert_run({spare, from.corner.dtype}, to, from.rows * from.cols);
}

void write_block(Buffer from, const Block& to) {
  if (to.is_dense()) return convert_run(from, to.corner, to.rows * to.cols);
  for (int64_t row = 0; row < to.rows; ++row)
    convert_run(from.advanced(row * to.cols), to.corner.advanced(row * to.row_stride), to.cols);
}

}  // namespace pf::cpu
