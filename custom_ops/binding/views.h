// Paddle's strided tensors, and the flags that govern them.
#pragma once

#include "binding/compat.h"

namespace pf::binding {

inline const phi::DenseTensor& dense_of(const paddle::Tensor& tensor) {
  return static_cast<const phi::DenseTensor&>(*tensor.impl());
}

// Whether the tensor has elements, and they do not lie in row-major order.
bool is_view(const paddle::Tensor& tensor);

// The elements from the lowest address to the highest, of which `before` precede the first.
struct Span {
  int64_t before, length;
};
Span span_of(const phi::DenseTensor& tensor);

// paddle.as_strided checks nothing, so a tensor may reach past its memory.
bool lies_within_storage(const phi::DenseTensor& tensor);

bool kernels_read_views();
bool results_may_be_strided();

// Some of the memory that `owner` holds, which it keeps alive.
inline std::shared_ptr<phi::Allocation> part_of(std::shared_ptr<void> owner, char* start,
                                                int64_t bytes, const phi::Place& place) {
  return {new phi::Allocation(start, bytes, place),
          [owner](phi::Allocation* part) { delete part; }};
}

}  // namespace pf::binding
