#include "cuda/hopper/backward.cuh"

void pf::cuda::hopper::bfloat16_grad_shallow(Context& context, const ProductGrad& p, Buffer dz,
                                             Pair<float*> sums) {
  multiply_grad<BFloat16Element, false, 128>(context, p, dz, sums);
}
