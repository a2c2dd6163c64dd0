// Passes over a matrix before or after a product. Rows may have any alignment.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::cuda {

// Where `out` is larger than `from`, zeros stand in.
struct Epilogue {
  Matrix from;  // may be the same memory as `out` or `preactivation`
  Matrix out;   // its first row is aligned
  Buffer bias = {};
  Activation activation = Activation::None;
  Buffer preactivation = {};  // laid out like `out`
};

void run_epilogue(Context& context, const Epilogue& epilogue);

}  // namespace pf::cuda
