// Small helpers for code that compiles for both the host and the device.
#pragma once

#include <cstdint>
#include <cstring>

// PF_ANY_CALLER goes before a template that takes a host lambda or a device lambda.
#ifdef __CUDACC__
#define PF_INLINE __host__ __device__ __forceinline__
#define PF_RARE inline __host__ __device__ __noinline__
#define PF_ANY_CALLER _Pragma("nv_exec_check_disable")
#else
#define PF_INLINE inline __attribute__((always_inline))
#define PF_RARE __attribute__((noinline))
#define PF_ANY_CALLER
#endif

namespace pf {

PF_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
PF_INLINE constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

PF_INLINE constexpr int64_t next_power_of_two(int64_t n) {
  int64_t power = 1;
  while (power < n) power *= 2;
  return power;
}

template <typename To, typename From>
PF_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <typename T>
struct alignas(2 * sizeof(T)) Pair {
  T first, second;
};

}  // namespace pf
