#include "ops/products.h"

#include "ops/backend.h"

namespace pf::ops {
namespace {

// Each row of a and each column of b gets a scale from its own values, so that there is no state.
Product in_precision(Context& context, Product p, Precision precision) {
  if (precision == Precision::Own || p.k() == 0) return p;
  const Codes a = quantized_rows(context, p.a, DType::Float8E4M3),
              b = quantized_rows(context, p.b.t(), DType::Float8E4M3);
  p.a = a.q, p.a_scales = a.scales;
  p.b = b.q.t(), p.b_scales = b.scales;
  return p;
}

}  // namespace

Precision parse_precision(std::optional<std::string_view> name) {
  require(!name || name == "fp8", "unknown precision '", name.value_or(""), "'");
  return name ? Precision::Fp8 : Precision::Own;
}

void require_precision_fits(Precision precision, DType dtype) {
  require(precision == Precision::Own || dtype != DType::Float64,
          "precision 'fp8' takes float16, bfloat16 or float32, but x is ", dtype);
}

Codes quantized_rows(Context& context, const Matrix& x, DType code) {
  const int64_t rows = x.transposed ? x.cols : x.rows,
                length = padded_length(x.transposed ? x.rows : x.cols);
  // As bytes, since Paddle 2 has no FP8 type.
  const RowQuantization problem{
      x,
      {{context.scratch<char>(rows * length), code}, rows, length, length},
      context.scratch<float>(rows)};
  PF_RUN(quantize_rows, context, problem);
  return {problem.q, {problem.scales, 1}};
}

void multiply(Context& context, const Product& product, Precision precision) {
  if (product.m() > 0 && product.n() > 0)
    PF_RUN(multiply, context, in_precision(context, product, precision));
}

void multiply_into(Context& context, const Tensor& out, bool transposed, const Matrix& a,
                   const Matrix& b, Precision precision) {
  if (out.present())
    multiply(context, transposed ? Product{b.t(), a.t(), out} : Product{a, b, out}, precision);
}

Matrix product_activation_grad(Context& context, const ActivationGrad& pass, const Matrix& a,
                               const Matrix& b, Precision precision) {
  ProductGrad p{pass, in_precision(context, {a, b, pass.dy}, precision)};
  if (const auto dz = PF_RUN(product_activation_grad, context, p)) return *dz;
  p.source.out.data = p.dy.data = context.allocate({p.dy.rows, p.dy.cols}, p.dy.dtype).data;
  multiply(context, p.source);
  return PF_RUN(activation_grad, context, p);
}

}  // namespace pf::ops
