#include "cuda/hopper/backward.cuh"

void pf::cuda::hopper::float16_grad_shallow(Context& context, const ProductGrad& p, Buffer dz,
                                            Pair<float*> sums) {
  multiply_grad<Float16Element, false, 128>(context, p, dz, sums);
}
