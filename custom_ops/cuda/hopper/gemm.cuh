// The only door to CUTLASS. Each kernel takes most of a minute to compile, so they are spread over
// files.
#pragma once

// clang-format off
#include <cutlass/cutlass.h>
#include <cute/tensor.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
// clang-format on

#include "cuda/hopper/products.h"
#include "cuda/runtime.h"
#include "math/activation.h"

namespace pf::cuda::hopper {

namespace fusion = cutlass::epilogue::fusion;

template <typename Values>
struct ScaleAndActivate {
  struct Arguments {
    Activation activation = Activation::None;
  };

  template <typename Given>
  CUTLASS_DEVICE Values operator()(Values sums, const Values& a_scales, const Values& b_scales,
                                   const Values& bias, const Given& given) const {
    dispatch_activation(given.activation, [&](auto activation) {
#pragma unroll
      for (int i = 0; i < Values::kElements; ++i)
        sums[i] = activation.value(float(sums[i]) * a_scales[i] * b_scales[i] + bias[i]);
    });
    return sums;
  }
};

template <typename Out, typename Tile>
struct Scaled {
  // A stride of false gives one value to all. An alignment of 1 takes any pointer and size.
  using PerRow =
      fusion::Sm90ColBroadcast<0, Tile, float, float, cute::Stride<bool, cute::_0, cute::_0>, 1>;
  using PerColumn =
      fusion::Sm90RowBroadcast<0, Tile, float, float, cute::Stride<cute::_0, bool, cute::_0>, 1>;
  using Tree = fusion::Sm90EVT<
      fusion::Sm90Compute<ScaleAndActivate, Out, float, cutlass::FloatRoundStyle::round_to_nearest>,
      fusion::Sm90AccFetch, PerRow, PerColumn, PerColumn>;

  static typename Tree::Arguments arguments(const ScaledProduct& p) {
    return {{},
            {p.a_scales.data, 1, {p.a_scales.step != 0, {}, {}}},
            {p.b_scales.data, 1, {{}, p.b_scales.step != 0, {}}},
            {static_cast<const float*>(p.bias.data), 0, {{}, true, {}}},
            {p.activation}};
  }
};

template <typename Tile>
struct Scaled<int32_t, Tile> {
  using Tree =
      fusion::Sm90EVT<fusion::Sm90Compute<cutlass::epilogue::thread::Identity, int32_t, int32_t,
                                          cutlass::FloatRoundStyle::round_to_nearest>,
                      fusion::Sm90AccFetch>;
  static typename Tree::Arguments arguments(const ScaledProduct&) { return {}; }
};

template <typename Code, typename Out, int kTileColumns, bool kPingPong>
void multiply(Context& context, const ScaledProduct& p) {
  using namespace cutlass;
  using Sum = std::conditional_t<std::is_integral_v<Code>, int32_t, float>;
  using Tile = cute::Shape<cute::_128, cute::Int<kTileColumns>, cute::_128>;
  using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
  using Finish = Scaled<Out, Tile>;
  constexpr int kOutVector = kVectorBytes / sizeof(Out);
  using Epilogue = typename epilogue::collective::CollectiveBuilder<
      arch::Sm90, arch::OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto, Sum,
      float, void, layout::RowMajor, kOutVector, Out, layout::RowMajor, kOutVector,
      std::conditional_t<kPingPong, epilogue::TmaWarpSpecialized,
                         epilogue::TmaWarpSpecializedCooperative>,
      typename Finish::Tree>::CollectiveOp;
  using Mainloop = typename gemm::collective::CollectiveBuilder<
      arch::Sm90, arch::OpClassTensorOp, Code, layout::RowMajor, kVectorBytes, Code,
      layout::ColumnMajor, kVectorBytes, Sum, Tile, Cluster,
      gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>,
      std::conditional_t<kPingPong, gemm::KernelTmaWarpSpecializedPingpong,
                         gemm::KernelTmaWarpSpecializedCooperative>>::CollectiveOp;
  using Gemm = gemm::device::GemmUniversalAdapter<
      gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>>;

  const auto rows = [](int64_t pitch) { return cute::make_stride(pitch, cute::_1{}, int64_t{0}); };
  const int m = p.a.rows, n = p.b.rows, k = p.a.cols;
  typename Gemm::Arguments arguments{
      gemm::GemmUniversalMode::kGemm,
      {m, n, k, 1},
      {static_cast<const Code*>(p.a.data), rows(p.a.pitch), static_cast<const Code*>(p.b.data),
       rows(p.b.pitch)},
      {Finish::arguments(p), nullptr, rows(n), static_cast<Out*>(p.out.data), rows(n)}};
  arguments.hw_info.device_id = context.device_index;
  arguments.hw_info.sm_count = device_of(context).multiprocessors;
  arguments.scheduler.max_swizzle_size =
      std::min(m, n) >= 4096 ? 8 : 1;  // keeps a wave's operands in cache
  Gemm kernel;
  const int64_t workspace = Gemm::get_workspace_size(arguments);
  Status status = Gemm::can_implement(arguments);
  if (status == Status::kSuccess)
    status = kernel.run(arguments, workspace ? context.scratch<char>(workspace) : nullptr,
                        static_cast<cudaStream_t>(context.stream));
  if (status != Status::kSuccess)
    throw std::runtime_error(message("CUTLASS error: ", cutlassGetStatusString(status)));
}

template <typename Code, int kTileColumns, bool kPingPong>
void multiply_to_halves(Context& context, const ScaledProduct& p) {
  if (p.out.dtype == DType::Float16)
    return multiply<Code, cutlass::half_t, kTileColumns, kPingPong>(context, p);
  multiply<Code, cutlass::bfloat16_t, kTileColumns, kPingPong>(context, p);
}

}  // namespace pf::cuda::hopper
