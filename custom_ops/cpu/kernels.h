#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cpu {
#include "core/kernels.inc"
}
