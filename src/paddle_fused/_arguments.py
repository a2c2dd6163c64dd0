"""Python values as operator options. The operators check ranges; this checks types."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np
import paddle

from paddle_fused._compat import TENSOR_TYPES, dtype_name, keep_type_under_sot
from paddle_fused._library import native


def wrong_type(api: str, name: str, expected: str, value: object) -> TypeError:
    shown = value.__name__ if isinstance(value, type) else reprlib.repr(value)
    return keep_type_under_sot(
        TypeError(f"paddle_fused.{api}: {name} must be {expected}, not {shown}")
    )


def wrong_value(api: str, problem: str) -> ValueError:
    return keep_type_under_sot(ValueError(f"paddle_fused.{api}: {problem}"))


def as_bool(api: str, name: str, value: Any) -> bool:
    if value is True or value is False:
        return value
    if isinstance(value, numbers.Integral | np.bool_) and value in (0, 1):
        return bool(value)
    raise wrong_type(api, name, "True or False", value)


def as_int(api: str, name: str, value: Any) -> int:
    if type(value) is not int and (
        isinstance(value, bool) or not isinstance(value, numbers.Integral)
    ):
        raise wrong_type(api, name, "an integer", value)
    if not -(2**63) <= int(value) < 2**63:
        raise wrong_value(api, f"{name} is {value}, which does not fit 64 bits")
    return int(value)


def as_shape(api: str, name: str, value: Any) -> list[int]:
    if isinstance(value, list | tuple):
        return [as_int(api, name, extent) for extent in value]
    return [as_int(api, name, value)]


def as_shape_text(api: str, name: str, value: Any) -> str:
    if type(value) is list and len(value) == 1:
        value = value[0]
    if type(value) is int and 0 <= value < 2**63:
        return str(value)
    return ",".join(map(str, as_shape(api, name, value)))


def as_float(api: str, name: str, value: Any) -> float:
    if type(value) is not float and not isinstance(value, numbers.Real):
        raise wrong_type(api, name, "a number", value)
    return float(value)


def as_number_text(api: str, name: str, value: Any, expected: str = "a number") -> str:
    """A number of any kind, in a form that keeps its kind and its exact value."""
    if type(value) is float or type(value) is int or isinstance(value, bool | np.bool_):
        return str(value)
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, numbers.Real):
        return str(float(value))
    if isinstance(value, numbers.Complex):
        return f"{float(value.real)},{float(value.imag)}"
    raise wrong_type(api, name, expected, value)


def as_dtype_name(api: str, name: str, value: Any) -> str:
    try:
        text = "" if isinstance(value, TENSOR_TYPES) else dtype_name(value)
    except (TypeError, ValueError):
        text = ""
    if not text.isidentifier():
        raise wrong_type(api, name, "a dtype", value)
    return text


def store_in(api: str, out: Any, result: Any) -> Any:
    """Paddle's `out=`: the tensor takes the result's values, shape and type."""
    if not isinstance(out, TENSOR_TYPES):
        raise wrong_type(api, "out", "a Tensor", type(out))
    paddle.assign(result, out)
    return out


def as_choice(api: str, name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str):
        raise wrong_type(api, name, "a name", value)
    if value not in choices:
        raise wrong_value(api, f"unknown {name} {value!r}; choose among {', '.join(choices)}")
    return value


def as_activation(api: str, value: Any, choices: Collection[str] = native.activations) -> str:
    return "none" if value is None else as_choice(api, "activation", value, choices)


def as_precision_option(api: str, value: Any) -> str:
    return "" if value is None else f";precision={as_choice(api, 'precision', value, ['fp8'])}"


def as_sizes(api: str, **named: Any) -> list[int]:
    sizes = [as_int(api, name, value) for name, value in named.items()]
    if min(sizes) < 1:
        raise wrong_value(api, f"the sizes must be positive, but are {sizes}")
    return sizes


def check_parameter_attrs(api: str, **named: Any) -> None:
    decay = paddle.regularizer.WeightDecayRegularizer
    kinds = (bool, str, paddle.ParamAttr, paddle.nn.initializer.Initializer, decay)
    for name, value in named.items():
        if value is not None and (not isinstance(value, kinds) or value == ""):
            raise wrong_type(api, name, "a ParamAttr, an initializer, a name or False", value)
