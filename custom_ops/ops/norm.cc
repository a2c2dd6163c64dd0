#include "ops/norm.h"

#include <cmath>

#include "ops/backend.h"

namespace pf::ops {
namespace {

enum GradInput { kNormalised, kKeptWeight, kKeptBias, kStats, kGradY, kDSum, kKeptSeed };
constexpr size_t kSeed = 4;

size_t weight_index(const Norm& op) { return 1 + op.adds_residual; }
size_t bias_index(const Norm& op) { return 2 + op.adds_residual; }

DType sum_dtype(DType x, DType residual) { return x == residual ? x : DType::Float32; }

void require_mixable(const char* name, DType dtype, DType x) {
  require_float(name, dtype);
  require((dtype == DType::Float64) == (x == DType::Float64), "x is ", x, " but ", name, " is ",
          dtype, "; float64 mixes with no other type");
}

Dropout dropout_of(const Norm& op, const Tensor& seed) {
  if (op.dropout == 0) return {};
  require(seed.dtype == DType::Int32 && seed.numel() == 2,
          "dropout needs two int32 values as its seed");
  return {static_cast<const uint32_t*>(seed.data),
          static_cast<uint32_t>(std::lround(op.dropout * 65536)),
          op.dropout < 1 ? 1 / (1 - op.dropout) : 0};
}

NormRows rows_of(const Norm& op, const Tensor& x, const Tensor& weight, const Tensor& stats,
                 const Tensor& seed) {
  return {stats.shape[0],
          element_count(op.normalized_shape),
          op.centered,
          x,
          op.roles.buffer(weight_index(op), weight),
          stats,
          dropout_of(op, seed)};
}

}  // namespace

Shapes Norm::shapes(const Shapes& in) const {
  const Shape& x = in[0];
  require(epsilon >= 0 && std::isfinite(epsilon),
          "epsilon must be finite and not negative, but is ", epsilon);
  require(dropout >= 0 && dropout <= 1, "dropout must lie between 0 and 1, but is ", dropout);
  require(!normalized_shape.empty() && element_count(normalized_shape) > 0,
          "normalized_shape must hold positive sizes, but is ", normalized_shape);
  const auto split = x.end() - std::min(x.size(), normalized_shape.size());
  require(may_equal(Shape(split, x.end()), normalized_shape), "x of shape ", x,
          " does not end in normalized_shape ", normalized_shape);
  require(!adds_residual || may_equal(x, in[1]), "x has shape ", x, " but the residual has ",
          in[1]);
  for (size_t input : {weight_index(*this), bias_index(*this)}) {
    if (!roles.given(input) || may_equal(in[input], normalized_shape)) continue;
    require(may_equal(in[input], Shape{element_count(normalized_shape)}),
            input == bias_index(*this) ? "the bias" : "the weight", " of shape ", in[input],
            " does not fit normalized_shape ", normalized_shape);
  }
  Shapes out(1 + adds_residual, x);
  out.push_back({element_count({x.begin(), split}), 2});
  return out;
}

DTypes Norm::dtypes(const DTypes& in) const {
  const DType x = in[0];
  require_float("x", x);
  if (adds_residual) require_mixable("the residual", in[1], x);
  if (roles.given(weight_index(*this))) require_mixable("the weight", in[weight_index(*this)], x);
  if (roles.given(bias_index(*this))) require_mixable("the bias", in[bias_index(*this)], x);
  if (out_dtype) require_mixable("out_dtype", *out_dtype, x);
  if (!adds_residual) return {out_dtype.value_or(x), accumulator_of(x)};
  require(addend_dtypes == DTypes{x, in[1]}, "x and the residual are ", x, " and ", in[1],
          ", but were ", addend_dtypes[0], " and ", addend_dtypes[1], " when the graph was built");
  const DType sum = sum_dtype(x, in[1]);
  return {out_dtype.value_or(sum), sum, accumulator_of(x)};
}

Tensors Norm::forward(Context& context, const Tensors& in) const {
  const DTypes types = dtypes(dtypes_of(in));
  Tensors out;
  for (Shape& shape : shapes(shapes_of(in)))
    out.push_back(context.allocate(std::move(shape), types[out.size()]));
  const NormForward problem{rows_of(*this, in[0], in[weight_index(*this)], out.back(), in.back()),
                            adds_residual ? Buffer{in[1]} : Buffer{},
                            roles.buffer(bias_index(*this), in[bias_index(*this)]),
                            adds_residual ? Buffer{out[1]} : Buffer{},
                            out[0],
                            epsilon};
  if (problem.rows > 0) PF_RUN(norm_forward, context, problem);
  return out;
}

Shapes Norm::grad_shapes(const Shapes& in) const {
  Shapes out(1 + adds_residual, in[kNormalised]);
  out.insert(out.end(), {in[kKeptWeight], in[kKeptBias]});
  if (adds_residual) out.push_back(in[kKeptSeed]);
  return out;
}

DTypes Norm::grad_dtypes(const DTypes& in) const {
  DTypes out = adds_residual ? addend_dtypes : DTypes{in[kNormalised]};
  out.insert(out.end(), {in[kKeptWeight], in[kKeptBias]});
  if (adds_residual) out.push_back(in[kKeptSeed]);
  return out;
}

Tensors Norm::backward(Context& context, const Tensors& in) const {
  const Tensor& x = in[kNormalised];
  const Shapes shapes = grad_shapes(shapes_of(in));
  const DTypes types = grad_dtypes(dtypes_of(in));
  Tensors grads;
  for (size_t i = 0; i < shapes.size(); ++i)
    grads.push_back(allocate_if(roles.wants_grad(i), context, shapes[i], types[i]));
  if (x.numel() == 0) {
    for (const Tensor& grad : grads) fill_zero(context, grad);
    return grads;
  }
  Tensor dy = in[kGradY];
  if (!dy.present())
    fill_zero(context, dy = context.allocate(x.shape, out_dtype.value_or(x.dtype)));
  require_incoming(dy, x.shape, out_dtype.value_or(x.dtype));
  const bool has_d_sum = adds_residual && in[kDSum].present();
  if (has_d_sum) require_incoming(in[kDSum], x.shape, x.dtype);

  const NormBackward problem{rows_of(*this, x, in[kKeptWeight], in[kStats], in.back()),
                             dy,
                             has_d_sum ? Buffer{in[kDSum]} : Buffer{},
                             grads[0],
                             adds_residual ? Buffer{grads[1]} : Buffer{},
                             grads[weight_index(*this)],
                             grads[bias_index(*this)]};
  PF_RUN(norm_backward, context, problem);
  return grads;
}

bool Norm::backward_reads(size_t input) const {
  return input == weight_index(*this) || input == kSeed ? roles.given(input)
                                                        : input == 0 && !adds_residual;
}

}  // namespace pf::ops
