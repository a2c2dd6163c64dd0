// The door to CUTLASS. Each kernel takes most of a minute to compile, so each has its own file.
#pragma once

// Its kernels are set up early and wait for the previous one, as ours do. Those whose tiles share
// their inner steps do not compile that way.
#ifndef PF_SHARES_INNER_STEPS
#define CUTLASS_ENABLE_GDC_FOR_SM90 1
#endif

// clang-format off
#include <cutlass/cutlass.h>
#include <cute/tensor.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
// clang-format on

#include "cuda/hopper/products.h"
#include "cuda/pack.cuh"
#include "math/activation.h"

namespace pf::cuda::hopper {

namespace fusion = cutlass::epilogue::fusion;
namespace builder = cutlass::epilogue::collective::detail;
using Float16Element = cutlass::half_t;
using BFloat16Element = cutlass::bfloat16_t;

inline constexpr auto kToNearest = cutlass::FloatRoundStyle::round_to_nearest;

using RowMajor = cute::Stride<int64_t, cute::_1, int64_t>;
inline RowMajor row_major(int64_t pitch) { return {pitch, {}, 0}; }

// With kPingPong two groups of warps take turns, one summing while the other finishes its tile.
template <int kColumns, bool kIsPingPong>
struct Tiling {
  static constexpr bool kPingPong = kIsPingPong;

  template <typename Element>
  using Tile =
      cute::Shape<cute::Int<kTileRows>, cute::Int<kColumns>, cute::Int<128 / sizeof(Element)>>;
  using Part = cute::Shape<cute::Int<kPingPong ? 64 : 128>,
                           cute::_32>;  // that is stored at once

  template <typename T>
  using Swizzle =
      decltype(builder::sm90_get_epilogue_smem_swizzle_layout_atom<RowMajor, T, Part>());

  // Nodes for more matrices of the output's shape. The stage counts are the epilogue builder's.
  template <typename T>
  using Store = fusion::Sm90AuxStore<
      2, Part, T, kToNearest, RowMajor, Swizzle<T>,
      decltype(builder::sm90_get_smem_store_op_for_accumulator<RowMajor, T, Part>())>;
  template <typename T>
  using Load =
      fusion::Sm90AuxLoad<4, Part, T, RowMajor, Swizzle<T>,
                          decltype(builder::sm90_get_smem_load_op_for_source<RowMajor, T, Part>()),
                          kVectorBytes / sizeof(T), false>;
};

// What an epilogue chooses at run time, which saves a kernel for each choice.
struct Choices {
  Activation activation;
  DType out_dtype;
};

// Branches on the activation once for each tile. A branch in each of the unrolled parts would
// scatter the running code over more than the instruction cache holds, at up to thrice the time.
template <typename Epilogue, typename Formula>
struct ChoosingEpilogue : Epilogue {
  struct Arguments : Epilogue::Arguments {
    Choices choices;
  };
  struct Params : Epilogue::Params {
    Choices choices;
  };
  Choices choices;

  template <typename Problem>
  static Params to_underlying_arguments(const Problem& problem, const Arguments& given,
                                        void* workspace) {
    return {Epilogue::to_underlying_arguments(problem, given, workspace), given.choices};
  }

  CUTLASS_DEVICE ChoosingEpilogue(const Params& params, typename Epilogue::TensorStorage& storage)
      : Epilogue(params, storage), choices(params.choices) {}

  template <typename Loads, typename Loaded, typename Stores, typename Stored, typename Problem,
            typename Tile, typename Place, typename... Rest>
  CUTLASS_DEVICE auto store(Loads loads, Loaded loaded, Stores stores, Stored stored,
                            Problem problem, Tile tile, Place place, Rest&&... rest) {
    cute::tuple<Loaded, Stored> states{loaded, stored};
    const auto store_with = [&](auto formula) CUTLASS_LAMBDA_FUNC_INLINE {
      // They reach the nodes in the tile's place along the inner axis, which has no other use.
      const auto carried = cute::make_tuple(int(formula.kName), int(choices.out_dtype));
      const auto [row, col, unused, batch] = place;
      states = Epilogue::store(loads, loaded, stores, stored, problem, tile,
                               cute::make_coord(row, col, carried, batch), rest...);
    };
    Formula::dispatch(choices.activation, store_with);
    return states;
  }
};

// An epilogue with several results, which a tree of nodes cannot share work among. Formula::finish
// gets some sums, the choices and `node`, where node(index, inputs...) visits one of Nodes.
template <typename Formula, typename... Nodes>
struct Program : fusion::Sm90VisitorImpl<Nodes...> {
  using Base = fusion::Sm90VisitorImpl<Nodes...>;
  using Base::Base;

  template <typename Visitors>
  struct Visitor : Visitors {
    Choices choices;

    template <typename Sums>
    CUTLASS_DEVICE auto visit(const Sums& sums, int fragment, int part_row, int part_col) {
      return Formula::finish(sums, choices, [&](auto index, const auto&... inputs) {
        return cute::get<decltype(index)::value>(this->callbacks_tuple)
            .visit(sums, fragment, part_row, part_col, inputs...);
      });
    }
  };

  template <bool kReferenceSource, typename Place>
  CUTLASS_DEVICE auto get_consumer_store_callbacks(const Place& place) {
    auto visitors = Base::template get_consumer_store_callbacks<kReferenceSource>(place);
    const auto [activation, out_dtype] = cute::get<2>(place.tile_coord_mnkl);
    return Visitor<decltype(visitors)>{cute::move(visitors),
                                       {Activation(activation), DType(out_dtype)}};
  }
};

// Walking the tiles in bands keeps large operands in cache, but rounds the grid up to whole bands.
inline int swizzle_for(const Product& p, int64_t clusters_down, int64_t clusters_across) {
  constexpr int64_t kCachedBytes = 16 << 20;
  int size = std::min(p.m(), p.n()) * p.k() * size_of(p.a.dtype) < kCachedBytes ? 1 : 8;
  const auto waste = [&] {
    return 1.0 * round_up(clusters_down, size) * round_up(clusters_across, size) /
           (clusters_down * clusters_across);
  };
  while (waste() > 1.03) size /= 2;
  return size;
}

// Weights that are narrower than the inputs are widened in registers, which only the first operand
// can be. So that product is computed as its transpose; and its few tiles share their inner steps.
template <typename Element, typename Out, typename Tiling, bool kTransposed, typename Formula,
          typename Input = Element>
void run_gemm(Context& context, const Product& p, Activation activation, Buffer out,
              int64_t out_pitch, const typename Formula::Finish::Arguments& finish) {
  using namespace cutlass;
  constexpr bool kSwaps = !std::is_same_v<Input, Element>;
  using Sum = std::conditional_t<std::is_integral_v<Input>, int32_t, float>;
  using OutLayout = std::conditional_t<kSwaps, layout::ColumnMajor, layout::RowMajor>;
  using Tile = typename Tiling::template Tile<Element>;
  using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;

  using Epilogue = typename epilogue::collective::CollectiveBuilder<
      arch::Sm90, arch::OpClassTensorOp, Tile, Cluster, typename Tiling::Part, Sum, float, void,
      OutLayout, kPerVector<Out>, Out, OutLayout, kPerVector<Out>,
      std::conditional_t<Tiling::kPingPong, epilogue::TmaWarpSpecialized,
                         epilogue::TmaWarpSpecializedCooperative>,
      typename Formula::Finish>::CollectiveOp;
  // FP8 sums move to float32 every 128 steps. Left in the tensor cores for 8192, they lose 15%.
  using Mainloop = typename gemm::collective::CollectiveBuilder<
      arch::Sm90, arch::OpClassTensorOp, Element, layout::RowMajor, kPerVector<Element>, Input,
      std::conditional_t<kTransposed, layout::ColumnMajor, layout::RowMajor>, kPerVector<Input>,
      Sum, Tile, Cluster,
      gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>,

      std::conditional_t<Tiling::kPingPong, gemm::KernelTmaWarpSpecializedPingpong,
                         gemm::KernelTmaWarpSpecializedCooperative>>::CollectiveOp;
  using Gemm = gemm::device::GemmUniversalAdapter<gemm::kernel::GemmUniversal<
      cute::Shape<int, int, int, int>, Mainloop, ChoosingEpilogue<Epilogue, Formula>,
      std::conditional_t<kSwaps, gemm::StreamKScheduler, void>>>;

  const Matrix &a = kSwaps ? p.b : p.a, &b = kSwaps ? p.a : p.b;
  typename Mainloop::StrideB b_strides{};
  typename Epilogue::StrideD out_strides{};
  cute::get<kTransposed ? 0 : 1>(b_strides) = b.pitch, cute::get<kSwaps>(out_strides) = out_pitch;
  const int m = a.rows, n = kSwaps ? p.m() : p.n(), k = p.k();
  typename Gemm::Arguments arguments{
      gemm::GemmUniversalMode::kGemm,
      {m, n, k, 1},
      {static_cast<const Element*>(a.data), row_major(a.pitch), static_cast<const Input*>(b.data),
       b_strides},
      {{finish, nullptr, out_strides, static_cast<Out*>(out.data), out_strides},
       {activation, out.dtype}}};
  arguments.hw_info.device_id = context.device_index;
  arguments.hw_info.sm_count = device_of(context).multiprocessors;
  arguments.scheduler.max_swizzle_size =
      swizzle_for(p, pf::ceil_div(m, 2 * kTileRows), pf::ceil_div(n, cute::size<1>(Tile{})));
  const int64_t workspace = Gemm::get_workspace_size(arguments);
  const Status status =
      Gemm().run(arguments, workspace ? context.scratch<char>(workspace) : nullptr,
                 static_cast<cudaStream_t>(context.stream), nullptr, !kSwaps);
  if (status != Status::kSuccess)
    throw std::runtime_error(message("CUTLASS error: ", cutlassGetStatusString(status)));
}

}  // namespace pf::cuda::hopper
