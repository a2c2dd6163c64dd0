// LayerNorm, RMSNorm and their residual forms. A row is read once and held in registers, next to
// the weights of the thread's columns and, in the backward pass, their gradients.
#include "cuda/column_sums.h"
#include "cuda/kernels.h"
#include "cuda/row_sums.cuh"
#include "cuda/row_tile.cuh"

namespace pf::cuda {
namespace {

#ifndef PF_FP
#define PF_FP 4
#endif
constexpr int kForwardPacks = PF_FP;
template <int kPack>
constexpr int kBackwardPacks = 2;

template <typename Problem>
struct Params : Problem {
  RowPlan plan;
  void* partials;
};

// The mean, and the sum of squared deviations from it, of `count` values spread over a group.
template <typename Acc, int kPack, int kPacks>
PF_DEVICE Pair<Acc> moments(const RowTile<Acc, kPack, kPacks>& tile, RowSums<Acc>& sums,
                            const Acc (&x)[kPacks][kPack], bool centered, Acc inverse_count) {
  Acc guess = 0;
  if (centered) {
    Acc lanes[2] = {};
    tile.each_pack([&](int p, unsigned) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) lanes[i % 2] += x[p][i];
    });
    guess = sums.over_group({lanes[0] + lanes[1], 0}).first * inverse_count;
  }
  Pair<Acc> mine{};
  tile.each_pack([&](int p, unsigned inside) {
    Acc deviations[kPack];
#pragma unroll
    for (int i = 0; i < kPack; ++i) deviations[i] = x[p][i] - guess;
    blank_outside<kPack>(inside, deviations);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      mine.first += deviations[i];
      mine.second += deviations[i] * deviations[i];
    }
  });
  // The second pass also corrects the mean, which makes a constant row come out as exact zeros.
  const auto [drift, squares] = sums.over_group(mine);
  const Acc correction = centered ? drift * inverse_count : 0;
  return {guess + correction, squares - correction * drift};
}

template <typename Acc, int kPack>
__global__ void __launch_bounds__(kMaxRowThreads, 1)
    norm_forward_kernel(const __grid_constant__ Params<NormForward> p) {
  using Tile = RowTile<Acc, kPack, kForwardPacks>;
  __shared__ typename RowSums<Acc>::Shared shared;
  Tile tile(p.plan);
  RowSums<Acc> sums(p.plan, shared);
  const auto count_of = [&](int segment) {
    const auto [begin, end] = tile.segment_columns(tile.first_row(), segment);
    return static_cast<Acc>(static_cast<int>(end - begin));
  };
  const Acc inverse_count = 1 / max(count_of(tile.segment()), Acc{1}),
            inverse_width = 1 / static_cast<Acc>(p.width);
  const Acc epsilon = p.epsilon;
  typename Tile::Values weight, bias;
  await_previous_kernel();
  tile.walk(
      [&](int64_t row) {
        tile.fetch(0, p.x, row);
        if (p.residual.data) tile.fetch(1, p.residual, row);
      },
      [&] {
        tile.load_columns(p.weight, 1, weight);
        tile.load_columns(p.bias, 0, bias);
      },
      [&](int64_t row) {
        typename Tile::Values x;
        tile.read(0, p.x.dtype, [&](int pack, const Acc* values) {
#pragma unroll
          for (int i = 0; i < kPack; ++i) x[pack][i] = values[i];
        });
        if (p.residual.data) {
          tile.read(1, p.residual.dtype, [&](int pack, const Acc* values) {
#pragma unroll
            for (int i = 0; i < kPack; ++i) x[pack][i] += values[i];
          });
          tile.template write<true>(p.sum, row, x);
        }
        Pair<Acc> stats = moments(tile, sums, x, p.centered, inverse_count);
        if (p.plan.segments > 1) {
          const Pair<Acc>* parts = sums.exchange(stats, row, tile.segment());
          if (!parts) return;
          const Acc pivot = parts[0].first;
          const Acc mean =
              pivot +
              inverse_width * sums.over_segments([&](int s) {
                                    return Pair<Acc>{count_of(s) * (parts[s].first - pivot), 0};
                                  })
                                  .first;
          stats = {mean, sums.over_segments([&](int s) {
                               const Acc gap = parts[s].first - mean;
                               return Pair<Acc>{parts[s].second + count_of(s) * gap * gap, 0};
                             })
                             .first};
        }
        const Acc mean = stats.first,
                  rstd = rsqrt((stats.second < 0 ? 0 : stats.second) * inverse_width + epsilon);
        if (tile.leads_row() && row < p.rows)
          static_cast<Pair<Acc>*>(p.stats.data)[row] = {mean, rstd};
        tile.each_pack([&](int pack, unsigned) {
#pragma unroll
          for (int i = 0; i < kPack; ++i)
            x[pack][i] = (x[pack][i] - mean) * rstd * weight[pack][i] + bias[pack][i];
        });
        tile.write(p.y, row, x);
      });
}

template <typename Acc, int kPack>
__global__ void __launch_bounds__(kMaxRowThreads, 1)
    norm_backward_kernel(const __grid_constant__ Params<NormBackward> p) {
  using Tile = RowTile<Acc, kPack, kBackwardPacks<kPack>>;
  __shared__ typename RowSums<Acc>::Shared shared;
  Tile tile(p.plan);
  RowSums<Acc> sums(p.plan, shared);
  const Acc inverse_width = 1 / static_cast<Acc>(p.width);
  typename Tile::Values weight, d_weight = {}, d_bias = {};
  await_previous_kernel();
  tile.walk(
      [&](int64_t row) {
        tile.fetch(0, p.x, row);
        tile.fetch(1, p.dy, row);
        if (p.d_sum.data) tile.fetch(2, p.d_sum, row);
        tile.fetch_extra(static_cast<const Pair<Acc>*>(p.stats.data) + row);
      },
      [&] { tile.load_columns(p.weight, 1, weight); },
      [&](int64_t row) {
        const Pair<Acc> stats = tile.template extra<Pair<Acc>>();
        const Acc mean = stats.first, rstd = stats.second;
        typename Tile::Values normal, dx;
        tile.read(0, p.x.dtype, [&](int pack, const Acc* x) {
#pragma unroll
          for (int i = 0; i < kPack; ++i) normal[pack][i] = (x[i] - mean) * rstd;
        });
        Pair<Acc> along{};
        tile.read(1, p.dy.dtype, [&](int pack, const Acc* dy) {
#pragma unroll
          for (int i = 0; i < kPack; ++i) {
            d_weight[pack][i] += dy[i] * normal[pack][i];
            d_bias[pack][i] += dy[i];
            dx[pack][i] = dy[i] * weight[pack][i];
            along.first += dx[pack][i];
            along.second += dx[pack][i] * normal[pack][i];
          }
        });
        along = sums.over_group(along);
        if (p.plan.segments > 1) {
          const Pair<Acc>* parts = sums.exchange(along, row, tile.segment());
          if (!parts) return;
          along = sums.over_segments([&](int s) { return parts[s]; });
        }
        const Acc offset = p.centered ? along.first * inverse_width : 0,
                  slope = along.second * inverse_width;
        tile.each_pack([&](int pack, unsigned) {
#pragma unroll
          for (int i = 0; i < kPack; ++i)
            dx[pack][i] = (dx[pack][i] - offset - normal[pack][i] * slope) * rstd;
        });
        if (p.d_sum.data) {
          tile.read(2, p.d_sum.dtype, [&](int pack, const Acc* d_sum) {
#pragma unroll
            for (int i = 0; i < kPack; ++i) dx[pack][i] += d_sum[i];
          });
        }
        if (p.dx.data) tile.write(p.dx, row, dx);
        if (p.d_residual.data) tile.write(p.d_residual, row, dx);
      });
  if (p.plan.exchange == Exchange::Publish) return;
  Acc* partials = static_cast<Acc*>(p.partials);
  if (p.d_weight.data) tile.write_column_sums(d_weight, partials);
  if (p.d_bias.data) tile.write_column_sums(d_bias, partials + p.plan.teams * p.width);
}

// Calls body(accumulator, pack length) for the widest of the row-sized tensors.
template <typename Body>
void dispatch_pack(std::initializer_list<Buffer> tensors, const Body& body) {
  int widest = 0;
  for (const Buffer& tensor : tensors)
    widest = std::max(widest, tensor.data ? size_of(tensor.dtype) : 0);
  if (widest == 2) return body(float{}, std::integral_constant<int, 8>{});
  if (widest == 4) return body(float{}, std::integral_constant<int, 4>{});
  body(double{}, std::integral_constant<int, 2>{});
}

template <typename Problem>
void launch_rows(Context& context, void (*kernel)(Params<Problem>), Params<Problem>& params) {
  launch(context, kernel, params.plan.launch(), params);
  if (params.plan.exchange != Exchange::Publish) return;
  params.plan.exchange = Exchange::Collect;
  launch(context, kernel, params.plan.launch(), params);
}

}  // namespace

void norm_forward(Context& context, const NormForward& problem) {
  Params<NormForward> p{problem};
  for (Buffer* input : {&p.x, &p.residual}) *input = aligned(context, *input, p.rows * p.width);
  dispatch_pack({p.x, p.residual, p.sum, p.y}, [&](auto zero, auto pack) {
    const auto kernel = norm_forward_kernel<decltype(zero), decltype(pack)::value>;
    p.plan = plan_rows(context,
                       {reinterpret_cast<const void*>(kernel), pack, kForwardPacks,
                        p.residual.data ? 2 : 1, 0, false},
                       p.rows, p.width);
    launch_rows(context, kernel, p);
  });
}

void norm_backward(Context& context, const NormBackward& problem) {
  Params<NormBackward> p{problem};
  for (Buffer* input : {&p.x, &p.dy, &p.d_sum}) *input = aligned(context, *input, p.rows * p.width);
  dispatch_pack({p.x, p.dy, p.d_sum, p.dx, p.d_residual}, [&](auto zero, auto pack) {
    using Acc = decltype(zero);
    constexpr int kPack = decltype(pack)::value;
    const auto kernel = norm_backward_kernel<Acc, kPack>;
    p.plan = plan_rows(context,
                       {reinterpret_cast<const void*>(kernel), kPack, kBackwardPacks<kPack>,
                        p.d_sum.data ? 3 : 2, 1, true},
                       p.rows, p.width);
    p.partials = context.scratch<Acc>(2 * p.plan.teams * p.width);
    launch_rows(context, kernel, p);
  });
  finish_column_sums(context, {p.partials, p.plan.teams, p.width, {p.d_weight, p.d_bias}});
}

}  // namespace pf::cuda
