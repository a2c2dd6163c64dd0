#include "cpu/simd.h"

#include <algorithm>
#include <cstdlib>

#include "core/error.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace pf::cpu {
namespace {

Isa best_isa() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return Isa::Baseline;
  const bool avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  return avx512 ? Isa::Avx512 : Isa::Avx2;
#else
  return Isa::Baseline;
#endif
}

Isa allowed_isa() {
  const char* name = std::getenv("PADDLE_FUSED_CPU_ISA");
  if (!name || !*name) return Isa::Avx512;
  for (Isa isa : {Isa::Baseline, Isa::Avx2, Isa::Avx512}) {
    if (isa_name(isa) == name) return isa;
  }
  refuse("PADDLE_FUSED_CPU_ISA is '", name, "'; choose among 'baseline' 'avx2' 'avx512'");
}

}  // namespace

Isa active_isa() {
  static const Isa isa = std::min(best_isa(), allowed_isa());
  return isa;
}

void copy_past_cache(char* to, const char* from, int64_t bytes) {
  int64_t done = 0;
#ifdef __x86_64__
  done = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(to) % 16);
  std::memcpy(to, from, done);
  for (; done + 16 <= bytes; done += 16)
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done)));
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

std::string_view isa_name(Isa isa) {
  return isa == Isa::Avx512 ? "avx512" : isa == Isa::Avx2 ? "avx2" : "baseline";
}

}  // namespace pf::cpu
