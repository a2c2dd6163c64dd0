// The weights are widened a panel at a time, which stays in the first-level cache for all rows.
#include "cpu/float_sums.h"

#include <cstring>
#include <utility>

#include "cpu/codes.h"
#include "cpu/simd.h"
#include "math/quantize.h"

namespace pf::cpu {
namespace {

constexpr int kMostRows = 3, kQuad = 4;
constexpr int kPanel = 4096, kLine = 64;

// The sums of so many columns and kMostRows rows stay in registers.
constexpr int columns_for(int width) { return std::max(kQuad, width / 2); }

template <int kWidth>
struct Lanes {
  typedef float Vector __attribute__((vector_size(kWidth * sizeof(float))));
  typedef float Stored __attribute__((vector_size(kWidth * sizeof(float)), aligned(4), may_alias));
};

// Each quad of `a` becomes the sums of its two pairs, and then of those in `b`.
template <typename Vector, size_t... kLane>
PF_INLINE void add_pairs(Vector& a, const Vector& b, std::index_sequence<kLane...>) {
  constexpr int kWidth = sizeof...(kLane);
  Vector evens, odds;
  shuffle<(kLane / 4 * 4 + kLane % 2 * 2 + kLane / 2 % 2 * kWidth)...>(a, b, evens);
  shuffle<(kLane / 4 * 4 + kLane % 2 * 2 + kLane / 2 % 2 * kWidth + 1)...>(a, b, odds);
  a = evens + odds;
}

template <int kWidth>
PF_INLINE Lanes<kQuad>::Vector sum_of_quads(const typename Lanes<kWidth>::Vector& lanes) {
  if constexpr (kWidth == kQuad) {
    return lanes;
  } else {
    typename Lanes<kWidth / 2>::Vector halves[2];
    std::memcpy(halves, &lanes, sizeof halves);
    return sum_of_quads<kWidth / 2>(halves[0] + halves[1]);
  }
}

// Adds the lanes of each of four vectors to one of the `count` sums. Together they share shuffles.
template <int kWidth, typename Vector>
PF_INLINE void add_lanes(Vector* four, float* sums, int count) {
  constexpr std::make_index_sequence<kWidth> kAll;
  add_pairs(four[0], four[1], kAll);
  add_pairs(four[2], four[3], kAll);
  add_pairs(four[0], four[2], kAll);
  const auto totals = sum_of_quads<kWidth>(four[0]);
  if (count >= kQuad) return void(*reinterpret_cast<Lanes<kQuad>::Stored*>(sums) += totals);
  for (int i = 0; i < count; ++i) sums[i] += totals[i];
}

struct Block {
  const float *a, *b;
  int64_t a_pitch, sums_pitch;
  int depth, cols;
  float* sums;
};

template <int kWidth, int kRows>
PF_INLINE void add_block(const Block& block) {
  using Vector = typename Lanes<kWidth>::Vector;
  using Stored = typename Lanes<kWidth>::Stored;
  constexpr int kColumns = columns_for(kWidth);
  Vector sums[kRows * kColumns] = {};
  for (int i = 0; i < block.depth; i += kWidth) {
#pragma GCC unroll 8
    for (int col = 0; col < kColumns; ++col) {
      // Without `volatile`, GCC loads them again for each row.
      const Vector weights =
          *reinterpret_cast<const volatile Stored*>(block.b + col * block.depth + i);
#pragma GCC unroll 4
      for (int row = 0; row < kRows; ++row)
        sums[row * kColumns + col] +=
            *reinterpret_cast<const Stored*>(block.a + row * block.a_pitch + i) * weights;
    }
  }
#pragma GCC unroll 8
  for (int j = 0; j < kRows * kColumns; j += kQuad) {
    const int row = j / kColumns, col = j % kColumns;
    add_lanes<kWidth>(sums + j, block.sums + row * block.sums_pitch + col, block.cols - col);
  }
}

// Adds `rows` rows, kRows at a time and then fewer. Four go as two pairs, since a lone row is slow.
template <int kWidth, int kRows = kMostRows>
PF_INLINE void add_rows(Block block, int64_t rows) {
  for (; rows >= kRows && !(kRows == 3 && rows == 4); rows -= kRows) {
    add_block<kWidth, kRows>(block);
    block.a += kRows * block.a_pitch, block.sums += kRows * block.sums_pitch;
  }
  if constexpr (kRows > 1) add_rows<kWidth, kRows - 1>(block, rows);
}

// Asks for the codes `ahead` bytes on as it goes.
template <typename Q>
PF_INLINE void widen_run(Isa isa, const int8_t* codes, float* to, int count, int64_t ahead) {
  int done = 0;
  for (; done + kLine <= count; done += kLine) {
    prefetch_line(codes + done + ahead);
    widen_codes<Q>(isa, codes + done, to + done, kLine);
  }
  widen_codes<Q>(isa, codes + done, to + done, count - done);
}

template <typename Q>
PF_INLINE void widen_panel(Isa isa, const Matrix& b, int64_t row, int rows, int64_t col, int depth,
                           float* to) {
  const int8_t* codes = static_cast<const int8_t*>(b.data) + row * b.pitch + col;
  const int count = b.ends_in_zeros ? depth : std::min<int64_t>(depth, b.cols - col);
  if (count == b.pitch && count == depth)
    return widen_run<Q>(isa, codes, to, rows * count, rows * count);
  for (int i = 0; i < rows; ++i, codes += b.pitch, to += depth) {
    widen_run<Q>(isa, codes, to, count, rows * b.pitch);
    std::fill(to + count, to + depth, 0);
  }
}

template <int kWidth>
PF_INLINE void add_panels(Isa isa, const float* a, int64_t rows, const Matrix& b, float* sums) {
  constexpr int kColumns = columns_for(kWidth), kDepth = kPanel / kColumns;
  alignas(64) float panel[kPanel];
  const int64_t pitch = round_up(b.cols, kFloatRowStep);
  const int panel_rows = kDepth / std::min<int64_t>(pitch, kDepth) * kColumns;
  for (int64_t first = 0; first < b.rows; first += panel_rows) {
    const int cols = std::min<int64_t>(panel_rows, b.rows - first);
    for (int64_t inner = 0; inner < pitch; inner += kDepth) {
      const int depth = std::min<int64_t>(kDepth, pitch - inner);
      dispatch_code(b.dtype, [&](auto code) {
        widen_panel<decltype(code)>(isa, b, first, cols, inner, depth, panel);
      });
      std::fill(panel + cols * depth, panel + round_up(cols, kColumns) * depth, 0);
      for (int col = 0; col < cols; col += kColumns)
        add_rows<kWidth>(
            {a + inner, panel + col * depth, pitch, b.rows, depth, cols - col, sums + first + col},
            rows);
    }
  }
}

// One long row by int8 weights has no use for a panel.
PF_INLINE float dot(const float* a, const int8_t* codes, int64_t count) {
  constexpr int kBytesAhead = 4096;
  alignas(64) float sums[kLine] = {};
  const auto add = [&](int64_t first, int lanes) {
    prefetch_line(codes + first + kBytesAhead);
#pragma omp simd
    for (int i = 0; i < lanes; ++i) sums[i] += a[first + i] * codes[first + i];
  };
  int64_t first = 0;
  for (; first + kLine <= count; first += kLine) add(first, kLine);
  add(first, count - first);
  return tree_sum<kLine>(sums);
}

}  // namespace

void sum_float_products(const float* a, int64_t rows, const Matrix& b, float* sums) {
  const Isa isa = active_isa();
  if (rows == 1 && b.cols >= 16 * kLine && b.dtype == DType::Int8) {
    const auto* codes = static_cast<const int8_t*>(b.data);
    return vectorised([&] {
      for (int64_t col = 0; col < b.rows; ++col) sums[col] = dot(a, codes + col * b.pitch, b.cols);
    });
  }
  std::fill_n(sums, rows * b.rows, 0);
  if (b.cols == 0) return;
  if (isa == Isa::Avx512) return vectorised([&] { add_panels<16>(Isa::Avx512, a, rows, b, sums); });
  if (isa == Isa::Avx2) return vectorised([&] { add_panels<8>(Isa::Avx2, a, rows, b, sums); });
  add_panels<4>(isa, a, rows, b, sums);
}

}  // namespace pf::cpu
