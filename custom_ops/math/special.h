// Transcendental functions. The float32 forms are branch-free and good to about 2e-7, so that
// loops over them vectorise on the CPU and stay memory-bound on the GPU. NaN passes through.
#pragma once

#include <cmath>

#include "core/portable.h"

namespace pf {

PF_INLINE double reciprocal(double x) { return 1 / x; }

PF_INLINE float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
#else
  return 1 / x;
#endif
}

// exp(x) for x <= 0.
PF_INLINE double exp_decay(double x) { return std::exp(x); }

PF_INLINE float exp_decay(float x) {
  constexpr float kLog2E = 1.44269504f;
#ifdef __CUDA_ARCH__
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * kLog2E));
  return result;
#else
  // Adding kRounder leaves round(x / ln 2) in the low bits. ln 2 is split so that r is exact.
  constexpr float kRounder = 0x1.8p23f;
  const float shifted = x * kLog2E + kRounder, n = shifted - kRounder;
  const float r = x - n * 0.693359375f + n * 2.12194440e-4f;
  const float high = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720));
  const float series = 1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * high)));
  const float power = bit_cast<float>((bit_cast<uint32_t>(shifted) + 127) << 23);
  return x < -80 ? 0 : series * power;  // subnormal results would slow the next product down
#endif
}

// The standard normal distribution function and its density.
PF_INLINE Pair<double> normal_cdf_pdf(double x) {
  return {0.5 * std::erfc(x * -0.7071067811865476), 0.3989422804014327 * std::exp(-0.5 * x * x)};
}

PF_INLINE Pair<float> normal_cdf_pdf(float x) {
  // The tail is exp(-x^2 / 2) times a minimax polynomial in t, fitted to an absolute 3e-9.
  const float t = reciprocal(1 + 0.25f * std::fabs(x)), bell = exp_decay(-0.5f * x * x);
  const float high = 0.255029619f + t * (-0.243723527f + t * (0.330630124f - t * 0.0894550011f));
  const float tail =
      bell * t * (0.0995624438f + t * (0.106759772f + t * (0.0411965623f + t * high)));
  return {x < 0 ? tail : 1 - tail, 0.398942280f * bell};
}

// The logistic function and its derivative.
template <typename T>
PF_INLINE Pair<T> sigmoid_and_slope(T x) {
  const T decay = exp_decay(-std::fabs(x)), upper = reciprocal(1 + decay), lower = decay * upper;
  return {x < 0 ? lower : upper, lower * upper};
}

}  // namespace pf
