// Runs of one element type into another.
#include "cpu/blocks.h"
#include "cpu/codes.h"
#include "cpu/rows.h"
#include "cpu/simd.h"
#include "math/convert.h"
#include "math/quantize.h"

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

}  // namespace

void convert_run(Buffer from, Buffer to, int64_t count) {
  if (from.dtype == to.dtype)
    return void(std::memcpy(to.data, from.data, count * size_of(to.dtype)));
  if (is_half(from.dtype) && to.dtype == DType::Float32)
    return widen_halves(from, static_cast<float*>(to.data), count);
  if (from.dtype == DType::Float32 && is_half(to.dtype))
    return narrow_halves(static_cast<float*>(from.data), to, count);
  if (from.dtype == DType::Float8E4M3 && to.dtype == DType::Float32)
    return vectorised([&] {
      widen_codes<Float8E4M3>(active_isa(), static_cast<int8_t*>(from.data),
                              static_cast<float*>(to.data), count);
    });
  if ((from.dtype == DType::Int8 || is_float8(from.dtype)) && to.dtype == DType::BFloat16)
    return vectorised([&] {
      dispatch_code(from.dtype, [&](auto code) {
        widen_codes<decltype(code)>(active_isa(), static_cast<int8_t*>(from.data),
                                    static_cast<uint16_t*>(to.data), count);
      });
    });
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
