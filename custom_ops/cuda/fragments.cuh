// The tensor cores' 16 x 8 product, which every GPU from Ampere on has, and its operands.
#pragma once

#include "cuda/codes.cuh"

namespace pf::cuda {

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

// FP8 is multiplied as float16, whose sums are as precise as float32's. A float32 is the exact sum
// of three bfloat16 parts.
template <typename A>
using Multiplied = std::conditional_t<kIsFloat8<A>, Float16,
                                      std::conditional_t<std::is_same_v<A, float>, BFloat16, A>>;
template <typename A>
inline constexpr int kParts = std::is_same_v<A, float> ? 3 : 1;

// Leaves what fragment_of has not taken.
template <int N>
PF_DEVICE void drop_first_part(Pack<float, N>& pack) {
#pragma unroll
  for (uint32_t& word : pack.words) {
    const float whole = __uint_as_float(word), part = __uint_as_float(word & 0xffff0000u);
    word = whole == part ? 0 : __float_as_uint(whole - part);
  }
}

// Values of type From as the tensor cores take them.
template <typename A, typename From, int N>
PF_DEVICE Pack<Multiplied<A>, N> fragment_of(const Pack<From, N>& pack) {
  Pack<Multiplied<A>, N> fragment;
  if constexpr (std::is_same_v<From, Multiplied<A>>) {
    fragment = pack;
  } else {
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      if constexpr (kIsFloat8<From>) {
        fragment.words[i] = bit_cast<uint32_t>(
            __nv_cvt_fp8x2_to_halfraw2(pack.words[i / 2] >> i % 2 * 16, __NV_E4M3));
      } else if constexpr (std::is_same_v<From, float>) {
        fragment.words[i] = __byte_perm(pack.words[2 * i], pack.words[2 * i + 1], 0x7632);
      } else if constexpr (std::is_same_v<Multiplied<A>, BFloat16>) {
        fragment.words[i] = __byte_perm(__float_as_uint(code_value(pack, 2 * i)),
                                        __float_as_uint(code_value(pack, 2 * i + 1)), 0x7632);
      } else {
        // As code_value does, with the low bytes of two float16 values of 1024.
        const uint32_t two =
            __byte_perm(pack.words[i / 2] ^ 0x80808080u, 0x64, i % 2 ? 0x4342 : 0x4140);
        fragment.words[i] =
            bit_cast<uint32_t>(__hsub2(bit_cast<__half2>(two), __float2half2_rn(1024 + 128)));
      }
    }
  }
  return fragment;
}

// Four 8 x 16 byte blocks, whose rows the lanes point to. A lane gets one word of each.
template <bool kTranspose>
PF_DEVICE uint4 load_blocks(const char* row) {
  uint4 w;
  const uint32_t at = __cvta_generic_to_shared(row);
  if constexpr (kTranspose) {
    asm volatile("ldmatrix.sync.aligned.x4.trans.m8n8.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w)
                 : "r"(at));
  } else {
    asm volatile("ldmatrix.sync.aligned.x4.m8n8.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(w.x), "=r"(w.y), "=r"(w.z), "=r"(w.w)
                 : "r"(at));
  }
  return w;
}

}  // namespace pf::cuda
