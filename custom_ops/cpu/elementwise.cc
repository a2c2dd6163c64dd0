// Elementwise operations, one cache-sized block at a time. An operand with dense rows of the
// accumulator type is used where it lies; any other passes through a buffer.
#include <atomic>
#include <cstring>
#include <memory>
#include <utility>

#include "cpu/block_sums.h"
#include "cpu/formulas.h"
#include "cpu/kernels.h"
#include "cpu/threads.h"

namespace pf::cpu {
namespace {

constexpr int64_t kBufferBytes = 262144;     // blocks that are transposed: long runs on both axes
constexpr int64_t kPlainBlockBytes = 16384;  // the others stay in the first-level cache
constexpr int64_t kLongRowBytes = 128;
constexpr int64_t kFewestElements = 256;  // that pay for setting up a block

struct BlockShape {
  int row_axis = -1;
  int64_t tile[kMaxRank];
};

BlockShape choose_blocks(const Elementwise& p, int64_t element_bytes) {
  const StridePlan& plan = p.plan;
  const int64_t width = plan.axes[0].extent;
  const int crossing = plan.crossing_axis(kX) ? plan.crossing_axis(kX) : plan.crossing_axis(kY);
  const int64_t room = (crossing ? kBufferBytes : kPlainBlockBytes) / element_bytes;
  BlockShape shape;
  std::fill_n(shape.tile, kMaxRank, 1);
  if (plan.rank > 1) shape.row_axis = std::max(crossing, 1);
  for (int a = 1; a < plan.rank; ++a) {
    const int64_t height = plan.axes[shape.row_axis].extent;
    if (width * height < kFewestElements && plan.axes[a].extent > height) shape.row_axis = a;
  }
  const int64_t height = plan.rank > 1 ? plan.axes[shape.row_axis].extent : 1;
  const int64_t least_rows =
      crossing ? std::min<int64_t>(height, next_power_of_two(std::sqrt(room))) : 1;
  shape.tile[0] = std::min(width, room / next_power_of_two(least_rows));
  if (plan.rank > 1) shape.tile[shape.row_axis] = std::min(height, room / shape.tile[0]);
  return shape;
}

struct alignas(64) Buffers {
  char operands[kSlots * (kBufferBytes + 128)], unconverted[kBufferBytes];
  double totals[kBufferBytes / sizeof(float)];

  // Too large for a stack, and too slow to allocate for each call. Null when memory is out.
  static Buffers* of_this_thread() {
    thread_local std::unique_ptr<Buffers> buffers;
    if (!buffers) buffers.reset(new (std::nothrow) Buffers);
    return buffers.get();
  }
};

// One thread's work on the blocks that it is given.
class Worker {
 public:
  Worker(const Elementwise& problem, const TileWalk& walk, int row_axis, FormulaLoop loop,
         Buffers& buffers)
      : p_(problem),
        walk_(walk),
        row_axis_(row_axis),
        loop_(loop),
        type_(accumulator_of(problem.work)),
        buffers_(buffers) {
    int64_t elements = 1;
    for (int a = 0; a < walk.rank; ++a) elements *= walk.axes[a].tile;
    // Back to back, so that small blocks touch few pages and no two buffers share cache sets.
    pitch_ = round_up(elements * size_of(type_), 64) + 64;
    for (Slot slot : {kX, kY}) {
      if (p_.operands[slot].data) continue;
      dispatch_any(type_, [&](auto zero) {
        using C = Accumulator<decltype(zero)>;
        std::fill_n(static_cast<C*>(buffer(slot).data), elements, p_.numbers[slot].as<C>());
      });
    }
  }

  // The tiles belong to one group. Their sum, if there is one, goes to `sum_target`.
  bool run(int64_t first_tile, int64_t end_tile, Buffer sum_target) {
    bool defined = true;
    Block sums{};
    for (int64_t tile = first_tile; tile < end_tile; ++tile) {
      locate(tile, sum_target);
      defined &= compute();
      if (p_.summed == kNoSlot) continue;
      const Block& block = blocks_[p_.summed];
      if (tile == first_tile) {
        sums = {block.corner, block.row_stride ? block.rows : 1, block.col_stride ? block.cols : 1,
                block.row_stride, 1};
        std::memset(buffers_.totals, 0, sums.rows * sums.cols * size_of(total_type(type_)));
      }
      add_block(buffer(p_.summed), block, buffers_.totals);
    }
    if (sums.corner.data) write_block({buffers_.totals, total_type(type_)}, sums);
    return defined;
  }

 private:
  Buffer buffer(int slot) { return {buffers_.operands + slot * pitch_, type_}; }

  void locate(int64_t tile, Buffer sum_target) {
    int64_t offsets[kSlots] = {}, rows = 1, cols = 1;
    const Axis none{}, *down = &none, *across = &none;
    for (int a = 0; a < walk_.rank; ++a) {
      const TiledAxis& axis = walk_.axes[a];
      const int64_t at = tile % axis.tiles * axis.tile,
                    size = std::min(axis.tile, axis.extent - at);
      tile /= axis.tiles;
      for (int slot = 0; slot < kSlots; ++slot) offsets[slot] += at * axis.strides[slot];
      if (axis.origin == 0) cols = size, across = &axis;
      if (axis.origin == row_axis_) rows = size, down = &axis;
    }
    for (int slot = 0; slot < kSlots; ++slot) {
      const Buffer base = slot == p_.summed ? sum_target : p_.operands[slot];
      blocks_[slot] = {base.advanced(offsets[slot]), rows, cols, down->strides[slot],
                       across->strides[slot]};
    }
  }

  bool is_usable_in_place(int slot) const {
    const Block& block = blocks_[slot];
    return block.corner.data && block.corner.dtype == type_ && slot != p_.summed &&
           (block.is_dense() ||
            (block.has_dense_rows() && block.cols * size_of(type_) >= kLongRowBytes));
  }

  // A broadcast operand is often the same as in the block before.
  void read(int slot) {
    const Block& block = blocks_[slot];
    Block& held = held_[slot];
    if (block.corner.data == held.corner.data && block.cols == held.cols && block.rows <= held.rows)
      return;
    read_block(held = block, buffer(slot), buffers_.unconverted);
  }

  bool compute() {
    FormulaRows rows{{}, {}, blocks_[kX].rows, blocks_[kX].cols};
    bool one_run = true;
    Block& y = blocks_[kY];
    rows.single_y =
        !p_.is_backward() && y.col_stride == 0 && y.cols * size_of(type_) >= kLongRowBytes;
    if (rows.single_y) y.cols = 1;
    for (int slot = 0; slot < kSlots; ++slot) {
      const bool in_place = is_usable_in_place(slot);
      rows.data[slot] = in_place ? blocks_[slot].corner.data : buffer(slot).data;
      rows.pitch[slot] = in_place ? blocks_[slot].row_stride : blocks_[slot].cols;
      one_run &= rows.pitch[slot] == rows.cols;
      if (slot < kOut && !in_place && blocks_[slot].corner.data) read(slot);
    }

    if (one_run && !rows.single_y) rows.cols *= std::exchange(rows.rows, 1);
    const bool defined = loop_(rows, p_.parameter);
    for (Slot slot : {kDx, kDy}) {
      if (blocks_[slot].corner.data && slot != p_.summed && !is_usable_in_place(slot))
        write_block(buffer(slot), blocks_[slot]);
    }
    return defined;
  }

  const Elementwise& p_;
  const TileWalk& walk_;
  const int row_axis_;
  const FormulaLoop loop_;
  const DType type_;
  int64_t pitch_;
  Block blocks_[kSlots], held_[kOut] = {};
  Buffers& buffers_;
};

// Adds `parts` rows of totals into the first, and stores that.
void finish_sums(Buffer totals, int64_t parts, int64_t width, Buffer out) {
  const int64_t reals = width * size_of(totals.dtype) / sizeof(double);
  double* first = static_cast<double*>(totals.data);
  for (int64_t part = 1; part < parts; ++part) {
    for (int64_t i = 0; i < reals; ++i) first[i] += first[part * reals + i];
  }
  convert_run(totals, out, width);
}

}  // namespace

void elementwise(Context& context, const Elementwise& p) {
  const DType type = accumulator_of(p.work);
  const FormulaLoop loop = formula_loop(p.op, type, p.is_backward());
  int widest = size_of(type);
  for (const Buffer& operand : p.operands) widest = std::max(widest, size_of(operand.dtype));
  const BlockShape shape = choose_blocks(p, widest);
  const bool sums = p.summed != kNoSlot;
  const TileWalk walk(p.plan, shape.tile, sums ? p.plan.broadcast_axes(p.summed) : ~0u);

  // Threads take whole groups where there are enough, and else a part of each.
  const int threads = threads_for(walk.groups * walk.steps, p.plan.numel());
  const int64_t parts = walk.groups >= 4 * threads ? 1 : std::min<int64_t>(threads, walk.steps);
  const int64_t width = sums ? p.plan.distinct_elements(p.summed) : 0;
  Buffer sum_target = sums ? p.operands[p.summed] : Buffer{};
  if (sums && parts > 1) sum_target = context.allocate({parts, width}, total_type(type));

  std::atomic<bool> defined = true, has_memory = true;
  parallel_for(threads, walk.groups * parts, [&](int, int64_t begin, int64_t end) {
    Buffers* buffers = Buffers::of_this_thread();
    if (!buffers) return void(has_memory = false);
    Worker worker(p, walk, shape.row_axis, loop, *buffers);
    for (int64_t item = begin; item < end; ++item) {
      const int64_t part = item / walk.groups, first = item % walk.groups * walk.steps;
      if (!worker.run(first + walk.steps * part / parts, first + walk.steps * (part + 1) / parts,
                      sum_target.advanced(part * width)))
        defined = false;
    }
  });
  if (!has_memory) throw std::bad_alloc();
  require(defined, "y holds a 0, and integers cannot be divided by it");
  if (sums && parts > 1) finish_sums(sum_target, parts, width, p.operands[p.summed]);
}

}  // namespace pf::cpu
