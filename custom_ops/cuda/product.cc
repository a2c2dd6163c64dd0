// activation(a @ b + bias): what cuBLASLt does in its epilogue, and what takes a pass of our own.
#include "cuda/cublaslt.h"
#include "cuda/epilogue.h"
#include "cuda/kernels.h"
#include "cuda/runtime.h"
#include "cuda/tune.h"

namespace pf::cuda {
namespace {

// On unaligned rows the library falls back to kernels that are several times slower. Copying to
// aligned rows pays once the product has enough arithmetic for each element that it moves.
bool worth_aligning(const Context& context, const Product& p) {
  if (!is_half(p.out.dtype) && !(p.out.dtype == DType::Float32 && context.allows_tf32()))
    return false;
  const double m = p.m(), n = p.n(), k = p.k();
  if (tune("ALIGN", -1) >= 0) return tune("ALIGN", -1);
  return m * n * k >= 24 * (m * k + k * n + m * n) && m * n * k >= 1 << 27;
}

Matrix with_aligned_rows(Context& context, const Matrix& matrix) {
  if (has_aligned_rows(matrix)) return matrix;
  const Matrix copy = aligned_like(context, matrix);
  run_epilogue(context, {matrix, copy, copy.pitch});
  return copy;
}

// The library's GELU is the tanh form, precise enough for halves only, and its ReLU turns NaN into
// 0.
bool library_applies_activation(const Product& p) {
  return p.activation == Activation::None ||
         (p.activation == Activation::GeluTanh && is_half(p.out.dtype));
}

}  // namespace

void multiply(Context& context, const Product& product) {
  Product p = product;
  const int64_t n = p.n();
  Matrix z{p.preactivation.data ? p.preactivation : p.out, p.m(), n, n};
  if (p.k() == 0)
    return run_epilogue(context,
                        {{{}, p.m(), n, n}, p.out, n, p.bias, p.activation, p.preactivation});

  p.bias = aligned(context, p.bias, n);
  if (worth_aligning(context, p)) {
    p.a = with_aligned_rows(context, p.a);
    p.b = with_aligned_rows(context, p.b);
    if (!has_aligned_rows(z)) z = aligned_like(context, z);
  }
  // The library's epilogues are slow on unaligned rows.
  const bool fusible =
      has_aligned_rows(p.a) && has_aligned_rows(p.b) && has_aligned_rows(z) && tune("FUSE", 1);
  if (fusible && z.pitch == n && library_applies_activation(p) && cublaslt_multiply(context, p, n))
    return;

  Epilogue rest{z, p.out, n, {}, p.activation, p.preactivation};
  if (!(fusible && p.bias.data && cublaslt_multiply(context, {p.a, p.b, z, p.bias}, z.pitch))) {
    require(cublaslt_multiply(context, {p.a, p.b, z}, z.pitch), "cuBLASLt has no ", p.out.dtype,
            " kernel for a product of ", Shape{p.m(), p.k(), n}, " on this GPU");
    rest.bias = p.bias;
  }
  if (!rest.bias.data && z.data == p.preactivation.data) rest.preactivation = {};
  if (rest.bias.data || p.activation != Activation::None || z.data != p.out.data)
    run_epilogue(context, rest);
}

}  // namespace pf::cuda
