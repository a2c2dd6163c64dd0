// The weights are widened a panel at a time, which stays in the first-level cache for all rows.
#include "cpu/float_sums.h"

#include <cstring>

#include "cpu/codes.h"
#include "cpu/simd.h"
#include "math/quantize.h"

namespace pf::cpu {
namespace {

constexpr int kMostRows = 4, kColumns = 3;  // sums that stay in registers
constexpr int kDepth = 1024, kPanel = kColumns * kDepth;
constexpr int kLine = 64;

template <int kWidth, typename Vector>
PF_INLINE float lane_sum(const Vector& lanes) {
  if constexpr (kWidth == 2) {
    return lanes[0] + lanes[1];
  } else {
    typedef float Half __attribute__((vector_size(kWidth / 2 * sizeof(float))));
    Half halves[2];
    std::memcpy(halves, &lanes, sizeof halves);
    return lane_sum<kWidth / 2>(halves[0] + halves[1]);
  }
}

struct Block {
  const float *a, *b;
  int64_t a_pitch, sums_pitch;
  int depth, cols;
  float* sums;
};

template <int kWidth, int kRows>
PF_INLINE void add_block(const Block& block) {
  typedef float Vector __attribute__((vector_size(kWidth * sizeof(float)), aligned(4), may_alias));
  Vector sums[kRows * kColumns] = {};
  for (int i = 0; i < block.depth; i += kWidth) {
#pragma GCC unroll 16
    for (int j = 0; j < kRows * kColumns; ++j)
      sums[j] += *reinterpret_cast<const Vector*>(block.a + j / kColumns * block.a_pitch + i) *
                 *reinterpret_cast<const Vector*>(block.b + j % kColumns * block.depth + i);
  }
#pragma GCC unroll 16
  for (int j = 0; j < kRows * kColumns; ++j) {
    if (j % kColumns < block.cols)
      block.sums[j / kColumns * block.sums_pitch + j % kColumns] += lane_sum<kWidth>(sums[j]);
  }
}

// Adds `rows` rows, kRows at a time and then fewer.
template <int kWidth, int kRows = kMostRows>
PF_INLINE void add_rows(Block block, int64_t rows) {
  for (; rows >= kRows; rows -= kRows) {
    add_block<kWidth, kRows>(block);
    block.a += kRows * block.a_pitch, block.sums += kRows * block.sums_pitch;
  }
  if constexpr (kRows > 1) add_rows<kWidth, kRows / 2>(block, rows);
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
  for (int i = 0; i < rows; ++i, codes += b.pitch, to += depth) {
    widen_run<Q>(isa, codes, to, count, rows * b.pitch);
    std::fill(to + count, to + depth, 0);
  }
}

template <int kWidth>
PF_INLINE void add_panels(Isa isa, const float* a, int64_t rows, const Matrix& b, float* sums) {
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

// One row has no use for a panel, unless F16C fills it.
template <typename Q>
PF_INLINE float dot(const float* a, const int8_t* codes, int64_t count) {
  constexpr int kBytesAhead = 4096;
  alignas(64) float sums[kLine] = {};
  const auto add = [&](int64_t first, int lanes) {
    prefetch_line(codes + first + kBytesAhead);
#pragma omp simd
    for (int i = 0; i < lanes; ++i) sums[i] += a[first + i] * code_value<Q>(codes[first + i]);
  };
  int64_t first = 0;
  for (; first + kLine <= count; first += kLine) add(first, kLine);
  add(first, count - first);
  return tree_sum<kLine>(sums);
}

}  // namespace

void sum_float_products(const float* a, int64_t rows, const Matrix& b, float* sums) {
  const Isa isa = active_isa();
  if (rows == 1 && b.cols >= 4 * kLine && !widens_with_f16c(b.dtype, isa)) {
    const auto* codes = static_cast<const int8_t*>(b.data);
    return dispatch_code(b.dtype, [&](auto code) {
      vectorised([&] {
        for (int64_t col = 0; col < b.rows; ++col)
          sums[col] = dot<decltype(code)>(a, codes + col * b.pitch, b.cols);
      });
    });
  }
  std::fill_n(sums, rows * b.rows, 0);
  if (b.cols == 0) return;
  if (isa == Isa::Avx512) return vectorised([&] { add_panels<16>(Isa::Avx512, a, rows, b, sums); });
  vectorised([&] { add_panels<8>(isa, a, rows, b, sums); });
}

}  // namespace pf::cpu
