#define PF_SHARES_INNER_STEPS
#include "cuda/hopper/forward.cuh"

void pf::cuda::hopper::bfloat16_by_int8(Context& context, const Product& p, int64_t out_pitch) {
  multiply<int8_t, BFloat16Element, Tiling<128, false>, true, BFloat16Element>(context, p,
                                                                               out_pitch);
}
