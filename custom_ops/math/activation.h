// Each activation's value, and its gradient from the incoming one and the pre-activation.
#pragma once

#include "core/activation.h"
#include "math/special.h"

namespace pf {

struct Identity {
  static constexpr Activation kName = Activation::None;

  template <typename T>
  static PF_INLINE T value(T z) {
    return z;
  }
  template <typename T>
  static PF_INLINE T gradient(T dy, T) {
    return dy;
  }
};

struct Relu {
  static constexpr Activation kName = Activation::Relu;

  template <typename T>
  static PF_INLINE T value(T z) {
    return z <= 0 ? 0 : z;  // keeps NaN
  }
  template <typename T>
  static PF_INLINE T gradient(T dy, T z) {
    return z <= 0 ? 0 : dy;
  }
};

struct Gelu {
  static constexpr Activation kName = Activation::Gelu;

  template <typename T>
  static PF_INLINE T value(T z) {
    return z * normal_cdf_pdf(z).first;
  }
  template <typename T>
  static PF_INLINE T gradient(T dy, T z) {
    const auto [cdf, pdf] = normal_cdf_pdf(z);
    return dy * (cdf + z * pdf);
  }
};

// 0.5 (1 + tanh u) is sigmoid(2 u), which costs less and keeps its precision in the tail.
struct GeluTanh {
  static constexpr Activation kName = Activation::GeluTanh;

  static constexpr double kLinear = 1.5957691216057308, kCubic = kLinear * 0.044715;

  template <typename T>
  static PF_INLINE Pair<T> gate(T z) {
    return sigmoid_and_slope(z * (T(kLinear) + T(kCubic) * z * z));
  }
  template <typename T>
  static PF_INLINE T value(T z) {
    return z * gate(z).first;
  }
  template <typename T>
  static PF_INLINE T gradient(T dy, T z) {
    const auto [open, slope] = gate(z);
    const T scaled = slope * z;  // multiplied first, so that a huge z gives 0 and not 0 * inf
    return dy * (open + scaled * T(kLinear) + scaled * z * z * T(3 * kCubic));
  }
};

struct Silu {
  static constexpr Activation kName = Activation::Silu;

  template <typename T>
  static PF_INLINE T value(T z) {
    return z * sigmoid_and_slope(z).first;
  }
  template <typename T>
  static PF_INLINE T gradient(T dy, T z) {
    const auto [open, slope] = sigmoid_and_slope(z);
    return dy * (open + z * slope);
  }
};

// The output of activation(gate) * linear, and the gradients of both.
template <typename T>
struct GateGradients {
  T value, d_gate, d_linear;
};

template <typename Formula, typename T>
PF_INLINE GateGradients<T> gate_gradients(Formula activation, T dy, T gate, T linear) {
  const T open = activation.value(gate);
  return {open * linear, activation.gradient(dy * linear, gate), dy * open};
}

PF_ANY_CALLER
template <typename Body>
PF_INLINE void dispatch_activation(Activation activation, Body&& body) {
  switch (activation) {
    case Activation::None: return body(Identity{});
    case Activation::Relu: return body(Relu{});
    case Activation::Gelu: return body(Gelu{});
    case Activation::GeluTanh: return body(GeluTanh{});
    case Activation::Silu: return body(Silu{});
  }
}

// For those of kGatedActivations alone, which keeps kernels small.
PF_ANY_CALLER
template <typename Body>
PF_INLINE void dispatch_gate(Activation activation, Body&& body) {
  activation == Activation::Silu ? body(Silu{}) : body(Gelu{});
}

}  // namespace pf
