#include "cuda/column_sums.h"
#include "cuda/kernels.h"
#include "cuda/tile_plan.h"

namespace pf::cuda {

void elementwise(Context& context, const Elementwise& problem) {
  TilePlan plan = plan_tiles(problem, device_of(context));
  if (!plan.backward) return launch_tiles_forward(context, plan);
  const int64_t parts = plan.parts.divisor;
  if (problem.summed == kNoSlot || parts == 1) return launch_tiles_backward(context, plan);

  TileOperand& sums = plan.operands[problem.summed];
  const int64_t width = problem.plan.distinct_elements(problem.summed);
  plan.part_bytes = width * size_of(sums.dtype);
  sums.data = context.scratch<char>(parts * plan.part_bytes);
  launch_tiles_backward(context, plan);
  finish_column_sums(context,
                     {sums.data, parts, width, {problem.operands[problem.summed], {}}, sums.dtype});
}

}  // namespace pf::cuda
