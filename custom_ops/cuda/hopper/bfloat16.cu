#include "cuda/hopper/forward.cuh"

void pf::cuda::hopper::bfloat16(Context& context, const Product& p, int64_t out_pitch) {
  multiply<BFloat16Element, BFloat16Element, HalfTiling, false>(context, p, out_pitch);
}
