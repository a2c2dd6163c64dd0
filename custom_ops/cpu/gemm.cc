#include "cpu/gemm.h"

#include <algorithm>
#include <climits>

// Paddle's wheels hold these libraries without usable headers.
extern "C" {
int dnnl_sgemm(char, char, int64_t, int64_t, int64_t, float, const float*, int64_t, const float*,
               int64_t, float, float*, int64_t);
void cblas_sgemm(int, int, int, int, int, int, float, const float*, int, const float*, int, float,
                 float*, int);
void cblas_dgemm(int, int, int, int, int, int, double, const double*, int, const double*, int,
                 double, double*, int);
}

namespace pf::cpu {
namespace {

template <typename T, typename Routine>
bool call_cblas(Routine routine, const Gemm<T>& g) {
  constexpr int kRowMajor = 101, kAsStored = 111, kTransposed = 112;
  if (std::max({g.m, g.n, g.k, g.a_pitch, g.b_pitch, g.c_pitch}) > INT_MAX) return false;
  routine(kRowMajor, g.transpose_a ? kTransposed : kAsStored,
          g.transpose_b ? kTransposed : kAsStored, g.m, g.n, g.k, 1, g.a, g.a_pitch, g.b, g.b_pitch,
          g.beta, g.c, g.c_pitch);
  return true;
}

}  // namespace

bool gemm(const Gemm<float>& g) {
#ifdef PF_WITH_ONEDNN
  return dnnl_sgemm(g.transpose_a ? 'T' : 'N', g.transpose_b ? 'T' : 'N', g.m, g.n, g.k, 1, g.a,
                    g.a_pitch, g.b, g.b_pitch, g.beta, g.c, g.c_pitch) == 0;
#else
  return call_cblas(cblas_sgemm, g);
#endif
}

bool gemm(const Gemm<double>& g) { return call_cblas(cblas_dgemm, g); }

}  // namespace pf::cpu
