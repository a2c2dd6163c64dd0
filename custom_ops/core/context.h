// What one operator call may use: its device, its stream and the framework's allocator.
#pragma once

#include "core/tensor.h"

namespace pf {

class Context {
 public:
  bool on_cuda = false;
  int device_index = 0;
  void* stream = nullptr;

  // Aligned to 64 bytes or more. Freed in stream order when the call ends, unless it is returned.
  virtual Tensor allocate(Shape shape, DType dtype) = 0;
  virtual bool allows_tf32() const = 0;
  virtual bool allows_strided_results() const = 0;

  template <typename T>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate({count * int64_t{sizeof(T)}}, DType::UInt8).data);
  }

 protected:
  ~Context() = default;
};

}  // namespace pf
