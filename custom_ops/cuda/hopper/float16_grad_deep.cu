#include "cuda/hopper/backward.cuh"

void pf::cuda::hopper::float16_grad_deep(Context& context, const ProductGrad& p, Buffer dz,
                                         Pair<float*> sums) {
  multiply_grad<Float16Element, false, kHalfTileColumns>(context, p, dz, sums);
}
