// The one kernel of all elementwise operations and their gradients. tile_plan.h has its terms.
#pragma once

#include "cuda/tile_cursor.cuh"
#include "cuda/tile_sums.cuh"
#include "math/binary.h"

namespace pf::cuda {

template <typename T, bool kBackward, bool kStaged, bool kPlain>
class TileThread {
  using C = Accumulator<T>;
  using Cursor = TileCursor<T, kBackward, kStaged>;
  using Input = TileInput<T, kPlain>;
  static constexpr int N = Cursor::N, kInputs = Cursor::kInputs;

 public:
  PF_DEVICE explicit TileThread(const TilePlan& plan) : p(plan) {}

  PF_DEVICE void run() {
    uint32_t block = blockIdx.x;
    const uint32_t inner_group = p.inner_groups.take_digit(block), part = p.parts.take_digit(block);
    const uint32_t skipped = part * p.steps_per_part;
    uint32_t tile = (block * p.inner_groups.divisor + inner_group) * p.steps + skipped;
    const uint32_t end = tile + min(p.steps - skipped, p.steps_per_part);
    if (Cursor::is_staged(p, kX)) stages_[kX].prepare(p, kX);
    if (Cursor::is_staged(p, kY)) stages_[kY].prepare(p, kY);

    do {
      const uint32_t steps = min(min(cursor_.locate(p, tile), end - tile), +Room<N>::kMostSteps);
      tile += steps;
      await_previous_kernel();
      uniforms_[kX] = uniform(kX), uniforms_[kY] = uniform(kY);
      // The plain loop is short, so each formula gets its own. Others choose at every step.
      if constexpr (kPlain) {
        binary::dispatch<T>(
            p.op, [&](auto formula) { walk(steps, [=](const auto& body) { body(formula); }); });
      } else {
        walk(steps, [&](const auto& body) { binary::dispatch<T>(p.op, body); });
      }
      if (kBackward && kStaged) __syncthreads();  // the next walk starts on the first stage again
    } while (kBackward && tile < end);

    if constexpr (kBackward) {
      const bool sums_dx = p.operands[kDx].access == Access::kSummed;
      const TileOperand& out = p.operands[sums_dx ? kDx : kDy];
      if (out.access != Access::kSummed) return;
      char* const first_part = sums_dx ? cursor_.starts[kDx] : cursor_.starts[kDy];
      store_sums<T>(p, out, first_part + part * p.part_bytes, sums_, cursor_.room.count(0));
    }
  }

 private:
  PF_DEVICE C constant(int which) const { return *reinterpret_cast<const C*>(p.constants[which]); }

  PF_DEVICE C uniform(Slot slot) const {
    const TileOperand& operand = p.operands[slot];
    return operand.access == Access::kUniform ? read_element<C>(operand.data, operand.dtype)
                                              : constant(slot);
  }

  template <typename WithFormula>
  PF_DEVICE void walk(uint32_t steps, const WithFormula& with_formula) {
#pragma unroll 1
    for (; cursor_.step < steps; cursor_.advance()) {
      Input inputs[kInputs];
      read(inputs, cursor_.step + 1 < steps);
      if constexpr (kBackward) {
        write_gradient<kDx>(inputs, with_formula);
        write_gradient<kDy>(inputs, with_formula);
      } else {
        write_value(inputs, with_formula);
      }
    }
  }

  PF_DEVICE void read(Input* inputs, bool more_follow) const {
#pragma unroll
    for (int slot = 0; slot < kInputs; ++slot)
      inputs[slot].start(p.operands[slot], cursor_.at(p, slot), cursor_.count(p, slot));
    if (more_follow) cursor_.prefetch_next(p);
#pragma unroll
    for (int slot = 0; slot < kInputs; ++slot)
      inputs[slot].finish(p.operands[slot], cursor_.at(p, slot), cursor_.count(p, slot),
                          slot <= kY ? &uniforms_[slot] : nullptr);
    if constexpr (!kBackward && !kPlain && !kStaged) {
      const uint32_t place = reinterpret_cast<uintptr_t>(cursor_.at(p, kIncoming));
#pragma unroll
      for (int slot = kX; slot <= kY; ++slot) {
        if (p.operands[slot].access == Access::kFolded)
          inputs[slot].read_folded(p, p.operands[slot], cursor_.at(p, slot), place,
                                   cursor_.count(p, slot));
      }
    }
    if constexpr (kStaged) {
      if (p.operands[kX].staged) stages_[kX].put(p, kX, cursor_.step, inputs[kX].pack);
      if (p.operands[kY].staged) stages_[kY].put(p, kY, cursor_.step, inputs[kY].pack);
      __syncthreads();
      if (p.operands[kX].staged) inputs[kX].pack = stages_[kX].get(p, kX, cursor_.step);
      if (p.operands[kY].staged) inputs[kY].pack = stages_[kY].get(p, kY, cursor_.step);
    }
  }

  template <typename WithFormula>
  PF_DEVICE void write_value(const Input* inputs, const WithFormula& with_formula) const {
    Pack<T> result{};
    with_formula([&](auto formula) {
      using Formula = decltype(formula);
      C values[N];
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const C x = inputs[kX][i], y = inputs[kY][i];
        values[i] = Formula::value(x, y, constant(kParameter));
        if constexpr (Formula::template kDivides<C>) {
          if (is_rare_division(x, y)) values[i] = Formula::rare_value(x, y);
        }
      }
      result = Pack<T>::of(values);
    });
    write_pack<kPlain>(p, p.operands[kOut], cursor_.at(p, kOut), result, cursor_.count(p, kOut));
  }

  template <Slot kSlot, typename WithFormula>
  PF_DEVICE void write_gradient(const Input* inputs, const WithFormula& with_formula) {
    const TileOperand& out = p.operands[kSlot];
    if (out.access == Access::kNone) return;
    C values[N] = {};
    with_formula([&](auto formula) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const binary::Gradients<C> both = formula.gradients(inputs[kIncoming][i], inputs[kX][i],
                                                            inputs[kY][i], constant(kParameter));
        values[i] = kSlot == kDx ? both.dx : both.dy;
      }
    });
    const int count = cursor_.count(p, kSlot);
    if (out.access != Access::kSummed)
      return write_pack<kPlain>(p, out, cursor_.at(p, kSlot), Pack<T>::of(values), count);
    blank_outside<N>(first_columns(count), values, C{});
#pragma unroll
    for (int i = 0; i < N; ++i) sums_[i] = plus(sums_[i], values[i]);
  }

  static constexpr int kParameter = 2;
  const TilePlan& p;
  Cursor cursor_;
  Stage<T> stages_[2];
  C uniforms_[2], sums_[N] = {};
};

// As many as leave each thread the registers that it needs: a spill costs more than a block gains.
constexpr int resident_tile_blocks(bool backward, bool staged, bool plain) {
  return staged ? 4 : backward ? 3 : plain ? 5 : 4;
}

template <typename T, bool kBackward, bool kStaged, bool kPlain>
__global__ void __launch_bounds__(most_tile_threads(kStaged, kBackward),
                                  resident_tile_blocks(kBackward, kStaged, kPlain))
    tile_kernel(const __grid_constant__ TilePlan plan) {
  TileThread<T, kBackward, kStaged, kPlain>(plan).run();
}

template <bool kBackward>
void launch_tiles(Context& context, const TilePlan& plan) {
  dispatch_any(plan.work, [&](auto zero) {
    using T = decltype(zero);
    if constexpr (!kBackward || binary::kIsDifferentiable<T>) {
      constexpr bool kPlain = sizeof(T) <= kWidestPlainElement;
      void (*const kernels[2][2])(TilePlan) = {
          {tile_kernel<T, kBackward, false, false>, tile_kernel<T, kBackward, false, kPlain>},
          {tile_kernel<T, kBackward, true, false>, tile_kernel<T, kBackward, true, kPlain>}};
      launch(context, kernels[plan.any_staged][plan.plain], plan.launch, plan);
    }
  });
}

}  // namespace pf::cuda
