#include "ops/quantized.h"

#include "binding/adapters.h"

namespace {

using namespace pf::binding;
using pf::DType;
using pf::ops::Quantize;
using pf::ops::QuantLinear;
using pf::ops::ScaledMatmul;

Quantize read_quantize(Options& options) {
  options.roles();
  const DType code = pf::parse_dtype(options.text("dtype"));
  to_paddle(code);  // refuses FP8 on a Paddle without it
  return {code, options.find("padded") == "1"};
}

ScaledMatmul read_matmul(Options& options) {
  ScaledMatmul op{options.roles(), pf::parse_activation(options.text("activation"))};
  if (const auto dtype = options.find("out_dtype")) op.out_dtype = pf::parse_dtype(*dtype);
  return op;
}

QuantLinear read_linear(Options& options) {
  const std::string_view mode = options.text("mode");
  pf::require(mode == "int8" || mode == "fp8" || mode == "int8_weight", "unknown mode '", mode,
              "'");
  return {options.roles(), mode == "fp8" ? DType::Float8E4M3 : DType::Int8, mode != "int8_weight",
          options.integer("in_features"), pf::parse_activation(options.text("activation"))};
}

Names linear_inputs() { return {"X", "Weight", "WeightScale", "Bias"}; }

}  // namespace

PF_BUILD_OP(pf_quantize, Quantize, read_quantize, Names{"X"}, Names({"Out", "Scale"}));
PF_BUILD_OP(pf_scaled_matmul, ScaledMatmul, read_matmul,
            Names({"A", "B", "AScale", "BScale", "Bias"}), Names{"Out"});

PF_BUILD_OP(pf_quant_linear, QuantLinear, read_linear, linear_inputs(), Names{"Out"});
PF_BUILD_GRAD_OP(pf_quant_linear, QuantLinear, read_linear, linear_inputs(),
                 joined<std::string>({paddle::Grad("Out")}, {linear_inputs()}));
