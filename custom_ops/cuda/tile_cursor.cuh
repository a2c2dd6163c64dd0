#pragma once

#include "cuda/tile_access.cuh"

namespace pf::cuda {

// Where one thread stands in each operand.
template <typename T, bool kBackward, bool kStaged>
struct TileCursor {
  static constexpr int N = kPerVector<T>, kInputs = kBackward ? 3 : 2;

  char* starts[kSlots];
  Room<N> room, staged_rooms[2];
  uint32_t step;

  static constexpr PF_DEVICE bool uses(int slot) { return kBackward || slot != kDy; }
  static PF_DEVICE bool is_staged(const TilePlan& p, int slot) {
    return kStaged && slot <= kY && p.operands[slot].staged;
  }

  // Returns how many tiles there are from this one to the end of the first axis.
  PF_DEVICE uint32_t locate(const TilePlan& p, uint32_t tile) {
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) starts[slot] = p.operands[slot].data;
    step = 0;
    const uint32_t run = p.axes[0].tiles.divisor - enter(p, 0, tile);
#pragma unroll 1
    for (int a = 1; a < p.rank; ++a) enter(p, a, tile);
    return run;
  }

  PF_DEVICE char* at(const TilePlan& p, int slot, int ahead = 0) const {
    return starts[slot] + (step + ahead) * p.operands[slot].step_stride;
  }

  PF_DEVICE int count(const TilePlan& p, int slot, int ahead = 0) const {
    return is_staged(p, slot) ? staged_rooms[slot & 1].count(step + ahead)
                              : room.count(step + ahead);
  }

  // Into the second-level cache: it takes no registers, and works for any layout.
  PF_DEVICE void prefetch_next(const TilePlan& p) const {
#pragma unroll
    for (int slot = 0; slot < kInputs; ++slot) {
      if (p.operands[slot].step_stride != 0 && count(p, slot, 1) > 0)
        prefetch_to_l2(at(p, slot, 1));
    }
  }

  // Hidden from the compiler, which would otherwise keep a running pointer for every use of `at`.
  PF_DEVICE void advance() { asm volatile("add.u32 %0, %0, 1;" : "+r"(step)); }

 private:
  PF_DEVICE uint32_t enter(const TilePlan& p, int a, uint32_t& tile) {
    const TileAxis& axis = p.axes[a];
    const uint32_t index = axis.tiles.take_digit(tile);
    const auto coordinate = [&](const Deal& deal, Room<N>& limited) {
      const int64_t place = (int64_t{index} << axis.tile_bits) |
                            (threadIdx.x * N >> deal.shifts[a] & ((1 << axis.tile_bits) - 1));
      limited.limit(p, deal, a, axis.extent - place);
      return place;
    };
    const int64_t place = coordinate(p.deal, room);
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) {
      if (!uses(slot)) continue;
      starts[slot] +=
          axis.strides[slot] * (is_staged(p, slot)
                                    ? coordinate(p.staged_deals[slot & 1], staged_rooms[slot & 1])
                                    : place);
    }
    return index;
  }
};

}  // namespace pf::cuda
