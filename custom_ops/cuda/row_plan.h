// How a row-wise kernel spreads rows over threads, blocks and clusters.
//
// A group of threads holds a row in registers; a block has several groups, and stays for many rows.
// A row too wide for one block is cut into segments, one for each block of a team.
#pragma once

#include "cuda/runtime.h"

namespace pf::cuda {

inline constexpr int kMaxRowThreads = 512;
#ifndef PF_STAGES
#define PF_STAGES 3
#endif
inline constexpr int kStages = PF_STAGES;  // rows on their way into shared memory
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
  int threads;   // in a group: a power of two up to a warp, or whole warps
  int groups;    // in a block
  int packs;     // that a thread holds
  int slots;     // 16-byte places of a thread in one stage
  int segments;  // blocks in a team
  int teams;
  Exchange exchange;
  void* published;  // [rows][segments] pairs

  Launch launch() const {
    const int block = threads * groups;
    return {grid_size(int64_t{teams} * segments), static_cast<unsigned>(block),
            kStages * slots * block * kVectorBytes, exchange == Exchange::Cluster ? segments : 1};
  }
};

struct RowKernel {
  const void* function;
  int pack;           // elements
  int max_packs;      // that a thread has registers for
  int streams;        // tensors read along the row
  int extra_slots;    // for values that come once per row
  bool sums_columns;  // then each block costs a partial sum, so blocks are few
};

RowPlan plan_rows(Context& context, const RowKernel& kernel, int64_t rows, int64_t width);

}  // namespace pf::cuda
