// The matrix product libraries that Paddle ships: oneDNN, and CBLAS for what it lacks.
#pragma once

#include "core/tensor.h"

namespace pf::cpu {

// Row-major c = a @ b + beta * c, with m, n and k above zero.
template <typename Operand, typename T = Accumulator<Operand>>
struct Gemm {
  bool transpose_a, transpose_b;
  int64_t m, n, k;
  const Operand* a;
  int64_t a_pitch;
  const Operand* b;
  int64_t b_pitch;
  T beta;
  T* c;
  int64_t c_pitch;
};

// Uses all threads, or one when called from a task. False means that the library failed.
[[nodiscard]] bool gemm(const Gemm<float>& g);
[[nodiscard]] bool gemm(const Gemm<double>& g);

// Whether the processor multiplies bfloat16 itself. It then takes subnormal values for zero.
bool has_bfloat16_gemm();
[[nodiscard]] bool gemm(const Gemm<BFloat16>& g);

// Throws unless the library succeeded. A task must leave this to its caller.
void check_gemm(bool succeeded, const Shape& sizes);

// Without VNNI the library's int8 product saturates on the way.
bool has_exact_int8_gemm();

// c = a @ b', for an m x k `a` and an n x k `b`. Call it only where the above holds.
[[nodiscard]] bool gemm_int8(int64_t m, int64_t n, int64_t k, const int8_t* a, int64_t a_pitch,
                             const int8_t* b, int64_t b_pitch, int32_t* c);

}  // namespace pf::cpu
