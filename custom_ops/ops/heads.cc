#include "ops/heads.h"

#include "ops/backend.h"
#include "ops/copy.h"

namespace pf::ops {

Shapes Heads::shapes(const Shapes& in) const {
  const Shape& x = in[0];
  require(count > 0 && (joins ? x.size() == 4 && may_equal(x[1], count)
                              : x.size() == 3 && (x[2] < 0 || x[2] % count == 0)),
          "a tensor of shape ", x, " does not hold a batch of sequences with ", count, " heads");
  if (joins) return {{x[0], x[2], x[3] < 0 ? -1 : count * x[3]}};
  return {{x[0], count, x[1], x[2] < 0 ? -1 : x[2] / count}};
}

DTypes Heads::dtypes(const DTypes& in) const { return require_float("the input", in[0]), in; }

Tensors Heads::forward(Context& context, const Tensors& in) const {
  dtypes(dtypes_of(in));
  const Shape shape = shapes(shapes_of(in))[0], &split = joins ? in[0].shape : shape;
  const int64_t outer = split[joins ? 2 : 1], inner = split[joins ? 1 : 2], depth = split[3];
  Tensor swapped = in[0];
  swapped.shape = {split[0], outer, inner, depth};
  swapped.strides = {outer * inner * depth, depth, outer * depth, 1};
  return {dense_copy(context, swapped, shape)};
}

Tensors Heads::backward(Context& context, const Tensors& in) const {
  const Tensor &x = in[0], &incoming = in[1];
  if (incoming.present()) {
    require_incoming(incoming, shapes({x.shape})[0], x.dtype);
    return Heads{roles, count, !joins}.forward(context, {incoming});
  }
  const Tensor zeros = context.allocate(x.shape, x.dtype);
  return fill_zero(context, zeros), Tensors{zeros};
}

}  // namespace pf::ops
