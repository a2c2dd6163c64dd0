// The work that ops/ hands to a back end. All of it is validated, and no output is empty.
#pragma once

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

// out = activation(a @ b + bias). The inner extent may be zero.
struct Product {
  Matrix a, b;
  Buffer out;
  Buffer bias = {};
  Activation activation = Activation::None;
  Buffer preactivation = {};

  int64_t m() const { return a.transposed ? a.cols : a.rows; }
  int64_t k() const { return a.transposed ? a.rows : a.cols; }
  int64_t n() const { return b.transposed ? b.rows : b.cols; }
};

// dz = dy * activation'(saved), and d_bias = the column sums of dz. A back end returns dz in
// whatever layout and type its products read fastest.
struct ActivationGrad {
  Matrix dy;
  Buffer saved;  // the pre-activation; for relu the output serves too
  Activation activation;
  Buffer d_bias;
  bool wants_dz;
};

struct NormRows {
  int64_t rows, width;
  bool centered;  // LayerNorm subtracts the mean; RMSNorm does not
  Buffer x, weight;
  Buffer stats;  // each row's mean and reciprocal standard deviation
};

// With a residual, the rounded x + residual is stored in `sum` and normalised in place of x.
struct NormForward : NormRows {
  Buffer residual, bias, sum, y;
  double epsilon;
};

// x is what was normalised. dx and d_residual get the same values, d_sum included.
struct NormBackward : NormRows {
  Buffer dy, d_sum, dx, d_residual, d_weight, d_bias;
};

// Columns [start, start + length) of each `wide` tensor, paired with the dense `narrow` one.
struct ColumnWindow {
  std::vector<void*> wide;
  Buffer narrow;
  int64_t rows, width, start, length;
};

// Each row of x as q times one scale. Where q's rows are longer than x's, they end in zeros.
struct RowQuantization {
  Matrix x, q;
  float* scales;
};

// One float32 factor for each row, or with a step of 0 for all. None counts as 1.
struct RowScales {
  const float* data = nullptr;
  int64_t step = 0;

  PF_INLINE float operator[](int64_t row) const { return data ? data[row * step] : 1; }
};

// out = activation(a @ b' * a_scales * b_scales + bias), for an m x k `a` and an n x k `b` of 8
// bits. An int32 `out` gets the bare sums. k may be zero. Where takes_float_rows says so, `a` may
// be floats.
struct ScaledProduct {
  Matrix a, b;
  Buffer out;
  RowScales a_scales = {}, b_scales = {};
  Buffer bias = {};
  Activation activation = Activation::None;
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

}  // namespace pf
