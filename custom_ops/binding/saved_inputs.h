// The form in which an input goes on the tape. Paddle would keep the memory of an input that
// backward never reads, and would copy a view. Each form is safe for saved_tensors_hooks to copy.
#pragma once

#include <string>
#include <string_view>

#include "binding/compat.h"

namespace pf::binding {

// Stands for an absent input.
paddle::Tensor placeholder_like(const paddle::Tensor& tensor);

// An unread input becomes an empty tensor. A view becomes the stretch of memory that it lies in,
// and keeps its count of in-place changes. Returns what `restore` needs to undo this.
std::string disguise(paddle::Tensor& input, bool read_by_backward);
void restore(paddle::Tensor& saved, std::string_view recipe);

}  // namespace pf::binding
