// Each block takes a strip of the weights and a band of the rows, and copies them through shared
// memory in stages. The weights are the tall operand of the tensor cores' 16 x 8 product.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>

#include "cuda/column_terms.cuh"
#include "cuda/fragments.cuh"
#include "cuda/padding.h"
#include "cuda/stream_plan.cuh"
#include "cuda/weight_stream.h"
#include "math/activation.h"

namespace pf::cuda {
namespace {

using namespace stream;

constexpr int band_rows(int input_bytes, int weight_bytes, bool transposed) {
  return !transposed ? 8 : weight_bytes == 1 && input_bytes <= 2 ? 32 : 16;
}

// Adds a warp's tile of one stage. Any order of the inner axis does, if both operands share it.
template <typename A, typename W, bool kTransposed, int kGroups>
PF_DEVICE void add_tile(const Params& p, const char* stage, int tile, int split,
                        SumOf<A> (&sums)[kGroups][4]) {
  constexpr int kRun = 4 / sizeof(W), kDepth = kTileBytes / sizeof(W);
  const int lane = threadIdx.x % kWarp;
  // The tensor cores truncate as they add, which over a long sum would show in a float32 result.
  SumOf<A> parts[kGroups][kParts<A>][4] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint4 words = load_blocks<!kTransposed>(
        stage + (kTransposed ? p.weights.place(tile * kTileColumns + lane % 16,
                                               8 * split + 2 * i + lane / 16)
                             : p.weights.place(split * kDepth + 16 * i + lane / 16 * 8 + lane % 8,
                                               2 * tile + lane / 8 % 2)));
    const auto input_run = [&](int group, int half) {
      const int byte = (split * kDepth + (8 * i + 4 * half + lane % 4) * kRun) * sizeof(A);
      return *reinterpret_cast<const Pack<A, kRun>*>(
          stage + p.inputs.place(lane / 4, byte / kVectorBytes) +
          8 * group * p.inputs.vectors * kVectorBytes + byte % kVectorBytes);
    };
    const auto upper = fragment_of<A>(Pack<W, 2 * kRun>{{words.x, words.z}}),
               lower = fragment_of<A>(Pack<W, 2 * kRun>{{words.y, words.w}});
#pragma unroll
    for (int g = 0; g < kGroups; ++g) {
      const Pack<A, kRun> both[] = {input_run(g, 0), input_run(g, 1)};
      auto values = bit_cast<Pack<A, 2 * kRun>>(both);
#pragma unroll
      for (int part = 0; part < kParts<A>; ++part) {
        const auto rows = fragment_of<A>(values);
#pragma unroll
        for (int word = 0; word < sizeof upper / 4; word += 2)
          multiply_add<Multiplied<A>>(kParts<A> > 1 ? parts[g][part] : sums[g], upper.words + word,
                                      lower.words + word, rows.words + word);
        if constexpr (kParts<A> > 1) drop_first_part(values);
      }
    }
  }
  if constexpr (kParts<A> > 1) {
#pragma unroll
    for (int i = 0; i < 4 * kGroups; ++i) {
      const auto& [high, middle, low] = parts[i / 4];
      sums[i / 4][i % 4] += high[i % 4] + (middle[i % 4] + low[i % 4]);
    }
  }
}

// Results of one column, `step` rows apart. Together, so that their latencies overlap.
constexpr int kBatch = 4;

template <typename Sum>
PF_DEVICE void finish(const Product& p, int64_t row, int step, int rows_left, int64_t col,
                      const Sum (&sums)[kBatch], float (&values)[kBatch]) {
  const auto write_each = [&](const Buffer& to, const auto& result) {
    auto* first = static_cast<decltype(result(0))*>(to.data) + row * p.n() + col;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i * step < rows_left) first[i * step * p.n()] = result(i);
    }
  };
  if (p.out.dtype == DType::Int32)
    return write_each(p.out, [&](int i) { return static_cast<int32_t>(sums[i]); });
  const auto write = [&](const Buffer& to) {
    if (p.out.dtype == DType::Float32) return write_each(to, [&](int i) { return values[i]; });
    write_each(to, [&](int i) {
      return p.out.dtype == DType::Float16 ? narrow<Float16>(values[i]).bits
                                           : narrow<BFloat16>(values[i]).bits;
    });
  };
  if (p.preactivation.data) write(p.preactivation);
  dispatch_activation(p.activation, [&](auto activation) {
#pragma unroll
    for (float& value : values) value = activation.value(value);
  });
  write(p.out);
}

// Leaves the sums of the whole cluster in the first share of its first block.
template <typename Sum>
PF_DEVICE void add_parts(const Params& p, Sum* shares, int results) {
#if __CUDA_ARCH__ >= 900
  const auto cluster = cooperative_groups::this_cluster();
  for (int i = threadIdx.x; i < results; i += blockDim.x) {
    Sum total = 0;
    for (int s = 0; s < p.splits; ++s) total += shares[s * results + i];
    shares[i] = total;
  }
  cluster.sync();
  for (int i = threadIdx.x; cluster.block_rank() == 0 && i < results; i += blockDim.x) {
    Sum total = 0;
    for (int part = 0; part < p.parts; ++part) total += *cluster.map_shared_rank(shares + i, part);
    shares[i] = total;
  }
  cluster.sync();
#endif
}

// Each group is 8 rows of `a`.
template <typename A, typename W, bool kTransposed, int kGroups>
__global__ void __launch_bounds__(kMostWarps* kWarp)
    weight_stream_kernel(const __grid_constant__ Params p) {
#if __CUDA_ARCH__ >= 800
  using Sum = SumOf<A>;
  extern __shared__ __align__(128) uint4 stream_memory[];
  const auto stage = [&](int step) {
    return reinterpret_cast<char*>(stream_memory) + step % kStages * p.stage_bytes;
  };
  const int columns = p.tiles * kTileColumns, tile = threadIdx.x / kWarp % p.tiles,
            split = threadIdx.x / kWarp / p.tiles;
  const unsigned cluster = blockIdx.x / p.parts, part = blockIdx.x % p.parts;
  const int64_t first_col = int64_t{cluster / p.bands} * columns,
                first_row = int64_t{cluster % p.bands} * 8 * kGroups;
  const int rows = min(p.a.rows - first_row, int64_t{8 * kGroups});
  PanelCopier<W, kTransposed> weights(p.b, p.weights, first_col);
  PanelCopier<A, true> inputs(p.a, p.inputs, first_row);
  weights.skip(part * p.steps), inputs.skip(part * p.steps);
  const auto start = [&](int step) {
    if (step < p.steps) {
      weights.template start<4>(stage(step), p.weights.rows);
      inputs.template start<kGroups>(stage(step), rows);
    }
    __pipeline_commit();
  };

  // The second-level cache stays right whatever the previous kernel still writes.
  const bool prefetches = first_row == 0;
  if (kTransposed && prefetches) weights.prefetch(2);
  const int own_col = threadIdx.x % columns;
  const int64_t nearest_col = min(first_col + own_col, p.n() - 1);
  if (prefetches && threadIdx.x < columns) ColumnTerms::prefetch(p, nearest_col);
  await_previous_kernel();

#pragma unroll 1
  for (int step = 0; step < kStages - 1; ++step) start(step);
  Sum sums[kGroups][4] = {};
  for (int step = 0; step < p.steps; ++step) {
    __pipeline_wait_prior(kStages - 2);
    __syncthreads();
    start(step + kStages - 1);
    add_tile<A, W, kTransposed>(p, stage(step), tile, split, sums);
  }

  // The splits add their sums in a fixed order.
  const int lane = threadIdx.x % kWarp;
  const float lane_scale = lane < rows ? p.a_scales[first_row + lane] : 0;
  const ColumnTerms terms(p, nearest_col);
  Sum* shares = reinterpret_cast<Sum*>(stream_memory);
  const int results = rows * columns;
  float* row_scales = reinterpret_cast<float*>(shares + p.splits * results);
  __syncthreads();
  if (threadIdx.x < kWarp) row_scales[lane] = lane_scale;
#pragma unroll
  for (int i = 0; i < 4 * kGroups; ++i) {
    const int row = i / 4 * 8 + lane % 4 * 2 + i % 2,
              col = tile * kTileColumns + i % 4 / 2 * 8 + lane / 4;
    if (row < rows) shares[split * results + row * columns + col] = sums[i / 4][i % 4];
  }
  __syncthreads();
  if (p.parts > 1) add_parts(p, shares, results);
  if (part > 0 || first_col + own_col >= p.n()) return;
  const int share_count = p.parts > 1 ? 1 : p.splits, step = 2 * p.splits;
#pragma unroll 1
  for (int row = threadIdx.x / columns; row < rows; row += kBatch * step) {
    const auto nearest_row = [&](int i) { return min(row + i * step, rows - 1); };
    Sum totals[kBatch] = {};
    float values[kBatch];
#pragma unroll 2
    for (int s = 0; s < share_count; ++s) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        totals[i] += shares[s * results + nearest_row(i) * columns + own_col];
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      values[i] = terms.applied(totals[i], row_scales[nearest_row(i)]);
    finish(p, first_row + row, step, rows - row, first_col + own_col, totals, values);
  }
#endif
}

template <typename A, typename W, bool kTransposed = true>
void run(Context& context, const Product& product) {
  constexpr int kMostGroups = band_rows(sizeof(A), sizeof(W), kTransposed) / 8;
  const auto kernel = [&](int groups) {
    return groups == 1   ? weight_stream_kernel<A, W, kTransposed, 1>
           : groups == 2 ? weight_stream_kernel<A, W, kTransposed, std::min(2, kMostGroups)>
                         : weight_stream_kernel<A, W, kTransposed, kMostGroups>;
  };
  const Params p =
      choose_plan(context, product, kMostGroups, reinterpret_cast<const void*>(kernel(1)));
  launch(context, kernel(p.groups),
         {grid_size(int64_t{p.bands} * p.strips * p.parts), unsigned(p.tiles * p.splits * kWarp),
          kStages * p.stage_bytes, p.parts},
         p);
}

template <typename Half>
void run_halves(Context& context, const Product& p) {
  if (p.b.dtype == DType::Int8) return run<Half, int8_t>(context, p);
  p.b.transposed ? run<Half, Half, true>(context, p) : run<Half, Half, false>(context, p);
}

}  // namespace

int most_stream_parts(const Context& context) {
  return device_of(context).runs_hopper_code() ? 8 : 1;
}

bool can_stream_weights(const Context& context, const Product& p) {
  const Device device = device_of(context);
  const bool has_kernel =
      p.b.dtype == DType::Int8 ||
      (is_half(p.b.dtype)
           ? p.b.cols % kPerVector<Float16> == 0 && has_aligned_rows(p.b)
           : device.architecture >= 89 && p.a.dtype == DType::Float8E4M3 && p.b.dtype == p.a.dtype);
  return has_kernel && device.architecture >= 80 && !p.a.transposed && p.k() > 0 &&
         p.k() < kLongestPanelWalk;
}

void stream_weights(Context& context, const Product& product) {
  Product p = product;
  const auto whole_vectors = [&](DType dtype) {
    return round_up(product.k(), kVectorBytes / size_of(dtype));
  };
  p.a = padded(context, p.a, p.m(), whole_vectors(p.a.dtype), p.a.dtype);
  if (p.b.transposed) p.b = padded(context, p.b, whole_vectors(p.b.dtype), p.n(), p.b.dtype);
  switch (p.a.dtype) {
    case DType::Int8: return run<int8_t, int8_t>(context, p);
    case DType::Float16: return run_halves<Float16>(context, p);
    case DType::BFloat16: return run_halves<BFloat16>(context, p);
    case DType::Float32: return run<float, int8_t>(context, p);
    default: return run<Float8E4M3, Float8E4M3>(context, p);
  }
}

}  // namespace pf::cuda
