// The work that ops/ hands to a back end. All of it is validated, and no output is empty.
#pragma once

#include <optional>
#include <vector>

#include "core/activation.h"
#include "core/binary_op.h"
#include "core/number.h"
#include "core/stride_plan.h"

namespace pf {

// Row-major storage of rows x cols. With `transposed`, a product reads it as cols x rows.
struct Matrix : Buffer {
  int64_t rows = 0, cols = 0, pitch = 0;
  bool transposed = false;
  bool ends_in_zeros = false;  // each row is filled up to a multiple of 16 bytes

  Matrix t() const {
    Matrix flipped = *this;
    flipped.transposed = !transposed;
    return flipped;
  }
};

// One float32 factor for each row, or with a step of 0 for all. None counts as 1.
struct RowScales {
  const float* data = nullptr;
  int64_t step = 0;

  PF_INLINE float operator[](int64_t row) const { return data ? data[row * step] : 1; }
};

// out = activation(a @ b + bias). The inner extent may be zero.
//
// A `b` of 8 bits is stored transposed, and the sums are multiplied by the scales of the stored
// rows. An int32 `out` gets the bare sums. `a` then has 8 bits too, unless takes_float_rows.
struct Product {
  Matrix a, b;
  Buffer out;
  Buffer bias = {};
  Activation activation = Activation::None;
  Buffer preactivation = {};
  RowScales a_scales = {}, b_scales = {};

  PF_INLINE int64_t m() const { return a.transposed ? a.cols : a.rows; }
  PF_INLINE int64_t k() const { return a.transposed ? a.rows : a.cols; }
  PF_INLINE int64_t n() const { return b.transposed ? b.rows : b.cols; }
  bool is_scaled() const { return size_of(b.dtype) == 1; }
};

// out = activation(the left half of each row of z) * its right half.
struct Gating {
  Matrix z;
  Activation activation;
  Buffer out;
};

// dz = dy * activation'(saved), and d_bias = the column sums of dz. A back end returns dz in
// whatever layout and type its products read fastest.
struct ActivationGrad {
  Matrix dy;
  Buffer saved;  // the pre-activation; for relu the output serves too
  Activation activation;
  Buffer d_bias;
  bool wants_dz;
  bool gated = false;  // as in Gating: saved, dz and d_bias are twice as wide as dy
  Buffer value = {};   // gets the forward pass's output again

  PF_INLINE int64_t z_cols() const { return dy.cols << gated; }
};

// The same as the epilogue of the product that gives dy. A back end that has no such kernel for
// the problem does nothing, and returns nothing.
struct ProductGrad : ActivationGrad {
  Product source;
};

// Element i is kept where its 16 random bits, from the seed and i, reach the threshold.
struct Dropout {
  const uint32_t* seed = nullptr;  // two words; none means no dropout
  uint32_t threshold = 0;
  double gain = 1;
};

struct NormRows {
  int64_t rows, width;
  bool centered;  // LayerNorm subtracts the mean; RMSNorm does not
  Buffer x, weight;
  Buffer stats;     // each row's mean and reciprocal standard deviation
  Dropout dropout;  // of x, before a residual is added
};

// With a residual, the rounded x + residual is stored in `sum` and normalised in place of x.
struct NormForward : NormRows {
  Buffer residual, bias, sum, y;
  double epsilon;
};

// x is what was normalised. But for dropout, dx and d_residual get the same values, d_sum included.
struct NormBackward : NormRows {
  Buffer dy, d_sum, dx, d_residual, d_weight, d_bias;
};

// Columns [start, start + length) of each `wide` tensor, paired with the dense `narrow` one.
struct ColumnWindow {
  std::vector<void*> wide;
  Buffer narrow;
  int64_t rows, width, start, length;
};

// Each row of x as q times one scale. Where q's pitch is longer than a row, it ends in zeros.
// x may be transposed.
struct RowQuantization {
  Matrix x, q;
  float* scales;
};

// out = q * scales. Both have the same pitch, a multiple of 16, and all of it is written.
struct RowExpansion {
  Matrix q;
  RowScales scales;
  Buffer out;
};

// out = op(x, y, parameter); or, given an incoming gradient, dx and dy. Each operand has its own
// type. An x or y without data is its entry in `numbers`. Outputs have adjacent elements along axis
// 0.
struct Elementwise {
  BinaryOp op;
  DType work;  // values are computed in the accumulator of this type
  StridePlan plan;
  Number parameter = {}, numbers[2] = {};
  Buffer operands[kSlots] = {};
  Slot summed = kNoSlot;  // the gradient, if any, that is summed over its broadcast axes

  bool is_backward() const { return operands[kIncoming].data; }
};

// Copies `from` to a tensor of the same shape. It must not be empty.
inline Elementwise copy_of(Tensor from, Tensor to) {
  // FP8 codes move as bytes, which keeps them as they are.
  if (from.dtype == to.dtype && is_float8(to.dtype)) from.dtype = to.dtype = DType::UInt8;
  Elementwise copy{BinaryOp::Second, to.dtype, StridePlan(from.shape)};
  copy.operands[kY] = from, copy.operands[kOut] = to;
  copy.plan.add_operand(kY, from);
  copy.plan.add_operand(kOut, to);
  return copy;
}

// Copies `from`, as a product reads it, to the corner of `to`.
inline Elementwise copy_of(const Matrix& from, const Matrix& to) {
  Shape shape{from.rows, from.cols}, strides{from.pitch, 1};
  if (from.transposed) std::swap(shape[0], shape[1]), std::swap(strides[0], strides[1]);
  Elementwise copy =
      copy_of(Tensor{from, shape, -1, strides}, Tensor{to, shape, -1, {to.pitch, 1}});
  copy.plan.axes[0].strides[kOut] = 1;
  return copy;
}

}  // namespace pf
