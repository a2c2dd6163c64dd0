"""Elementwise operations that read views where they lie. Either operand may be a Python number."""

from __future__ import annotations

from typing import Any, TypeAlias

import paddle
from paddle import Tensor

from paddle_fused._arguments import (
    as_bool,
    as_choice,
    as_number_text,
    store_in,
    wrong_type,
    wrong_value,
)
from paddle_fused._compat import TENSOR_TYPES, graph_primitive, in_dygraph
from paddle_fused._operator import Operator

Operand: TypeAlias = Tensor | complex

_BINARY = Operator("pf_binary", (), ("x", "y"))
_ROUNDING = Operator("pf_binary", (), ("x", "y"), differentiable=False)
_NO_BIAS = 0.0
_ROUNDING_MODES = {"trunc": "op=trunc_divide", "floor": "op=floor_divide"}


def _apply(
    api: str, options: str, x: Any, y: Any, out: Tensor | None = None, operator: Operator = _BINARY
) -> Tensor:
    if not isinstance(y, TENSOR_TYPES):
        if not isinstance(x, TENSOR_TYPES):
            raise wrong_type(api, "x or y", "a Tensor", type(x))
        if type(y) is not float:
            y = as_number_text(api, "scale" if api == "scale" else "y", y, "a Tensor or a number")
        options = f"{options};y={y}"
        y = None
    elif not isinstance(x, TENSOR_TYPES):
        options = f"{options};x={as_number_text(api, 'x', x, 'a Tensor or a number')}"
        x = None
    outputs = operator.eager(api, (x, y), options) if in_dygraph() else None
    if type(outputs) is not list:  # the general way also explains what the direct one refused
        outputs = [_run_anywhere(operator, api, [x, y], options)]
    return outputs[0] if out is None else store_in(api, out, outputs[0])


def _run_anywhere(operator: Operator, api: str, operands: list[Any], options: str) -> Tensor:
    given = {i: t for i, t in enumerate(operands) if t is not None}
    zero_dim = [i for i, t in given.items() if not t.shape]
    options = f"{options};zero_dim={sum(1 << i for i in zero_dim)}"
    if in_dygraph() or all(t.stop_gradient for t in given.values()):
        return operator.run(api, operands, options)[0]
    # While it adds gradients to a graph, Paddle takes a tensor without axes for an absent one.
    for i in zero_dim:
        operands[i] = paddle.unsqueeze(operands[i], 0)
    result = operator.run(api, operands, options)[0]
    has_axes = 0 not in zero_dim if api == "scale" else len(zero_dim) < len(given)
    return result if has_axes else paddle.squeeze(result, 0)


def _add_scaled(api: str, alpha: Any, sign: int) -> str:
    as_number_text(api, "alpha", alpha)
    if alpha == 1:
        return f"op={api}"
    factor = alpha.item() if hasattr(alpha, "item") else alpha  # NumPy's unsigned types would wrap
    return f"op=add_scaled;parameter={as_number_text(api, 'alpha', sign * factor)}"


@graph_primitive
def add(
    x: Operand,
    y: Operand,
    name: str | None = None,
    *,
    alpha: complex = 1,
    out: Tensor | None = None,
) -> Tensor:
    """Returns `x + alpha * y`."""
    plain = type(alpha) is int and alpha == 1
    return _apply("add", "op=add" if plain else _add_scaled("add", alpha, 1), x, y, out)


@graph_primitive
def subtract(
    x: Operand,
    y: Operand,
    name: str | None = None,
    *,
    alpha: complex = 1,
    out: Tensor | None = None,
) -> Tensor:
    """Returns `x - alpha * y`."""
    plain = type(alpha) is int and alpha == 1
    return _apply(
        "subtract", "op=subtract" if plain else _add_scaled("subtract", alpha, -1), x, y, out
    )


@graph_primitive
def multiply(
    x: Operand, y: Operand, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Returns `x * y`."""
    return _apply("multiply", "op=multiply", x, y, out)


@graph_primitive
def divide(
    x: Operand,
    y: Operand,
    name: str | None = None,
    *,
    rounding_mode: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Returns `x / y`, which is float32 for integers unless it is rounded by "trunc" or "floor"."""
    if rounding_mode is None:
        return _apply("divide", "op=divide", x, y, out)
    mode = as_choice("divide", "rounding_mode", rounding_mode, _ROUNDING_MODES)
    return _apply("divide", _ROUNDING_MODES[mode], x, y, out, _ROUNDING)


@graph_primitive
def floor_divide(
    x: Operand, y: Operand, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Returns `x // y`, rounded down. It has no gradient."""
    return _apply("floor_divide", "op=floor_divide", x, y, out, _ROUNDING)


@graph_primitive
def remainder(
    x: Operand, y: Operand, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Returns `x % y`, which has the sign of `y`."""
    return _apply("remainder", "op=remainder", x, y, out)


@graph_primitive
def copysign(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Returns the size of `x` with the sign of `y`."""
    return _apply("copysign", "op=copysign", x, y)


@graph_primitive
def maximum(
    x: Operand, y: Operand, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Returns the larger value, or NaN if either is. A tie halves the gradient."""
    return _apply("maximum", "op=maximum", x, y, out)


@graph_primitive
def minimum(
    x: Operand, y: Operand, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Returns the smaller value, or NaN if either is. A tie halves the gradient."""
    return _apply("minimum", "op=minimum", x, y, out)


@graph_primitive
def fmax(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Returns the larger value, passing over NaN. A tie's gradient goes to `x`."""
    return _apply("fmax", "op=fmax", x, y)


@graph_primitive
def fmin(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Returns the smaller value, passing over NaN. A tie's gradient goes to `x`."""
    return _apply("fmin", "op=fmin", x, y)


@graph_primitive
def heaviside(x: Operand, y: Operand, name: str | None = None) -> Tensor:
    """Returns 0 where `x < 0`, `y` where `x == 0`, 1 where `x > 0`, and NaN where `x` is."""
    return _apply("heaviside", "op=heaviside", x, y)


@graph_primitive
def scale(
    x: Tensor,
    scale: Operand = 1.0,
    bias: complex = _NO_BIAS,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Returns `x * scale + bias`, or `(x + bias) * scale`, in the type of `x`.

    An integer result is truncated. `act` names a function of `paddle.nn.functional` to apply next.
    """
    api = "scale"
    if not isinstance(x, TENSOR_TYPES):
        raise wrong_type(api, "x", "a Tensor", type(x))
    after = bias_after_scale is True or as_bool(api, "bias_after_scale", bias_after_scale)
    options = "op=scale_then_add" if after else "op=add_then_scale"
    if bias is not _NO_BIAS:
        options = f"{options};parameter={as_number_text(api, 'bias', bias)}"
    result = _apply(api, options, x, scale)
    if act is None:
        return result
    if act not in paddle.nn.functional.__all__:
        raise wrong_value(api, f"act is {act!r}, which paddle.nn.functional does not have")
    return getattr(paddle.nn.functional, act)(result)
