#pragma once

#include "core/problems.h"
#include "math/dropout.h"

namespace pf::cpu {

// Applies dropout to the tensor's elements [first, first + count). `to` may be `from`.
template <typename T>
PF_INLINE void drop_run(const Dropout& dropout, int64_t first, int64_t count, const T* from,
                        T* to) {
  constexpr int kGroups = 64, kElements = kGroups * kDropoutGroup;
  const Pair<uint32_t> key{dropout.seed[0], dropout.seed[1]};
  const uint32_t threshold = dropout.threshold;
  const T gain = dropout.gain;
  for (int64_t start = first - first % kDropoutGroup; start < first + count; start += kElements) {
    const int begin = std::max<int64_t>(first - start, 0),
              end = std::min<int64_t>(first + count - start, kElements);
    uint32_t bits[kGroups], kept[kElements];
    const int groups = ceil_div(end, kDropoutGroup);
    const uint64_t first_group = start / kDropoutGroup;
#pragma GCC ivdep
    for (int g = 0; g < groups; ++g) bits[g] = kept_in_group(key, first_group + g, threshold);
    for (int g = 0; g < groups; ++g) {
#pragma omp simd
      for (int i = 0; i < kDropoutGroup; ++i) kept[g * kDropoutGroup + i] = bits[g] & 1u << i;
    }
#pragma omp simd
    for (int i = begin; i < end; ++i) {
      const T scaled = from[start - first + i] * gain;
      to[start - first + i] = kept[i] ? scaled : 0;
    }
  }
}

}  // namespace pf::cpu
