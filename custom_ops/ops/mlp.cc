#include "ops/mlp.h"

#include "ops/backend.h"

namespace pf::ops {
namespace {

enum Input { kX, kWeight1, kWeight2, kBias1, kBias2, kKept };
constexpr Input kInputs[] = {kX, kWeight1, kWeight2, kBias1, kBias2};
constexpr const char* kNames[] = {"x", "weight1", "weight2", "bias1", "bias2"};

Shape with_width(Shape shape, int64_t width) { return shape.back() = width, shape; }

Tensor allocate_rows(Context& context, const Tensors& in, int64_t width) {
  return context.allocate(with_width(in[kX].shape, width), in[kX].dtype);
}

Product first_product(const Mlp& op, const Tensors& in, Buffer out) {
  return {matrix_of(in[kX]), matrix_of(in[kWeight1]), out, op.roles.buffer(kBias1, in[kBias1])};
}

}  // namespace

Shapes Mlp::shapes(const Shapes& in) const {
  const Shape &x = in[kX], &first = in[kWeight1], &second = in[kWeight2];
  for (Input weight : {kWeight1, kWeight2})
    require(in[weight].size() == 2, kNames[weight], " must have 2 axes, but its shape is ",
            in[weight]);
  require(!x.empty() && may_equal(x.back(), first[0]), "cannot multiply x of shape ", x,
          " by weight1 of shape ", first);
  require(may_equal(first[1], second[0] * (1 + gated)), "weight1 of shape ", first, " must have ",
          gated ? "twice " : "", "as many columns as weight2 of shape ", second, " has rows");
  if (roles.given(kBias1)) require_bias_shape(in[kBias1], first[1], "bias1");
  if (roles.given(kBias2)) require_bias_shape(in[kBias2], second[1], "bias2");
  Shapes out{with_width(x, second[1])};
  if (keeps_preactivation) out.push_back(with_width(x, first[1]));
  return out;
}

DTypes Mlp::dtypes(const DTypes& in) const {
  require_float("x", in[kX]);
  require_precision_fits(precision, in[kX]);
  for (Input input : kInputs)
    require(!roles.given(input) || in[input] == in[kX], "x is ", in[kX], " but ", kNames[input],
            " is ", in[input]);
  return DTypes(1 + keeps_preactivation, in[kX]);
}

Tensors Mlp::forward(Context& context, const Tensors& in) const {
  const DType dtype = dtypes(dtypes_of(in))[0];
  Tensors out;
  for (Shape& shape : shapes(shapes_of(in)))
    out.push_back(context.allocate(std::move(shape), dtype));
  const Tensor hidden = allocate_rows(context, in, in[kWeight2].shape[0]);
  if (gated) {
    const Tensor z =
        keeps_preactivation ? out[1] : allocate_rows(context, in, in[kWeight1].shape[1]);
    multiply(context, first_product(*this, in, z), precision);
    if (z.numel() > 0) PF_RUN(apply_gate, context, (Gating{matrix_of(z), activation, hidden}));
  } else {
    Product first = first_product(*this, in, hidden);
    first.activation = activation;
    if (keeps_preactivation) first.preactivation = out[1];
    multiply(context, first, precision);
  }
  multiply(context,
           {matrix_of(hidden), matrix_of(in[kWeight2]), out[0], roles.buffer(kBias2, in[kBias2])},
           precision);
  return out;
}

Tensors Mlp::backward(Context& context, const Tensors& in) const {
  Tensors grads;
  for (Input input : kInputs)
    grads.push_back(allocate_if(roles.wants_grad(input), context, in[input].shape, in[kX].dtype));
  const Tensor& dy = in.back();
  if (!dy.present() || dy.numel() == 0) {
    for (const Tensor& grad : grads) fill_zero(context, grad);
    return grads;
  }
  require_incoming(dy, shapes(shapes_of(in))[0], in[kX].dtype);
  const Matrix d_out =
      PF_RUN(activation_grad, context,
             (ActivationGrad{matrix_of(dy), {}, Activation::None, grads[kBias2], true}));
  if (std::none_of(&grads[kX], &grads[kBias2], [](const Tensor& grad) { return grad.present(); }))
    return grads;
  const int64_t rows = d_out.rows, width = in[kWeight2].shape[0];
  if (width == 0) return fill_zero(context, grads[kX]), grads;

  const Tensor z =
      keeps_preactivation ? in[kKept] : allocate_rows(context, in, in[kWeight1].shape[1]);
  const Product first = first_product(*this, in, z);
  if (!keeps_preactivation) multiply(context, first, precision);
  const Tensor hidden = grads[kWeight2].present() ? allocate_rows(context, in, width) : Tensor{};
  const ActivationGrad pass{
      {{nullptr, dy.dtype}, rows, width, width}, z, activation, grads[kBias1], true, gated, hidden};
  const Matrix dz =
      product_activation_grad(context, pass, d_out, matrix_of(in[kWeight2]).t(), precision);
  if (hidden.present())
    multiply_into(context, grads[kWeight2], false, matrix_of(hidden).t(), d_out, precision);
  multiply_into(context, grads[kX], false, dz, first.b.t(), precision);
  multiply_into(context, grads[kWeight1], false, first.a.t(), dz, precision);
  return grads;
}

bool Mlp::backward_reads(size_t input) const {
  if (input == kWeight2 || input == kBias2) return input == kWeight2;
  if (!keeps_preactivation) return roles.given(input);
  return input != kBias1 && roles.wants_grad(input == kX ? kWeight1 : kX);
}

}  // namespace pf::ops
