#include "cuda/hopper/gemm.cuh"

void pf::cuda::hopper::int8_deep(Context& context, const ScaledProduct& product) {
  multiply_to_halves<int8_t, 256, false>(context, product);
}
