// Vector loads and stores on rows that may start and end anywhere.
//
// A thread works on a pack: columns [col, col + N) of a row, placed so that the pack is aligned in
// the tensor it writes. The first and last pack of a row hang over its ends. Loads touch only
// aligned 16-byte words that hold part of the row, so they cannot fault.
#pragma once

#include "cuda/runtime.h"
#include "math/convert.h"

#define PF_DEVICE __device__ __forceinline__

namespace pf::cuda {

template <typename T>
inline constexpr int kPerVector = kVectorBytes / sizeof(T);

// Held as words, since the compiler gives each 16-bit member a register of its own.
template <typename T, int N = kPerVector<T>>
struct alignas(std::min<int>(sizeof(T) * N, kVectorBytes)) Pack {
  using Acc = Accumulator<T>;
  uint32_t words[sizeof(T) * N / 4];

  PF_DEVICE T get(int i) const {
    if constexpr (sizeof(T) == 1) {
      return bit_cast<T>(static_cast<uint8_t>(words[i / 4] >> i % 4 * 8));
    } else if constexpr (sizeof(T) == 2) {
      return bit_cast<T>(static_cast<uint16_t>(words[i / 2] >> i % 2 * 16));
    } else if constexpr (sizeof(T) == 4) {
      return bit_cast<T>(words[i]);
    } else if constexpr (sizeof(T) == 8) {
      return bit_cast<T>(uint2{words[2 * i], words[2 * i + 1]});
    } else {
      return bit_cast<T>(words);
    }
  }

  PF_DEVICE Acc value(int i) const {
    if constexpr (std::is_same_v<T, BFloat16>) {
      return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000u : words[i / 2] << 16);
    } else if constexpr (std::is_same_v<T, Float16>) {
      const __half2 both = bit_cast<__half2>(words[i / 2]);
      return i % 2 ? __high2float(both) : __low2float(both);
    } else {
      return widen(get(i));
    }
  }

  PF_DEVICE void unpack(Acc* values) const {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = value(i);
  }

  // The pack of element(0) ... element(N - 1), which are of type T.
  template <typename Element>
  static PF_DEVICE Pack generate(const Element& element) {
    Pack pack{};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const T one = element(i);
      if constexpr (sizeof(T) < 4) {
        using Bits = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;
        pack.words[i * sizeof(T) / 4] |= uint32_t{bit_cast<Bits>(one)} << i * sizeof(T) % 4 * 8;
      } else {
        memcpy(pack.words + i * sizeof(T) / 4, &one, sizeof one);
      }
    }
    return pack;
  }

  static PF_DEVICE Pack of(const Acc* values) {
    if constexpr (kIsHalf<T>) {
      Pack pack;
#pragma unroll
      for (int i = 0; i < N / 2; ++i) {
        const float2 both{values[2 * i], values[2 * i + 1]};
        pack.words[i] = std::is_same_v<T, Float16>
                            ? bit_cast<uint32_t>(__float22half2_rn(both))
                            : bit_cast<uint32_t>(__float22bfloat162_rn(both));
      }
      return pack;
    } else {
      return generate([&](int i) { return narrow<T>(values[i]); });
    }
  }
};

// Bit i says whether column col + i lies in [0, length).
template <int N>
PF_DEVICE unsigned columns_inside(int64_t col, int64_t length) {
  const auto below = [](int64_t count) {
    return count <= 0 ? 0u : count >= N ? (1u << N) - 1 : (1u << static_cast<int>(count)) - 1;
  };
  return below(length - col) & ~below(-col);
}

template <int N, typename Acc>
PF_DEVICE void blank_outside(unsigned inside, Acc* values, Acc blank = 0) {
  if (inside == (1u << N) - 1) return;
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = inside >> i & 1 ? values[i] : blank;
}

PF_DEVICE void prefetch_to_l2(const void* data) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(data));
}

// For data that is read once: it leaves the first-level cache to the parameters.
template <typename T, int N>
PF_DEVICE Pack<T, N> load_once(const T* from) {
  Pack<T, N> pack;
  uint32_t* w = pack.words;
  if constexpr (sizeof pack == 16) {
    asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
                 : "l"(from));
  } else {
    asm volatile("ld.global.L1::no_allocate.v2.u32 {%0, %1}, [%2];"
                 : "=r"(w[0]), "=r"(w[1])
                 : "l"(from));
  }
  return pack;
}

// `to` is aligned for the pack. The first-level cache is left to the parameters here too.
template <typename T, int N>
PF_DEVICE void store(T* to, const Pack<T, N>& pack, unsigned inside) {
  if (inside == (1u << N) - 1) {
    const uint32_t* w = pack.words;
    if constexpr (sizeof pack == 16) {
      asm volatile("st.global.L1::no_allocate.v4.u32 [%4], {%0, %1, %2, %3};" ::"r"(w[0]),
                   "r"(w[1]), "r"(w[2]), "r"(w[3]), "l"(to));
    } else {
      asm volatile("st.global.L1::no_allocate.v2.u32 [%2], {%0, %1};" ::"r"(w[0]), "r"(w[1]),
                   "l"(to));
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (inside >> i & 1) to[i] = pack.get(i);
  }
}

// How many elements `data` lies past an aligned address.
template <typename T>
PF_DEVICE int phase_of(const T* data) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(data) % kVectorBytes / sizeof(T));
}

template <typename T>
PF_DEVICE void store_anywhere(T* to, const Pack<T>& pack, unsigned inside) {
  if (phase_of(to) == 0) return store(to, pack, inside);
#pragma unroll
  for (int i = 0; i < kPerVector<T>; ++i) {
    if (inside >> i & 1) to[i] = pack.get(i);
  }
}

// The pack that starts `phase` elements into `low` and goes on in `high`.
template <typename T>
PF_DEVICE Pack<T> straddling(uint4 low, uint4 high, int phase) {
  uint32_t w[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
  if (const int bytes = phase * sizeof(T)) {
#pragma unroll
    for (int i = 0; i < 6; ++i) w[i] = bytes & 8 ? w[i + 2] : w[i];
#pragma unroll
    for (int i = 0; i < 5; ++i) w[i] = bytes & 4 ? w[i + 1] : w[i];
#pragma unroll
    for (int i = 0; i < 4; ++i) w[i] = __funnelshift_r(w[i], w[i + 1], bytes % 4 * 8);
  }
  return {{w[0], w[1], w[2], w[3]}};
}

// A pack on its way from memory. Start several before asking any for its values.
template <typename T>
class Fetch {
 public:
  PF_DEVICE void start(const T* from, unsigned inside) {
    constexpr int kCount = kPerVector<T>;
    phase_ = phase_of(from);
    const uint4* words = reinterpret_cast<const uint4*>(from - phase_);
    const unsigned wanted = inside << phase_;
    low_ = high_ = uint4{};
    if (wanted % (1u << kCount)) low_ = words[0];
    if (wanted >> kCount) high_ = words[1];
  }

  // Columns outside the row hold anything.
  PF_DEVICE Pack<T> pack() const { return straddling<T>(low_, high_, phase_); }

 private:
  uint4 low_, high_;
  int phase_;
};

// Numbers the packs of all rows of a tensor, for kernels that give each thread a few.
struct PackGrid {
  int64_t rows, length, pitch, per_row;

  // The tensor's first row is aligned.
  template <typename T>
  static PackGrid over(int64_t rows, int64_t length, int64_t pitch) {
    const int64_t worst_phase =
        rows > 1 ? kPerVector<T> - std::gcd<int64_t>(pitch, kPerVector<T>) : 0;
    return {rows, length, pitch, ceil_div(length + worst_phase, kPerVector<T>)};
  }

  unsigned blocks(int packs_per_block) const {
    return grid_size(ceil_div(rows * per_row, packs_per_block));
  }

  struct Place {
    int64_t row, col;
    unsigned inside;  // none for an index past the end
  };

  template <typename T>
  PF_DEVICE Place place(int64_t index) const {
    const int64_t row = index / per_row;
    const int64_t col =
        (index - row * per_row) * kPerVector<T> - (row * pitch & (kPerVector<T> - 1));
    return {row, col, row < rows ? columns_inside<kPerVector<T>>(col, length) : 0};
  }
};

}  // namespace pf::cuda
