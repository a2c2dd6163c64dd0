// Vector code for the processor at hand, from one portable source.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/portable.h"
#include "core/tensor.h"

namespace pf::cpu {

enum class Isa { Baseline, Avx2, Avx512 };

// The best set that the processor has, capped by the variable PADDLE_FUSED_CPU_ISA.
Isa active_isa();
std::string_view isa_name(Isa isa);

#ifdef __x86_64__
#define PF_TARGET_AVX2 gnu::target("avx2,fma,f16c")
#define PF_TARGET_AVX512 gnu::target("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")

template <typename Body>
[[PF_TARGET_AVX2, gnu::flatten]] void compiled_for_avx2(const Body& body) {
  body();
}

template <typename Body>
[[PF_TARGET_AVX512, gnu::flatten]] void compiled_for_avx512(const Body& body) {
  body();
}
#endif

// Runs `body`, and all that it inlines, as compiled for the active instruction set.
template <typename Body>
void vectorised(const Body& body) {
#ifdef __x86_64__
  const Isa isa = active_isa();
  if (isa == Isa::Avx512) return compiled_for_avx512(body);
  if (isa == Isa::Avx2) return compiled_for_avx2(body);
#endif
  body();
}

// Picks lanes from `a` followed by `b`.
template <int... kLane, typename Vector>
PF_INLINE void shuffle(const Vector& a, const Vector& b, Vector& picked) {
#ifdef __clang__
  picked = __builtin_shufflevector(a, b, kLane...);
#else
  picked = __builtin_shuffle(a, b, decltype(a < b){kLane...});
#endif
}

// Into the second-level cache, which keeps more requests in flight than the first.
PF_INLINE void prefetch_line(const void* data) { __builtin_prefetch(data, 0, 2); }

PF_INLINE void prefetch_run(const void* data, int64_t bytes) {
  const uintptr_t begin = reinterpret_cast<uintptr_t>(data);
  for (uintptr_t at = begin & -uintptr_t{64}; at < begin + bytes; at += 64)
    prefetch_line(reinterpret_cast<const void*>(at));
}

// A copy that does not read its target first, and leaves it out of the caches.
void copy_past_cache(char* to, const char* from, int64_t bytes);

// Memory that a later pass will need. A pass over a row that is already in cache asks for it on
// the way, so that the memory system never idles.
class Upcoming {
 public:
  Upcoming() = default;
  Upcoming(Buffer first, Buffer second)
      : first_(static_cast<char*>(first.data)),
        second_(static_cast<char*>(second.data)),
        element_bytes_(size_of(first.dtype)) {}

  PF_INLINE Upcoming operator+(int64_t elements) const {
    Upcoming later = *this;
    later.start_ += elements;
    return later;
  }

  template <typename T, int kElements>
  PF_INLINE void prefetch(int64_t at) const {
    for (int line = 0; line < kElements * int{sizeof(T)}; line += 64) {
      if (first_) __builtin_prefetch(first_ + (start_ + at) * element_bytes_ + line);
      if (second_) __builtin_prefetch(second_ + (start_ + at) * element_bytes_ + line);
    }
  }

 private:
  const char *first_ = nullptr, *second_ = nullptr;
  int64_t element_bytes_ = 0, start_ = 0;
};

template <typename T>
inline constexpr int kLanes = 128 / sizeof(T);

// Calls step(i, lane) for as many whole runs of kCount as [begin, end) holds, and returns their
// end.
template <typename T, int kCount, typename Step>
PF_INLINE int64_t each_run(int64_t begin, int64_t end, const Upcoming& upcoming, const Step& step) {
  for (; begin + kCount <= end; begin += kCount) {
    upcoming.prefetch<T, kCount>(begin);
#pragma omp simd
    for (int lane = 0; lane < kCount; ++lane) step(begin + lane, lane);
  }
  return begin;
}

// Calls step(i) for i in [0, count). Runs of fixed lengths spare short rows a loop's set-up.
template <typename T, typename Step>
PF_INLINE void each_index(int64_t count, const Upcoming& upcoming, const Step& step) {
  const auto any_lane = [&](int64_t i, int) { step(i); };
  int64_t done = each_run<T, kLanes<T>>(0, count, upcoming, any_lane);
  done = each_run<T, kLanes<T> / 4>(done, count, upcoming, any_lane);
  done = each_run<T, kLanes<T> / 8>(done, count, {}, any_lane);
  for (int i = 0; i < 3 && done < count; ++i) step(done++);
}

template <int kCount, typename T>
PF_INLINE T tree_sum(const T* values) {
  if constexpr (kCount == 1) {
    return values[0];
  } else {
    T halves[kCount / 2];
#pragma omp simd
    for (int i = 0; i < kCount / 2; ++i) halves[i] = values[i] + values[i + kCount / 2];
    return tree_sum<kCount / 2>(halves);
  }
}

// Adds whole runs of kCount from `done` on to `sums`, with a partial sum for each lane.
template <int kCount, typename T, typename Add>
PF_INLINE void sum_runs(int64_t& done, int64_t end, const Upcoming& upcoming, const Add& add,
                        Pair<T>& sums) {
  if (done + kCount > end) return;
  T firsts[kCount], seconds[kCount];
#pragma omp simd
  for (int lane = 0; lane < kCount; ++lane) firsts[lane] = seconds[lane] = 0;
  done = each_run<T, kCount>(done, end, upcoming,
                             [&](int64_t i, int lane) { add(i, firsts[lane], seconds[lane]); });
  sums.first += tree_sum<kCount>(firsts), sums.second += tree_sum<kCount>(seconds);
}

// Calls add(i, first, second) for i in [0, count) and returns the two sums. Several vectors of
// partial sums hide the latency of addition, and long runs carry over into double.
template <typename T, typename Add>
PF_INLINE Pair<T> sum_pairs(int64_t count, const Upcoming& upcoming, const Add& add) {
  constexpr int64_t kCarry = 256 * kLanes<T>;
  double first = 0, second = 0;
  for (int64_t done = 0;;) {
    const int64_t end = std::min(count, done + kCarry);
    Pair<T> sums{};
    sum_runs<kLanes<T>>(done, end, upcoming, add, sums);
    sum_runs<kLanes<T> / 4>(done, end, upcoming, add, sums);
    for (; done < end; ++done) add(done, sums.first, sums.second);
    if (count <= kCarry) return sums;
    first += sums.first, second += sums.second;
    if (done == count) return {static_cast<T>(first), static_cast<T>(second)};
  }
}

}  // namespace pf::cpu
