// How weight_stream.cu shares a product among clusters, blocks and warps.
#pragma once

#include "cuda/panel.cuh"
#include "cuda/weight_stream.h"

namespace pf::cuda::stream {

inline constexpr int kTileColumns = 16;
inline constexpr int kTileBytes = 128;  // of each column: a warp's share of a stage
inline constexpr int kMostWarps = 16;
inline constexpr int kStages = 4;
// What a block reads in the time that a cluster adds.
inline constexpr int kClusterBytes = 128 << 10;

// A block has `tiles` warps side by side, times `splits` along the inner axis. A cluster has
// `parts` blocks along that axis.
struct Params : Product {
  int groups, parts, bands, strips, tiles, splits, steps, stage_bytes;
  Panel weights, inputs;
};

// Whole waves of as many clusters as run at once, with the largest stages that fit.
inline Params plan_for(const Device& device, const Product& product, int most_groups, int parts,
                       int clusters) {
  Params p{product, most_groups, parts};
  while (p.groups > 1 && p.m() <= 4 * p.groups) p.groups /= 2;
  const int64_t all_tiles = ceil_div(p.n(), kTileColumns);
  // Lower bands make more blocks, where there are too few columns for that. They read the weights
  // more often, which costs little where the sums are short.
  const bool is_short = p.k() * size_of(p.b.dtype) <= 2 * kTileBytes;
  const int64_t blocks_across = is_short ? ceil_div(all_tiles, kMostWarps) : all_tiles;
  while (p.groups > 1 && blocks_across * ceil_div(p.m(), 4 * p.groups) <= clusters) p.groups /= 2;
  const int most_tiles = device.shared_bytes > 160 << 10 ? kMostWarps : kMostWarps / 4;
  p.bands = grid_size(ceil_div(p.m(), 8 * p.groups));
  const int strips_per_wave = std::max(clusters / p.bands, 1);
  p.tiles = ceil_div(all_tiles, round_up(ceil_div(all_tiles, most_tiles), strips_per_wave));
  if (!p.b.transposed && p.tiles > 2) p.tiles = round_up(p.tiles, 4);  // whole cache lines
  const int warps = p.b.transposed ? kMostWarps : kMostWarps / 2;
  const int depth = kTileBytes / size_of(p.b.dtype),
            widening = size_of(p.a.dtype) / size_of(p.b.dtype);
  for (p.splits = std::max<int64_t>(std::min<int64_t>(warps / p.tiles, ceil_div(p.k(), depth)), 1);;
       --p.splits) {
    const int vectors = p.splits * kTileBytes / kVectorBytes;
    p.weights = p.b.transposed ? Panel{0, p.tiles * kTileColumns, vectors, 1}
                               : Panel{0, p.splits * depth, 2 * p.tiles, 1};
    p.inputs = {p.weights.end(), 8 * p.groups, vectors * widening, widening};
    p.stage_bytes = p.inputs.end();
    if (p.splits == 1 || kStages * p.stage_bytes <= device.shared_bytes) break;
  }
  p.strips = grid_size(ceil_div(all_tiles, p.tiles));
  p.steps = ceil_div(p.k(), parts * p.splits * depth);
  return p;
}

// The bytes that go through a multiprocessor.
inline int64_t cost_of(const Params& p, int clusters) {
  const int64_t waves = ceil_div(int64_t{p.bands} * p.strips, clusters);
  return waves * p.steps * p.stage_bytes + (p.parts > 1 ? kClusterBytes : 0);
}

// Clusters share long sums, where the columns are too few to give a block more than one tile.
inline Params choose_plan(Context& context, const Product& product, int most_groups,
                          const void* kernel) {
  const Device device = device_of(context);
  Params best = plan_for(device, product, most_groups, 1, device.multiprocessors);
  int64_t least = cost_of(best, device.multiprocessors);
  if (best.tiles > 1 || least <= kClusterBytes) return best;
  for (int parts = 2; parts <= most_stream_parts(context); parts *= 2) {
    const int clusters =
        resident_clusters(context, kernel, {1, kMostWarps * kWarp, device.shared_bytes, parts});
    if (clusters == 0) break;
    const Params other = plan_for(device, product, most_groups, parts, clusters);
    if (cost_of(other, clusters) < least) best = other, least = cost_of(other, clusters);
  }
  return best;
}

}  // namespace pf::cuda::stream
