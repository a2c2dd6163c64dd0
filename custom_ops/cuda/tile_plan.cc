#include "cuda/tile_plan.h"

#include <utility>

namespace pf::cuda {
namespace {

constexpr int kLineBytes = 128;
constexpr int kWarpBits = 5;
constexpr int kLongestCrossedRow = 128;  // whose lines stay in the first-level cache
constexpr int kMostSteps = 6;            // of a block that sums nothing

int ceil_log2(int64_t n) { return __builtin_ctzll(next_power_of_two(n)); }

bool is_uniform(const Elementwise& p, Slot slot) {
  return p.plan.distinct_elements(slot) == 1 || p.plan.numel() == 1;
}

// Only kernels for wide types read and write other types too, which keeps the rest small.
DType pack_type(const Elementwise& p) {
  for (int slot = 0; slot < kSlots; ++slot) {
    const Buffer& operand = p.operands[slot];
    const bool read_once = slot <= kY && is_uniform(p, Slot(slot));
    if (operand.data && operand.dtype != p.work && !read_once) return accumulator_of(p.work);
  }
  return p.work;
}

// With less than a pack along either axis, the first-level cache does as well as staging.
bool is_worth_staging(const StridePlan& plan, int axis, int pack) {
  return axis != 0 && plan.axes[0].extent >= pack && plan.axes[axis].extent >= pack;
}

// The base-2 logarithms of a tile's extents, in the order of the plan's axes.
class TileShape {
 public:
  int bits[kMaxRank] = {};
  int thread_bits = 0;

  TileShape(const Elementwise& p, int element_bytes, unsigned summed, bool may_stage)
      : plan_(p.plan) {
    const int pack_bits = bits[0] = ceil_log2(kVectorBytes / element_bytes);
    const int line_bits = ceil_log2(kLineBytes / element_bytes);
    const int crossing[] = {plan_.crossing_axis(kX), plan_.crossing_axis(kY)};

    const bool staged =
        may_stage &&
        is_worth_staging(plan_, crossing[0] ? crossing[0] : crossing[1], 1 << pack_bits);
    most_thread_bits_ = ceil_log2(most_tile_threads(staged, p.is_backward()));

    // Whole cache lines for every operand come first; more where rows start anywhere in a line.
    if (staged) {
      const bool is_ragged = plan_.axes[0].extent % (1 << pack_bits) != 0;
      grow(0, line_bits + (is_ragged && !p.is_backward()));
    } else {
      grow(0, line_bits - 1);
      grow_evenly(0, line_bits);
    }
    for (int axis : crossing) {
      if (axis) grow(axis, line_bits + 1);
    }
    // A sum ends with less work for each element when its blocks are narrow and take more steps.
    if (summed) {
      grow_evenly(0, pack_bits + kWarpBits);
      for (int axis = 1; axis < plan_.rank; ++axis) {
        if ((summed >> axis & 1) != (summed & 1)) grow_evenly(axis, 63);
      }
    }
    for (int axis = 0; axis < plan_.rank; ++axis) grow_evenly(axis, 63);
    most_thread_bits_ = std::max(thread_bits, 7);
    for (int axis = 0; axis < plan_.rank; ++axis) grow(axis, 63);
    for (; thread_bits < kWarpBits; ++thread_bits) ++bits[0];
  }

 private:
  void grow(int axis, int limit) {
    limit = std::min(limit, ceil_log2(plan_.axes[axis].extent));
    for (; bits[axis] < limit && thread_bits < most_thread_bits_; ++thread_bits) ++bits[axis];
  }

  // Stops before more than a ninth of the threads would lie past the axis's end.
  void grow_evenly(int axis, int limit) {
    const int64_t extent = plan_.axes[axis].extent;
    int even = bits[axis];
    while (even < limit && round_up(extent, int64_t{2} << even) <= extent + extent / 8) ++even;
    grow(axis, even);
  }

  const StridePlan& plan_;
  int most_thread_bits_;
};

// The first of the candidates that has several tiles, so that a block's tiles lie close together.
int choose_step_axis(const StridePlan& plan, const int64_t* tile, unsigned candidates) {
  constexpr int64_t kEnoughTiles = 16;
  int best = 0;
  int64_t most = 0;
  for (int axis = 0; axis < plan.rank && most < kEnoughTiles; ++axis) {
    const int64_t tiles = ceil_div(plan.axes[axis].extent, tile[axis]);
    if (candidates >> axis & 1 && tiles > most) best = axis, most = tiles;
  }
  return best;
}

Deal deal_along(int pack_origin, const TileWalk& walk) {
  Deal deal{};
  int shift = 0;
  const auto give = [&](int origin) {
    for (int a = 0; a < walk.rank; ++a) {
      if (walk.axes[a].origin != origin) continue;
      if (origin == pack_origin) deal.pack_axis = a;
      deal.shifts[a] = std::exchange(shift, shift + ceil_log2(walk.axes[a].tile));
    }
  };
  give(pack_origin);
  for (int origin = 0; origin < walk.rank; ++origin) {
    if (origin != pack_origin) give(origin);
  }
  return deal;
}

Access access_of(const TilePlan& t, int slot, int pack_axis) {
  const TileOperand& operand = t.operands[slot];
  const int bytes = size_of(t.work);
  uintptr_t offsets = reinterpret_cast<uintptr_t>(operand.data);
  if (operand.dtype != t.work || offsets % bytes) return Access::kGathered;
  if (operand.pack_stride != bytes)
    return operand.pack_stride == 0 && slot <= kY ? Access::kRepeated : Access::kGathered;
  for (int a = 0; a < t.rank; ++a) offsets |= a == pack_axis ? 0 : t.axes[a].strides[slot];
  return offsets % kVectorBytes ? Access::kShifted : Access::kAligned;
}

void describe_operand(TilePlan& t, const Elementwise& p, const TileWalk& walk, Slot slot,
                      bool may_stage) {
  const Buffer& buffer = p.operands[slot];
  if (!buffer.data) return;
  TileOperand& operand = t.operands[slot] = {static_cast<char*>(buffer.data), buffer.dtype};
  if (slot <= kY && is_uniform(p, slot)) return void(operand.access = Access::kUniform);
  if (slot == p.summed && t.parts.divisor > 1) operand.dtype = accumulator_of(t.work);
  for (int a = 0; a < t.rank; ++a)
    t.axes[a].strides[slot] = walk.axes[a].strides[slot] * size_of(operand.dtype);

  const int pack = kVectorBytes / size_of(t.work),
            crossing = slot <= kY ? p.plan.crossing_axis(slot) : 0;
  const Deal* deal = &t.deal;
  if (may_stage && is_worth_staging(p.plan, crossing, pack)) {
    const Deal& own = t.staged_deals[slot] = deal_along(crossing, walk);
    if (walk.axes[own.pack_axis].tile >= pack) deal = &own;
  }
  if (deal != &t.deal) {
    operand.staged = t.any_staged = true;
    operand.shared_offset = t.launch.shared_bytes;
    t.launch.shared_bytes += 2 * stage_bytes(t.launch.block.x);
  }
  operand.pack_stride = t.axes[deal->pack_axis].strides[slot];
  operand.step_stride = t.axes[0].strides[slot] << t.axes[0].tile_bits;
  operand.access = slot == p.summed ? Access::kSummed : access_of(t, slot, deal->pack_axis);
}

// Enough blocks for several waves, so that they even out; but once the GPU is half full, a part of
// a sum must be worth storing.
void share_steps(TilePlan& t, const TileWalk& walk, const Device& device, unsigned summed) {
  constexpr int64_t kThreadsPerMultiprocessor = 1024, kTermsWorthAPart = 128, kWavesOfASum = 2;
  const int64_t per_wave = device.multiprocessors * kThreadsPerMultiprocessor / t.launch.block.x;
  const int64_t tiles = walk.groups * walk.steps, waves = ceil_div(tiles, per_wave);
  // Steps share a block's set-up, which costs least where the plan is simplest.
  int64_t steps = std::min<int64_t>(ceil_div(waves, 2), t.any_staged ? kMostSteps
                                                        : t.plain    ? 2
                                                                     : 4);
  if (summed) {
    int64_t terms = 1;
    for (int a = 0; a < walk.rank; ++a)
      terms *=
          summed >> walk.axes[a].origin & 1 ? std::min(walk.axes[a].tile, walk.axes[a].extent) : 1;
    steps = std::max(ceil_div(waves, kWavesOfASum),
                     std::min(ceil_div(kTermsWorthAPart, terms), ceil_div(2 * tiles, per_wave)));
    const int second_launch = t.plain ? 3 : 1;  // in steps
    if (walk.steps <= steps + second_launch) steps = walk.steps;
  }
  t.parts = Divider(ceil_div(walk.steps, steps));
  t.steps = walk.steps;
  t.steps_per_part = ceil_div(walk.steps, t.parts.divisor);

  int64_t inner_groups = 1;
  for (int a = 1; a < walk.rank; ++a) {
    const int origin = walk.axes[a].origin;
    if (origin < walk.axes[0].origin && !(summed >> origin & 1)) inner_groups *= walk.axes[a].tiles;
  }
  t.inner_groups = Divider(inner_groups);
  t.launch.grid = grid_size(walk.groups * t.parts.divisor);
}

TilePlan plan_unfolded(const Elementwise& p, const Device& device, bool will_fold) {
  TilePlan t{p.op, pack_type(p), p.is_backward()};
  dispatch_any(t.work, [&](auto zero) {
    using C = Accumulator<decltype(zero)>;
    const C constants[] = {p.numbers[kX].as<C>(), p.numbers[kY].as<C>(), p.parameter.as<C>()};
    for (int i = 0; i < 3; ++i) memcpy(t.constants[i], &constants[i], sizeof(C));
  });

  const unsigned summed = p.summed == kNoSlot ? 0 : p.plan.broadcast_axes(p.summed);
  const TileShape shape(p, size_of(t.work), summed, !will_fold);
  int64_t tile[kMaxRank];
  for (int a = 0; a < p.plan.rank; ++a) tile[a] = int64_t{1} << shape.bits[a];
  const int crossing = std::max(p.plan.crossing_axis(kX), p.plan.crossing_axis(kY));
  const bool steps_across =
      !summed && crossing && p.plan.axes[crossing].extent >= kMostSteps * tile[crossing];
  const int step_axis =
      steps_across ? crossing : choose_step_axis(p.plan, tile, summed ? summed : ~0u);
  const TileWalk walk(p.plan, tile, summed ? summed : 1u << step_axis, step_axis);
  grid_size(walk.groups * walk.steps);  // refuses more tiles than a Divider takes

  const int pack_bits = ceil_log2(kVectorBytes / size_of(t.work));
  t.launch.block = 1u << shape.thread_bits;
  t.row_threads = std::min(kWarp, 1 << (shape.bits[0] - pack_bits));
  t.rank = walk.rank;
  t.deal = deal_along(0, walk);
  for (int a = 0; a < t.rank; ++a) {
    const TiledAxis& axis = walk.axes[a];
    t.axes[a] = {axis.extent, {}, Divider(axis.tiles), shape.bits[axis.origin]};
    if (summed >> axis.origin & 1)
      t.summed_threads |= (axis.tile - 1) << t.deal.shifts[a] >> pack_bits;
  }
  t.sums_packs = summed & 1;
  for (int slot = 0; slot < kSlots; ++slot) {
    if (slot != p.summed) describe_operand(t, p, walk, Slot(slot), !will_fold);
  }
  t.plain = !will_fold && size_of(t.work) <= kWidestPlainElement &&
            std::none_of(t.operands, t.operands + kSlots, [](const TileOperand& operand) {
              return operand.access >= Access::kShifted;
            });
  share_steps(t, walk, device, summed);
  if (summed) describe_operand(t, p, walk, p.summed, false);
  if (t.summed_threads >= kWarp) {
    t.operands[p.summed].shared_offset = t.launch.shared_bytes;
    t.launch.shared_bytes += (t.launch.block.x << pack_bits) * size_of(accumulator_of(t.work));
  }
  return t;
}

// Rows that are no whole number of packs are joined. Inputs that then jump between rows are folded:
// read one element at a time, which suits short rows and what stays in cache.
bool wants_folding(const Elementwise& p) {
  const Axis &row = p.plan.axes[0], &rows = p.plan.axes[1];
  const int64_t row_bytes = row.extent * size_of(pack_type(p));
  const auto is_foldable = [&](Slot slot) {
    if (p.plan.crossing_axis(slot) && row.extent >= kLongestCrossedRow) return false;
    const bool is_broadcast = row.strides[slot] == 0 || rows.strides[slot] == 0;
    return continues(row, rows, slot) ||
           (p.operands[slot].dtype == pack_type(p) && (is_broadcast || row_bytes < 8 * kLineBytes));
  };
  return !p.is_backward() && p.plan.rank > 1 && continues(row, rows, kOut) &&
         row_bytes % kVectorBytes != 0 && row.extent * rows.extent < INT32_MAX && is_foldable(kX) &&
         is_foldable(kY);
}

TilePlan plan_folded(const Elementwise& p, const Device& device) {
  const Axis &row = p.plan.axes[0], &rows = p.plan.axes[1];
  Elementwise joined = p;
  for (Slot slot : {kX, kY}) {
    if (!continues(row, rows, slot)) joined.plan.axes[0].strides[slot] = 0;
  }
  joined.plan.axes[0].extent *= rows.extent;
  std::copy(p.plan.axes + 2, p.plan.axes + p.plan.rank, joined.plan.axes + 1);
  --joined.plan.rank;
  TilePlan t = plan_unfolded(joined, device, true);
  for (Slot slot : {kX, kY}) {
    if (continues(row, rows, slot)) continue;
    t.operands[slot].access = Access::kFolded;
    t.operands[slot].pack_stride = row.strides[slot] * size_of(t.work);
    t.operands[slot].row_stride = rows.strides[slot] * size_of(t.work);
  }
  t.folded_row = Divider(row.extent);
  t.axes[t.deal.pack_axis].strides[kIncoming] = 1;
  if (t.deal.pack_axis == 0) t.operands[kIncoming].step_stride = int64_t{1} << t.axes[0].tile_bits;
  return t;
}

}  // namespace

TilePlan plan_tiles(const Elementwise& p, const Device& device) {
  return wants_folding(p) ? plan_folded(p, device) : plan_unfolded(p, device, false);
}

Divider::Divider(int64_t by) : divisor(by), shift(ceil_log2(by)) {
  multiplier = (((uint64_t{1} << shift) - by) << 32) / by + 1;
}

}  // namespace pf::cuda
