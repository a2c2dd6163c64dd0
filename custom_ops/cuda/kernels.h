#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {
#include "core/kernels.inc"
}
