#include "cuda/hopper/backward.cuh"

void pf::cuda::hopper::bfloat16_grad_deep(Context& context, const ProductGrad& p, Buffer dz,
                                          Pair<float*> sums) {
  multiply_grad<BFloat16Element, false, kHalfTileColumns>(context, p, dz, sums);
}
