#include "cpu/gemm.h"

#include <algorithm>
#include <climits>

#include "cpu/simd.h"
#include "cpu/threads.h"

// Paddle's wheels hold these libraries without usable headers.
extern "C" {
int dnnl_sgemm(char, char, int64_t, int64_t, int64_t, float, const float*, int64_t, const float*,
               int64_t, float, float*, int64_t);
int dnnl_gemm_bf16bf16f32(char, char, int64_t, int64_t, int64_t, float, const pf::BFloat16*,
                          int64_t, const pf::BFloat16*, int64_t, float, float*, int64_t);
int dnnl_gemm_s8s8s32(char, char, char, int64_t, int64_t, int64_t, float, const int8_t*, int64_t,
                      int8_t, const int8_t*, int64_t, int8_t, float, int32_t*, int64_t,
                      const int32_t*);
int dnnl_get_effective_cpu_isa();
void cblas_sgemm(int, int, int, int, int, int, float, const float*, int, const float*, int, float,
                 float*, int);
void cblas_dgemm(int, int, int, int, int, int, double, const double*, int, const double*, int,
                 double, double*, int);
[[gnu::weak]] int MKL_Set_Num_Threads_Local(int);  // absent where the CBLAS is not MKL
}

namespace pf::cpu {
namespace {

template <typename T, typename Routine>
bool call_cblas(Routine routine, const Gemm<T>& g) {
  constexpr int kRowMajor = 101, kAsStored = 111, kTransposed = 112;
  if (std::max({g.m, g.n, g.k, g.a_pitch, g.b_pitch, g.c_pitch}) > INT_MAX) return false;
  // MKL always runs on Paddle's OpenMP runtime, and cannot see a task that runs on another.
  const bool holds_mkl_back = MKL_Set_Num_Threads_Local && is_in_task();
  const int usual_threads = holds_mkl_back ? MKL_Set_Num_Threads_Local(1) : 0;
  routine(kRowMajor, g.transpose_a ? kTransposed : kAsStored,
          g.transpose_b ? kTransposed : kAsStored, g.m, g.n, g.k, 1, g.a, g.a_pitch, g.b, g.b_pitch,
          g.beta, g.c, g.c_pitch);
  if (holds_mkl_back) MKL_Set_Num_Threads_Local(usual_threads);
  return true;
}

template <typename Operand, typename Routine>
bool call_onednn(Routine routine, const Gemm<Operand>& g) {
  return routine(g.transpose_a ? 'T' : 'N', g.transpose_b ? 'T' : 'N', g.m, g.n, g.k, 1, g.a,
                 g.a_pitch, g.b, g.b_pitch, g.beta, g.c, g.c_pitch) == 0;
}

enum OneDnnIsa { kAvx512Vnni = 0x67, kAvx512BFloat16 = 0xe7 };

// Asks the library, since ONEDNN_MAX_CPU_ISA may hold it below what the processor has.
bool library_uses([[maybe_unused]] OneDnnIsa isa) {
#if defined(PF_WITH_ONEDNN) && defined(__x86_64__)
  static const int used = active_isa() == Isa::Avx512 ? dnnl_get_effective_cpu_isa() : 0;
  return (used & isa) == isa;
#else
  return false;
#endif
}

// oneDNN takes up to five times as long for short sums with a wide result. But MKL has its fast
// kernels only on Intel's processors; on others it wins just the outer product.
[[maybe_unused]] bool suits_mkl(const Gemm<float>& g) {
#ifdef __x86_64__
  constexpr int64_t kShortSum = 32;
  if (__builtin_cpu_is("intel")) return g.k <= kShortSum;
#endif
  return g.k == 1;
}

}  // namespace

bool gemm(const Gemm<float>& g) {
#ifdef PF_WITH_ONEDNN
  return (suits_mkl(g) && call_cblas(cblas_sgemm, g)) || call_onednn(dnnl_sgemm, g);
#else
  return call_cblas(cblas_sgemm, g);
#endif
}

bool gemm(const Gemm<double>& g) { return call_cblas(cblas_dgemm, g); }

bool has_bfloat16_gemm() { return library_uses(kAvx512BFloat16); }

bool gemm(const Gemm<BFloat16>& g) {
#ifdef PF_WITH_ONEDNN
  return call_onednn(dnnl_gemm_bf16bf16f32, g);
#else
  return false;
#endif
}

void check_gemm(bool succeeded, const Shape& sizes) {
  if (!succeeded)
    throw std::runtime_error(message("the matrix library failed on a product of ", sizes));
}

bool has_exact_int8_gemm() { return library_uses(kAvx512Vnni); }

bool gemm_int8(int64_t m, int64_t n, int64_t k, const int8_t* a, int64_t a_pitch, const int8_t* b,
               int64_t b_pitch, int32_t* c) {
#ifdef PF_WITH_ONEDNN
  const int32_t no_offset = 0;
  return dnnl_gemm_s8s8s32('N', 'T', 'F', m, n, k, 1, a, a_pitch, 0, b, b_pitch, 0, 0, c, n,
                           &no_offset) == 0;
#else
  return false;
#endif
}

}  // namespace pf::cpu
