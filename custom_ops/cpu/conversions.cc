// Runs of one element type into another.
#include "cpu/blocks.h"
#include "cpu/rows.h"
#include "cpu/simd.h"
#include "math/convert.h"

namespace pf::cpu {
namespace {

template <typename T>
constexpr bool kIsComputedIn = std::is_same_v<T, Accumulator<T>>;

// Compilers vectorise over a struct's member, but not over the struct.
template <typename T>
using Stored =
    std::conditional_t<kIsComputedIn<T>, T, std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>>;

template <typename From, typename To>
void convert_typed(const Stored<From>* from, Stored<To>* to, int64_t count) {
  const auto loop = [=] {
#pragma GCC ivdep
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (kIsComputedIn<To>) {
        to[i] = convert<To>(From{from[i]});
      } else {
        to[i] = convert<To>(From{from[i]}).bits;
      }
    }
  };
  // Other pairs are too rare to pay for three versions.
  if constexpr (kIsOneOf<float, From, To> && !kIsComplex<From> && !kIsComplex<To>) {
    vectorised(loop);
  } else {
    loop();
  }
}

// With its fields moved into a float16, a code is 1/256 of its value, and the processor widens
// that.
void widen_e4m3(const int8_t* codes, float* to, int64_t count) {
  constexpr int64_t kRun = 1024;
  alignas(64) uint16_t halves[kRun];
  vectorised([&] {
    for (int64_t done = 0; done < count; done += kRun) {
      const int length = std::min(kRun, count - done);
#pragma omp simd
      for (int i = 0; i < length; ++i) {
        const uint16_t bits = codes[done + i] * 128 & 0xbf80;
        halves[i] = (bits & 0x3f80) == 0x3f80 ? bits | 0x7e00 : bits;
      }
      widen_halves({halves, DType::Float16}, to + done, length);
#pragma omp simd
      for (int i = 0; i < length; ++i) to[done + i] *= 256;
    }
  });
}

}  // namespace

void convert_run(Buffer from, Buffer to, int64_t count) {
  if (from.dtype == to.dtype)
    return void(std::memcpy(to.data, from.data, count * size_of(to.dtype)));
  if (is_half(from.dtype) && to.dtype == DType::Float32)
    return widen_halves(from, static_cast<float*>(to.data), count);
  if (from.dtype == DType::Float32 && is_half(to.dtype))
    return narrow_halves(static_cast<float*>(from.data), to, count);
  if (from.dtype == DType::Float8E4M3 && to.dtype == DType::Float32 &&
      active_isa() != Isa::Baseline)
    return widen_e4m3(static_cast<int8_t*>(from.data), static_cast<float*>(to.data), count);
  dispatch_any(from.dtype, [&](auto source) {
    dispatch_any(to.dtype, [&](auto target) {
      using From = decltype(source);
      using To = decltype(target);
      if constexpr (kIsComputedIn<To> || (kIsComputedIn<From> && !std::is_integral_v<From>))
        convert_typed<From, To>(static_cast<Stored<From>*>(from.data),
                                static_cast<Stored<To>*>(to.data), count);
    });
  });
}

}  // namespace pf::cpu
