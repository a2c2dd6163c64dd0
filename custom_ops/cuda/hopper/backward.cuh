// The epilogue that turns a product into an activation's gradient. It also gives the activation's
// output again, and the column sums for the bias.
#pragma once

#include "cuda/hopper/gemm.cuh"
#include "cuda/hopper/half_activation.cuh"

namespace pf::cuda::hopper {

// Each warp writes the column sums of its rows of a tile. Rows past the end hold zeros.
// CUTLASS's own node keeps sums for the whole tile, for which there are no registers left.
template <int kParts>
struct WarpColumnSums : fusion::Sm90VisitorImpl<> {
  static constexpr int kValues = 16;  // of a thread, in a ping-pong tile's part of 64 x 32
  using Arguments = float*;
  using Params = float*;
  Params params;

  template <typename Problem>
  static constexpr Params to_underlying_arguments(const Problem&, const Arguments& given, void*) {
    return given;
  }
  template <typename... Any>
  static bool can_implement(const Any&...) {
    return true;
  }
  template <typename... Any>
  static size_t get_workspace_size(const Any&...) {
    return 0;
  }
  template <typename... Any>
  static cutlass::Status initialize_workspace(const Any&...) {
    return cutlass::Status::kSuccess;
  }

  CUTLASS_HOST_DEVICE WarpColumnSums() {}
  CUTLASS_HOST_DEVICE WarpColumnSums(const Params& params, const SharedStorage&) : params(params) {}

  struct Visitor : fusion::EmptyConsumerStoreCallbacks {
    float* to;
    int columns_left;
    float sums[kValues / 2], totals[kParts];

    // Value i lies in column 8 * (i / 4) + 2 * (lane % 4) + i % 2 of the part.
    CUTLASS_DEVICE void visit(const cutlass::Array<float, kValues>&, int, int part_row,
                              int part_col, const cutlass::Array<float, kValues>& values) {
#pragma unroll
      for (int i = 0; i < kValues / 2; ++i) {
        const float both = values[i / 2 * 4 + i % 2] + values[i / 2 * 4 + i % 2 + 2];
        sums[i] = part_row == 0 ? both : sums[i] + both;
      }
      if (part_row == 0) return;
      // Lanes swap halves of their sums, until lane 4 * i has the total of sums[i].
#pragma unroll
      for (int half = 4; half > 0; half /= 2) {
        const bool is_upper = threadIdx.x & 4 * half;
#pragma unroll
        for (int i = 0; i < half; ++i) {
          const float low = sums[i], high = sums[half + i];
          sums[i] = (is_upper ? high : low) + shuffle_xor(is_upper ? low : high, 4 * half);
        }
      }
      totals[part_col] = sums[0];
    }

    // Any earlier, and the fences between the parts would wait for these stores.
    CUTLASS_DEVICE void end() {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        if (part * kWarp < columns_left) to[part * kWarp] = totals[part];
      }
    }
  };

  template <bool, typename Place>
  CUTLASS_DEVICE Visitor get_consumer_store_callbacks(const Place& place) {
    const int lane = threadIdx.x % kWarp, tile_row = cute::get<0>(place.tile_coord_mnkl),
              cols = cute::get<1>(place.problem_shape_mnkl);
    const int col = cute::get<1>(place.tile_coord_mnkl) * cute::get<1>(place.tile_shape_mnk) +
                    lane / 8 * 8 + lane % 4 * 2 + lane / 4 % 2;
    const bool is_wanted = params && tile_row * kTileRows < cute::get<0>(place.problem_shape_mnkl);
    return {{},
            params + (int64_t{tile_row} * kSummingWarps + place.thread_idx / kWarp) * cols + col,
            is_wanted ? cols - col : 0,
            {},
            {}};
  }
};

template <typename Half, bool kGated, typename Tiling>
struct Backward {
  using Load = typename Tiling::template Load<Half>;
  using Store = typename Tiling::template Store<Half>;
  using Sums = WarpColumnSums<cute::size<1>(typename Tiling::template Tile<Half>{}) / kWarp>;
  using Finish = std::conditional_t<kGated, Program<Backward, Load, Store, Sums, Load, Store, Sums>,
                                    Program<Backward, Load, Store, Sums>>;
  enum { kZ, kValue, kDzSums, kLinear, kDLinear, kDLinearSums };

  static typename Finish::Arguments arguments(const ProductGrad& p, Buffer dz, Pair<float*> sums) {
    const int64_t cols = p.dy.cols;
    const Half* z = static_cast<const Half*>(p.saved.data);

    const typename Load::Arguments load{z, Half(0), row_major(p.z_cols())};
    const typename Store::Arguments value{static_cast<Half*>(p.value.data), row_major(cols)};
    if constexpr (kGated) {
      return {load,
              value,
              sums.first,
              typename Load::Arguments{z + cols, Half(0), load.dAux},
              typename Store::Arguments{static_cast<Half*>(dz.data) + cols, load.dAux},
              sums.second};
    } else {
      return {load, value, sums.first};
    }
  }

  // No activation is no choice: ptxas 13.0 overwrites bare sums before their columns are added.
  template <typename Body>
  static CUTLASS_DEVICE void dispatch(Activation activation, const Body& body) {
    if constexpr (!kGated) {
      if (activation == Activation::Relu) return body(Relu{});
      if (activation == Activation::GeluTanh) return body(GeluTanh{});
    }
    dispatch_gate(activation, body);
  }

  template <int N, typename Node>
  static CUTLASS_DEVICE cutlass::Array<Half, N> finish(const cutlass::Array<float, N>& dy,
                                                       Choices choices, const Node& node) {
    const cutlass::NumericArrayConverter<float, Half, N> widened;
    const auto z = widened(node(cute::Int<kZ>{}));
    cutlass::Array<float, N> value, dz;
    if constexpr (kGated) {
      const auto linear = widened(node(cute::Int<kLinear>{}));
      cutlass::Array<float, N> d_linear;
      dispatch(choices.activation, [&](auto exact) {
        const auto formula = for_halves(exact);
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const auto all = gate_gradients(formula, float{dy[i]}, float{z[i]}, float{linear[i]});
          value[i] = all.value, dz[i] = all.d_gate, d_linear[i] = all.d_linear;
        }
      });
      node(cute::Int<kDLinear>{}, d_linear);
      node(cute::Int<kDLinearSums>{}, d_linear);
    } else {
      dispatch(choices.activation, [&](auto exact) {
        const auto formula = for_halves(exact);
#pragma unroll
        for (int i = 0; i < N; ++i)
          value[i] = formula.value(z[i]), dz[i] = formula.gradient(dy[i], z[i]);
      });
    }
    node(cute::Int<kValue>{}, value);
    node(cute::Int<kDzSums>{}, dz);

    return cutlass::NumericArrayConverter<Half, float, N>()(dz);
  }
};

template <typename Half, bool kGated, int kColumns>
void multiply_grad(Context& context, const ProductGrad& p, Buffer dz, Pair<float*> sums) {
  using Tiles = Tiling<kColumns, true>;
  using Epilogue = Backward<Half, kGated, Tiles>;
  run_gemm<Half, Half, Tiles, true, Epilogue>(context, p.source, p.activation, dz, p.z_cols(),
                                              Epilogue::arguments(p, dz, sums));
}

}  // namespace pf::cuda::hopper
