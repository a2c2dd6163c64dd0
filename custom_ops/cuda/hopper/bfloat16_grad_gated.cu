#include "cuda/hopper/backward.cuh"

void pf::cuda::hopper::bfloat16_grad_gated(Context& context, const ProductGrad& p, Buffer dz,
                                           Pair<float*> sums) {
  multiply_grad<BFloat16Element, true, 128>(context, p, dz, sums);
}
