"""Every difference between Paddle versions that the Python code meets."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import paddle
from paddle.base import core, framework
from paddle.base.dygraph.base import in_to_static_mode
from paddle.base.layer_helper import LayerHelper
from paddle.utils.cpp_extension.extension_utils import parse_op_info

Function = TypeVar("Function", bound=Callable[..., Any])
Error = TypeVar("Error", bound=Exception)

IS_PADDLE_2 = int(paddle.version.major) < 3

in_dygraph: Callable[[], bool] = framework.in_dygraph_mode

# A dtype is a DataType in Paddle 3, and a VarType in Paddle 2 and in legacy programs.
_DTYPE_NAMES = {
    getattr(enum, member): name
    for name, members in {
        "float16": ("FLOAT16", "FP16"),
        "bfloat16": ("BFLOAT16", "BF16"),
        "float32": ("FLOAT32", "FP32"),
        "float64": ("FLOAT64", "FP64"),
    }.items()
    for enum, member in zip((core.DataType, core.VarDesc.VarType), members, strict=True)
}


def dtype_name(dtype: Any) -> str:
    """The name of a dtype given as Paddle's, NumPy's or a string."""
    if isinstance(dtype, str):
        return dtype
    return _DTYPE_NAMES.get(dtype) or paddle.base.data_feeder.convert_dtype(dtype)


TENSOR_TYPES = (core.eager.Tensor, framework.Variable, *([] if IS_PADDLE_2 else [paddle.pir.Value]))


def empty_on(device: Any) -> paddle.Tensor:
    """An empty tensor, which tells an operator where to run. None is the current device."""
    if not in_dygraph():
        return paddle.tensor.fill_constant([0], "float32", 0)
    place = framework._get_paddle_place(device) if device else framework._current_expected_place()
    if (empty := _EMPTIES.get(name := repr(place))) is None:
        empty = _EMPTIES[name] = paddle._C_ops.empty([0], paddle.float32, place)
    return empty


_EMPTIES: dict[str, paddle.Tensor] = {}


def lacks_stock_kernels(x: Any) -> bool:
    """Off the GPU, Paddle's products and activations take no half types."""
    on_gpu = x.place.is_gpu_place() if in_dygraph() else paddle.get_device().startswith("gpu")
    return not on_gpu and dtype_name(x.dtype) in ("float16", "bfloat16")


def random_seed_beside(x: Any) -> paddle.Tensor:
    """Two words from Paddle's generator, so that `paddle.seed` and recompute govern them."""
    if in_dygraph() and isinstance(x, core.eager.Tensor):
        return paddle._C_ops.randint(0, 2**31 - 1, [2], paddle.int32, x.place)
    return paddle.randint(0, 2**31 - 1, [2], "int32")


def graph_input_types() -> tuple[type, ...]:
    """What an operator takes in the graph being built. Anything else would end the process."""
    value = paddle.pir.Value if not IS_PADDLE_2 and framework.in_pir_mode() else framework.Variable
    return (value, core.eager.Tensor) if in_to_static_mode() else (value,)


def graph_primitive(function: Function) -> Function:
    """Makes `to_static` call the function as it is, in place of translating its source."""
    marked: Function
    if hasattr(paddle.jit, "marker"):
        marked = paddle.jit.marker.unified(function)
    else:
        marked = paddle.jit.not_to_static(function)
        if not IS_PADDLE_2:
            importlib.import_module("paddle.jit.sot.utils.utils").paddle_api_list.append(marked)
    return marked


# After a graph break SOT would otherwise translate our functions line by line.
core.eval_frame_skip_file_prefix((str(Path(__file__).parent) + os.sep,))


def keep_type_under_sot(error: Error) -> Error:
    """Makes SOT repeat the call eagerly, so that the user gets this error and not an InnerError."""
    if info := getattr(sys.modules.get("paddle.jit.sot.utils.exceptions"), "SotExtraInfo", None):
        info.from_exception(error).set_need_breakgraph(True)
    return error


def autocast_dtype() -> str | None:
    """The type that `paddle.amp.auto_cast` asks for, or None where it is off."""
    state = framework._dygraph_tracer() if IS_PADDLE_2 else _AMP_STATE
    if state is None or state._amp_level == _AMP_OFF:
        return None
    return str(state._amp_dtype)


_AMP_OFF = core.AmpLevel.O0
_AMP_STATE = None if IS_PADDLE_2 else core._get_amp_attrs()


def keep_float32_under_amp(layer: paddle.nn.Layer) -> None:
    """Makes `paddle.amp.decorate` leave the layer's parameters as they are."""
    setattr(layer, "_cast_to_low_precison" if IS_PADDLE_2 else "_cast_to_low_precision", False)


def as_constant(output: Any) -> Any:
    """A legacy program asks for the gradient of any operator that feeds its results directly."""
    output.stop_gradient = True
    return _legacy_alias(output, False) if isinstance(output, framework.Variable) else output


def _legacy_alias(x: Any, trains: bool) -> Any:
    helper = LayerHelper("alias")
    alias = helper.create_variable_for_type_inference(x.dtype, not trains, x.shape)
    must_copy = dtype_name(x.dtype) in ("bfloat16", "int16", "complex64", "complex128")
    op = "assign" if must_copy else "share_data"  # which has no kernel for those types
    helper.append_op(type=op, inputs={"X": x}, outputs={"Out": alias})
    alias.stop_gradient = not trains
    return alias


def append_to_graph(op: str, tensors: Sequence[Any], options: str) -> list[paddle.Tensor]:
    """Adds a registered operator to the program being built."""
    if not IS_PADDLE_2 and framework.in_pir_mode():
        return list(paddle._C_ops._run_custom_op(op, *tensors, options))
    return _append_to_legacy_program(op, list(tensors), options)


def _keeping_gradients_differentiable(call_vjp: Callable[..., Any]) -> Callable[..., Any]:
    """Paddle 3 marks a custom operator's gradients as constants, and so would lose a second
    derivative silently. Unmarked, they reach the operator that refuses one."""

    @functools.wraps(call_vjp)
    def wrapper(op: Any, inputs: Any, outputs: Any, incoming: Any, unwanted: Any) -> Any:
        gradients = call_vjp(op, inputs, outputs, incoming, unwanted)
        if op.name().startswith("custom_op.pf_"):
            for gradient, is_unwanted in zip(chain(*gradients), chain(*unwanted), strict=True):
                if is_unwanted:
                    continue
                gradient.stop_gradient = False
                if (source := gradient.get_defining_op()).name() == "builtin.split":
                    source.operand_source(0).stop_gradient = False
        return gradients

    return wrapper


if not IS_PADDLE_2:
    core.call_vjp = _keeping_gradients_differentiable(core.call_vjp)


def _append_to_legacy_program(op: str, tensors: list[Any], options: str) -> list[paddle.Tensor]:
    inputs, _, outputs = _signature(op)
    helper = LayerHelper(op)
    trains = any(not x.stop_gradient for x in paddle.utils.flatten(tensors))

    # The gradient operator fails unless every input has a gradient variable.
    def with_gradient(x: Any) -> Any:
        return _legacy_alias(x, True) if trains and x.stop_gradient else x

    results = {name: helper.create_variable(dtype="float32") for name in outputs}
    helper.append_op(
        type=op,
        inputs=dict(zip(inputs, paddle.utils.map_structure(with_gradient, tensors), strict=True)),
        attrs={"options": options},
        outputs=results,
    )
    for result in results.values():
        result.stop_gradient = not trains
    return list(results.values())


_signature = functools.cache(parse_op_info)
