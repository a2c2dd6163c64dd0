#include "cuda/hopper/forward.cuh"

void pf::cuda::hopper::e4m3(Context& context, const Product& p, int64_t out_pitch) {
  multiply<cutlass::float_e4m3_t, BFloat16Element, Tiling<192, false>>(context, p, out_pitch);
}
