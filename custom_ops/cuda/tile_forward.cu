// The two directions compile side by side.
#include "cuda/tile_kernel.cuh"

namespace pf::cuda {

void launch_tiles_forward(Context& context, const TilePlan& plan) {
  launch_tiles<false>(context, plan);
}

}  // namespace pf::cuda
