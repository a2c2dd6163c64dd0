// Sums along a row that is spread over lanes, warps and blocks (see row_plan.h), in a fixed order.
#pragma once

#include "cuda/pack.cuh"
#include "cuda/row_plan.h"

namespace pf::cuda {

// Gives each lane the sums over its aligned run of `lanes` lanes.
template <typename Acc>
PF_DEVICE Pair<Acc> sum_lanes(Pair<Acc> sums, int lanes = kWarp) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    if (distance >= lanes) continue;
    sums.first += shuffle_xor(sums.first, distance);
    sums.second += shuffle_xor(sums.second, distance);
  }
  return sums;
}

template <typename Acc>
class RowSums {
 public:
  // Two of everything, used in turn, so that each sum takes one barrier.
  struct Shared {
    Pair<Acc> warps[2][kMaxRowThreads / kWarp];
    Pair<Acc> segments[2][kMaxCluster];
    uint64_t arrivals[2];
  };

  PF_DEVICE RowSums(const RowPlan& plan, Shared& shared) : plan_(plan), shared_(shared) {
#if __CUDA_ARCH__ >= 900
    if (plan.exchange != Exchange::Cluster) return;
    if (threadIdx.x < 2)
      asm volatile(
          "mbarrier.init.shared.b64 [%0], 1;" ::"r"(address_of(&shared.arrivals[threadIdx.x])));
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
  }

  // Gives each thread the sums over its group.
  PF_DEVICE Pair<Acc> over_group(Pair<Acc> sums) {
    sums = sum_lanes(sums, plan_.threads);
    if (plan_.threads <= kWarp) return sums;
    Pair<Acc>* warps = shared_.warps[group_turn_ ^= 1];
    if (threadIdx.x % kWarp == 0) warps[threadIdx.x / kWarp] = sums;
    asm volatile("bar.sync %0, %1;" ::"r"(group_ + 1), "r"(plan_.threads) : "memory");
    const int count = plan_.threads / kWarp;
    sums = {};
#pragma unroll 2
    for (int i = 0; i < count; ++i) {
      const Pair<Acc> part = warps[group_ * count + i];
      sums.first += part.first;
      sums.second += part.second;
    }
    return sums;
  }

  // Shares this segment's pair, and returns those of all segments: null when only publishing.
  // Call over_group between two calls.
  PF_DEVICE const Pair<Acc>* exchange(Pair<Acc> mine, int64_t row, int segment) {
    if (plan_.exchange == Exchange::Cluster) return exchange_in_cluster(mine, segment);
    Pair<Acc>* all = static_cast<Pair<Acc>*>(plan_.published) + row * plan_.segments;
    if (plan_.exchange == Exchange::Collect) return all;
    if (threadIdx.x == 0) all[segment] = mine;
    return nullptr;
  }

  // The sums of term(segment) over all segments.
  template <typename Term>
  PF_DEVICE Pair<Acc> over_segments(const Term& term) const {
    Pair<Acc> sums{};
#pragma unroll 1
    for (int segment = threadIdx.x % kWarp; segment < plan_.segments; segment += kWarp) {
      const Pair<Acc> part = term(segment);
      sums.first += part.first;
      sums.second += part.second;
    }
    return sum_lanes(sums);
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
  const int group_ = threadIdx.x / plan_.threads;
  unsigned group_turn_ = 0, exchanges_ = 0;
};

}  // namespace pf::cuda
