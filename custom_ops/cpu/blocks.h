// Moves two-dimensional blocks between strided memory of any type and dense buffers.
#pragma once

#include "core/tensor.h"

namespace pf::cpu {

// Its strides count elements.
struct Block {
  Buffer corner;
  int64_t rows, cols, row_stride, col_stride;

  bool has_dense_rows() const { return col_stride == 1 || cols == 1; }
  bool is_dense() const { return has_dense_rows() && (rows == 1 || row_stride == cols); }
};

// `spare` has room for the block's elements in their own type.
void read_block(const Block& from, Buffer to, void* spare);

// The block has dense rows.
void write_block(Buffer from, const Block& to);

void convert_run(Buffer from, Buffer to, int64_t count);

}  // namespace pf::cpu
