// The weights are the tall operand of the tensor cores' 16 x 8 product. A lane loads 16 adjacent
// codes straight into its fragment: any order of the inner axis does, if both operands share it.
#include "cuda/epilogue.h"
#include "cuda/scaled_sum.cuh"
#include "cuda/weight_stream.h"
#include "math/activation.h"

namespace pf::cuda {
namespace {

constexpr int kMostRows = 32;  // of `a`, in groups of 8
constexpr int kColumns = 32;   // of the result, for each block
constexpr int kMostWarps = 16;
constexpr int kChunk = 4 * kVectorBytes, kChunksInFlight = 2;

template <typename A>
using SumOf = std::conditional_t<std::is_same_v<A, int8_t>, int32_t, float>;

#define PF_MMA(shape_and_types, kind)                                                              \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])                                 \
      : "r"(upper[0]), "r"(lower[0]), "r"(upper[1]), "r"(lower[1]), "r"(rows[0]), "r"(rows[1]))

template <typename A>
PF_DEVICE void multiply_add(SumOf<A>* sums, const uint32_t* upper, const uint32_t* lower,
                            const uint32_t* rows) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<A, int8_t>) PF_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  if constexpr (std::is_same_v<A, Float16>) PF_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  if constexpr (std::is_same_v<A, BFloat16>) PF_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
#endif
}

// FP8 is multiplied as float16, whose sums are as precise as float32's.
template <typename A>
using Multiplied = std::conditional_t<kIsFloat8<A>, Float16, A>;

// 16 values of type From as the tensor cores take them.
template <typename A, typename From>
PF_DEVICE Pack<Multiplied<A>, 16> fragment_of(const Pack<From, 16>& pack) {
  Pack<Multiplied<A>, 16> fragment{};
  if constexpr (std::is_same_v<From, Multiplied<A>>) {
    fragment = pack;
  } else if constexpr (kIsFloat8<From>) {
#if __CUDA_ARCH__ >= 890
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const uint16_t two = pack.words[i / 2] >> i % 2 * 16;
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(fragment.words[i]) : "h"(two));
    }
#endif
  } else {
    // As the low byte of 2^23, a code needs no conversion instruction.
    float values[16];
#pragma unroll
    for (int i = 0; i < 16; ++i)
      values[i] = __uint_as_float(
                      __byte_perm(pack.words[i / 4] ^ 0x80808080u, 0x4b000000u, 0x7440 + i % 4)) -
                  (0x1p23f + 128);
    fragment = fragment.of(values);
  }
  return fragment;
}

template <typename T>
PF_DEVICE Pack<T, 16> load_codes(const Matrix& matrix, int64_t row, int64_t col) {
  if (row >= matrix.rows || col >= matrix.cols) return {};
  return *reinterpret_cast<const Pack<T, 16>*>(static_cast<const T*>(matrix.data) +
                                               row * matrix.pitch + col);
}

// The warps of a block share the inner axis, and add their sums in a fixed order.
template <typename A, int kGroups>
__global__ void __launch_bounds__(kMostWarps* kWarp)
    weight_stream_kernel(const __grid_constant__ ScaledProduct p) {
  using Sum = SumOf<A>;
  using Code = std::conditional_t<kIsFloat8<A>, A, int8_t>;
  extern __shared__ uint4 stream_memory[];
  const int warp = threadIdx.x / kWarp, warps = blockDim.x / kWarp, line = threadIdx.x % kWarp / 4,
            quarter = threadIdx.x % 4;
  const int64_t first_col = int64_t{blockIdx.x} * kColumns;
  Sum sums[kColumns / 16][kGroups][4] = {};
  const int64_t first = warp * kChunksInFlight * kChunk, step = warps * kChunksInFlight * kChunk;
  await_previous_kernel();
  for (int64_t start = first; start < p.b.cols; start += step) {
    const auto inner = [&](int chunk) { return start + chunk * kChunk + quarter * kVectorBytes; };
    Pack<Code, 16> weights[kChunksInFlight][kColumns / 8];
#pragma unroll
    for (int i = 0; i < kChunksInFlight * kColumns / 8; ++i)
      weights[i % kChunksInFlight][i / kChunksInFlight] = load_codes<Code>(
          p.b, first_col + i / kChunksInFlight * 8 + line, inner(i % kChunksInFlight));
#pragma unroll
    for (int chunk = 0; chunk < kChunksInFlight; ++chunk) {
      Pack<Multiplied<A>, 16> rows[kGroups];
#pragma unroll
      for (int g = 0; g < kGroups; ++g)
        rows[g] = fragment_of<A>(load_codes<A>(p.a, 8 * g + line, inner(chunk)));
#pragma unroll
      for (int half = 0; half < kColumns / 16; ++half) {
        const auto upper = fragment_of<A>(weights[chunk][2 * half]),
                   lower = fragment_of<A>(weights[chunk][2 * half + 1]);
#pragma unroll
        for (int word = 0; word < sizeof upper / 4; word += 2) {
#pragma unroll
          for (int g = 0; g < kGroups; ++g)
            multiply_add<Multiplied<A>>(sums[half][g], upper.words + word, lower.words + word,
                                        rows[g].words + word);
        }
      }
    }
  }

  constexpr int kResults = 8 * kGroups * kColumns;
  Sum* shares = reinterpret_cast<Sum*>(stream_memory);
#pragma unroll
  for (int i = 0; i < kResults / kWarp; ++i) {
    const int half = i / 4 / kGroups, g = i / 4 % kGroups, row = 8 * g + 2 * quarter + i % 2;
    shares[warp * kResults + row * kColumns + 16 * half + i % 4 / 2 * 8 + line] =
        sums[half][g][i % 4];
  }
  __syncthreads();
  for (int result = threadIdx.x; result < p.a.rows * kColumns; result += blockDim.x) {
    const int64_t row = result / kColumns, col = first_col + result % kColumns,
                  at = row * p.b.rows + col;
    if (col >= p.b.rows) continue;
    Sum sum = 0;
    for (int w = 0; w < warps; ++w) sum += shares[w * kResults + result];
    if (p.out.dtype == DType::Int32) {
      static_cast<int32_t*>(p.out.data)[at] = sum;
      continue;
    }
    float value = scaled_sum(p, row, col, sum);
    dispatch_activation(p.activation, [&](auto activation) { value = activation.value(value); });
    dispatch_any(p.out.dtype, [&](auto zero) {
      static_cast<decltype(zero)*>(p.out.data)[at] = convert<decltype(zero)>(value);
    });
  }
}

template <typename A>
void run(Context& context, const ScaledProduct& p) {
  const int64_t blocks = ceil_div(p.b.rows, kColumns);
  const int groups = p.a.rows <= 8 ? 1 : kMostRows / 8;
  // With more rows a warp has more sums to hand over, so no more warps than fill the GPU.
  const int64_t to_fill = int64_t{device_of(context).multiprocessors} * kMostWarps / blocks;
  const int64_t wanted = groups == 1 ? kMostWarps : std::max<int64_t>(to_fill, 4);
  const int warps = std::clamp<int64_t>(
      std::min(wanted, ceil_div(p.b.cols, kChunksInFlight * kChunk)), 2, kMostWarps);
  launch(context, groups == 1 ? weight_stream_kernel<A, 1> : weight_stream_kernel<A, kMostRows / 8>,
         {grid_size(blocks), unsigned(warps * kWarp),
          warps * 8 * groups * kColumns * int{sizeof(float)}},
         p);
}

}  // namespace

bool can_stream_weights(const Context& context, const ScaledProduct& p) {
  const int architecture = device_of(context).architecture;
  const bool has_kernel =
      p.b.dtype == DType::Int8
          ? architecture >= 80 && (p.a.dtype == DType::Int8 || is_half(p.a.dtype))
          : architecture >= 89 && p.a.dtype == DType::Float8E4M3 && p.b.dtype == p.a.dtype;
  return has_kernel && p.a.rows <= kMostRows && p.b.cols % kVectorBytes == 0 &&
         has_aligned_rows(p.a) && has_aligned_rows(p.b);
}

void stream_weights(Context& context, const ScaledProduct& p) {
  switch (p.a.dtype) {
    case DType::Int8: return run<int8_t>(context, p);
    case DType::Float16: return run<Float16>(context, p);
    case DType::BFloat16: return run<BFloat16>(context, p);
    default: return run<Float8E4M3>(context, p);
  }
}

}  // namespace pf::cuda
