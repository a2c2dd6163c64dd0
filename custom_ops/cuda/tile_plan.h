// How an elementwise problem is laid over the GPU.
//
// A tile is a box with a power of two along each axis, and holds one pack for each thread of a
// block. A block takes several tiles in turn, one step apart. Tiles are numbered in 32 bits, which
// covers any tensor that fits in memory; only addresses are wider.
#pragma once

#include "core/problems.h"
#include "cuda/runtime.h"

namespace pf::cuda {

// The warps of a staged tile wait for each other, and backward has room for few of them.
constexpr int most_tile_threads(bool staged, bool backward) {
  return staged && backward ? 128 : 256;
}

// A pack for each thread, and at most as much for gaps. A staged operand takes turns with two.
constexpr int stage_bytes(int threads) { return 2 * threads * kVectorBytes; }

// A pack of a wider type has so few elements that the general loop keeps up with memory.
inline constexpr int kWidestPlainElement = 4;

// Division of numbers below 2^31 by a multiplication.
struct Divider {
  uint32_t divisor = 1, multiplier = 1, shift = 0;

  Divider() = default;
  explicit Divider(int64_t by);

#ifdef __CUDACC__
  // Returns the remainder, and leaves the quotient in `n`.
  __device__ __forceinline__ uint32_t take_digit(uint32_t& n) const {
    const uint32_t whole = n;
    n = (__umulhi(n, multiplier) + n) >> shift;
    return whole - n * divisor;
  }
#endif
};

// Deals a tile's elements to the threads. Thread t has elements [t * pack, (t + 1) * pack), and
// each axis takes its coordinate from a field of that number's bits, the pack's axis from the
// lowest.
struct Deal {
  int pack_axis;
  int shifts[kMaxRank];
};

enum class Access {
  kNone,      // a number, or an output that is not wanted
  kUniform,   // one element for the whole problem
  kRepeated,  // one element of the work type for each pack
  kAligned,   // dense packs of the work type, on 16-byte boundaries
  kSummed,
  kShifted,   // dense packs of the work type, anywhere
  kGathered,  // any stride and any type
  kFolded,    // a pack runs through several short rows, with a jump after each
};

struct TileOperand {
  char* data;
  DType dtype;
  Access access;
  bool staged;          // read with a deal of its own, and handed over in shared memory
  int shared_offset;    // bytes
  int64_t pack_stride;  // bytes from one element of a pack to the next
  int64_t step_stride;  // bytes
  int64_t row_stride;   // bytes, where folded
};

struct TileAxis {
  int64_t extent;
  int64_t strides[kSlots];  // bytes
  Divider tiles;
  int tile_bits;
};

struct TilePlan {
  BinaryOp op;
  DType work;
  bool backward, any_staged;
  bool plain;                         // nothing is shifted, gathered or folded
  alignas(16) char constants[3][16];  // x, y and the parameter, in the accumulator type
  TileOperand operands[kSlots];

  int rank;
  TileAxis axes[kMaxRank];  // steps go along the first
  Deal deal, staged_deals[2];
  Divider folded_row;  // its length. Operand kIncoming then counts places along the joined rows
  int row_threads;     // how many neighbouring lanes hold neighbouring packs

  // A block's number is made of these digits, lowest first, and then the rest of its group's.
  Divider inner_groups, parts;
  uint32_t steps, steps_per_part;

  unsigned summed_threads;  // the bits of a thread's number that lie along summed axes
  bool sums_packs;
  int64_t part_bytes;  // from one part's sums to the next

  Launch launch;
};

// Where a sum is split into several parts, the caller must point the summed operand at their sums.
TilePlan plan_tiles(const Elementwise& problem, const Device& device);

void launch_tiles_forward(Context& context, const TilePlan& plan);
void launch_tiles_backward(Context& context, const TilePlan& plan);

}  // namespace pf::cuda
