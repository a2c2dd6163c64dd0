// Tensors as the operators see them. Paddle owns the memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

#include "core/dtype.h"

namespace pf {

// A static graph gives -1 for an extent that is known only at run time.
using Shape = std::vector<int64_t>;

inline bool may_equal(int64_t a, int64_t b) { return a == b || a < 0 || b < 0; }

inline bool may_equal(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](int64_t x, int64_t y) { return may_equal(x, y); });
}

inline int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (int64_t extent : shape) {
    if (extent < 0) return -1;
    require(!__builtin_mul_overflow(count, extent, &count), "shape ", shape, " is too large");
  }
  return count;
}

// Typed memory. An absent operand has no data.
struct Buffer {
  void* data = nullptr;
  DType dtype = DType::Other;

  Buffer advanced(int64_t elements) const {
    return {data ? static_cast<char*>(data) + elements * size_of(dtype) : nullptr, dtype};
  }
};

struct Tensor : Buffer {
  Shape shape;
  int handle = -1;     // which of the context's allocations this is
  Shape strides = {};  // in elements; empty for row-major, which is all that most operators get

  bool present() const { return dtype != DType::Other; }
  int64_t numel() const { return element_count(shape); }
};

}  // namespace pf
