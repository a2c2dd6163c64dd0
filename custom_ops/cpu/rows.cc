#include "cpu/rows.h"

#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "math/convert.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace pf::cpu {
namespace {

// Compilers do not vectorise with F16C by themselves. These return how many values they did.
#ifdef __x86_64__
[[PF_TARGET_AVX2]] int64_t widen_with_f16c(const Float16* from, float* to, int64_t count) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
    _mm256_storeu_ps(to + i, _mm256_cvtph_ps(halves));
  }
  return i;
}

[[PF_TARGET_AVX2]] int64_t narrow_with_f16c(const float* from, Float16* to, int64_t count) {
  int64_t i = 0;
  for (; i + 8 <= count; i += 8) {
    const __m128i halves = _mm256_cvtps_ph(_mm256_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT);
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i), halves);
  }
  return i;
}
#endif

template <typename Half>
void widen_from(int64_t begin, const Half* from, float* to, int64_t count) {
  vectorised([=] {
#pragma omp simd
    for (int64_t i = begin; i < count; ++i) to[i] = widen(Half{from[i].bits});
  });
}

template <typename Half>
void narrow_from(int64_t begin, const float* from, Half* to, int64_t count) {
  vectorised([=] {
#pragma omp simd
    for (int64_t i = begin; i < count; ++i) to[i].bits = narrow<Half>(from[i]).bits;
  });
}

}  // namespace

void widen_halves(Buffer from, float* to, int64_t count) {
  if (from.dtype == DType::BFloat16)
    return widen_from(0, static_cast<BFloat16*>(from.data), to, count);
  const auto* halves = static_cast<Float16*>(from.data);
  int64_t done = 0;
#ifdef __x86_64__
  if (active_isa() != Isa::Baseline) done = widen_with_f16c(halves, to, count);
#endif
  if (done < count) widen_from(done, halves, to, count);
}

void narrow_halves(const float* from, Buffer to, int64_t count) {
  if (to.dtype == DType::BFloat16)
    return narrow_from(0, from, static_cast<BFloat16*>(to.data), count);
  auto* halves = static_cast<Float16*>(to.data);
  int64_t done = 0;
#ifdef __x86_64__
  if (active_isa() != Isa::Baseline) done = narrow_with_f16c(from, halves, count);
#endif
  if (done < count) narrow_from(done, from, halves, count);
}

void fill_zero(Context&, const Tensor& tensor) {
  std::memset(tensor.data, 0, tensor.numel() * size_of(tensor.dtype));
}

}  // namespace pf::cpu
