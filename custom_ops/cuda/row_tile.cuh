// One thread's columns of a row (see row_plan.h), held in registers.
//
// Storage types are a run-time choice: kPack is 8 where all are halves, 4 where one is float32, and
// 2 for float64. A ragged tile takes rows that start and end inside a pack, and inputs of any
// alignment. Outputs are aligned.
#pragma once

#include "core/problems.h"
#include "cuda/pack.cuh"
#include "cuda/row_plan.h"
#include "math/dropout.h"

namespace pf::cuda {

template <typename AccType, int kPackLength, int kPackCount, bool kIsRagged, bool kMayBeSegment>
class RowTile {
 public:
  using Acc = AccType;
  static constexpr int kPack = kPackLength, kPacks = kPackCount;
  static constexpr bool kRagged = kIsRagged, kSegmented = kMayBeSegment;
  static constexpr int kWarpCapacity = kWarp * kPacks * kPack;
  static constexpr unsigned kWhole = (1u << kPack) - 1;
  using Values = Acc[kPacks][kPack];

  PF_DEVICE explicit RowTile(const RowPlan& plan) : plan_(plan) {
    phase_ = phase_of_row(first_row());
    const auto [begin, end] = places_in_segment(segment(), phase_);
    begin_ = begin, end_ = is_row(first_row()) ? end : 0;
  }

  PF_DEVICE bool is_segment() const { return kSegmented && plan_.segments > 1; }
  PF_DEVICE unsigned segment() const { return is_segment() ? blockIdx.x % plan_.segments : 0; }
  PF_DEVICE unsigned team() const {
    return is_segment() ? blockIdx.x / plan_.segments : blockIdx.x;
  }
  PF_DEVICE bool is_row(int64_t row) const { return row < plan_.rows; }
  PF_DEVICE bool leads_row() const { return threadIdx.x == 0 && segment() == 0 && end_ > 0; }

  PF_DEVICE int64_t first_row(unsigned group = threadIdx.y) const {
    return uint64_t{team()} * blockDim.y + group;
  }

  // A segment has this many places, and each warp a run of them. A row's first `phase` are empty.
  PF_DEVICE int capacity() const { return kPacks * kPack * blockDim.x; }
  PF_DEVICE int phase_of_row(int64_t row) const {
    return kRagged ? unsigned(row) * unsigned(plan_.width) % kPack : 0;
  }
  PF_DEVICE int place(int p) const {
    return threadIdx.x / kWarp * kWarpCapacity + threadIdx.x % kWarp * kPack + p * plan_.stride;
  }

  // The places [first, second) of a segment that hold columns.
  PF_DEVICE Pair<int> places_in_segment(unsigned segment, int phase) const {
    if (!is_segment()) return {phase, static_cast<int>(plan_.width) + phase};
    const int64_t left = plan_.width + phase - int64_t{segment} * capacity();
    return {segment == 0 ? phase : 0,
            static_cast<int>(min(max(left, int64_t{0}), int64_t{capacity()}))};
  }

  PF_DEVICE Acc columns_in_segment(unsigned segment) const {
    const auto [begin, end] = places_in_segment(segment, phase_);
    return end - begin;
  }

  PF_DEVICE Acc columns_in_warp(int warp) const {
    return max(min(end_, (warp + 1) * kWarpCapacity) - max(begin_, warp * kWarpCapacity), 0);
  }

  // From here on nothing is read or written.
  PF_DEVICE void retire() { end_ = 0; }

  PF_DEVICE bool has(int p) const { return place(p) < end_; }
  PF_DEVICE bool is_partial(int p) const {
    return kRagged && has(p) && ((p == 0 && place(0) < begin_) || place(p) + kPack > end_);
  }

  PF_DEVICE unsigned inside(int p) const {
    if (!kRagged) return has(p) ? kWhole : 0;
    const unsigned below_end = (1u << min(max(end_ - place(p), 0), kPack)) - 1;
    return p == 0 && threadIdx.x == 0 ? below_end & kWhole << begin_ : below_end;
  }

  // Zeroes the part of a pack that hangs over an end of the row.
  PF_DEVICE void blank(int p, Acc* values) const {
    if (is_partial(p)) blank_outside<kPack>(inside(p), values);
  }

  // Where the thread's first pack of a row lies.
  template <typename T>
  PF_DEVICE T* address(const Buffer& tensor, int64_t row) const {
    return static_cast<T*>(tensor.data) + (row * plan_.width + first_column());
  }

  template <typename T>
  PF_DEVICE T* pack_address(T* first, int p) const {
    return first + uint64_t{plan_.stride} * p;
  }

  template <typename Body>
  static PF_DEVICE void each_pack(const Body& body) {
#pragma unroll
    for (int p = 0; p < kPacks; ++p) body(p);
  }

  template <typename Body>
  static PF_DEVICE void each_value(const Body& body) {
    each_pack([&](int p) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) body(p, i);
    });
  }

  // Calls body(T{}) with the storage type of a tensor that holds rows.
  template <bool kMayBeFloat32 = kPack == 4, typename Body>
  static PF_DEVICE void with_storage(DType dtype, const Body& body) {
    if constexpr (std::is_same_v<Acc, double>) {
      body(double{});
    } else {
      if constexpr (kMayBeFloat32) {
        if (dtype == DType::Float32) return body(float{});
      }
      dtype == DType::BFloat16 ? body(BFloat16{}) : body(Float16{});
    }
  }

  // Calls use(p, i, value) for the packs that get(p) gives. Absent packs are zero, and with kBlank
  // so is all else outside the row.
  template <typename T, bool kBlank, typename Get, typename Use>
  PF_DEVICE void unpack(const Get& get, const Use& use) const {
    Pack<T, kPack> packs[kPacks] = {};
    each_pack([&](int p) {
      if (has(p)) packs[p] = get(p);
    });
    each_pack([&](int p) {
      Acc values[kPack];
      packs[p].unpack(values);
      if (kBlank) blank(p, values);
#pragma unroll
      for (int i = 0; i < kPack; ++i) use(p, i, values[i]);
    });
  }

  template <typename Use>
  PF_DEVICE void read(const Buffer& from, int64_t row, const Use& use) const {
    with_storage(from.dtype, [&](auto zero) {
      using T = decltype(zero);
      const T* first = address<T>(from, row);
      unpack<T, false>([&](int p) { return load_once<T, kPack>(pack_address(first, p)); }, use);
    });
  }

  // With kRound, `values` become what was stored.
  template <bool kRound = false>
  PF_DEVICE void write(const Buffer& to, int64_t row, Values& values) const {
    with_storage(to.dtype, [&](auto zero) {
      using T = decltype(zero);
      T* first = address<T>(to, row);
      each_pack([&](int p) {
        const auto pack = Pack<T, kPack>::of(values[p]);
        if (is_partial(p)) {
          store(pack_address(first, p), pack, inside(p));
        } else if (has(p)) {
          store(pack_address(first, p), pack, kWhole);
        }
        if (kRound) pack.unpack(values[p]);
      });
    });
  }

  PF_DEVICE void drop(const Dropout& dropout, int64_t row, Values& values) const {
    const Pair<uint32_t> key{dropout.seed[0], dropout.seed[1]};
    const Acc gain = dropout.gain;
    uint32_t kept = 0;
#pragma unroll 1
    for (int p = 0; p < kPacks; ++p) {
      const uint64_t at = row * plan_.width + first_column() + p * plan_.stride;
      kept |=
          (kept_in_group(key, at / kDropoutGroup, dropout.threshold) >> at % kDropoutGroup & kWhole)
          << p * kPack;
    }
    each_value([&](int p, int i) {
      values[p][i] = kept >> (p * kPack + i) & 1 ? values[p][i] * gain : 0;
    });
  }

  // Calls use(p, i, value) for a parameter vector of any float type. Outside the row, anything.
  template <typename Use>
  PF_DEVICE void read_parameter(const Buffer& from, const Use& use) const {
    with_storage<true>(from.dtype, [&](auto zero) {
      using T = decltype(zero);
      constexpr int kUsed = std::min(kPack, kPerVector<T>);
      each_pack([&](int p) {
#pragma unroll
        for (int at = 0; at < kPack; at += kUsed) {
          const T* source = pack_address(address<T>(from, 0), p) + at;
          Acc values[kPerVector<T>];
          if constexpr (kRagged) {
            Fetch<T> fetch;
            fetch.start(source, inside(p) >> at & ((1u << kUsed) - 1));
            fetch.pack().unpack(values);
          } else {
            using Part = Pack<T, kUsed>;
            Part part{};
            if (has(p)) part = *reinterpret_cast<const Part*>(source);
            part.unpack(values);
          }
#pragma unroll
          for (int i = 0; i < kUsed; ++i) use(p, at + i, values[i]);
        }
      });
    });
  }

  // The thread's columns of a parameter vector, or `fallback` where there is none.
  PF_DEVICE void hold_parameter(const Buffer& from, Acc fallback, Values& values) const {
    each_value([&](int p, int i) { values[p][i] = fallback; });
    if (!from.data) return;
    read_parameter(from, [&](int p, int i, Acc value) { values[p][i] = value; });
    each_pack([&](int p) { blank(p, values[p]); });
  }

 private:
  PF_DEVICE int64_t first_column() const {
    return int64_t{segment()} * capacity() + (place(0) - phase_);
  }

  const RowPlan& plan_;
  int phase_, begin_, end_;
};

template <typename Acc, int kPack, bool kRagged, int kPacks = max_packs(kRagged), typename Body>
void dispatch_packs(const RowPlan& plan, const Body& body) {
  if constexpr (kPack != 2) {
    if constexpr (kPacks > 1) {
      if (plan.packs < kPacks) return dispatch_packs<Acc, kPack, kRagged, kPacks - 1>(plan, body);
    }
    if (plan.segments == 1)
      return body(static_cast<RowTile<Acc, kPack, kPacks, kRagged, false>*>(nullptr));
  }
  if constexpr (kPacks == max_packs(kRagged))
    body(static_cast<RowTile<Acc, kPack, kPacks, kRagged, true>*>(nullptr));
}

// Calls body(tile) with a null pointer to the tile type for this plan. The choices are few, since
// each costs compile time.
template <typename Acc, int kPack, typename Body>
void dispatch_tile(const RowPlan& plan, const Body& body) {
  if constexpr (kPack != 2) {
    if (!plan.is_ragged) return dispatch_packs<Acc, kPack, false>(plan, body);
  }
  dispatch_packs<Acc, kPack, true>(plan, body);
}

inline bool are_aligned(std::initializer_list<Buffer> inputs) {
  return std::all_of(inputs.begin(), inputs.end(),
                     [](const Buffer& input) { return is_aligned(input.data); });
}

// Calls body(accumulator, pack length) for the widest of the tensors that hold rows.
template <typename Body>
void dispatch_pack(std::initializer_list<Buffer> tensors, const Body& body) {
  int widest = 0;
  for (const Buffer& tensor : tensors)
    widest = std::max(widest, tensor.data ? size_of(tensor.dtype) : 0);
  if (widest == 2) return body(float{}, std::integral_constant<int, 8>{});
  if (widest == 4) return body(float{}, std::integral_constant<int, 4>{});
  body(double{}, std::integral_constant<int, 2>{});
}

}  // namespace pf::cuda
