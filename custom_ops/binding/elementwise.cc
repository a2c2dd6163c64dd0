// One operator serves all the binary operations: Paddle's cost for a call grows with their number.
#include "binding/adapters.h"
#include "ops/binary.h"
#include "ops/fill.h"

namespace {

using namespace pf::binding;
using pf::ops::Binary;
using pf::ops::Fill;

Binary read_binary(Options& options) {
  Binary binary{options.roles(),
                pf::parse_binary_op(options.text("op")),
                {options.python_number("x"), options.python_number("y")},
                options.python_number("parameter"),
                options.find("zero_dim") ? static_cast<unsigned>(options.integer("zero_dim")) : 0};
  pf::Number& y = binary.numbers[pf::kY];
  if (binary.op == pf::BinaryOp::CopySign && !pf::is_complex(y.dtype))
    y = pf::Number::of(std::signbit(y.real) ? -1 : 1);
  return binary;
}

Fill read_fill(Options& options) {
  Fill fill{options.roles(), options.python_number("value")};
  if (options.find("shape")) fill.shape = options.shape("shape");
  if (const auto dtype = options.find("dtype")) fill.dtype = pf::parse_dtype(*dtype);
  return fill;
}

Names inputs() { return {"X", "Y"}; }

}  // namespace

template <>
constexpr bool pf::binding::kReadsViews<Binary> = true;
template <>
constexpr bool pf::binding::kReadsViews<Fill> = true;

PF_BUILD_OP(pf_binary, Binary, read_binary, inputs(), Names{"Out"});
PF_BUILD_GRAD_OP(pf_binary, Binary, read_binary, inputs(), Names({"X", "Y", paddle::Grad("Out")}));

PF_BUILD_OP(pf_fill, Fill, read_fill, inputs(), Names{"Out"});
