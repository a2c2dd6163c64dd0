#include "binding/saved_inputs.h"

#include "binding/options.h"
#include "binding/views.h"

namespace pf::binding {
namespace {

const Shape kEmpty{0, 0};  // recompute would return a tensor of shape [0] without its device

void replace_by_memoryless(paddle::Tensor& tensor, const Shape& shape) {
  const auto nothing = std::make_shared<phi::Allocation>(nullptr, 0, tensor.place());
  const phi::DenseTensorMeta meta(tensor.dtype(), common::make_ddim(shape));
  tensor.set_impl(new_dense([&] { return phi::DenseTensor(nothing, meta); }));
}

// Gives the tensor a description of its own, which shares the memory and the version counter.
phi::DenseTensor& unshare(paddle::Tensor& tensor) {
  const auto copy = new_dense([&] { return phi::DenseTensor(dense_of(tensor)); });
  tensor.set_impl(copy);
  return *copy;
}

// Paddle restores a saved tensor's offset onto whatever memory a hook returns, so it must be 0.
void replace_by_span(paddle::Tensor& view) {
  const Span span = span_of(dense_of(view));
  const int64_t bytes = phi::SizeOf(view.dtype());
  phi::DenseTensor& dense = unshare(view);
  std::shared_ptr<phi::Allocation>& storage = storage_of(dense);
  char* const start =
      static_cast<char*>(storage->ptr()) + dense.meta().offset - span.before * bytes;
  storage = part_of(storage, start, span.length * bytes, storage->place());
  meta_of(dense) = phi::DenseTensorMeta(dense.dtype(), common::make_ddim({span.length}));
}

std::string listed(const common::DDim& values) {
  std::string text;
  for (int i = 0; i < values.size(); ++i) text.append(std::to_string(values[i])).push_back(',');
  return text;
}

}  // namespace

paddle::Tensor placeholder_like(const paddle::Tensor& tensor) {
  paddle::Tensor placeholder(tensor.impl());
  replace_by_memoryless(placeholder, kEmpty);
  return placeholder;
}

// A recipe is "-shape" for an unread input, "shape/strides" for a view, and else empty.
std::string disguise(paddle::Tensor& input, bool read_by_backward) {
  // Paddle 2 also copies a tensor that has an odd stride on an axis of extent 1.
  if (input.numel() == 0 || (read_by_backward && dense_of(input).meta().is_contiguous())) return "";
  const phi::DenseTensorMeta meta = dense_of(input).meta();
  if (!read_by_backward) return replace_by_memoryless(input, kEmpty), '-' + listed(meta.dims);
  replace_by_span(input);
  return listed(meta.dims) + '/' + listed(meta.strides);
}

void restore(paddle::Tensor& saved, std::string_view recipe) {
  if (recipe.empty()) return;
  if (recipe[0] == '-') return replace_by_memoryless(saved, parse_shape(recipe.substr(1)));
  phi::DenseTensor& dense = unshare(saved);
  phi::DenseTensorMeta& meta = meta_of(dense);
  meta.dims = common::make_ddim(parse_shape(take_until('/', recipe)));
  meta.strides = common::make_ddim(parse_shape(recipe));
  meta.offset += span_of(dense).before * phi::SizeOf(meta.dtype);
}

}  // namespace pf::binding
