// The Python module paddle_fused._C.
#include "binding/adapters.h"
#include "core/activation.h"
#include "cpu/simd.h"
#include "paddle/utils/pybind.h"

namespace pf::binding {
namespace {

py::list list_of(const PaddleTensors& tensors) {
  py::list list(tensors.size());
  for (size_t i = 0; i < tensors.size(); ++i) {
    PyList_SET_ITEM(list.ptr(), i, paddle::pybind::ToPyObject(tensors[i], false));
  }
  return list;
}

// With Paddle's _run_custom_op as `record`, it returns the outputs that have gradients.
py::object run(const std::string& name, const py::sequence& inputs, std::string_view options,
               py::handle record) {
  PaddleTensors tensors, outputs;
  tensors.reserve(inputs.size() + 2);
  for (py::handle input : inputs) {
    tensors.push_back(input.is_none() ? paddle::Tensor() : input.cast<paddle::Tensor>());
  }
  {
    const py::gil_scoped_release unlocked;
    outputs = run_eagerly(name, tensors, options);
  }
  if (record.is_none()) return list_of(outputs);
  const TapeEntry entry = prepare_tape(name, std::move(tensors), outputs, options);
  return record(entry.op, list_of(entry.tensors), entry.options);
}

// While Paddle 3 builds a graph, an error from these rules would end the process. So ask first.
void check(const std::string& name, const ops::Shapes& shapes, const Names& dtype_names,
           const std::string& options) {
  std::vector<paddle::DataType> dtypes;
  try {
    for (const std::string& dtype : dtype_names) dtypes.push_back(to_paddle(parse_dtype(dtype)));
  } catch (...) {
    rethrow_for_paddle(options);
  }
  // Only the first entry is safe to reach: the class's size depends on how Paddle was built.
  const paddle::OpMetaInfo& op = paddle::OpMetaInfoMap::Instance().GetMap().at(name).front();
  paddle::OpMetaInfoHelper::GetInferDtypeFn(op)(dtypes, {}, {options});
  paddle::OpMetaInfoHelper::GetInferShapeFn(op)(shapes, {}, {options});
}

py::tuple activation_names() {
  py::list names;
  for (const auto& entry : kActivations) names.append(entry.first);
  return names;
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
}  // namespace pf::binding

PYBIND11_MODULE(_C, module) {
  py::register_local_exception_translator(pf::binding::translate_error);
  module.def("run", pf::binding::run);
  module.def("check", pf::binding::check);
  module.def("cpu_isa", [] { return pf::cpu::isa_name(pf::cpu::active_isa()); });
  module.attr("activations") = pf::binding::activation_names();
}
