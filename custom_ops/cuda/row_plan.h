// How the rows of a matrix are spread over threads, blocks and clusters.
//
// A group of threads (blockDim.x) holds a row in registers, a few packs each, and a block has
// several groups (blockDim.y). A row too wide for one block is cut into segments, one for each
// block of a team.
#pragma once

#include "cuda/runtime.h"

namespace pf::cuda {

inline constexpr int kMaxCluster = 8;

// That a thread holds. A ragged tile (see row_tile.cuh) needs registers for other things. Only the
// largest tile takes segments, and float64, whose packs have two elements, has no other.
constexpr int max_packs(bool is_ragged) { return is_ragged ? 3 : 4; }

// How the segments of a row learn each other's sums.
enum class Exchange : uint8_t {
  None,     // one segment
  Cluster,  // through each other's shared memory
  Publish,  // too many for a cluster: a first launch only writes the sums,
  Collect,  // and a second one reads them
};

struct RowPlan {
  int64_t rows, width;
  int period;  // rows after which the offset of a row within a pack repeats
  bool is_ragged;
  int64_t row_packs;  // that a row may touch
  int packs;          // that a thread holds
  int threads;        // in a group: a power of two up to a warp, or whole warps
  unsigned stride;    // elements between two packs of a thread
  int groups;         // in a block
  int segments;       // blocks in a team
  int64_t teams;
  Exchange exchange;
  void* published;       // [rows][segments] pairs
  int bytes_per_thread;  // of shared memory

  Launch launch() const {
    return {grid_size(teams * segments), dim3(threads, groups), bytes_per_thread * threads * groups,
            exchange == Exchange::Cluster ? segments : 1};
  }
};

struct RowLimits {
  int pack;  // elements
  bool are_inputs_aligned;
  int (*max_threads)(int packs);  // in a block
  int room;                       // another limit on them
  int wanted_threads;             // in a group, where the row is wide enough
  int block_threads;              // to which a block is filled with groups
};

// Gives each group one row.
RowPlan plan_rows(Context& context, const RowLimits& limits, int64_t rows, int64_t width);

// Gives each group many rows, in all of which a thread meets the same columns. Takes the count of
// teams, and the size of a cluster, that leave the least of the GPU idle.
void choose_teams(Context& context, const void* kernel, RowPlan& plan);

// Each team writes a row of partial sums. Where they are many, gives no group just a single row.
void spare_column_sums(RowPlan& plan);

template <typename Params>
void launch_rows(Context& context, void (*kernel)(Params), Params& params) {
  launch(context, kernel, params.plan.launch(), params);
  if (params.plan.exchange != Exchange::Publish) return;
  params.plan.exchange = Exchange::Collect;
  launch(context, kernel, params.plan.launch(), params);
}

}  // namespace pf::cuda
