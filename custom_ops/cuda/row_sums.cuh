// Sums along a row that is spread over lanes, warps and blocks (see row_plan.h), in a fixed order.
#pragma once

#include "cuda/pack.cuh"
#include "cuda/row_plan.h"

namespace pf::cuda {

template <typename Acc>
PF_DEVICE Pair<Acc> operator+(Pair<Acc> a, Pair<Acc> b) {
  return {a.first + b.first, a.second + b.second};
}

template <typename Acc>
PF_DEVICE Pair<Acc> shuffle_xor(Pair<Acc> pair, int lanes) {
  return {shuffle_xor(pair.first, lanes), shuffle_xor(pair.second, lanes)};
}

// Gives each lane the sum over its aligned run of `lanes` lanes, rounded up to a power of two.
template <typename Sum>
PF_DEVICE Sum sum_lanes(Sum sum, unsigned lanes = kWarp) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
    if (distance >= lanes) break;
    sum = sum + shuffle_xor(sum, distance);
  }
  return sum;
}

// Gives each lane of a warp the sum of term(0) ... term(count - 1), for a count from 2 to kWarp.
template <typename Term>
PF_DEVICE auto sum_few(unsigned count, const Term& term) {
  const unsigned index = threadIdx.x & (~0u >> __clz(count - 1));
  return sum_lanes(index < count ? term(index) : decltype(term(0)){}, count);
}

// The same for any count from 2 up.
template <typename Term>
PF_DEVICE auto sum_many(unsigned count, const Term& term) {
  return sum_few(min(count, kWarp), [&](unsigned index) {
    auto sum = term(index);
#pragma unroll 1
    while ((index += kWarp) < count) sum = sum + term(index);
    return sum;
  });
}

// With kApart, each group has a barrier of its own, which limits the blocks on a multiprocessor.
template <typename Acc, bool kApart>
class RowSums {
 public:
  // Two of everything, used in turn, so that each sum takes one barrier.
  struct Shared {
    Pair<Acc> warps[2][kWarp];
    Pair<Acc> segments[2][kMaxCluster];
    uint64_t arrivals[2];
  };

  PF_DEVICE RowSums(const RowPlan& plan, Shared& shared, bool is_segment)
      : plan_(plan), shared_(shared) {
#if __CUDA_ARCH__ >= 900
    if (!is_segment || plan.exchange != Exchange::Cluster) return;
    if (threadIdx.x < 2)
      asm volatile(
          "mbarrier.init.shared.b64 [%0], 1;" ::"r"(address_of(&shared.arrivals[threadIdx.x])));
    asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::
                     : "memory");
#endif
  }

  // Gives each thread the sum over the lanes of its warp that are in its group.
  template <typename Sum>
  static PF_DEVICE Sum over_warp(Sum sum) {
    return blockDim.x < kWarp ? sum_lanes(sum, blockDim.x) : sum_lanes(sum);
  }

  // For a group of several warps: shares this warp's pair, and returns those of all.
  PF_DEVICE const Pair<Acc>* exchange_among_warps(Pair<Acc> mine) {
    Pair<Acc>* warps = shared_.warps[group_turn_ ^= 1] + threadIdx.y * warp_count();
    if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = mine;
    if constexpr (kApart) {
      asm volatile("bar.sync %0, %1;" ::"r"(threadIdx.y + 1), "r"(blockDim.x) : "memory");
    } else {
      __syncthreads();
    }
    return warps;
  }

  static PF_DEVICE unsigned warp_count() { return blockDim.x / kWarp; }

  PF_DEVICE Pair<Acc> over_group(Pair<Acc> sums) {
    sums = over_warp(sums);
    if (warp_count() <= 1) return sums;
    const Pair<Acc>* warps = exchange_among_warps(sums);
    return sum_few(warp_count(), [&](int warp) { return warps[warp]; });
  }

  // Shares this segment's pair, and returns those of all segments: null when only publishing.
  // The warps of the block must meet between two calls.
  PF_DEVICE const Pair<Acc>* exchange_among_segments(Pair<Acc> mine, int64_t row, int segment) {
    if (plan_.exchange == Exchange::Cluster) return exchange_in_cluster(mine, segment);
    Pair<Acc>* all = static_cast<Pair<Acc>*>(plan_.published) + row * plan_.segments;
    if (plan_.exchange == Exchange::Collect) return all;
    if (threadIdx.x == 0) all[segment] = mine;
    return nullptr;
  }

 private:
  static PF_DEVICE unsigned address_of(const void* shared) {
    return static_cast<unsigned>(__cvta_generic_to_shared(shared));
  }

  // A cluster barrier would wait for this block's stores to global memory; asynchronous stores do
  // not.
  PF_DEVICE const Pair<Acc>* exchange_in_cluster(Pair<Acc> mine, int segment) {
    const int turn = exchanges_ % 2;
#if __CUDA_ARCH__ >= 900
    if (exchanges_ == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
    const unsigned arrivals = address_of(&shared_.arrivals[turn]);
    if (threadIdx.x == 0) {
      asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(arrivals),
                   "r"(plan_.segments * int{sizeof mine})
                   : "memory");
    }
    if (threadIdx.x < plan_.segments) {
      const auto in_peer = [](unsigned address) {
        asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(threadIdx.x));
        return address;
      };
      uint64_t words[sizeof mine / 8];
      memcpy(words, &mine, sizeof mine);
#pragma unroll
      for (int i = 0; i < sizeof mine / 8; ++i) {
        asm volatile(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(
                in_peer(address_of(&shared_.segments[turn][segment]) + 8 * i)),
            "l"(words[i]), "r"(in_peer(arrivals))
            : "memory");
      }
    }
    for (int done = 0; !done;) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
          : "=r"(done)
          : "r"(arrivals), "r"(exchanges_ / 2 % 2)
          : "memory");
    }
#endif
    ++exchanges_;
    return shared_.segments[turn];
  }

  const RowPlan& plan_;
  Shared& shared_;
  unsigned group_turn_ = 0, exchanges_ = 0;
};

}  // namespace pf::cuda
