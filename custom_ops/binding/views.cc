#include "binding/views.h"

#include <strings.h>

#include <cstdlib>

namespace pf::binding {
namespace {

// Paddle's own flag, or the environment variable where this Paddle lacks the flag.
class Flag {
 public:
  Flag(const std::string& name, bool preset)
      : paddles_(find_flag(name)), variable_("FLAGS_" + name), preset_(preset) {}

  bool is_on() const {
    if (paddles_) return *paddles_;
    const char* text = std::getenv(variable_.c_str());
    if (!text || !*text) return preset_;
    for (const char* off : {"0", "f", "false", "n", "no", "off"}) {
      if (strcasecmp(text, off) == 0) return false;
    }
    return true;
  }

 private:
  const bool* const paddles_;
  const std::string variable_;
  const bool preset_;
};

}  // namespace

bool is_view(const paddle::Tensor& tensor) {
  if (!tensor.initialized() || !tensor.is_dense_tensor()) return false;
  const phi::DenseTensorMeta& meta = dense_of(tensor).meta();
  int64_t expected = 1;
  bool row_major = true;
  for (int axis = meta.dims.size() - 1; axis >= 0; --axis) {
    row_major &= meta.dims[axis] == 1 || meta.strides[axis] == expected;
    expected *= meta.dims[axis];
  }
  return !row_major && expected > 0;
}

Span span_of(const phi::DenseTensor& tensor) {
  const phi::DenseTensorMeta& meta = tensor.meta();
  constexpr __int128 kBeyondAnyMemory = int64_t{1} << 54;
  Span span{0, 1};
  for (int axis = 0; axis < meta.dims.size(); ++axis) {
    const __int128 reach = __int128{meta.dims[axis] - 1} * meta.strides[axis];
    const auto size = static_cast<int64_t>(std::min(reach < 0 ? -reach : reach, kBeyondAnyMemory));
    span.length += size;
    if (reach < 0) span.before += size;
  }
  return span;
}

bool lies_within_storage(const phi::DenseTensor& tensor) {
  const Span span = span_of(tensor);
  const int64_t bytes = phi::SizeOf(tensor.dtype());
  const int64_t start = static_cast<int64_t>(tensor.meta().offset) - span.before * bytes;
  return start >= 0 && start <= static_cast<int64_t>(tensor.capacity()) - span.length * bytes;
}

bool kernels_read_views() {
  static const Flag stride_compute("use_stride_compute_kernel", true);
  return stride_compute.is_on();
}

bool results_may_be_strided() {
  static const Flag strides("use_stride_kernel", true),
      row_major("force_stride_compute_contig_out", false);
  return strides.is_on() && !row_major.is_on();
}

}  // namespace pf::binding
