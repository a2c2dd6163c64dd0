#include "cuda/hopper/gemm.cuh"

void pf::cuda::hopper::int8_sums(Context& context, const ScaledProduct& product) {
  multiply<int8_t, int32_t, 256, false>(context, product);
}
