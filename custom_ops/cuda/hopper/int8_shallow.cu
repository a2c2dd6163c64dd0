#include "cuda/hopper/gemm.cuh"

void pf::cuda::hopper::int8_shallow(Context& context, const ScaledProduct& product) {
  multiply_to_halves<int8_t, 128, true>(context, product);
}
