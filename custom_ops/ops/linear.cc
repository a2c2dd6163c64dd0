#include "ops/linear.h"

#include "ops/backend.h"

namespace pf::ops {
namespace {

enum Input { kX, kWeight, kBias, kKept };

Product product_of(const Linear& op, const Tensors& in, Buffer out) {
  return {matrix_of(in[kX], op.transpose_x, op.transpose_x),
          matrix_of(in[kWeight], false, op.transpose_weight), out,
          op.roles.buffer(kBias, in[kBias])};
}

}  // namespace

Shapes Linear::shapes(const Shapes& in) const {
  const Shape &x = in[kX], &weight = in[kWeight];
  require(weight.size() == 2, "the weight must have 2 axes, but its shape is ", weight);
  require(x.size() > size_t{transpose_x}, "x must have at least ",
          transpose_x ? "2 axes" : "1 axis", ", but its shape is ", x);
  const int64_t inner = weight[transpose_weight], features = weight[!transpose_weight];
  require(may_equal(transpose_x ? x.front() : x.back(), inner), "cannot multiply x of shape ", x,
          transpose_x ? " (transposed)" : "", " by a weight of shape ", weight,
          transpose_weight ? " (transposed)" : "");
  if (roles.given(kBias)) require_bias_shape(in[kBias], features);
  Shape out(x.begin() + transpose_x, x.end() - !transpose_x);
  out.push_back(features);
  return Shapes(1 + (kept == Kept::Preactivation), out);
}

DTypes Linear::dtypes(const DTypes& in) const {
  require_float("x", in[kX]);
  require_precision_fits(precision, in[kX]);
  require(in[kWeight] == in[kX], "x is ", in[kX], " but the weight is ", in[kWeight]);
  require(!roles.given(kBias) || in[kBias] == in[kX], "x is ", in[kX], " but the bias is ",
          in[kBias]);
  return DTypes(1 + (kept == Kept::Preactivation), in[kX]);
}

Tensors Linear::forward(Context& context, const Tensors& in) const {
  const DType dtype = dtypes(dtypes_of(in))[0];
  Tensors out;
  for (Shape& shape : shapes(shapes_of(in)))
    out.push_back(context.allocate(std::move(shape), dtype));
  Product product = product_of(*this, in, out[0]);
  product.activation = activation;
  if (kept == Kept::Preactivation) product.preactivation = out[1];
  multiply(context, product, precision);
  return out;
}

Tensors Linear::backward(Context& context, const Tensors& in) const {
  Tensors grads;
  for (Input input : {kX, kWeight, kBias}) {
    grads.push_back(allocate_if(roles.wants_grad(input), context, in[input].shape, in[kX].dtype));
  }
  const Tensor& dy = in.back();
  if (!dy.present() || dy.numel() == 0) {
    for (const Tensor& grad : grads) fill_zero(context, grad);
    return grads;
  }
  const Shape shape = shapes(shapes_of(in))[0];
  require_incoming(dy, shape, in[kX].dtype);

  Product forward = product_of(*this, in, {});
  if (kept != Kept::Nothing) {
    forward.out = in[kKept];
  } else if (activation != Activation::None) {
    forward.out = context.allocate(shape, dy.dtype);
    multiply(context, forward, precision);
  }
  const ActivationGrad pass{matrix_of(dy), forward.out, activation, grads[kBias],
                            grads[kX].present() || grads[kWeight].present()};
  const Matrix dz = PF_RUN(activation_grad, context, pass);
  multiply_into(context, grads[kX], transpose_x, dz, forward.b.t(), precision);
  multiply_into(context, grads[kWeight], transpose_weight, forward.a.t(), dz, precision);
  return grads;
}

bool Linear::backward_reads(size_t input) const {
  if (activation != Activation::None && kept == Kept::Nothing) return roles.given(input);
  return input != kBias && roles.wants_grad(input == kX ? kWeight : kX);
}

}  // namespace pf::ops
