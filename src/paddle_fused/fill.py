"""Row-major tensors of one value."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle import Tensor

from paddle_fused._arguments import (
    as_dtype_name,
    as_int,
    as_number_text,
    as_shape_text,
    store_in,
    wrong_value,
)
from paddle_fused._compat import TENSOR_TYPES, dtype_name, empty_on, graph_primitive, in_dygraph
from paddle_fused._operator import Operator

_ARRAYS = (Tensor, np.ndarray)
_FILL = Operator("pf_fill", ("x",), ("fill_value",), differentiable=False)


def _parse_number(api: str, text: str) -> float:
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        raise wrong_value(api, f"fill_value is {text!r}, which is not a number") from None


def _fill(
    api: str, like: Tensor, value: Any, options: str, requires_grad: bool, pin_memory: bool
) -> Tensor:
    if isinstance(value, str):
        value = _parse_number(api, value)
    elif in_dygraph() and isinstance(value, Tensor) and value.size == 1:
        value = value.item()  # so that its range is checked
    if not isinstance(value, TENSOR_TYPES):
        options += f"value={as_number_text(api, 'fill_value', value)}"
        value = None
    result = _FILL.run(api, (like, value), options)[0]
    if pin_memory:
        result = result.pin_memory()
    if requires_grad:
        result.stop_gradient = False
    return result


@graph_primitive
def full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    name: str | None = None,
    *,
    out: Tensor | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """Returns a tensor of `shape` that holds `fill_value`, which `dtype` must be able to hold.

    As in Paddle, the default type is bool or complex128 for such values, and else the default one.
    """
    if dtype is None and isinstance(fill_value, (bool, np.bool_)):
        dtype = "bool"
    elif dtype is None:
        is_complex = isinstance(fill_value, (complex, np.complexfloating))
        dtype = "complex128" if is_complex else paddle.get_default_dtype()
    options = f"dtype={as_dtype_name('full', 'dtype', dtype)};"
    sizes = shape if isinstance(shape, (list, tuple)) else [shape]
    if in_dygraph() or not any(isinstance(size, TENSOR_TYPES) for size in sizes):
        like = empty_on(device)
        options += f"shape={as_shape_text('full', 'shape', _plain_sizes(sizes))};"
    else:
        for size in sizes:
            if isinstance(size, TENSOR_TYPES):
                _check_size_tensor(size)
            else:
                as_int("full", "shape", size)
        like = paddle.empty(shape, "bool")  # the sizes are known only at run time
    result = _fill("full", like, fill_value, options, requires_grad, pin_memory)
    return result if out is None else store_in("full", out, result)


def _check_size_tensor(size: Tensor) -> None:
    if len(size.shape) > 1 or dtype_name(size.dtype) not in ("int32", "int64"):
        found = f"{dtype_name(size.dtype)} {list(size.shape)}"
        raise wrong_value("full", f"shape must be an int32 or int64 vector, but is {found}")


def _plain_sizes(sizes: Any) -> list[Any]:
    plain: list[Any] = []
    for size in sizes:
        if isinstance(size, Tensor):
            _check_size_tensor(size)
        plain += np.ravel(size).tolist() if isinstance(size, _ARRAYS) else [size]
    return plain


@graph_primitive
def full_like(
    x: Tensor,
    fill_value: Any,
    dtype: Any = None,
    name: str | None = None,
    *,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """As `full`, with the shape of `x`, and by default its type and device."""
    api = "full_like"
    options = ""
    if device is not None and in_dygraph() and isinstance(x, Tensor):
        options = f"shape={as_shape_text(api, 'shape', list(x.shape))};"
        x, dtype = empty_on(device), x.dtype if dtype is None else dtype
    if dtype is not None:
        options += f"dtype={as_dtype_name(api, 'dtype', dtype)};"
    return _fill(api, x, fill_value, options, requires_grad, pin_memory)
