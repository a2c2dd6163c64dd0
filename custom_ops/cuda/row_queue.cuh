// Walks a group of threads through many rows (see row_plan.h) while the next ones are on their way.
//
// Rows are copied asynchronously into slots of shared memory that belong to one thread, so loads
// run ahead without barriers or registers.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/row_tile.cuh"

namespace pf::cuda {

inline constexpr int kStages = 2;

// A thread has a slot for each pack of each tensor, and one for a value that comes once per row.
constexpr int queue_bytes_per_thread(int tensors, int packs) {
  return kStages * (tensors * packs + 1) * kVectorBytes;
}

// The most threads whose queues fit one block.
inline int threads_with_room(Context& context, int tensors, int packs) {
  constexpr int kStaticSharedBytes = 2048;
  return (device_of(context).shared_bytes - kStaticSharedBytes) /
         queue_bytes_per_thread(tensors, packs) / kWarp * kWarp;
}

extern __shared__ uint4 row_slots[];

// With kShifts it takes tensors that start at any address.
template <typename Tile, bool kShifts>
class RowQueue {
 public:
  PF_DEVICE RowQueue(const RowPlan& plan, Tile& tile, int tensors)
      : plan_(plan), tile_(tile), stage_slots_((tensors * Tile::kPacks + 1) * block_size()) {}

  // Calls fetch(row) ahead of time and then step(row) for each row, after calling prepare() once.
  // The groups of a block take equal turns, so `step` may get a row past the end, with a retired
  // tile.
  template <typename FetchRow, typename Prepare, typename Step>
  PF_DEVICE void walk(const FetchRow& fetch, const Prepare& prepare, const Step& step) {
    const int64_t row_step = plan_.teams * blockDim.y;
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    int64_t row = tile_.first_row();
    const auto fetch_row = [&](int64_t ahead) {
      if (tile_.is_row(ahead)) fetch(ahead);
      __pipeline_commit();
    };
#pragma unroll 1
    for (int stage = 0; stage < kStages; ++stage) {
      slot_ = stage * stage_slots_ + thread;
      fetch_row(row + stage * row_step);
    }
    prepare();
    slot_ = thread;
    for (; tile_.is_row(row - threadIdx.y); row += row_step) {
      if (!tile_.is_row(row)) tile_.retire();
      __pipeline_wait_prior(kStages - 1);
      asm volatile("" ::: "memory");
      step(row);
      fetch_row(row + kStages * row_step);
      slot_ += stage_slots_;
      if (slot_ >= kStages * stage_slots_) slot_ = thread;
    }
  }

  PF_DEVICE void fetch(int tensor, const Buffer& from, int64_t row) const {
    const auto copy = [&](auto zero) {
      const auto* first = tile_.template address<decltype(zero)>(from, row);
      if (kShifts && Tile::kRagged && !is_aligned(from.data))
        return fetch_shifted(tensor, first, row);
      Tile::each_pack([&](int p) {
        if (tile_.has(p))
          __pipeline_memcpy_async(slot(tensor, p), tile_.pack_address(first, p),
                                  Tile::kPack * sizeof zero);
      });
    };
    if constexpr (Tile::kPack == 4) {
      from.dtype == DType::Float32 ? copy(float{}) : copy(Float16{});
    } else {
      copy(std::conditional_t<Tile::kPack == 8, Float16, double>{});
    }
  }

  template <bool kBlank, typename Use>
  PF_DEVICE void read(int tensor, DType dtype, const Use& use) const {
    Tile::with_storage(dtype, [&](auto zero) {
      using T = decltype(zero);
      tile_.template unpack<T, kBlank>(
          [&](int p) { return *reinterpret_cast<const Pack<T, Tile::kPack>*>(slot(tensor, p)); },
          use);
    });
  }

  template <typename T>
  PF_DEVICE void fetch_single(const T* from) const {
    __pipeline_memcpy_async(row_slots + slot_, from, sizeof(T));
  }

  template <typename T>
  PF_DEVICE T read_single() const {
    return *reinterpret_cast<const T*>(row_slots + slot_);
  }

  // After the walk: adds up the groups' values and writes them to the team's row of `partials`.
  template <typename Acc>
  PF_DEVICE void write_column_sums(const typename Tile::Values& values, Acc* partials) const {
    Acc* shared = reinterpret_cast<Acc*>(row_slots);
    const int capacity = tile_.capacity();
    __syncthreads();
    Tile::each_value(
        [&](int p, int i) { shared[threadIdx.y * capacity + tile_.place(p) + i] = values[p][i]; });
    __syncthreads();
    const int top_phase = tile_.phase_of_row(tile_.first_row(0));
    const auto [begin, end] = tile_.places_in_segment(tile_.segment(), top_phase);
    Acc* to =
        partials + tile_.team() * plan_.width + int64_t{tile_.segment()} * capacity - top_phase;
    for (int place = begin + threadIdx.y * blockDim.x + threadIdx.x; place < end;
         place += block_size()) {
      Acc sum = 0;
#pragma unroll 4
      for (int group = 0; group < blockDim.y; ++group) {
        sum += shared[group * capacity + place - top_phase +
                      tile_.phase_of_row(tile_.first_row(group))];
      }
      to[place] = sum;
    }
  }

 private:
  // Asynchronous copies cannot shift, so the second-level cache runs ahead instead.
  template <typename T>
  PF_DEVICE void fetch_shifted(int tensor, const T* first, int64_t row) const {
    const int64_t row_step = plan_.teams * blockDim.y;
    Fetch<T> fetches[Tile::kPacks];
    Tile::each_pack([&](int p) {
      const T* pack = tile_.pack_address(first, p);
      fetches[p].start(pack, tile_.inside(p));
      if (tile_.has(p) && tile_.is_row(row + row_step))
        prefetch_to_l2(pack + row_step * plan_.width);
    });
    Tile::each_pack([&](int p) { *slot(tensor, p) = bit_cast<uint4>(fetches[p].pack()); });
  }

  static PF_DEVICE unsigned block_size() { return blockDim.x * blockDim.y; }
  PF_DEVICE uint4* slot(int tensor, int p) const {
    return row_slots + slot_ + (1 + tensor * Tile::kPacks + p) * block_size();
  }

  const RowPlan& plan_;
  Tile& tile_;
  const unsigned stage_slots_;
  unsigned slot_ = 0;
};

}  // namespace pf::cuda
