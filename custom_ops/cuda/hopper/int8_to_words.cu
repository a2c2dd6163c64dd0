#include "cuda/hopper/forward.cuh"

void pf::cuda::hopper::int8_to_words(Context& context, const Product& p, int64_t out_pitch) {
  multiply<int8_t, float, Tiling<256, false>>(context, p, out_pitch);
}
