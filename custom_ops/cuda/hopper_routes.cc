#include "cuda/hopper_routes.h"

#include <cstdlib>

#include "cuda/column_sums.h"
#include "cuda/cublaslt.h"
#include "cuda/hopper/products.h"
#include "cuda/kernels.h"
#include "cuda/padding.h"
#include "cuda/runtime.h"

namespace pf::cuda {

bool takes_hopper_routes(const Context& context) {
  static const char* const setting = std::getenv("PADDLE_FUSED_HOPPER");
  static const bool allowed = !setting || std::string_view(setting) != "0";
  return allowed && device_of(context).capability == 90;
}

#ifdef PF_WITH_HOPPER
namespace {

using namespace hopper;

bool fits(const Context& context, const Product& p) {
  return takes_hopper_routes(context) && !p.a.transposed &&
         std::max({p.m(), p.k(), p.n()}) < 1 << 30;
}

bool has_whole_vectors(int64_t count, DType dtype) {
  return count * size_of(dtype) % kVectorBytes == 0;
}

// Tiles come in pairs, one above the other.
int64_t tile_count(const Product& p, int columns) {
  return round_up(ceil_div(p.m(), kTileRows), 2) * ceil_div(p.n(), columns);
}

constexpr double kNearlyFull = 0.9;

// cuBLASLt has many tiles to choose from, and wins unless the result fills this share of ours, in
// whole waves.
bool suits_halves(const Context& context, const Product& p, double share) {
  if (!is_half(p.a.dtype) || p.k() == 0 || !has_aligned_rows(p.a) || !has_aligned_rows(p.b) ||
      !has_whole_vectors(p.n(), p.a.dtype))
    return false;
  const int multiprocessors = device_of(context).multiprocessors;
  const int64_t tiles = tile_count(p, kHalfTileColumns);
  return p.m() * p.n() >= share * round_up(tiles, multiprocessors) * kTileRows * kHalfTileColumns;
}

// For an epilogue with several results. The pass that it saves costs more beyond the cache.
double share_in_training(const Product& p) {
  constexpr int64_t kCachedValues = 12 << 20;
  return p.m() * p.n() > kCachedValues ? 0.8 : kNearlyFull;
}

bool suits_activation(const Context& context, const Product& p) {
  constexpr int64_t kEpilogueSteps = 384;  // the inner steps behind which our epilogue hides
  if (cublaslt_applies_activation(p))
    return p.activation == Activation::GeluTanh && p.k() >= kEpilogueSteps &&
           suits_halves(context, p, kNearlyFull);
  if (p.preactivation.data) return suits_halves(context, p, share_in_training(p));
  // The pass that we save takes about as long as that epilogue.
  return suits_halves(context, p, std::max(0.5, kNearlyFull * p.k() / (p.k() + kEpilogueSteps)));
}

// The kernel is slow to start, and for many rows a pass that expands the weights costs less.
bool suits_mixed(const Product& p) {
  const double weights = 1.0 * p.k() * p.n();
  return is_half(p.a.dtype) && p.m() > 32 && p.m() <= 1024 && weights >= 6e6 &&
         p.m() * weights >= 1.5e9;
}

Kernel* kernel_for(const Context& context, const Product& p) {
  constexpr int64_t kShallow = 1024;
  if (p.a.dtype != p.b.dtype) {
    if (!suits_mixed(p)) return nullptr;
    return p.a.dtype == DType::Float16 ? float16_by_int8 : bfloat16_by_int8;
  }
  if (p.a.dtype == DType::Int8) {
    if (!is_half(p.out.dtype)) return int8_to_words;
    // The shallow kernel's tiles are half the size, so that twice as many multiprocessors work.
    const bool is_one_wave = tile_count(p, kTileRows) <= device_of(context).multiprocessors;
    return p.k() <= kShallow || is_one_wave ? int8_shallow : int8_deep;
  }
  if (p.a.dtype == DType::Float8E4M3) return is_half(p.out.dtype) ? e4m3 : nullptr;
  if (!suits_activation(context, p)) return nullptr;
  if (p.a.dtype == DType::Float16) return p.b.transposed ? float16_transposed : float16;
  return p.b.transposed ? bfloat16_transposed : bfloat16;
}

GradKernel* grad_kernel_for(const ProductGrad& p) {
  constexpr int64_t kShallow = 2048;
  const bool is_float16 = p.dy.dtype == DType::Float16;
  if (p.gated) return is_float16 ? float16_grad_gated : bfloat16_grad_gated;
  if (p.source.k() < kShallow) return is_float16 ? float16_grad_shallow : bfloat16_grad_shallow;
  return is_float16 ? float16_grad_deep : bfloat16_grad_deep;
}

}  // namespace

bool suits_hopper(const Context& context, const Product& p) {
  return fits(context, p) && kernel_for(context, p);
}

void multiply_on_hopper(Context& context, const Product& product) {
  Kernel* const kernel = kernel_for(context, product);
  Product p = product;
  const int64_t m = p.m(), n = p.n();
  if (p.is_scaled()) {
    const int64_t k = round_up(std::max<int64_t>(p.k(), 1), kVectorBytes / size_of(p.a.dtype));
    p.a = padded(context, p.a, m, k, p.a.dtype), p.b = padded(context, p.b, k, n, p.b.dtype);
    if (p.bias.data && p.bias.dtype != DType::Float32)
      p.bias = padded(context, {p.bias, 1, n, n}, 1, n, DType::Float32);
  }
  if (has_whole_vectors(n, p.out.dtype)) return kernel(context, p, n);

  const Matrix out = aligned_matrix(context, m, n, p.out.dtype);
  p.out = out;
  if (p.preactivation.data) p.preactivation = aligned_matrix(context, m, n, out.dtype);
  kernel(context, p, out.pitch);
  copy_matrix(context, out, {product.out, m, n, n});
  if (p.preactivation.data)
    copy_matrix(context, {p.preactivation, m, n, out.pitch}, {product.preactivation, m, n, n});
}

std::optional<Matrix> product_activation_grad(Context& context, const ProductGrad& p) {
  if (p.activation == Activation::None || !fits(context, p.source) ||
      !suits_halves(context, p.source, share_in_training(p.source)) || !p.source.b.transposed ||
      !is_aligned(p.saved.data))
    return {};
  const int64_t rows = p.dy.rows, cols = p.dy.cols;
  const Matrix dz{context.allocate({rows, p.z_cols()}, p.dy.dtype), rows, p.z_cols(), p.z_cols()};
  ColumnSums sums{nullptr,
                  ceil_div(rows, kTileRows) * kSummingWarps,
                  cols,
                  {p.d_bias, p.gated ? p.d_bias.advanced(cols) : Buffer{}}};
  const int64_t per_half = sums.parts * cols;
  float* partials = p.d_bias.data ? context.scratch<float>(per_half << p.gated) : nullptr;
  grad_kernel_for(p)(context, p, dz, {partials, partials ? partials + per_half : nullptr});
  sums.partials = partials;
  finish_column_sums(context, sums);
  return dz;
}
#else
bool suits_hopper(const Context&, const Product&) { return false; }
void multiply_on_hopper(Context&, const Product&) {}
std::optional<Matrix> product_activation_grad(Context&, const ProductGrad&) { return {}; }
#endif

}  // namespace pf::cuda
