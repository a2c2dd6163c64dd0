// The activations to the precision of a 16-bit result, in half the instructions. An epilogue has
// one warp for each scheduler, so it waits on every instruction.
#pragma once

#include "cuda/pack.cuh"
#include "math/activation.h"

namespace pf::cuda::hopper {

// z * sigmoid(z * (kLinear + kCubic z^2 + kQuintic z^4)), through the hardware's tanh.
template <typename Terms>
struct SigmoidGate {
  static constexpr float kFirst = Terms::kLinear / 2, kThird = Terms::kCubic / 2,
                         kFifth = Terms::kQuintic / 2;
  static constexpr float kSaturated = 49;  // a z^2 at which a cubic gate is 0 or 1

  template <int kThirds, int kFifths>
  static PF_DEVICE float series(float square) {
    if constexpr (kFifth != 0)
      return kFirst + square * (kThirds * kThird + square * (kFifths * kFifth));
    return kThird != 0 ? kFirst + square * (kThirds * kThird) : kFirst;
  }

  static PF_DEVICE float gate(float z) {
    float tanh;
    asm("tanh.approx.f32 %0, %1;"
        : "=f"(tanh)
        : "f"(z * series<1, 1>(kFifth != 0 ? fminf(z * z, kSaturated) : z * z)));
    return fmaf(0.5f, tanh, 0.5f);
  }

  static PF_DEVICE float value(float z) { return z * gate(z); }

  static PF_DEVICE float gradient(float dy, float z) {
    const float open = gate(z), steepness = 2 * series<3, 5>(fminf(z * z, kSaturated));
    return dy * fmaf(fmaf(-open, z * open, z * open), steepness, open);
  }
};

struct SiluTerms {
  static constexpr double kLinear = 1, kCubic = 0, kQuintic = 0;
};
struct GeluTanhTerms : GeluTanh {
  static constexpr double kQuintic = 0;
};
// A minimax fit of the erf form: within 3.1e-5, and its derivative within 1.2e-4.
struct GeluTerms {
  static constexpr double kLinear = 1.5952551983, kCubic = 0.0738510861, kQuintic = -0.000682348693;
};

template <typename Formula>
PF_DEVICE Formula for_halves(Formula exact) {
  return exact;
}
PF_DEVICE SigmoidGate<SiluTerms> for_halves(Silu) { return {}; }
PF_DEVICE SigmoidGate<GeluTanhTerms> for_halves(GeluTanh) { return {}; }
PF_DEVICE SigmoidGate<GeluTerms> for_halves(Gelu) { return {}; }

}  // namespace pf::cuda::hopper
