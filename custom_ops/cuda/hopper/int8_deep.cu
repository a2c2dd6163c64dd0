#include "cuda/hopper/forward.cuh"

void pf::cuda::hopper::int8_deep(Context& context, const Product& p, int64_t out_pitch) {
  multiply<int8_t, BFloat16Element, Tiling<256, false>>(context, p, out_pitch);
}
