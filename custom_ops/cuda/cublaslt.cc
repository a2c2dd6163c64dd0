// cuBLASLt is column-major, so out = a @ b is asked for as out' = b' @ a'.
#include "cuda/cublaslt.h"

#include <cublasLt.h>

#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "cuda/cublaslt_splits.h"
#include "cuda/memo.h"
#include "cuda/padding.h"
#include "cuda/runtime.h"

namespace pf::cuda {
namespace {

constexpr uint64_t kWorkspaceBytes = 32 << 20;  // what the library asks for on Hopper

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw std::runtime_error(message("cuBLASLt error: ", cublasLtGetStatusString(status)));
}

// One handle for each GPU serves all threads and streams, and lives as long as the process.
cublasLtHandle_t handle_of(const Context& context) {
  static Memo<int, cublasLtHandle_t> handles;
  return handles.get(context.device_index, [] {
    cublasLtHandle_t handle;
    check(cublasLtCreate(&handle));
    return handle;
  });
}

cudaDataType_t cuda_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDA_R_16F;
    case DType::BFloat16: return CUDA_R_16BF;
    case DType::Float32: return CUDA_R_32F;
    case DType::Int8: return CUDA_R_8I;
    case DType::Int32: return CUDA_R_32I;
    case DType::Float8E4M3: return CUDA_R_8F_E4M3;
    case DType::Float8E5M2: return CUDA_R_8F_E5M2;
    default: return CUDA_R_64F;
  }
}

// The library's heuristic asks for no more than 256, but its kernels care only up to 16.
uint32_t alignment_of(void* data) { return row_alignment({{data, DType::UInt8}}); }

cublasLtEpilogue_t epilogue_of(const Product& p) {
  if (p.activation == Activation::None)
    return p.bias.data ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (p.activation == Activation::Relu)
    return p.bias.data ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (p.preactivation.data)
    return p.bias.data ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_AUX;
  return p.bias.data ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
}

// Descriptors that live on the stack, so that there is nothing to free or to share between threads.
struct Descriptors {
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t a, b, out;

  Descriptors(const Product& p, int64_t out_pitch, cublasComputeType_t compute) {
    const cudaDataType_t type = cuda_type(p.out.dtype);
    check(cublasLtMatmulDescInit(&operation, compute, cuda_type(accumulator_of(p.out.dtype))));
    set(CUBLASLT_MATMUL_DESC_TRANSA, p.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, p.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(p));
    if (p.bias.data) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias.data);
#if CUBLAS_VERSION >= 120900
    if (p.a_scales.data) {
      for (auto mode : {CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_DESC_B_SCALE_MODE})
        set(mode, int32_t{CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F});
      set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, p.b_scales.data);
      set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, p.a_scales.data);
    }
#endif
    if (p.preactivation.data) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, p.preactivation.data);
      set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, out_pitch);
    }
    check(cublasLtMatrixLayoutInit(&a, cuda_type(p.a.dtype), p.a.cols, p.a.rows, p.a.pitch));
    check(cublasLtMatrixLayoutInit(&b, cuda_type(p.b.dtype), p.b.cols, p.b.rows, p.b.pitch));
    check(cublasLtMatrixLayoutInit(&out, type, p.n(), p.m(), out_pitch));
  }

  template <typename T>
  void set(cublasLtMatmulDescAttributes_t attribute, const T& value) {
    check(cublasLtMatmulDescSetAttribute(&operation, attribute, &value, sizeof value));
  }
};

using Choice = std::optional<cublasLtMatmulHeuristicResult_t>;

int32_t setting(const cublasLtMatmulHeuristicResult_t& result,
                cublasLtMatmulAlgoConfigAttributes_t attribute) {
  int32_t value = 0;
  size_t written;
  check(cublasLtMatmulAlgoConfigGetAttribute(&result.algo, attribute, &value, sizeof value,
                                             &written));
  return value;
}

// The same kernel with a count of parts that is safe. The library's next choices can be several
// times slower.
Choice with_safe_split(cublasLtHandle_t handle, Descriptors& d,
                       cublasLtMatmulHeuristicResult_t result, int64_t k) {
  const int32_t parts = setting(result, CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
  if (!may_drop_terms(parts, k)) return result;
  const std::optional<int32_t> safe = nearby_safe_split(parts, k);
  if (!safe) return {};
  cublasLtMatmulAlgo_t algorithm = result.algo;
  check(cublasLtMatmulAlgoConfigSetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &*safe,
                                             sizeof *safe));
  const cublasStatus_t status = cublasLtMatmulAlgoCheck(handle, &d.operation, &d.b, &d.a, &d.out,
                                                        &d.out, &algorithm, &result);
  result.algo = algorithm;
  const bool runs = status == CUBLAS_STATUS_SUCCESS && result.workspaceSize <= kWorkspaceBytes;
  return runs ? Choice{result} : Choice{};
}

// The heuristic's order, except where it is known to be several times off.
Choice first_sound(const std::vector<cublasLtMatmulHeuristicResult_t>& results, const Product& p,
                   int64_t out_pitch) {
  constexpr int32_t kSlowToStart = 42;  // Hopper's kernel for unaligned halves: 18 microseconds
  constexpr int64_t kSmallResult = 2048;
  const bool are_aligned = has_aligned_rows(p.a) && has_aligned_rows(p.b) &&
                           has_aligned_rows({p.out, p.m(), p.n(), out_pitch});
  const bool is_small = p.m() > 1 && p.m() * p.n() <= kSmallResult;
  const auto time = [&](const auto& result) -> double {
    if (!are_aligned && setting(result, CUBLASLT_ALGO_CONFIG_ID) == kSlowToStart) return INFINITY;
    return is_small ? split_sum_time(setting(result, CUBLASLT_ALGO_CONFIG_SPLITK_NUM), p.k()) : 0;
  };
  double least = INFINITY;
  for (const auto& result : results) least = std::min(least, time(result));
  for (const auto& result : results) {
    if (time(result) <= 2 * least) return result;
  }
  return {};
}

// Among the heuristic's safe answers, and never by timing, so that results are the same from run to
// run.
Choice choose_algorithm(cublasLtHandle_t handle, Descriptors& d, const Product& p,
                        int64_t out_pitch) {
  cublasLtMatmulPreferenceOpaque_t preference;
  check(cublasLtMatmulPreferenceInit(&preference));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(p.b.data));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(p.a.data));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(p.out.data));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(p.out.data));
  // The other schemes for a split inner axis add in the output's type.
  for (uint32_t schemes :
       {CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, CUBLASLT_REDUCTION_SCHEME_NONE}) {
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes);
    std::array<cublasLtMatmulHeuristicResult_t, 4> results;
    int found = 0;
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(handle, &d.operation, &d.b, &d.a, &d.out, &d.out,
                                       &preference, results.size(), results.data(), &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return {};
    check(status);
    std::vector<cublasLtMatmulHeuristicResult_t> safe_results;
    for (int i = 0; i < found; ++i) {
      if (const Choice safe = with_safe_split(handle, d, results[i], p.k()))
        safe_results.push_back(*safe);
    }
    if (const Choice choice = first_sound(safe_results, p, out_pitch)) return choice;
  }
  return {};
}

}  // namespace

bool cublaslt_takes_scales(const Product& p) {
  const auto fits = [](const RowScales& scales) {
    return scales.step == 1 && is_aligned(scales.data);
  };
  return CUBLAS_VERSION >= 120900 && cublasLtGetVersion() >= 120900 && is_float8(p.a.dtype) &&
         fits(p.a_scales) && fits(p.b_scales);
}

// Its GELU is the tanh form, precise enough for halves only.
bool cublaslt_applies_activation(const Product& p) {
  if (p.activation == Activation::GeluTanh) return is_half(p.out.dtype);
  return (p.activation == Activation::None || p.activation == Activation::Relu) &&
         !p.preactivation.data;
}

bool cublaslt_multiply(Context& context, const Product& p, int64_t out_pitch) {
  const bool is_double = p.out.dtype == DType::Float64, is_integer = p.out.dtype == DType::Int32,
             is_tf32 = p.a.dtype == DType::Float32 && context.allows_tf32();
  const cublasComputeType_t compute = is_double    ? CUBLAS_COMPUTE_64F
                                      : is_integer ? CUBLAS_COMPUTE_32I
                                      : is_tf32    ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                   : CUBLAS_COMPUTE_32F;
  const cublasLtHandle_t handle = handle_of(context);
  Descriptors d(p, out_pitch, compute);

  static Memo<std::array<int64_t, 18>, Choice> choices;
  const Choice choice =
      choices.get({context.device_index, cuda_type(p.a.dtype), cuda_type(p.b.dtype),
                   cuda_type(p.out.dtype), compute, epilogue_of(p), !p.a_scales.data, p.m(), p.n(),
                   p.k(), p.a.transposed, p.b.transposed, p.a.pitch, p.b.pitch, out_pitch,
                   alignment_of(p.a.data), alignment_of(p.b.data), alignment_of(p.out.data)},
                  [&] { return choose_algorithm(handle, d, p, out_pitch); });
  if (!choice) return false;

  static constexpr float kFloats[] = {1, 0};
  static constexpr double kDoubles[] = {1, 0};
  static constexpr int32_t kIntegers[] = {1, 0};
  const auto factor = [&](int i) -> const void* {
    if (is_integer) return kIntegers + i;
    return is_double ? static_cast<const void*>(kDoubles + i) : kFloats + i;
  };
  void* workspace = choice->workspaceSize ? context.scratch<char>(choice->workspaceSize) : nullptr;
  check(cublasLtMatmul(handle, &d.operation, factor(0), p.b.data, &d.b, p.a.data, &d.a, factor(1),
                       p.out.data, &d.out, p.out.data, &d.out, &choice->algo, workspace,
                       choice->workspaceSize, static_cast<cudaStream_t>(context.stream)));
  return true;
}

}  // namespace pf::cuda
