// What the caller says about each input of an operator.
#pragma once

#include <string>

#include "core/tensor.h"

namespace pf::ops {

// One letter per input: 'g' wants a gradient, 'c' is constant, '-' is absent.
// A gradient operator cannot see any of this in its tensors.
class Roles {
 public:
  explicit Roles(std::string letters) : letters_(std::move(letters)) {}

  bool given(size_t input) const { return letters_.at(input) != '-'; }
  bool wants_grad(size_t input) const { return letters_.at(input) == 'g'; }
  Buffer buffer(size_t input, const Tensor& tensor) const {
    return given(input) ? Buffer{tensor} : Buffer{};
  }

 private:
  std::string letters_;
};

using Shapes = std::vector<Shape>;
using DTypes = std::vector<DType>;
using Tensors = std::vector<Tensor>;

inline Shapes shapes_of(const Tensors& tensors) {
  Shapes shapes;
  shapes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) shapes.push_back(tensor.shape);
  return shapes;
}

inline DTypes dtypes_of(const Tensors& tensors) {
  DTypes dtypes;
  dtypes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) dtypes.push_back(tensor.dtype);
  return dtypes;
}

}  // namespace pf::ops
