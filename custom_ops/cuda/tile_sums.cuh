#pragma once

#include "cuda/tile_access.cuh"
#include "math/arithmetic.h"

namespace pf::cuda {

// Adds up the sums of a block's threads along the summed axes, in a fixed order, and stores them.
template <typename T>
PF_DEVICE void store_sums(const TilePlan& p, const TileOperand& out, char* to, Accumulator<T>* sums,
                          int count) {
  using C = Accumulator<T>;
  constexpr int N = kPerVector<T>;

  if (p.sums_packs) {
#pragma unroll
    for (int i = 1; i < N; ++i) sums[0] = plus(sums[0], sums[i]);
  }
  const int kept = p.sums_packs ? 1 : N;
  const auto add_to_each = [&](const auto& term) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < kept) sums[i] = plus(sums[i], term(i));
    }
  };
  for (int lanes = 1; lanes < kWarp; lanes *= 2) {
    if (p.summed_threads & lanes) add_to_each([&](int i) { return shuffle_xor(sums[i], lanes); });
  }
  const bool stores = (threadIdx.x & p.summed_threads) == 0;
  if (const unsigned warps = p.summed_threads / kWarp * kWarp) {
    C* shared = reinterpret_cast<C*>(shared_memory_of(out)) + threadIdx.x;
#pragma unroll
    for (int i = 0; i < N; ++i) shared[i * blockDim.x] = sums[i];
    __syncthreads();
    for (unsigned other = warps; stores && other; other = (other - 1) & warps)
      add_to_each([&](int i) { return shared[i * blockDim.x + other]; });
  }
  if (!stores) return;
  dispatch_any(out.dtype, [&](auto zero) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < min(count, kept))
        reinterpret_cast<decltype(zero)*>(to)[i] = convert<decltype(zero)>(sums[i]);
    }
  });
}

}  // namespace pf::cuda
