// Exact sums of int8 products for processors without VNNI, where the library's would saturate.
#pragma once

#include "core/problems.h"

namespace pf::cpu {

// sums = a @ b', dense.
void sum_int8_products(const Matrix& a, const Matrix& b, int32_t* sums);

}  // namespace pf::cpu
