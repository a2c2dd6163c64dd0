// One thread's reads and writes of a tile. T is the work type, and a pack has kPerVector<T> values.
#pragma once

#include "cuda/pack.cuh"
#include "cuda/tile_plan.h"

namespace pf::cuda {

PF_DEVICE unsigned first_columns(int count) { return (1u << count) - 1; }

PF_DEVICE char* shared_memory_of(const TileOperand& operand) {
  extern __shared__ uint4 tile_memory[];
  return reinterpret_cast<char*>(tile_memory) + operand.shared_offset;
}

// How many of a thread's N elements lie inside the tensor, as it steps along the first axis.
template <int N>
class Room {
 public:
  static constexpr uint32_t kMostSteps = 4096;  // keeps left_ within 32 bits

  // `left` is the axis's extent less the thread's coordinate.
  PF_DEVICE void limit(const TilePlan& p, const Deal& deal, int axis, int64_t left) {
    const int weight = axis == deal.pack_axis ? 1 : N;
    const int capped = left <= 0               ? 0
                       : left >= (1 << 30) / N ? (1 << 30) / N
                                               : static_cast<int>(left);
    if (axis == 0) {
      left_ = capped * weight, step_ = weight << p.axes[0].tile_bits, most_ = N;
    } else {
      most_ = min(most_, capped * weight);
    }
  }

  PF_DEVICE int count(uint32_t step) const {
    return max(0, min(most_, left_ - static_cast<int>(step) * step_));
  }

 private:
  int left_, step_, most_;
};

template <typename C>
PF_DEVICE C read_element(const char* from, DType dtype) {
  C value;
  dispatch_any(dtype, [&](auto zero) {
    value = convert<C>(*reinterpret_cast<const decltype(zero)*>(from));
  });
  return value;
}

// Calls body with a value of `dtype`, among the types that a kernel for T may meet.
template <typename T, typename Body>
PF_DEVICE void dispatch_operand(DType dtype, const Body& body) {
  if constexpr (std::is_floating_point_v<T> || kIsComplex<T>) {
    dispatch_any(dtype, body);
  } else if constexpr (std::is_integral_v<T>) {
    // In maximum and its kin, a wider integer without axes widens the other operand.
    dispatch_any(dtype, [&](auto zero) {
      using Stored = decltype(zero);
      if constexpr (std::is_same_v<Stored, Bool> ||
                    (std::is_integral_v<Stored> && sizeof(Stored) <= sizeof(T)))
        body(zero);
    });
  } else {
    body(T{});
  }
}

// One input of the formula. It stays packed until the formula needs it, which saves registers. A
// value that serves the whole pack is held apart, since T may be too narrow for it.
template <typename T, bool kPlain>
class TileInput {
 public:
  using C = Accumulator<T>;
  Pack<T> pack = {};

  // Start all inputs before finishing any.
  PF_DEVICE void start(const TileOperand& operand, const char* from, int count) {
    const T* first = reinterpret_cast<const T*>(from);
    if (operand.access == Access::kRepeated && count > 0) repeated_ = *first;
    if constexpr (kPlain) {
      if (operand.access == Access::kAligned && count > 0)
        pack = *reinterpret_cast<const Pack<T>*>(from);
    } else {
      const bool dense = operand.access == Access::kAligned || operand.access == Access::kShifted;
      fetch_.start(first, dense ? first_columns(count) : 0);
    }
  }

  // Elements past `count` may be anything. An input that is never single has no `uniform`.
  PF_DEVICE void finish(const TileOperand& operand, const char* from, int count, const C* uniform) {
    is_single_ = uniform && operand.access <= Access::kRepeated;
    if (uniform) single_ = operand.access == Access::kRepeated ? widen(repeated_) : *uniform;
    if constexpr (!kPlain) {
      if (operand.access != Access::kGathered) return void(pack = fetch_.pack());
      dispatch_operand<T>(operand.dtype, [&](auto zero) {
        using Stored = decltype(zero);
        Stored stored[kPerVector<T>];
#pragma unroll
        for (int i = 0; i < kPerVector<T>; ++i, from += operand.pack_stride)
          stored[i] = i < count ? *reinterpret_cast<const Stored*>(from) : zero;
        pack = Pack<T>::generate([&](int i) { return convert<T>(stored[i]); });
      });
    }
  }

  // `place` is the pack's, along the joined rows that start at `from`.
  PF_DEVICE void read_folded(const TilePlan& p, const TileOperand& operand, const char* from,
                             uint32_t place, int count) {
    uint32_t col = p.folded_row.take_digit(place);
    from += place * operand.row_stride + col * operand.pack_stride;
    const int64_t jump = operand.row_stride - (p.folded_row.divisor - 1) * operand.pack_stride;
    T stored[kPerVector<T>];
#pragma unroll
    for (int i = 0; i < kPerVector<T>; ++i) {
      stored[i] = i < count ? *reinterpret_cast<const T*>(from) : T{};
      const bool row_ends = ++col == p.folded_row.divisor;
      from += row_ends ? jump : operand.pack_stride;
      if (row_ends) col = 0;
    }
    pack = Pack<T>::generate([&](int i) { return stored[i]; });
  }

  PF_DEVICE C operator[](int i) const { return is_single_ ? single_ : pack.value(i); }

 private:
  Fetch<T> fetch_;
  T repeated_ = {};
  C single_ = {};
  bool is_single_;
};

// Writes `count` adjacent values in the operand's own type.
template <typename T>
PF_DEVICE void write_converted(const TileOperand& operand, char* to, const Pack<T>& pack,
                               int count) {
  constexpr int N = kPerVector<T>;
  dispatch_operand<T>(operand.dtype, [&](auto zero) {
    using Stored = decltype(zero);
    struct alignas(std::min<int>(sizeof(Stored) * N, kVectorBytes)) Run {
      Stored elements[N];
    } run;
#pragma unroll
    for (int i = 0; i < N; ++i) run.elements[i] = convert<Stored>(pack.get(i));
    if (count == N && reinterpret_cast<uintptr_t>(to) % alignof(Run) == 0)
      return void(*reinterpret_cast<Run*>(to) = run);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) reinterpret_cast<Stored*>(to)[i] = run.elements[i];
    }
  });
}

// Each lane stores the aligned word that its pack starts in, with the end of its neighbour's pack.
template <typename T>
PF_DEVICE void write_shifted(T* to, const Pack<T>& pack, int count, int row_threads) {
  constexpr int N = kPerVector<T>;
  const int phase = phase_of(to), place = threadIdx.x & (row_threads - 1);
  const uint4 own = bit_cast<uint4>(pack);
  const uint4 before{__shfl_up_sync(kAllLanes, own.x, 1), __shfl_up_sync(kAllLanes, own.y, 1),
                     __shfl_up_sync(kAllLanes, own.z, 1), __shfl_up_sync(kAllLanes, own.w, 1)};
  const unsigned inside = first_columns(count) << phase;
  const unsigned spilled = __shfl_up_sync(kAllLanes, inside >> N, 1);
  store(to - phase, phase ? straddling<T>(before, own, N - phase) : pack,
        (inside & first_columns(N)) | (place > 0 ? spilled : 0));
  if (place == row_threads - 1 && inside >> N)
    store(to - phase + N, straddling<T>(own, own, N - phase), inside >> N);
}

// Every lane of the warp must call this.
template <bool kPlain, typename T>
PF_DEVICE void write_pack(const TilePlan& p, const TileOperand& operand, char* to,
                          const Pack<T>& pack, int count) {
  if (kPlain || operand.access == Access::kAligned) {
    if (count > 0) store(reinterpret_cast<T*>(to), pack, first_columns(count));
  } else if (operand.access == Access::kShifted) {
    write_shifted(reinterpret_cast<T*>(to), pack, count, p.row_threads);
  } else if constexpr (std::is_floating_point_v<T> || kIsComplex<T>) {
    write_converted(operand, to, pack, count);
  }
}

// Hands a pack that was read along another axis to the threads that compute on its elements.
// A gap of one pack after every N of the tile's rows spreads the writers over the banks.
template <typename T>
class Stage {
 public:
  static constexpr int N = kPerVector<T>;

  PF_DEVICE void prepare(const TilePlan& p, Slot slot) {
    const Deal& deal = p.staged_deals[slot];
    const int own = threadIdx.x * N, shift = p.deal.shifts[deal.pack_axis];
    int element = 0;
    for (int a = 0; a < p.rank; ++a)
      element += (own >> deal.shifts[a] & ((1 << p.axes[a].tile_bits) - 1)) << p.deal.shifts[a];
    write_at_ = element + (element >> shift) / N * N;
    read_at_ = own + (own >> shift) / N * N;
  }

  PF_DEVICE void put(const TilePlan& p, Slot slot, uint32_t step, const Pack<T>& pack) const {
    const int pitch = 1 << p.deal.shifts[p.staged_deals[slot].pack_axis];
#pragma unroll
    for (int i = 0; i < N; ++i) memory(p, slot, step)[write_at_ + i * pitch] = pack.get(i);
  }

  PF_DEVICE Pack<T> get(const TilePlan& p, Slot slot, uint32_t step) const {
    return *reinterpret_cast<const Pack<T>*>(memory(p, slot, step) + read_at_);
  }

 private:
  static PF_DEVICE T* memory(const TilePlan& p, Slot slot, uint32_t step) {
    return reinterpret_cast<T*>(shared_memory_of(p.operands[slot]) +
                                step % 2 * stage_bytes(blockDim.x));
  }

  int write_at_, read_at_;
};

}  // namespace pf::cuda
