// Every difference between Paddle versions that the C++ code meets.
#pragma once

#include <string>

#include "paddle/common/ddim.h"
#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/api/include/api.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/enforce.h"

#if PF_PADDLE_VERSION >= 300
#include "paddle/common/flags.h"
#define PF_PADDLE_FLOAT8_TYPES(X) X(FLOAT8_E4M3FN, Float8E4M3) X(FLOAT8_E5M2, Float8E5M2)
#else
#include "paddle/phi/core/flags.h"
#define PF_PADDLE_FLOAT8_TYPES(X)
#endif

namespace phi {
[[gnu::weak]] bool AllowTF32Cublas();  // its header needs cuDNN's, and 3.0 for the CPU lacks it
}

namespace paddle::inference {
[[gnu::weak]] void RegisterAllCustomOperator(bool use_pir);  // its header is not shipped
}

namespace pf::binding {

// Loading a library then passes over these operators. An older Paddle would register them again.
inline void register_for_graphs() {
  if (PF_PADDLE_VERSION >= 303 && paddle::inference::RegisterAllCustomOperator)
    paddle::inference::RegisterAllCustomOperator(true);
}

#if PF_PADDLE_VERSION >= 300
using PaddleError = common::enforce::EnforceNotMet;
#else
using PaddleError = phi::enforce::EnforceNotMet;
#endif

// The value of a boolean FLAGS_ setting, or null where this Paddle lacks it.
inline const bool* find_flag(const std::string& name) {
  const auto& flags = phi::GetExportedFlagInfoMap();
  const auto found = flags.find(name);
  return found == flags.end() ? nullptr : static_cast<const bool*>(found->second.value_ptr);
}

// Paddle 2 shows these members only to subclasses.
struct DenseMembers : phi::DenseTensor {
  using DenseTensor::holder_;
  using DenseTensor::meta_;
};

// The memory that a tensor lies in, or null.
template <typename Dense>
auto& storage_of(Dense& tensor) {
  return tensor.*&DenseMembers::holder_;
}

inline phi::DenseTensorMeta& meta_of(phi::DenseTensor& tensor) {
  return tensor.*&DenseMembers::meta_;
}

// Holds the DenseTensor that `make` returns. In Paddle 2 that class ends in a member which its
// header shows only to builds that have oneDNN's headers, so it needs more room than sizeof says.
template <typename Make>
std::shared_ptr<phi::DenseTensor> new_dense(const Make& make) {
  struct Roomy {
    explicit Roomy(const Make& make) : tensor(make()) {}
    phi::DenseTensor tensor;
    std::byte hidden_member[64];
  };
  const auto roomy = std::make_shared<Roomy>(make);
  return {roomy, &roomy->tensor};
}

inline bool matmul_allows_tf32() {
  static const bool* const flag = find_flag("cublas_allow_tf32");
  return flag ? *flag : phi::AllowTF32Cublas && phi::AllowTF32Cublas();
}

}  // namespace pf::binding
