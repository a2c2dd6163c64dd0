// How the rows of a matrix are spread over threads, blocks and clusters.
//
// A group of threads (blockDim.x) holds a row in registers, a few packs each, and a block has
// several groups (blockDim.y). A row too wide for one block is cut into segments, one for each
// block of a team.
#pragma once

#include "cuda/runtime.h"

namespace pf::cuda {

inline constexpr int kMaxCluster = 8;

// How the segments of a row learn each other's sums.
enum class Exchange : uint8_t {
  None,     // one segment
  Cluster,  // through each other's shared memory
  Publish,  // too many for a cluster: a first launch only writes the sums,
  Collect,  // and a second one reads them
};

struct RowPlan {
  int64_t rows, width;
  int period;       // rows after which the offset of a row within a pack repeats
  int packs;        // that a thread holds
  int threads;      // in a group: a power of two up to a warp, or whole warps
  unsigned stride;  // elements between two packs of a thread
  int groups;       // in a block
  int segments;     // blocks in a team
  int64_t teams;
  Exchange exchange;
  void* published;  // [rows][segments] pairs

  Launch launch(int shared_bytes = 0) const {
    return {grid_size(teams * segments), dim3(threads, groups), shared_bytes,
            exchange == Exchange::Cluster ? segments : 1};
  }
};

struct RowLimits {
  int pack;                       // elements
  int min_packs;                  // for which there is a kernel,
  int max_packs;                  // which is also the only one that takes segments
  int (*max_threads)(int packs);  // in a block
  int room;                       // another limit on them
  int wanted_threads;             // in a group, where the row is wide enough
  int block_threads;              // to which a block is filled with groups
};

// Gives each group one row.
RowPlan plan_rows(Context& context, const RowLimits& limits, int64_t rows, int64_t width);

// Keeps only the teams that run at once. Each thread then meets the same columns in all its rows.
void keep_resident_teams(Context& context, const void* kernel, int shared_bytes, RowPlan& plan);

template <typename Params>
void launch_rows(Context& context, void (*kernel)(Params), Params& params, int shared_bytes = 0) {
  launch(context, kernel, params.plan.launch(shared_bytes), params);
  if (params.plan.exchange != Exchange::Publish) return;
  params.plan.exchange = Exchange::Collect;
  launch(context, kernel, params.plan.launch(shared_bytes), params);
}

}  // namespace pf::cuda
