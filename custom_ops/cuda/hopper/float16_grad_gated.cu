#include "cuda/hopper/backward.cuh"

void pf::cuda::hopper::float16_grad_gated(Context& context, const ProductGrad& p, Buffer dz,
                                          Pair<float*> sums) {
  multiply_grad<Float16Element, true, 128>(context, p, dz, sums);
}
