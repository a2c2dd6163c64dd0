// The one list of activations. math/activation.h has their formulas.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "core/error.h"

namespace pf {

enum class Activation : uint8_t { None, Relu, Gelu, GeluTanh, Silu };

inline constexpr std::pair<std::string_view, Activation> kActivations[] = {
    {"none", Activation::None},          {"relu", Activation::Relu}, {"gelu", Activation::Gelu},
    {"gelu_tanh", Activation::GeluTanh}, {"silu", Activation::Silu},
};

// An MLP's activation(gate) * value.
inline constexpr std::pair<std::string_view, Activation> kGatedActivations[] = {
    {"swiglu", Activation::Silu}, {"geglu", Activation::Gelu}};

inline Activation parse_activation(std::string_view name) {
  for (const auto& [known, activation] : kActivations) {
    if (known == name) return activation;
  }
  std::string choices;
  for (const auto& entry : kActivations) choices += message(" '", entry.first, "'");
  refuse("unknown activation '", name, "'; choose among", choices);
}

}  // namespace pf
