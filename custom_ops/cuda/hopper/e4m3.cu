#include "cuda/hopper/gemm.cuh"

void pf::cuda::hopper::e4m3(Context& context, const ScaledProduct& product) {
  multiply_to_halves<cutlass::float_e4m3_t, 128, false>(context, product);
}
