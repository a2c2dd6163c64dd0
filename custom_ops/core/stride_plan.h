// The planner of every strided loop: it broadcasts, sorts and merges axes, and cuts them into
// tiles.
#pragma once

#include "core/tensor.h"

namespace pf {

inline constexpr int kMaxRank = 9;  // Paddle's limit

// The operands of a loop. Forward writes kOut; backward writes kDx and kDy.
enum Slot { kX, kY, kIncoming, kOut, kDx = kOut, kDy, kSlots, kNoSlot = kSlots };

struct Axis {
  int64_t extent;
  int64_t strides[kSlots];  // in elements; 0 where an operand is broadcast or absent
};

// Whether an operand's steps along `outer` go on where those along `inner` end.
inline bool continues(const Axis& inner, const Axis& outer, int slot) {
  return inner.strides[slot] * inner.extent == outer.strides[slot];
}

struct StridePlan {
  int rank;
  Axis axes[kMaxRank];  // the innermost first

  // The axes of `shape` in row-major order, with no operands yet.
  explicit StridePlan(const Shape& shape);

  void add_operand(Slot slot, const Tensor& tensor);

  // Adds a dense kOut that is laid out as x, or as y where x leaves it open. Returns its strides,
  // which are empty for row-major.
  Shape add_output_like_inputs();

  // Drops axes of extent 1 and joins those that every operand steps through evenly.
  void merge_axes();

  int64_t numel() const;
  int64_t distinct_elements(Slot slot) const;

  // The axis along which an input lies closest together, if that is not the innermost. Else 0.
  int crossing_axis(Slot slot) const;

  // Bit a says whether the operand stays in place along axis a.
  unsigned broadcast_axes(Slot slot) const;
};

struct TiledAxis : Axis {
  int64_t tile, tiles;
  int origin;  // its index in the plan
};

// Numbers the tiles so that those of a group, which differ only in the stepped axes, are adjacent.
// A sum steps through the axes that it removes, so each group has outputs of its own.
struct TileWalk {
  int rank = 0;
  TiledAxis axes[kMaxRank];  // the first changes fastest
  int64_t steps = 1, groups = 1;

  // `stepped` has a bit for each axis of the plan, and axis `first` leads if it is among them.
  TileWalk(const StridePlan& plan, const int64_t* tile, unsigned stepped, int first = 0);
};

}  // namespace pf
