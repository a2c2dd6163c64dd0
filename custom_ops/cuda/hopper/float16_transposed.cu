#include "cuda/hopper/forward.cuh"

void pf::cuda::hopper::float16_transposed(Context& context, const Product& p, int64_t out_pitch) {
  multiply<Float16Element, Float16Element, HalfTiling>(context, p, out_pitch);
}
