#include "core/stride_plan.h"

#include <cstdlib>

namespace pf {
namespace {

bool lies_inside(const Axis& inner, const Axis& outer) {
  if (inner.extent == 1 || outer.extent == 1) return false;
  for (Slot slot : {kX, kY}) {
    const int64_t near = std::abs(inner.strides[slot]), far = std::abs(outer.strides[slot]);
    if (near != 0 && far != 0 && near != far) return near < far;
  }
  return false;
}

bool all_continue(const Axis& inner, const Axis& outer) {
  for (int slot = 0; slot < kSlots; ++slot) {
    if (!continues(inner, outer, slot)) return false;
  }
  return true;
}

}  // namespace

StridePlan::StridePlan(const Shape& shape) : rank(static_cast<int>(shape.size())) {
  require(rank <= kMaxRank, "shape ", shape, " has more than ", kMaxRank, " axes");
  for (int a = 0; a < rank; ++a) axes[a] = {shape[rank - 1 - a], {}};
}

void StridePlan::add_operand(Slot slot, const Tensor& tensor) {
  const int own_rank = static_cast<int>(tensor.shape.size());
  int64_t dense = 1;
  for (int a = 0; a < std::min(rank, own_rank); ++a) {
    const int own = own_rank - 1 - a;
    if (tensor.shape[own] == 1) continue;
    axes[a].strides[slot] = tensor.strides.empty() ? dense : tensor.strides[own];
    dense *= tensor.shape[own];
  }
}

Shape StridePlan::add_output_like_inputs() {
  // Broadcasting makes the order partial, so each place takes the first axis that none lies inside.
  int order[kMaxRank];
  std::iota(order, order + rank, 0);
  for (int *next = order, *end = order + rank; next != end; ++next) {
    int* const free = std::find_if(next, end, [&](int a) {
      return std::none_of(next, end, [&](int b) { return lies_inside(axes[b], axes[a]); });
    });
    if (free != end) std::rotate(next, free, free + 1);
  }

  const StridePlan unsorted = *this;
  Shape strides(rank);
  int64_t dense = 1;
  for (int a = 0; a < rank; ++a) {
    axes[a] = unsorted.axes[order[a]];
    axes[a].strides[kOut] = strides[rank - 1 - order[a]] = dense;
    dense *= axes[a].extent;
  }
  return std::is_sorted(order, order + rank) ? Shape{} : strides;
}

void StridePlan::merge_axes() {
  int kept = 0;
  for (int a = 0; a < rank; ++a) {
    if (axes[a].extent == 1) continue;
    if (kept > 0 && all_continue(axes[kept - 1], axes[a])) {
      axes[kept - 1].extent *= axes[a].extent;
    } else {
      axes[kept++] = axes[a];
    }
  }
  if (kept == 0) axes[kept++] = {1, {1, 1, 1, 1, 1}};
  rank = kept;
}

int64_t StridePlan::numel() const {
  int64_t count = 1;
  for (int a = 0; a < rank; ++a) count *= axes[a].extent;
  return count;
}

int64_t StridePlan::distinct_elements(Slot slot) const {
  int64_t count = 1;
  for (int a = 0; a < rank; ++a) count *= axes[a].strides[slot] ? axes[a].extent : 1;
  return count;
}

int StridePlan::crossing_axis(Slot slot) const {
  int closest = 0;
  for (int a = 1; a < rank; ++a) {
    const int64_t stride = std::abs(axes[a].strides[slot]);
    if (stride != 0 && stride < std::abs(axes[closest].strides[slot])) closest = a;
  }
  return closest;
}

unsigned StridePlan::broadcast_axes(Slot slot) const {
  unsigned mask = 0;
  for (int a = 0; a < rank; ++a) mask |= unsigned{axes[a].strides[slot] == 0} << a;
  return mask;
}

TileWalk::TileWalk(const StridePlan& plan, const int64_t* tile, unsigned stepped, int first) {
  unsigned taken = 0;
  const auto take = [&](int a, bool is_step) {
    const int64_t tiles = ceil_div(plan.axes[a].extent, tile[a]);
    if (taken >> a & 1 || (is_step && (tiles == 1 || !(stepped >> a & 1)))) return;
    taken |= 1u << a;
    axes[rank++] = {plan.axes[a], tile[a], tiles, a};
    (is_step ? steps : groups) *= tiles;
  };
  take(first, true);
  for (int a = 0; a < plan.rank; ++a) take(a, true);
  for (int a = 0; a < plan.rank; ++a) take(a, false);
}

}  // namespace pf
