// The Python module paddle_fused._C.
#include "binding/adapters.h"
#include "core/activation.h"
#include "cpu/simd.h"
#include "ops/products.h"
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

// The dygraph half of Operator in _operator.py. It is here because a tiny call is mostly overhead.
struct EagerCall {
  std::string name, inference_name;
  size_t required;  // inputs after these may be None
  bool differentiable;
  py::object tensor_type, is_grad_enabled, run_custom_op;

  // Returns the outputs that have gradients, or the index of an input that is not a Tensor.
  py::object operator()(std::string_view api, PyObject* inputs,
                        std::string_view own_options) const {
    static PyObject* const stop_gradient = PyUnicode_InternFromString("stop_gradient");
    const size_t count = PySequence_Fast_GET_SIZE(inputs);
    PaddleTensors tensors, outputs;
    tensors.reserve(count + 2);
    std::string options;
    options.reserve(api.size() + count + own_options.size() + 12);
    options.append("api=").append(api).append(";roles=");
    bool trains = false;
    for (size_t i = 0; i < count; ++i) {
      PyObject* const input = PySequence_Fast_GET_ITEM(inputs, i);
      if (input == Py_None && i >= required) {
        options += '-', tensors.emplace_back();
        continue;
      }
      if (!PyObject_TypeCheck(input, reinterpret_cast<PyTypeObject*>(tensor_type.ptr())))
        return py::int_(i);
      const bool wants_grad = differentiable && py::getattr(input, stop_gradient).ptr() == Py_False;
      options += wants_grad ? 'g' : 'c', trains |= wants_grad;
      tensors.push_back(reinterpret_cast<paddle::pybind::TensorObject*>(input)->tensor);
    }
    options.append(";").append(own_options);
    trains = trains && is_grad_enabled().ptr() == Py_True;
    {
      const py::gil_scoped_release unlocked;
      outputs = run_eagerly(trains ? name : inference_name, tensors, options);
    }
    if (!trains) return list_of(outputs);
    const TapeEntry entry = prepare_tape(name, std::move(tensors), outputs, options);
    return run_custom_op(entry.op, list_of(entry.tensors), entry.options);
  }
};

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

template <typename Table>
py::tuple names_in(const Table& table) {
  py::list names;
  for (const auto& entry : table) names.append(entry.first);
  return names;
}

// Paddle's own translation is private to its module.
void raise_in_python(const PaddleError& error) {
  PyObject* type = error.code() == common::ErrorCode::INVALID_ARGUMENT     ? PyExc_ValueError
                   : error.code() == common::ErrorCode::RESOURCE_EXHAUSTED ? PyExc_MemoryError
                                                                           : PyExc_OSError;
  PyErr_SetString(type, error.what());
}

void translate_error(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const PaddleError& error) {
    raise_in_python(error);
  }
}

std::string_view text_of(PyObject* string) {
  Py_ssize_t size;
  const char* text = PyUnicode_AsUTF8AndSize(string, &size);
  if (!text) throw py::error_already_set();
  return {text, static_cast<size_t>(size)};
}

// pybind11's own dispatch would cost more than a tiny kernel does.
PyObject* call_eagerly(PyObject* capsule, PyObject* const* arguments, Py_ssize_t count) {
  try {
    require(count == 3 && (PyTuple_Check(arguments[1]) || PyList_Check(arguments[1])),
            "expected a name, inputs and options");
    const auto& call = *static_cast<const EagerCall*>(PyCapsule_GetPointer(capsule, nullptr));
    return call(text_of(arguments[0]), arguments[1], text_of(arguments[2])).release().ptr();
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const PaddleError& error) {
    raise_in_python(error);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

py::object eager_function(std::string name, std::string inference_name, size_t required,
                          bool differentiable) {
  static PyMethodDef method{"call_eagerly",
                            reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(call_eagerly)),
                            METH_FASTCALL};
  const py::object paddle = py::module_::import("paddle"),
                   eager = paddle.attr("base").attr("core").attr("eager");
  const py::capsule call(
      new EagerCall{name, inference_name, required, differentiable, eager.attr("Tensor"),
                    paddle.attr("is_grad_enabled"), eager.attr("_run_custom_op")},
      [](void* owned) { delete static_cast<EagerCall*>(owned); });
  return py::reinterpret_steal<py::object>(PyCFunction_New(&method, call.ptr()));
}

}  // namespace
}  // namespace pf::binding

PYBIND11_MODULE(_C, module) {
  pf::binding::register_tapes();
  py::register_local_exception_translator(pf::binding::translate_error);
  module.def("eager_function", pf::binding::eager_function);
  module.def("check", pf::binding::check);
  module.def("padded_length", pf::ops::padded_length);
  module.def("cpu_isa", [] { return pf::cpu::isa_name(pf::cpu::active_isa()); });
  module.attr("activations") = pf::binding::names_in(pf::kActivations);
  module.attr("gated_activations") = pf::binding::names_in(pf::kGatedActivations);
}
