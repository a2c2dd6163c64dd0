// The Python module paddle_fused._C: operators called directly, without a gradient.
#include <unordered_map>

#include "binding/adapters.h"
#include "core/activation.h"
#include "cpu/simd.h"
#include "paddle/utils/pybind.h"

namespace pf::binding {
namespace {

auto& direct_entries() {
  static std::unordered_map<std::string, DirectEntry> entries;
  return entries;
}

// The wrappers have already given each attribute its declared type.
paddle::any attribute_of(py::handle value) {
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  if (PyLong_Check(value.ptr())) return value.cast<int64_t>();
  return value.cast<std::string>();
}

AttributeValues attributes_of(const py::tuple& attributes) {
  AttributeValues values;
  values.reserve(attributes.size());
  for (py::handle attribute : attributes) values.push_back(attribute_of(attribute));
  return values;
}

bool is_row_major(const paddle::Tensor& tensor) {
  if (!tensor.is_dense_tensor()) return false;
  const auto &dims = tensor.dims(), &strides = tensor.strides();
  int64_t expected = 1;
  for (int axis = dims.size() - 1; axis >= 0; --axis) {
    if (dims[axis] > 1 && strides[axis] != expected) return false;
    expected *= dims[axis];
  }
  return true;
}

// Gives None for views, which the registered operator takes.
py::object run_direct(const std::string& op, const py::sequence& inputs,
                      const py::tuple& attributes) {
  std::vector<paddle::Tensor> tensors;
  tensors.reserve(inputs.size());
  for (py::handle input : inputs) {
    if (input.is_none()) {
      tensors.emplace_back();
    } else if (!is_row_major(tensors.emplace_back(input.cast<paddle::Tensor>()))) {
      return py::none();
    }
  }
  const AttributeValues values = attributes_of(attributes);
  const auto compute = direct_entries().at(op).compute;
  std::vector<paddle::Tensor> outputs;
  {
    const py::gil_scoped_release unlocked;
    outputs = compute(tensors, values);
  }
  py::list results(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    results[i] = py::reinterpret_steal<py::object>(paddle::pybind::ToPyObject(outputs[i], false));
  }
  return std::move(results);
}

// While Paddle 3 builds a graph, an error from these rules would end the process. So ask first.
void check(const std::string& op, const ops::Shapes& shapes, const Names& dtype_names,
           const py::tuple& attributes) {
  const AttributeValues values = attributes_of(attributes);
  std::vector<paddle::DataType> dtypes;
  try {
    for (const std::string& name : dtype_names) dtypes.push_back(to_paddle(parse_dtype(name)));
  } catch (...) {
    rethrow_for_paddle(values);
  }
  const DirectEntry& entry = direct_entries().at(op);
  entry.infer_dtypes(dtypes, {}, values);
  entry.infer_shapes(shapes, {}, values);
}

void check_activation(const std::string& api, const std::string& name) {
  try {
    parse_activation(name);
  } catch (...) {
    rethrow_for_paddle({api});
  }
}

// Paddle's own translation is private to its module.
void translate_error(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const PaddleError& error) {
    PyObject* type = error.code() == common::ErrorCode::INVALID_ARGUMENT     ? PyExc_ValueError
                     : error.code() == common::ErrorCode::RESOURCE_EXHAUSTED ? PyExc_MemoryError
                                                                             : PyExc_OSError;
    PyErr_SetString(type, error.what());
  }
}

}  // namespace

const DirectEntry& add_direct_entry(const char* op, DirectEntry entry) {
  return direct_entries()[op] = entry;
}

}  // namespace pf::binding

PYBIND11_MODULE(_C, module) {
  py::register_local_exception_translator(pf::binding::translate_error);
  module.def("run_direct", pf::binding::run_direct);
  module.def("check", pf::binding::check);
  module.def("check_activation", pf::binding::check_activation);
  module.def("cpu_isa", [] { return pf::cpu::isa_name(pf::cpu::active_isa()); });
}
