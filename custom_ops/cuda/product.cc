// Chooses among the products, by their shape and types alone.
#include "core/portable.h"
#include "cuda/cublaslt.h"
#include "cuda/epilogue.h"
#include "cuda/hopper_routes.h"
#include "cuda/kernels.h"
#include "cuda/padding.h"
#include "cuda/runtime.h"
#include "cuda/scaled_product.h"
#include "cuda/weight_stream.h"

namespace pf::cuda {
namespace {

struct Sizes {
  int64_t m, k, n;
};

Sizes padded_sizes(const Product& p) {
  const int64_t vector = kVectorBytes / size_of(p.out.dtype);
  return {round_up(p.m(), p.a.transposed ? vector : 1),
          round_up(p.k(), p.a.transposed && !p.b.transposed ? 1 : vector), round_up(p.n(), vector)};
}

// Unless each row is a whole number of aligned vectors, the library falls back to kernels that are
// the slower the less aligned the rows are. Padding pays given enough arithmetic for each element
// that it moves.
bool worth_padding(const Context& context, const Product& p) {
  constexpr double kLaunch = 1 << 19;  // as elements moved
  const DType dtype = p.out.dtype;
  if (!is_half(dtype) && !(dtype == DType::Float32 && context.allows_tf32())) return false;
  const auto [m, k, n] = padded_sizes(p);
  const Matrix out{p.out, p.m(), p.n(), p.n()};
  const auto cost = [](const Matrix& matrix, int64_t rows, int64_t cols) {
    return is_padded(matrix, rows, cols) ? 0 : rows * cols + kLaunch;
  };
  const double moved = cost(p.a, m, k) + cost(p.b, k, n) + cost(out, m, n);
  const int alignment = std::min({row_alignment(p.a), row_alignment(p.b), row_alignment(out)});
  return moved > 0 && 1.0 * p.m() * p.n() * p.k() >= 32 * alignment * moved;
}

void pad_operands(Context& context, Product& p) {
  const auto [m, k, n] = padded_sizes(p);
  if (p.bias.data && n != p.n())
    p.bias = padded(context, {p.bias, 1, p.n(), p.n()}, 1, n, p.bias.dtype);
  p.a = padded(context, p.a, m, k, p.a.dtype);
  p.b = padded(context, p.b, k, n, p.b.dtype);
}

// What the other routes cost, as the arithmetic that the streaming kernel does in that time. The
// figures are fitted to the times of random shapes on an H100.
struct StreamLimits {
  int rows;             // for their passes over the weights
  double launches;      // in multiply-adds
  int64_t longest_sum;  // beyond which the library wins on narrow weights, by splitting the sums
};

StreamLimits stream_limits(const Context& context, const Product& p) {
  const int parts = most_stream_parts(context);
  if (!p.is_scaled())
    return {p.b.transposed ? 8 : 4, cublaslt_applies_activation(p) ? 0x1p23 : 0x1p25,
            (has_aligned_rows(p.a) ? 1 : parts) * 4096};
  if (p.a.dtype == DType::Float32) return {96, 0x1p26, parts * 8192};
  const int copies = p.n() * size_of(p.out.dtype) % kVectorBytes ? 2 : 1;
  if (p.a.dtype == DType::Int8) return {32, copies * 0x1p28, INT64_MAX};
  return is_half(p.a.dtype) ? StreamLimits{copies * 96, copies * 0x1p26, parts * 8192}
                            : StreamLimits{16, copies * copies * 0x1p27, parts * 16384};
}

bool suits_streaming(const Context& context, const Product& p) {
  constexpr int kResultCost = 256, kRowCost = 4096;  // in multiply-adds
  const auto [rows, launches, longest_sum] = stream_limits(context, p);
  const double m = p.m(), n = p.n(), k = p.k();
  return m * (n * (k + kResultCost) + kRowCost) <= rows * k * n + launches &&
         (k <= longest_sum || n >= (p.is_scaled() ? 512 : 2048)) && can_stream_weights(context, p);
}

// Only the library's bare sums split the inner axis among blocks, and for int8 not at any width.
bool has_few_long_sums(const Context& context, const Product& p) {
  constexpr int64_t kTile = 128, kLong = 4096;
  return p.k() >= kLong && (p.a.dtype != DType::Int8 || p.n() % kVectorBytes == 0) &&
         4 * ceil_div(p.m(), kTile) * ceil_div(p.n(), kTile) <= device_of(context).multiprocessors;
}

// The library's FP8 sums are faster than CUTLASS's at the same precision, but it lacks activations.
bool multiply_fp8_in_library(Context& context, const Product& p) {
  const bool takes_bias = !p.bias.data || (is_half(p.bias.dtype) && p.bias.dtype == p.out.dtype &&
                                           is_aligned(p.bias.data));
  return takes_hopper_routes(context) && cublaslt_takes_scales(p) && takes_bias &&
         p.activation == Activation::None && !p.preactivation.data && p.k() > 0 &&
         p.k() % kVectorBytes == 0 && has_aligned_rows(p.a) && has_aligned_rows(p.b) &&
         has_aligned_rows({p.out, p.m(), p.n(), p.n()}) && cublaslt_multiply(context, p, p.n());
}

// What cuBLASLt leaves undone takes a pass of our own.
void multiply_floats(Context& context, const Product& product) {
  const Matrix out{product.out, product.m(), product.n(), product.n()};
  Epilogue rest{{}, out, product.bias, product.activation, product.preactivation};
  if (product.k() == 0) return run_epilogue(context, rest);

  Product p = product;
  if (worth_padding(context, p)) pad_operands(context, p);
  p.bias = aligned(context, p.bias, p.n());
  const bool in_place = p.m() == out.rows && p.n() == out.cols;
  Matrix& z = rest.from = in_place ? out : aligned_matrix(context, p.m(), p.n(), out.dtype);
  if (in_place && p.preactivation.data) z.data = p.preactivation.data;

  // The library's GELU is slow on unaligned rows of halves.
  const bool fusible = (has_aligned_rows(p.a) && has_aligned_rows(p.b) && has_aligned_rows(z)) ||
                       !is_half(z.dtype) || p.activation == Activation::None ||
                       p.activation == Activation::Relu;
  if (fusible && in_place && cublaslt_applies_activation(p) &&
      cublaslt_multiply(context, p, out.pitch))
    return;

  if (fusible && p.bias.data && cublaslt_multiply(context, {p.a, p.b, z, p.bias}, z.pitch)) {
    rest.bias = {};
  } else if (!cublaslt_multiply(context, {p.a, p.b, z}, z.pitch)) {
    refuse("cuBLASLt has no ", out.dtype, " kernel for a product of ", Shape{p.m(), p.k(), p.n()},
           " on this GPU");
  }
  if (!rest.bias.data && z.data == p.preactivation.data) rest.preactivation = {};
  if (rest.bias.data || p.activation != Activation::None || z.data != out.data)
    run_epilogue(context, rest);
}

}  // namespace

bool takes_float_rows(Context& context, const Product& p) {
  return suits_streaming(context, p) || suits_hopper(context, p);
}

void multiply(Context& context, const Product& p) {
  const bool has_hopper_kernel = suits_hopper(context, p);
  // Hopper's kernel for float rows by 8-bit weights takes only what it is best at.
  if (has_hopper_kernel && p.is_scaled() && is_half(p.a.dtype))
    return multiply_on_hopper(context, p);
  if (suits_streaming(context, p)) return stream_weights(context, p);
  if (p.is_scaled() && has_few_long_sums(context, p)) return multiply_scaled(context, p);
  if (multiply_fp8_in_library(context, p)) return;
  if (has_hopper_kernel) return multiply_on_hopper(context, p);
  p.is_scaled() ? multiply_scaled(context, p) : multiply_floats(context, p);
}

}  // namespace pf::cuda
