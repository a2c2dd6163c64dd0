// The gradients of the norms. A thread stays with its columns for many rows, and holds their
// weights and the weights' gradients in registers.
#include "cuda/column_sums.h"
#include "cuda/kernels.h"
#include "cuda/row_queue.cuh"
#include "cuda/row_sums.cuh"

namespace pf::cuda {
namespace {

constexpr int kGroupThreads = 96;  // with few packs each, more warps share a multiprocessor

// A block takes all the registers of a multiprocessor.
constexpr int max_threads(int packs) { return packs == 1 ? 512 : packs == 2 ? 384 : 256; }

struct Params : NormBackward {
  RowPlan plan;
  void* partials;

  PF_INLINE int tensors() const { return d_sum.data ? 3 : 2; }
};

// Dropout and misaligned tensors need kGeneral, whose code slows the usual case.
template <typename Tile, bool kGeneral>
__global__ void __launch_bounds__(max_threads(Tile::kPacks), 1)
    norm_backward_kernel(const __grid_constant__ Params p) {
  using Acc = typename Tile::Acc;
  using Sums = RowSums<Acc, true>;
  __shared__ typename Sums::Shared shared;
  Tile tile(p.plan);
  RowQueue<Tile, kGeneral> queue(p.plan, tile, p.tensors());
  Sums sums(p.plan, shared, tile.is_segment());
  const Acc inverse_width = 1 / static_cast<Acc>(p.width);
  typename Tile::Values weight, d_weight = {}, d_bias = {};

  const auto fetch = [&](int64_t row) {
    queue.fetch(0, p.x, row);
    queue.fetch(1, p.dy, row);
    if (p.d_sum.data) queue.fetch(2, p.d_sum, row);
    queue.fetch_single(static_cast<const Pair<Acc>*>(p.stats.data) + row);
  };
  const auto load_weight = [&] { tile.hold_parameter(p.weight, 1, weight); };
  const auto step = [&](int64_t row) {
    const Pair<Acc> stats =
        tile.is_row(row) ? queue.template read_single<Pair<Acc>>() : Pair<Acc>{};
    const Acc mean = stats.first, rstd = stats.second;
    // Deviations outside the row only ever meet a dy of zero.
    typename Tile::Values deviation, dx;
    queue.template read<true>(0, p.x.dtype,
                              [&](int pack, int i, Acc x) { deviation[pack][i] = x - mean; });
    Pair<Acc> along{};
    queue.template read<true>(1, p.dy.dtype, [&](int pack, int i, Acc dy) {
      const Acc scaled = dy * rstd;
      d_bias[pack][i] += dy;
      d_weight[pack][i] += scaled * deviation[pack][i];
      dx[pack][i] = scaled * weight[pack][i];
      along.first += dx[pack][i];
      along.second += dx[pack][i] * deviation[pack][i];
    });
    along = sums.over_group(along);
    if (tile.is_segment()) {
      const Pair<Acc>* parts = sums.exchange_among_segments(along, row, tile.segment());
      if (!parts) return;
      along = sum_many(p.plan.segments, [&](int s) { return parts[s]; });
    }
    const Acc offset = p.centered ? along.first * inverse_width : 0;
    const Acc slope = along.second * inverse_width * rstd * rstd;
    Tile::each_value(
        [&](int pack, int i) { dx[pack][i] = dx[pack][i] - offset - deviation[pack][i] * slope; });
    if (p.d_sum.data)
      queue.template read<false>(2, p.d_sum.dtype,
                                 [&](int pack, int i, Acc d_sum) { dx[pack][i] += d_sum; });
    if (p.d_residual.data) tile.write(p.d_residual, row, dx);
    if (kGeneral && p.dropout.seed) tile.drop(p.dropout, row, dx);
    if (p.dx.data) tile.write(p.dx, row, dx);
  };
  await_previous_kernel();
  queue.walk(fetch, load_weight, step);

  if (p.plan.exchange == Exchange::Publish) return;
  Acc* partials = static_cast<Acc*>(p.partials);
  if (p.d_weight.data) queue.write_column_sums(d_weight, partials);
  if (p.d_bias.data) queue.write_column_sums(d_bias, partials + p.plan.teams * p.width);
}

}  // namespace

void norm_backward(Context& context, const NormBackward& problem) {
  Params p{problem};
  const int room = threads_with_room(context, p.tensors(), max_packs(false));
  const bool aligned = are_aligned({p.x, p.dy, p.d_sum, p.weight});
  dispatch_pack({p.x, p.dy, p.d_sum, p.dx, p.d_residual}, [&](auto zero, auto pack) {
    using Acc = decltype(zero);
    constexpr int kPack = decltype(pack)::value;
    // Each block costs a row of partial sums, so blocks are as large as can be.
    p.plan = plan_rows(context, {kPack, aligned, max_threads, room, kGroupThreads, room}, p.rows,
                       p.width);
    dispatch_tile<Acc, kPack>(p.plan, [&](auto* tile) {
      using Tile = std::decay_t<decltype(*tile)>;
      const auto kernel = p.dropout.seed || !aligned ? norm_backward_kernel<Tile, true>
                                                     : norm_backward_kernel<Tile, false>;
      p.plan.bytes_per_thread = queue_bytes_per_thread(p.tensors(), p.plan.packs);
      choose_teams(context, reinterpret_cast<const void*>(kernel), p.plan);
      spare_column_sums(p.plan);
      p.partials = context.scratch<Acc>(2 * p.plan.teams * p.width);
      launch_rows(context, kernel, p);
    });
  });
  finish_column_sums(context, {p.partials, p.plan.teams, p.width, {p.d_weight, p.d_bias}});
}

}  // namespace pf::cuda
