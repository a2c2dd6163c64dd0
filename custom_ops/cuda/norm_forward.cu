// LayerNorm, RMSNorm and their residual forms. A row is read once and held in registers.
#include "cuda/kernels.h"
#include "cuda/row_queue.cuh"
#include "cuda/row_sums.cuh"
#include "math/moments.h"
#include "math/special.h"

namespace pf::cuda {
namespace {

constexpr int kGroupThreads = 4;  // fewer would read part of a memory sector
constexpr int kBlockThreads = 128;

struct Params : NormForward {
  RowPlan plan;
  float width_32, epsilon_32;

  PF_INLINE int tensors() const { return residual.data ? 2 : 1; }
};

// The mean of a warp's values, and the sum of squared deviations from it.
template <typename Sums, typename Tile, typename Acc = typename Tile::Acc>
PF_DEVICE Pair<Acc> warp_moments(const Tile& tile, const typename Tile::Values& x, bool centered) {
  const Acc sample = centered && tile.inside(0) >> (Tile::kPack - 1) ? x[0][Tile::kPack - 1] : 0;
  Acc guess = __shfl_sync(kAllLanes, sample, 0, min(blockDim.x, kWarp));
  const Acc share =
      centered ? reciprocal(max(tile.columns_in_warp(threadIdx.x / kWarp), Acc{1})) : 0;
#pragma unroll 1
  for (bool first_try = true;; first_try = false) {
    Pair<Acc> sums{};
    Tile::each_pack([&](int p) {
      Acc deviations[Tile::kPack];
#pragma unroll
      for (int i = 0; i < Tile::kPack; ++i) deviations[i] = x[p][i] - (tile.has(p) ? guess : 0);
      tile.blank(p, deviations);
#pragma unroll
      for (Acc deviation : deviations) {
        sums.first += deviation;
        sums.second += deviation * deviation;
      }
    });
    const Moments<Acc> moments(guess, Sums::over_warp(sums), share);
    if (!__any_sync(kAllLanes, first_try && moments.imprecise))
      return {moments.mean, moments.squares};
    if (moments.imprecise) guess = moments.mean;
  }
}

// The moments of a whole from those of its parts. `sum` adds a term over the parts.
template <typename Acc, typename Size, typename Sum>
PF_DEVICE Pair<Acc> merged(const Pair<Acc>* parts, Acc total, const Size& size, const Sum& sum) {
  const Acc pivot = parts[0].first;
  const Acc mean =
      pivot + reciprocal(total) * sum([&](int i) { return size(i) * (parts[i].first - pivot); });
  return {mean, sum([&](int i) {
            const Acc gap = parts[i].first - mean;
            return parts[i].second + size(i) * gap * gap;
          })};
}

// read(tensor, buffer, use) gives the values of a row, and scale(x) applies the parameters.
template <bool kMayDrop, typename Tile, typename Sums, typename Read, typename Scale>
PF_DEVICE void normalise_row(const Params& p, const Tile& tile, Sums& sums, int64_t row,
                             const Read& read, const Scale& scale) {
  using Acc = typename Tile::Acc;
  constexpr bool kIsDouble = std::is_same_v<Acc, double>;
  const Acc width = kIsDouble ? Acc(p.width) : p.width_32,
            epsilon = kIsDouble ? p.epsilon : p.epsilon_32;
  typename Tile::Values x;
  read(0, p.x, [&](int pack, int i, Acc value) { x[pack][i] = value; });
  if (kMayDrop && p.dropout.seed) tile.drop(p.dropout, row, x);
  if (p.residual.data) {
    read(1, p.residual, [&](int pack, int i, Acc value) { x[pack][i] += value; });
    tile.template write<true>(p.sum, row, x);
  }

  Pair<Acc> moments = warp_moments<Sums>(tile, x, p.centered);
  if (const unsigned warps = Sums::warp_count(); warps > 1) {
    const Acc columns =
        tile.is_segment() ? max(tile.columns_in_segment(tile.segment()), Acc{1}) : width;
    moments = merged(
        sums.exchange_among_warps(moments), columns,
        [&](int warp) { return tile.columns_in_warp(warp); },
        [&](const auto& term) { return sum_few(warps, term); });
  }
  if (tile.is_segment()) {
    const Pair<Acc>* parts = sums.exchange_among_segments(moments, row, tile.segment());
    if (!parts) return;
    moments = merged(
        parts, width, [&](int segment) { return tile.columns_in_segment(segment); },
        [&](const auto& term) { return sum_many(p.plan.segments, term); });
  }
  const Acc mean = moments.first, squares = moments.second < 0 ? 0 : moments.second;
  const Acc rstd = rsqrt(squares * reciprocal(width) + epsilon);
  if (tile.leads_row()) static_cast<Pair<Acc>*>(p.stats.data)[row] = {mean, rstd};
  Tile::each_value([&](int pack, int i) { x[pack][i] = (x[pack][i] - mean) * rstd; });
  scale(x);
  tile.write(p.y, row, x);
}

// One row for each group. The many small blocks keep the memory system evenly busy.
template <typename Tile, bool kDrops>
__global__ void __launch_bounds__(512, 2) single_row_kernel(const __grid_constant__ Params p) {
  using Acc = typename Tile::Acc;
  using Sums = RowSums<Acc, false>;
  __shared__ typename Sums::Shared shared;
  const Tile tile(p.plan);
  Sums sums(p.plan, shared, false);
  const int64_t row = tile.first_row();
  await_previous_kernel();
  normalise_row<kDrops>(
      p, tile, sums, row,
      [&](int, const Buffer& from, const auto& use) { tile.read(from, row, use); },
      [&](auto& x) {
        if (p.weight.data)
          tile.read_parameter(p.weight, [&](int pack, int i, Acc value) { x[pack][i] *= value; });
        if (p.bias.data)
          tile.read_parameter(p.bias, [&](int pack, int i, Acc value) { x[pack][i] += value; });
      });
}

constexpr int max_threads(int packs) { return packs < 4 ? 512 : 384; }

// Many rows for each group, where the parameters are costly to read: they stay in registers.
// Dropout and misaligned tensors need kGeneral, whose code slows the usual case.
template <typename Tile, bool kGeneral>
__global__ void __launch_bounds__(max_threads(Tile::kPacks), 1)
    many_rows_kernel(const __grid_constant__ Params p) {
  using Acc = typename Tile::Acc;
  using Sums = RowSums<Acc, true>;
  __shared__ typename Sums::Shared shared;
  Tile tile(p.plan);
  RowQueue<Tile, kGeneral> queue(p.plan, tile, p.tensors());
  Sums sums(p.plan, shared, tile.is_segment());
  typename Tile::Values weight, bias;
  const auto fetch = [&](int64_t row) {
    queue.fetch(0, p.x, row);
    if (p.residual.data) queue.fetch(1, p.residual, row);
  };
  const auto load_parameters = [&] {
    tile.hold_parameter(p.weight, 1, weight);
    tile.hold_parameter(p.bias, 0, bias);
  };
  await_previous_kernel();
  queue.walk(fetch, load_parameters, [&](int64_t row) {
    normalise_row<kGeneral>(
        p, tile, sums, row,
        [&](int tensor, const Buffer& from, const auto& use) {
          queue.template read<false>(tensor, from.dtype, use);
        },
        [&](auto& x) {
          Tile::each_value(
              [&](int pack, int i) { x[pack][i] = x[pack][i] * weight[pack][i] + bias[pack][i]; });
        });
  });
}

}  // namespace

void norm_forward(Context& context, const NormForward& problem) {
  Params p{problem, {}, static_cast<float>(problem.width), static_cast<float>(problem.epsilon)};
  const int room = threads_with_room(context, p.tensors(), max_packs(false));
  const bool aligned = are_aligned({p.x, p.residual, p.weight, p.bias});
  dispatch_pack({p.x, p.residual, p.sum, p.y}, [&](auto zero, auto pack) {
    constexpr int kPack = decltype(pack)::value;
    p.plan = plan_rows(context, {kPack, aligned, max_threads, room, kGroupThreads, kBlockThreads},
                       p.rows, p.width);
    dispatch_tile<decltype(zero), kPack>(p.plan, [&](auto* tile) {
      using Tile = std::decay_t<decltype(*tile)>;
      if constexpr (Tile::kRagged || Tile::kSegmented) {
        p.plan.bytes_per_thread = queue_bytes_per_thread(p.tensors(), p.plan.packs);
        const auto kernel = p.dropout.seed || !aligned ? many_rows_kernel<Tile, true>
                                                       : many_rows_kernel<Tile, false>;
        choose_teams(context, reinterpret_cast<const void*>(kernel), p.plan);
        launch_rows(context, kernel, p);
      } else {
        launch_rows(context,
                    p.dropout.seed ? single_row_kernel<Tile, true> : single_row_kernel<Tile, false>,
                    p);
      }
    });
  });
}

}  // namespace pf::cuda
