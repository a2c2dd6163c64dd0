#include "ops/binary.h"

#include <cfloat>

#include "ops/backend.h"
#include "ops/promotion.h"

namespace pf::ops {
namespace {

// Here y is one factor, and the result has the shape and type of x.
bool is_scale(BinaryOp op) { return op == BinaryOp::ScaleThenAdd || op == BinaryOp::AddThenScale; }

Shape result_shape(const Binary& binary, const Shape& x, const Shape& y) {
  if (!binary.roles.given(kX)) return y;
  if (!binary.roles.given(kY)) return x;
  if (!is_scale(binary.op)) return broadcast(x, y);
  require(may_equal(element_count(y), 1), "scale must have one element, but its shape is ", y);
  return x;
}

DType result_dtype(const Binary& binary, DType x, DType y, unsigned zero_dim) {
  const auto typed = [&](Slot slot, DType dtype) -> TypedOperand {
    if (!binary.roles.given(slot)) return {binary.numbers[slot].dtype, TypedOperand::kNumber};
    return {dtype, zero_dim >> slot & 1 ? TypedOperand::kZeroDim : TypedOperand::kWithAxes};
  };
  const bool scales = is_scale(binary.op);
  const DType dtype = scales ? x : result_type(binary.op, typed(kX, x), typed(kY, y));
  if (scales) {
    const DType factor = typed(kY, y).dtype;
    require(kind_of(x) && kind_of(factor), "it does not take ", DType::Other);
    require(is_complex(x) || !is_complex(factor), "scale is complex, but x is ", x);
  } else if (is_integer(dtype)) {
    if (!binary.roles.given(kX)) require_holds(dtype, "x", binary.numbers[kX]);
    if (!binary.roles.given(kY)) require_holds(dtype, "y", binary.numbers[kY]);
  }
  require(is_complex(dtype) || binary.parameter.imag == 0, scales ? "bias" : "alpha", " is ",
          binary.parameter, ", but the result is ", dtype);
  return dtype;
}

DType result_dtype(const Binary& binary, const Tensors& in) {
  return result_dtype(binary, in[kX].dtype, in[kY].dtype,
                      binary.zero_dim | in[kX].shape.empty() | in[kY].shape.empty() << 1);
}

bool needs_double(const Number& number) {
  const auto outside_float = [](double part) {
    return std::isfinite(part) && part != 0 &&
           (std::abs(part) > FLT_MAX || std::abs(part) < FLT_MIN);
  };
  return outside_float(number.real) || outside_float(number.imag);
}

// The result's own type, unless its accumulator cannot hold one of the numbers or a factor.
DType work_type(const Binary& binary, DType result, const Tensors& in) {
  const Number numbers[] = {binary.numbers[kX], binary.numbers[kY], binary.parameter};
  if (is_integer(result)) {
    const bool whole = std::all_of(numbers, std::end(numbers), std::mem_fn(&Number::is_whole)) &&
                       (!binary.roles.given(kY) || kind_of(in[kY].dtype) <= kIntegers);
    return whole ? result : DType::Float64;
  }
  if (std::none_of(numbers, std::end(numbers), needs_double)) return result;
  return is_complex(result) ? DType::Complex128 : DType::Float64;
}

Elementwise problem_of(const Binary& binary, DType work, const Shape& shape, const Tensors& in,
                       unsigned reads) {
  Elementwise problem{binary.op,
                      work,
                      StridePlan(shape),
                      binary.parameter,
                      {binary.numbers[kX], binary.numbers[kY]}};
  for (Slot slot : {kX, kY}) {
    if (!binary.roles.given(slot) || !(reads >> slot & 1)) continue;
    require(in[slot].data, "an input holds no data");
    problem.operands[slot] = in[slot];
    problem.plan.add_operand(slot, in[slot]);
  }
  return problem;
}

unsigned inputs_read_for(BinaryOp op, bool dx, bool dy) {
  return (dx ? info_of(op).dx_reads : 0) | (dy ? info_of(op).dy_reads : 0);
}

}  // namespace

Shapes Binary::shapes(const Shapes& in) const { return {result_shape(*this, in[kX], in[kY])}; }

DTypes Binary::dtypes(const DTypes& in) const {
  return {result_dtype(*this, in[kX], in[kY], zero_dim)};
}

Tensors Binary::forward(Context& context, const Tensors& in) const {
  Tensors outputs;
  Tensor& out = outputs.emplace_back(
      context.allocate(result_shape(*this, in[kX].shape, in[kY].shape), result_dtype(*this, in)));
  if (out.numel() == 0) return outputs;
  Elementwise problem = problem_of(*this, work_type(*this, out.dtype, in), out.shape, in, kBoth);
  problem.operands[kOut] = out;
  const bool has_view = !in[kX].strides.empty() || !in[kY].strides.empty();
  if (has_view && context.allows_strided_results()) {
    out.strides = problem.plan.add_output_like_inputs();
  } else {
    problem.plan.add_operand(kOut, out);
  }
  problem.plan.merge_axes();
  PF_RUN(elementwise, context, problem);
  return outputs;
}

Tensors Binary::backward(Context& context, const Tensors& in) const {
  const Tensor& incoming = in[kIncoming];
  Tensors grads;
  for (Slot slot : {kX, kY})
    grads.push_back(allocate_if(roles.wants_grad(slot), context, in[slot].shape, in[slot].dtype));
  const DType dtype = result_dtype(*this, in);
  if (incoming.present())
    require_incoming(incoming, result_shape(*this, in[kX].shape, in[kY].shape), dtype);
  if (!incoming.present() || incoming.numel() == 0) {
    for (const Tensor& grad : grads) fill_zero(context, grad);
    return grads;
  }

  DType work = work_type(*this, dtype, in);
  if (!is_float(work) && !is_complex(work))
    work = is_integer(work) ? DType::Float64 : DType::Float32;
  const auto is_summed = [&](const Tensor& grad) {
    return grad.present() && grad.numel() != incoming.numel();
  };
  const auto pass = [&](const Tensor& dx, const Tensor& dy) {
    if (!dx.present() && !dy.present()) return;
    Elementwise problem = problem_of(*this, work, incoming.shape, in,
                                     inputs_read_for(op, dx.present(), dy.present()));
    for (const auto& [slot, tensor] : {std::pair{kIncoming, &incoming}, {kDx, &dx}, {kDy, &dy}}) {
      problem.operands[slot] = *tensor;
      problem.plan.add_operand(slot, *tensor);
      if (is_summed(*tensor)) problem.summed = slot;
    }
    problem.plan.merge_axes();
    PF_RUN(elementwise, context, problem);
  };
  if (is_summed(grads[kX]) && is_summed(grads[kY])) {
    pass(grads[kX], {});
    pass({}, grads[kY]);
  } else {
    pass(grads[kX], grads[kY]);
  }
  return grads;
}

bool Binary::backward_reads(size_t input) const {
  return inputs_read_for(op, roles.wants_grad(kX), roles.wants_grad(kY)) >> input & 1;
}

}  // namespace pf::ops
