// CPU kernels compute on runs of the accumulator type T. These functions give them such runs:
// in place where the storage has that type, and through a cache-sized spare where it is a half.
#pragma once

#include <cstring>
#include <vector>

#include "core/context.h"
#include "core/portable.h"

namespace pf::cpu {

void widen_halves(Buffer from, float* to, int64_t count);
void narrow_halves(const float* from, Buffer to, int64_t count);

template <typename T>
const T* read_run(Buffer from, int64_t count, T* spare) {
  if constexpr (std::is_same_v<T, float>) {
    if (is_half(from.dtype)) return widen_halves(from, spare, count), spare;
  }
  return static_cast<const T*>(from.data);
}

// Where to compute values that write_run will store in `to`.
template <typename T>
T* run_for(Buffer to, T* spare) {
  return is_half(to.dtype) || !to.data ? spare : static_cast<T*>(to.data);
}

template <typename T>
void write_run(const T* values, Buffer to, int64_t count) {
  if (!to.data || to.data == values) return;
  if constexpr (std::is_same_v<T, float>) {
    if (is_half(to.dtype)) return narrow_halves(values, to, count);
  }
  std::memcpy(to.data, values, count * sizeof(T));
}

// Uninitialised runs of `length` values for each thread, on cache lines of their own.
// Small ones live in the object, which spares a tiny call the allocator.
template <typename T>
class Spares {
 public:
  Spares(Context& context, int threads, int runs, int64_t length)
      : runs_(runs), pitch_(round_up(length, 64 / sizeof(T))) {
    const int64_t count = threads * runs * pitch_;
    data_ = count <= kInPlace ? in_place_ : context.scratch<T>(count);
  }
  Spares(const Spares&) = delete;

  T* operator()(int thread, int run) const { return data_ + (thread * runs_ + run) * pitch_; }

 private:
  static constexpr int64_t kInPlace = 16384 / sizeof(T);
  const int64_t runs_, pitch_;
  T* data_;
  alignas(64) T in_place_[kInPlace];
};

// A parameter vector as T, or `fallback` throughout where it is absent.
template <typename T>
const T* read_parameter(Buffer from, int64_t count, T fallback, T* spare) {
  if (from.data) return read_run(from, count, spare);
  std::fill_n(spare, count, fallback);
  return spare;
}

}  // namespace pf::cpu
