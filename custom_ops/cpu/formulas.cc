#include "cpu/formulas.h"

#include "cpu/simd.h"
#include "math/binary.h"

namespace pf::cpu {
namespace {

template <typename C>
PF_INLINE C* row_of(const FormulaRows& rows, Slot slot, int64_t row) {
  return static_cast<C*>(rows.data[slot]) + row * rows.pitch[slot];
}

template <typename Op, typename C, typename Y>
PF_INLINE bool row_values(const C* x, const Y& y, C c, C* out, int64_t cols) {
  int rare = 0;
#pragma GCC ivdep
  for (int64_t i = 0; i < cols; ++i) {
    if constexpr (Op::template kDivides<C>) rare |= is_rare_division(x[i], y(i));
    out[i] = Op::value(x[i], y(i), c);
  }
  if constexpr (Op::template kDivides<C> && !std::is_integral_v<C>) {
    for (int64_t i = 0; rare && i < cols; ++i) {
      if (is_rare_division(x[i], y(i))) out[i] = Op::rare_value(x[i], y(i));
    }
  }
  return !rare || !std::is_integral_v<C>;
}

template <typename Op, typename C>
bool values(const FormulaRows& rows, const Number& parameter) {
  bool defined = true;
  vectorised([&] {
    const C c = parameter.as<C>();
    for (int64_t row = 0; row < rows.rows; ++row) {
      const C *x = row_of<C>(rows, kX, row), *y = row_of<C>(rows, kY, row);
      C* out = row_of<C>(rows, kOut, row);
      defined &= rows.single_y
                     ? row_values<Op>(
                           x, [one = *y](int64_t) { return one; }, c, out, rows.cols)
                     : row_values<Op>(x, [y](int64_t i) { return y[i]; }, c, out, rows.cols);
    }
  });
  return defined;
}

template <typename Op, typename C>
bool gradients(const FormulaRows& rows, const Number& parameter) {
  vectorised([&] {
    const C c = parameter.as<C>();
    const int64_t cols = rows.cols;
    for (int64_t row = 0; row < rows.rows; ++row) {
      const C *x = row_of<C>(rows, kX, row), *y = row_of<C>(rows, kY, row),
              *g = row_of<C>(rows, kIncoming, row);
      C *dx = row_of<C>(rows, kDx, row), *dy = row_of<C>(rows, kDy, row);
#pragma GCC ivdep
      for (int64_t i = 0; i < cols; ++i) {
        const binary::Gradients<C> both = Op::gradients(g[i], x[i], y[i], c);
        dx[i] = both.dx;
        dy[i] = both.dy;
      }
    }
  });
  return true;
}

}  // namespace

FormulaLoop formula_loop(BinaryOp op, DType accumulator, bool backward) {
  FormulaLoop loop = nullptr;
  dispatch_any(accumulator, [&](auto zero) {
    using C = decltype(zero);
    if constexpr (std::is_same_v<C, Accumulator<C>>) {
      binary::dispatch<C>(op, [&](auto formula) {
        if (!backward) loop = values<decltype(formula), C>;
        if constexpr (binary::kIsDifferentiable<C>) {
          if (backward) loop = gradients<decltype(formula), C>;
        }
      });
    }
  });
  require(loop, "no kernel for ", accumulator);
  return loop;
}

}  // namespace pf::cpu
