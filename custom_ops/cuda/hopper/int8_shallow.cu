#include "cuda/hopper/forward.cuh"

void pf::cuda::hopper::int8_shallow(Context& context, const Product& p, int64_t out_pitch) {
  multiply<int8_t, BFloat16Element, Tiling<128, true>>(context, p, out_pitch);
}
