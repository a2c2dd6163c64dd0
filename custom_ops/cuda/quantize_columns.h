#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

// quantize_rows for a transposed x, and a q with aligned rows.
void quantize_columns(Context& context, const RowQuantization& problem);

}  // namespace pf::cuda
