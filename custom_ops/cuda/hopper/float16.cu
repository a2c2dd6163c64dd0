#include "cuda/hopper/forward.cuh"

void pf::cuda::hopper::float16(Context& context, const Product& p, int64_t out_pitch) {
  multiply<Float16Element, Float16Element, HalfTiling, false>(context, p, out_pitch);
}
