#include "ops/quantized.h"

#include "ops/backend.h"
#include "ops/products.h"

namespace pf::ops {
namespace {

constexpr int64_t kFirstOverflowingDepth = 131072;  // times -128 * -128 is 2^31

RowScales scales_of(const Tensor& scale) {
  return {static_cast<const float*>(scale.data), scale.numel() > 1};
}

void require_code(const char* name, DType dtype) {
  require(dtype == DType::Int8 || is_float8(dtype), name, " is ", dtype,
          "; use int8, float8_e4m3fn or float8_e5m2");
}

void require_narrow_float(const char* name, DType dtype) {
  require(is_half(dtype) || dtype == DType::Float32, name, " is ", dtype,
          "; use float16, bfloat16 or float32");
}

void require_no_overflow(DType code, int64_t depth) {
  require(code != DType::Int8 || depth < kFirstOverflowingDepth, "the inner size is ", depth,
          ", but sums of int8 products can overflow from ", kFirstOverflowingDepth, " on");
}

Shape product_shape(const Shape& a, const Shape& b) {
  require(!a.empty() && b.size() == 2 && may_equal(a.back(), b[1]), "cannot multiply shapes ", a,
          " and ", b, "; they must be [..., K] and [N, K]");
  Shape out = a;
  out.back() = b[0];
  return out;
}

// One number; or the rows' shape, alone or with a last extent of 1.
void require_scale_shape(const char* name, const Shape& scale, Shape rows) {
  rows.back() = 1;
  const bool fits = element_count(scale) == 1 || may_equal(scale, rows) ||
                    may_equal(scale, Shape(rows.begin(), rows.end() - 1));
  require(fits, name, " must have one element or shape ", rows, ", but has shape ", scale);
}

Tensor converted(Context& context, const Tensor& vector, DType dtype) {
  if (!vector.present() || vector.dtype == dtype) return vector;
  const Tensor copy = context.allocate(vector.shape, dtype);
  PF_RUN(elementwise, context, copy_of(matrix_of(vector), matrix_of(copy)));
  return copy;
}

enum MatmulInput { kA, kB, kAScale, kBScale, kMatmulBias };
enum LinearInput { kInput, kWeight, kWeightScale, kBias, kOutGrad };

Codes weight_codes(const QuantLinear& op, const Tensors& in) {
  const Shape& shape = in[kWeight].shape;
  return {{{in[kWeight].data, op.code}, shape[0], op.in_features, shape[1], false, true},
          scales_of(in[kWeightScale])};
}

Matrix float_weight(Context& context, const QuantLinear& op, const Tensors& in) {
  const auto [q, scales] = weight_codes(op, in);
  const Tensor weight = context.allocate(in[kWeight].shape, in[kInput].dtype);
  PF_RUN(expand_rows, context, (RowExpansion{q, scales, weight}));
  return {weight, q.rows, op.in_features, q.pitch, false, true};
}

void apply_layer(Context& context, const QuantLinear& op, const Tensors& in, Activation activation,
                 const Tensor& out) {
  const Tensor bias = op.roles.given(kBias) ? in[kBias] : Tensor{};
  const Matrix x = matrix_of(in[kInput]);
  const Codes weight = weight_codes(op, in);
  const Codes rows = op.quantizes_input ? quantized_rows(context, x, op.code) : Codes{x, {}};
  Product product{rows.q, weight.q.t(), out, bias, activation, {}, rows.scales, weight.scales};
  product.b.cols = product.k();
  if (!op.quantizes_input && !PF_RUN(takes_float_rows, context, product)) {
    product = {rows.q, float_weight(context, op, in).t(), out, converted(context, bias, out.dtype),
               activation};
  }
  multiply(context, product);
}

}  // namespace

Shapes Quantize::shapes(const Shapes& in) const {
  require(!in[0].empty(), "x must have at least 1 axis, but its shape is ", in[0]);
  Shape q = in[0], scale = in[0];
  if (pads) q.back() = padded_length(q.back());
  scale.back() = 1;
  return {q, scale};
}

DTypes Quantize::dtypes(const DTypes& in) const {
  require_narrow_float("x", in[0]);
  require_code("dtype", code);
  return {code, DType::Float32};
}

Tensors Quantize::forward(Context& context, const Tensors& in) const {
  dtypes(dtypes_of(in));
  const Shapes sizes = shapes(shapes_of(in));
  const Tensor q = context.allocate(sizes[0], code),
               scale = context.allocate(sizes[1], DType::Float32);
  const RowQuantization problem{matrix_of(in[0]), matrix_of(q), static_cast<float*>(scale.data)};
  if (scale.numel() > 0) PF_RUN(quantize_rows, context, problem);
  return {q, scale};
}

Shapes ScaledMatmul::shapes(const Shapes& in) const {
  const Shape out = product_shape(in[kA], in[kB]);
  if (!roles.given(kAScale)) return require_no_overflow(DType::Int8, in[kB][1]), Shapes{out};
  require_scale_shape("a_scale", in[kAScale], in[kA]);
  require_scale_shape("b_scale", in[kBScale], in[kB]);
  if (roles.given(kMatmulBias)) require_bias_shape(in[kMatmulBias], out.back());
  return {out};
}

DTypes ScaledMatmul::dtypes(const DTypes& in) const {
  if (!roles.given(kAScale)) {
    require(in[kA] == DType::Int8 && in[kB] == DType::Int8, "a and b must be int8, but are ",
            in[kA], " and ", in[kB]);
    return {DType::Int32};
  }
  require_code("a", in[kA]);
  require_code("b", in[kB]);
  require(is_float8(in[kA]) == is_float8(in[kB]), "a is ", in[kA], " but b is ", in[kB]);
  require(in[kAScale] == DType::Float32 && in[kBScale] == DType::Float32,
          "the scales must be float32, but are ", in[kAScale], " and ", in[kBScale]);
  const DType usual = roles.given(kMatmulBias) ? in[kMatmulBias] : DType::Float32;
  require_narrow_float("the bias", usual);
  require_narrow_float("out_dtype", out_dtype.value_or(usual));
  return {out_dtype.value_or(usual)};
}

Tensors ScaledMatmul::forward(Context& context, const Tensors& in) const {
  const DType dtype = dtypes(dtypes_of(in))[0];
  Shape shape = shapes(shapes_of(in))[0];
  require_no_overflow(in[kA].dtype, in[kA].shape.back());
  const Tensor out = context.allocate(std::move(shape), dtype);
  Product product{matrix_of(in[kA]), matrix_of(in[kB]).t(), out,
                  roles.buffer(kMatmulBias, in[kMatmulBias]), activation};
  if (roles.given(kAScale))
    product.a_scales = scales_of(in[kAScale]), product.b_scales = scales_of(in[kBScale]);
  multiply(context, product);
  return {out};
}

Shapes QuantLinear::shapes(const Shapes& in) const {
  const Shape &x = in[kInput], &weight = in[kWeight];
  require(in_features > 0 && !x.empty() && may_equal(x.back(), in_features), "the input of shape ",
          x, " must end in ", in_features);
  require(weight.size() == 2 && may_equal(weight[1], padded_length(in_features)),
          "the weight of shape ", weight, " must have rows of ", padded_length(in_features));
  if (quantizes_input) require_no_overflow(code, in_features);
  Shape out = x;
  out.back() = weight[0];
  require_scale_shape("weight_scale", in[kWeightScale], in[kWeight]);
  if (roles.given(kBias)) require_bias_shape(in[kBias], out.back());
  return {out};
}

DTypes QuantLinear::dtypes(const DTypes& in) const {
  const DType stored = code == DType::Int8 ? code : DType::UInt8;
  require_narrow_float("the input", in[kInput]);
  require(in[kWeight] == stored && in[kWeightScale] == DType::Float32,
          "the weight and its scale must be ", stored, " and float32, but are ", in[kWeight],
          " and ", in[kWeightScale]);
  if (roles.given(kBias)) require_narrow_float("the bias", in[kBias]);
  return {in[kInput]};
}

Tensors QuantLinear::forward(Context& context, const Tensors& in) const {
  const DType dtype = dtypes(dtypes_of(in))[0];
  const Tensor out = context.allocate(shapes(shapes_of(in))[0], dtype);
  if (out.numel() == 0) return {out};
  apply_layer(context, *this, in, activation, out);
  return {out};
}

Tensors QuantLinear::backward(Context& context, const Tensors& in) const {
  Tensors grads;
  for (LinearInput input : {kInput, kWeight, kWeightScale, kBias})
    grads.push_back(
        allocate_if(roles.wants_grad(input), context, in[input].shape, in[input].dtype));
  const Tensor& dy = in[kOutGrad];
  const bool is_zero = !dy.present() || dy.numel() == 0;
  for (LinearInput input : {kInput, kWeight, kWeightScale, kBias}) {
    if (is_zero || input == kWeight || input == kWeightScale) fill_zero(context, grads[input]);
  }
  if (is_zero) return grads;
  require_incoming(dy, shapes(shapes_of(in))[0], in[kInput].dtype);

  const Tensor& d_bias = grads[kBias];
  const Tensor sums = d_bias.present() && d_bias.dtype != dy.dtype
                          ? context.allocate(d_bias.shape, dy.dtype)
                          : d_bias;
  const bool wants_dx = grads[kInput].present() && grads[kInput].numel() > 0;
  const Tensor z = allocate_if(activation != Activation::None, context, dy.shape, dy.dtype);
  if (z.present()) apply_layer(context, *this, in, Activation::None, z);
  const Matrix dz = PF_RUN(activation_grad, context,
                           (ActivationGrad{matrix_of(dy), z, activation, sums, wants_dx}));
  if (sums.data != d_bias.data)
    PF_RUN(elementwise, context, copy_of(matrix_of(sums), matrix_of(d_bias)));
  if (wants_dx) multiply(context, {dz, float_weight(context, *this, in), grads[kInput]});
  return grads;
}

bool QuantLinear::backward_reads(size_t input) const {
  if (activation != Activation::None) return roles.given(input);
  return (input == kWeight || input == kWeightScale) && roles.wants_grad(kInput);
}

}  // namespace pf::ops
