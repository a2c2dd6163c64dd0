// The two directions compile side by side.
#include "cuda/tile_kernel.cuh"

namespace pf::cuda {

void launch_tiles_backward(Context& context, const TilePlan& plan) {
  launch_tiles<true>(context, plan);
}

}  // namespace pf::cuda
