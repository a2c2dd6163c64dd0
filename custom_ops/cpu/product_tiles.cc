#include "cpu/product_tiles.h"

#include <atomic>

#include "cpu/gemm.h"
#include "cpu/threads.h"

namespace pf::cpu {
namespace {

// The library packs both operands anew for each tile, which costs about 2% at this size.
constexpr int64_t kTileElements = 1 << 20;
constexpr int64_t kColumnStep = 48;  // a whole number of the library's register blocks
constexpr int64_t kHalfDepth = 512;  // halves are widened this many inner steps at a time

// The split into a multiple of `threads` tiles that repacks the least.
Tiling choose_tiling(int64_t m, int64_t n, int threads) {
  const int64_t wanted = round_up(ceil_div(m * n, kTileElements), threads);
  Tiling best{};
  double least = 0;
  for (int64_t across = 1; across <= wanted; ++across) {
    const int64_t width = std::min(n, round_up(ceil_div(n, across), kColumnStep));
    const int64_t height = ceil_div(m, ceil_div(wanted, across));
    const Tiling tiling{height, width, ceil_div(m, height), ceil_div(n, width)};
    constexpr double kPackingCost = 16;  // multiply-adds that packing one value takes the time of
    const double cost = ceil_div(tiling.down * tiling.across, threads) *
                        (1.0 * height * width + kPackingCost * (height + width));
    if (across == 1 || cost < least) best = tiling, least = cost;
  }
  return best;
}

// Rows [row, row + rows) and columns [col, col + cols) of the matrix as a product reads it.
Matrix block_of(const Matrix& matrix, int64_t row, int64_t rows, int64_t col, int64_t cols) {
  if (matrix.transposed) std::swap(row, col), std::swap(rows, cols);
  return {matrix.advanced(row * matrix.pitch + col), rows, cols, matrix.pitch, matrix.transposed};
}

template <typename T>
std::pair<const T*, int64_t> widened(const Matrix& block, T* spare) {
  if (!is_half(block.dtype)) return {static_cast<const T*>(block.data), block.pitch};
  for (int64_t row = 0; row < block.rows; ++row) {
    read_run(block.advanced(row * block.pitch), block.cols, spare + row * block.cols);
  }
  return {spare, block.cols};
}

bool multiplies_as_bfloat16(const Product& p) {
  return p.a.dtype == DType::BFloat16 && p.b.dtype == DType::BFloat16 && has_bfloat16_gemm();
}

bool is_widened(const Product& p, const Matrix& operand) {
  return is_half(operand.dtype) && !multiplies_as_bfloat16(p);
}

template <typename T>
bool accumulate(const Product& p, T beta, T* out, int64_t pitch, T* a_spare, T* b_spare) {
  const auto multiply = [&](const auto* a, int64_t a_pitch, const auto* b, int64_t b_pitch) {
    return gemm(Gemm<std::decay_t<decltype(*a)>>{p.a.transposed, p.b.transposed, p.m(), p.n(),
                                                 p.k(), a, a_pitch, b, b_pitch, beta, out, pitch});
  };
  if constexpr (std::is_same_v<T, float>) {
    if (multiplies_as_bfloat16(p))
      return multiply(static_cast<BFloat16*>(p.a.data), p.a.pitch, static_cast<BFloat16*>(p.b.data),
                      p.b.pitch);
  }
  const auto [a, a_pitch] = widened(p.a, a_spare);
  const auto [b, b_pitch] = widened(p.b, b_spare);
  return multiply(a, a_pitch, b, b_pitch);
}

}  // namespace

template <typename T>
ProductTiles<T>::ProductTiles(Context& context, const Product& p, Buffer home, int64_t home_pitch)
    : threads(threads_for(p.m() * ceil_div(p.n(), kColumnStep),
                          (p.m() / 8 + 1) * p.n() * (p.k() / 4 + 1))),
      p_(p),
      home_(home),
      home_pitch_(home_pitch),
      tiling_(choose_tiling(p.m(), p.n(), threads)),
      depth_(is_widened(p, p.a) || is_widened(p, p.b) ? std::min(p.k(), kHalfDepth) : p.k()),
      tiles_(context, threads, is_half(home.dtype), tiling_.height * tiling_.width),
      a_spares_(context, threads, is_widened(p, p.a), tiling_.height * depth_),
      b_spares_(context, threads, is_widened(p, p.b), depth_ * tiling_.width) {}

template <typename T>
void ProductTiles<T>::each(const std::function<void(int, const Tile&, T*, int64_t)>& finish) const {
  const int64_t k = p_.k();
  // With a tile for each thread, the whole result stays in cache, and the library shares its
  // packing.
  const bool sums_first = threads > 1 && tiling_.down * tiling_.across <= threads && k > 0 &&
                          !is_half(p_.a.dtype) && !is_half(p_.b.dtype) && !is_half(home_.dtype);
  std::atomic<bool> succeeded{!sums_first || accumulate<T>(p_, 0, static_cast<T*>(home_.data),
                                                           home_pitch_, nullptr, nullptr)};
  parallel_for(threads, tiling_.down * tiling_.across, [&](int thread, int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t row = tile / tiling_.across * tiling_.height,
                    rows = std::min(tiling_.height, p_.m() - row);
      const int64_t col = tile % tiling_.across * tiling_.width,
                    cols = std::min(tiling_.width, p_.n() - col);
      T* sums = run_for(home_.advanced(row * home_pitch_ + col), tiles_(thread, 0));
      const int64_t pitch = is_half(home_.dtype) ? cols : home_pitch_;
      for (int64_t i = 0; k == 0 && i < rows; ++i) std::fill_n(sums + i * pitch, cols, T{0});
      for (int64_t inner = 0; !sums_first && inner < k; inner += depth_) {
        const int64_t steps = std::min(depth_, k - inner);
        const Product part{
            block_of(p_.a, row, rows, inner, steps), block_of(p_.b, inner, steps, col, cols), {}};
        if (!accumulate<T>(part, inner > 0, sums, pitch, a_spares_(thread, 0),
                           b_spares_(thread, 0)))
          succeeded = false;
      }
      finish(thread, {row, rows, col, cols}, sums, pitch);
    }
  });
  check_gemm(succeeded, {p_.m(), k, p_.n()});
}

template <typename T>
void multiply_whole(const Product& p) {
  check_gemm(accumulate<T>(p, 0, static_cast<T*>(p.out.data), p.n(), nullptr, nullptr),
             {p.m(), p.k(), p.n()});
}

template class ProductTiles<float>;
template class ProductTiles<double>;
template void multiply_whole<float>(const Product&);
template void multiply_whole<double>(const Product&);

}  // namespace pf::cpu
