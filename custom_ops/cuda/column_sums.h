// The second step of a sum over rows: adds the blocks' partial sums in a fixed order.
#pragma once

#include "core/context.h"

namespace pf::cuda {

struct ColumnSums {
  const void* partials;  // [outputs][parts][width]
  int64_t parts, width;
  Buffer outputs[2];  // an absent one is skipped
  DType accumulator = accumulator_of((outputs[0].data ? outputs[0] : outputs[1]).dtype);
};

void finish_column_sums(Context& context, const ColumnSums& sums);

}  // namespace pf::cuda
