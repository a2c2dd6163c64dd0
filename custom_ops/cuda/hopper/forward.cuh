// The epilogue that scales, adds the bias, keeps the pre-activation and activates.
#pragma once

#include "cuda/hopper/gemm.cuh"
#include "cuda/hopper/half_activation.cuh"

namespace pf::cuda::hopper {

// For 8-bit products, `Out` only gives the size of the result's type.
template <typename Element, typename Out, typename Tiling, bool kSwaps>
struct Forward {
  static constexpr bool kScales = sizeof(Element) == 1, kKeeps = !std::is_integral_v<Element>;
  using Tile = typename Tiling::template Tile<Element>;
  using BiasElement = std::conditional_t<kScales, float, Element>;

  // A stride of false gives one value to all. An alignment of 1 takes any pointer and size.
  using PerRow =
      fusion::Sm90ColBroadcast<0, Tile, float, float, cute::Stride<bool, cute::_0, cute::_0>, 1>;
  using PerColumn =
      fusion::Sm90RowBroadcast<0, Tile, float, float, cute::Stride<cute::_0, bool, cute::_0>, 1>;
  using Bias =
      std::conditional_t<kSwaps,
                         fusion::Sm90ColBroadcast<0, Tile, BiasElement, float,
                                                  cute::Stride<cute::_1, cute::_0, cute::_0>, 1>,
                         fusion::Sm90RowBroadcast<0, Tile, BiasElement, float,
                                                  cute::Stride<cute::_0, cute::_1, cute::_0>, 1>>;
  using Keep = typename Tiling::template Store<Out>;
  using Finish =
      std::conditional_t<!kScales, Program<Forward, Bias, Keep>,
                         std::conditional_t<kKeeps, Program<Forward, Bias, PerRow, PerColumn, Keep>,
                                            Program<Forward, Bias, PerRow, PerColumn>>>;
  enum { kBias, kRowScales, kColumnScales, kKeep = kScales ? 3 : 1 };

  static typename Finish::Arguments arguments(const Product& p, int64_t out_pitch) {
    const typename Bias::Arguments bias{
        static_cast<const BiasElement*>(p.bias.data), BiasElement(0), {}};
    const RowScales &down = kSwaps ? p.b_scales : p.a_scales,
                    &across = kSwaps ? p.a_scales : p.b_scales;
    const typename PerRow::Arguments rows{down.data, 1, {down.step != 0, {}, {}}};
    const typename PerColumn::Arguments columns{across.data, 1, {{}, across.step != 0, {}}};
    const typename Keep::Arguments keep{static_cast<Out*>(p.preactivation.data),
                                        row_major(out_pitch)};
    if constexpr (!kScales) {
      return {bias, keep};
    } else if constexpr (kKeeps) {
      return {bias, rows, columns, keep};
    } else {
      return {bias, rows, columns};
    }
  }

  template <typename Body>
  static CUTLASS_DEVICE void dispatch(Activation activation, const Body& body) {
    dispatch_activation(activation, body);
  }

  template <int N>
  static CUTLASS_DEVICE cutlass::Array<Out, N> stored(const float (&values)[N], DType dtype) {
    using Stored = cutlass::Array<Out, N>;
    if constexpr (sizeof(Out) == sizeof(float)) {
      return bit_cast<Stored>(values);
    } else {
      if (kScales ? dtype == DType::Float16 : std::is_same_v<Out, Float16Element>)
        return bit_cast<Stored>(Pack<Float16, N>::of(values));
      return bit_cast<Stored>(Pack<BFloat16, N>::of(values));
    }
  }

  template <typename Sum, int N, typename Node>
  static CUTLASS_DEVICE cutlass::Array<Out, N> finish(const cutlass::Array<Sum, N>& sums,
                                                      Choices choices, const Node& node) {
    const auto [activation, dtype] = choices;
    if constexpr (sizeof(Out) == sizeof(Sum)) {
      if (dtype == DType::Int32) return bit_cast<cutlass::Array<Out, N>>(sums);
    }
    const auto bias = node(cute::Int<kBias>{});
    float z[N];
    if constexpr (kScales) {
      const auto a_scales = node(cute::Int<kRowScales>{}),
                 b_scales = node(cute::Int<kColumnScales>{});
#pragma unroll
      for (int i = 0; i < N; ++i) z[i] = float(sums[i]) * a_scales[i] * b_scales[i] + bias[i];
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) z[i] = sums[i] + bias[i];
    }
    if constexpr (kKeeps) node(cute::Int<kKeep>{}, stored(z, dtype));
    dispatch_activation(activation, [&](auto formula) {
#pragma unroll
      for (int i = 0; i < N; ++i)
        z[i] = sizeof(Out) == 2 ? for_halves(formula).value(z[i]) : formula.value(z[i]);
    });
    return stored(z, dtype);
  }
};

template <typename Element, typename Out, typename Tiling, bool kTransposed = true,
          typename Input = Element>
void multiply(Context& context, const Product& p, int64_t out_pitch) {
  using Epilogue = Forward<Element, Out, Tiling, !std::is_same_v<Input, Element>>;
  run_gemm<Element, Out, Tiling, kTransposed, Epilogue, Input>(
      context, p, p.activation, p.out, out_pitch, Epilogue::arguments(p, out_pitch));
}

using HalfTiling = Tiling<kHalfTileColumns, true>;

}  // namespace pf::cuda::hopper
