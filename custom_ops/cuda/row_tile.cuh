// One thread's columns of the rows that its group walks through (see row_plan.h).
//
// Rows are copied asynchronously into slots of shared memory that belong to one thread, so loads
// run ahead without barriers or registers. Storage types are a run-time choice: kPack is 8 where
// all are halves, 4 where one is float32, and 2 for float64.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/pack.cuh"
#include "cuda/row_plan.h"

namespace pf::cuda {

extern __shared__ uint4 row_slots[];

template <typename Acc, int kPack, int kPacks>
class RowTile {
 public:
  using Values = Acc[kPacks][kPack];

  PF_DEVICE explicit RowTile(const RowPlan& plan) : plan_(plan) {
    const int64_t row = first_row();
    col_ = segment_start(row, segment()) + threadIdx.x % plan.threads * kPack;
    inside_ = 0;
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (p < plan.packs)
        inside_ |= columns_inside<kPack>(col_ + p * stride(), plan.width) << p * kPack;
    }
  }

  PF_DEVICE int segment() const { return blockIdx.x % plan_.segments; }
  PF_DEVICE int team() const { return blockIdx.x / plan_.segments; }
  PF_DEVICE int64_t first_row() const {
    return int64_t{team()} * plan_.groups + threadIdx.x / plan_.threads;
  }
  PF_DEVICE bool leads_row() const { return col_ <= 0; }

  // The column at which a segment of `row` begins; below zero if the row starts inside a pack.
  PF_DEVICE int64_t segment_start(int64_t row, int segment) const {
    return int64_t{segment} * capacity() - (row * plan_.width & (kPack - 1));
  }

  // The columns [first, second) that a segment of this group's rows really has.
  PF_DEVICE Pair<int64_t> segment_columns(int64_t row, int segment) const {
    const int64_t start = segment_start(row, segment);
    return {min(max(start, int64_t{0}), plan_.width), min(start + capacity(), plan_.width)};
  }

  // Calls fetch(row) ahead of time and then step(row) for each row, after calling prepare() once.
  // The groups of a warp loop together, so `step` may get a row past the end, where nothing is read
  // or written.
  template <typename FetchRow, typename Prepare, typename Step>
  PF_DEVICE void walk(const FetchRow& fetch, const Prepare& prepare, const Step& step) {
    const int64_t row_step = int64_t{plan_.teams} * plan_.groups;
    const int stage_size = plan_.slots * blockDim.x;
    int64_t row = first_row();
    const auto fetch_row = [&](int64_t ahead) {
      if (ahead < plan_.rows) fetch(ahead);
      __pipeline_commit();
    };
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      slot_ = stage * stage_size + threadIdx.x;
      fetch_row(row + stage * row_step);
    }
    prepare();
    slot_ = threadIdx.x;
    for (; __any_sync(0xffffffffu, row < plan_.rows); row += row_step) {
      if (row >= plan_.rows) inside_ = 0;
      __pipeline_wait_prior(kStages - 1);
      asm volatile("" ::: "memory");
      step(row);
      fetch_row(row + kStages * row_step);
      slot_ += stage_size;
      if (slot_ >= kStages * stage_size) slot_ = threadIdx.x;
    }
  }

  // Calls body(p, inside) for each pack that has a column in the row.
  template <typename Body>
  PF_DEVICE void each_pack(const Body& body) const {
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
      if (const unsigned inside = inside_ >> p * kPack & ((1u << kPack) - 1)) body(p, inside);
    }
  }

  PF_DEVICE void fetch(int stream, const Buffer& from, int64_t row) const {
    const auto copy = [&](auto zero) {
      const auto* source = static_cast<const decltype(zero)*>(from.data) + row * plan_.width + col_;
      each_pack([&](int p, unsigned) {
        __pipeline_memcpy_async(slot(stream, p), source + p * stride(), kPack * sizeof zero);
      });
    };
    if constexpr (kPack == 4)
      return from.dtype == DType::Float32 ? copy(float{}) : copy(Float16{});
    else
      copy(std::conditional_t<kPack == 8, Float16, double>{});
  }

  // A value that comes once per row takes the last slot.
  template <typename T>
  PF_DEVICE void fetch_extra(const T* from) const {
    __pipeline_memcpy_async(extra_slot(), from, sizeof(T));
  }

  template <typename T>
  PF_DEVICE T extra() const {
    return *reinterpret_cast<const T*>(extra_slot());
  }

  // Calls use(p, values) for each fetched pack. Columns outside the row are zero.
  template <typename Use>
  PF_DEVICE void read(int stream, DType dtype, const Use& use) const {
    with_storage<kPack == 4>(dtype, [&](auto zero) {
      each_pack([&](int p, unsigned inside) {
        Acc values[kPack];
        const Pack<decltype(zero), kPack> pack =
            *reinterpret_cast<const Pack<decltype(zero), kPack>*>(slot(stream, p));
        pack.unpack(values);
        blank_outside<kPack>(inside, values);
        use(p, values);
      });
    });
  }

  // With kRound, `values` become what was stored.
  template <bool kRound = false>
  PF_DEVICE void write(const Buffer& to, int64_t row, Values& values) const {
    with_storage<kPack == 4>(to.dtype, [&](auto zero) {
      auto* target = static_cast<decltype(zero)*>(to.data) + row * plan_.width + col_;
      each_pack([&](int p, unsigned inside) {
        const auto pack = Pack<decltype(zero), kPack>::of(values[p]);
        store(target + p * stride(), pack, inside);
        if (kRound) pack.unpack(values[p]);
      });
    });
  }

  // This thread's columns of a parameter vector of any float type and alignment.
  PF_DEVICE void load_columns(const Buffer& from, Acc fallback, Values& values) const {
    each_value([&](int p, int i) { values[p][i] = fallback; });
    if (!from.data) return;
    with_storage<true>(from.dtype, [&](auto zero) {
      using T = decltype(zero);
      constexpr int kCount = kPerVector<T>, kParts = (kPack + kCount - 1) / kCount;
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        constexpr int kUsed = kPack / kParts;
        const auto inside = [&](int p) {
          return inside_ >> (p * kPack + part * kUsed) & ((1u << kUsed) - 1);
        };
        Fetch<T> fetches[kPacks];
#pragma unroll
        for (int p = 0; p < kPacks; ++p)
          fetches[p].start(static_cast<const T*>(from.data) + col_ + p * stride() + part * kUsed,
                           inside(p));
#pragma unroll
        for (int p = 0; p < kPacks; ++p) {
          Acc loaded[kCount];
          fetches[p].pack().unpack(loaded);
          blank_outside<kUsed>(inside(p), loaded);
#pragma unroll
          for (int i = 0; i < kUsed; ++i) values[p][part * kUsed + i] = loaded[i];
        }
      }
    });
  }

  template <typename Body>
  static PF_DEVICE void each_value(const Body& body) {
#pragma unroll
    for (int p = 0; p < kPacks; ++p) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) body(p, i);
    }
  }

  // After the walk: adds up the groups' values and writes them to row team() of `partials`.
  PF_DEVICE void write_column_sums(const Values& values, Acc* partials) const {
    Acc* shared = reinterpret_cast<Acc*>(row_slots);
    Acc* mine =
        shared + threadIdx.x / plan_.threads * capacity() + threadIdx.x % plan_.threads * kPack;
    __syncthreads();
    each_value([&](int p, int i) {
      if (p < plan_.packs) mine[p * stride() + i] = values[p][i];
    });
    __syncthreads();
    const int64_t top = int64_t{team()} * plan_.groups;
    const auto [begin, end] = segment_columns(top, segment());
    const int width_phase = plan_.width % kPack, top_phase = top * plan_.width % kPack;
    for (int64_t col = begin + threadIdx.x; col < end; col += blockDim.x) {
      const Acc* column = shared + (col - int64_t{segment()} * capacity());
      Acc sum = 0;
#pragma unroll 8
      for (int group = 0; group < plan_.groups; ++group) {
        sum += column[group * capacity() + (top_phase + group * width_phase & (kPack - 1))];
      }
      partials[team() * plan_.width + col] = sum;
    }
  }

 private:
  template <bool kMayBeFloat32, typename Body>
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

  PF_DEVICE int stride() const { return plan_.threads * kPack; }
  PF_DEVICE int capacity() const { return plan_.packs * stride(); }
  PF_DEVICE uint4* slot(int stream, int p) const {
    return row_slots + slot_ + (stream * plan_.packs + p) * blockDim.x;
  }
  PF_DEVICE uint4* extra_slot() const { return row_slots + slot_ + (plan_.slots - 1) * blockDim.x; }

  const RowPlan& plan_;
  int64_t col_;
  unsigned inside_;  // one bit for each of the thread's values
  int slot_ = 0;
};

}  // namespace pf::cuda
