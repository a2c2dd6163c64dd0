"""LayerNorm, RMSNorm and their residual forms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import NoneType
from typing import Any

import paddle
from paddle import Tensor
from paddle.nn.initializer import Constant

from paddle_fused._arguments import (
    as_bool,
    as_dtype_name,
    as_float,
    as_shape,
    as_shape_text,
    check_parameter_attrs,
    wrong_value,
)
from paddle_fused._compat import (
    dtype_name,
    graph_primitive,
    keep_float32_under_amp,
    random_seed_beside,
)
from paddle_fused._operator import Operator

NormalizedShape = int | Sequence[int]

_NORM = Operator("pf_norm", ("x",), ("weight", "bias"))
_ADD_NORM = Operator("pf_add_norm", ("x", "residual"), ("weight", "bias", "the seed"))


def _options(
    api: str, normalized_shape: NormalizedShape, epsilon: float, centered: bool, out_dtype: Any
) -> str:
    shape = as_shape_text(api, "normalized_shape", normalized_shape)
    options = f"shape={shape};epsilon={as_float(api, 'epsilon', epsilon)};centered={+centered}"
    if out_dtype is None:
        return options
    return f"{options};out_dtype={as_dtype_name(api, 'out_dtype', out_dtype)}"


def _add_norm(
    api: str,
    inputs: tuple[Tensor, Tensor, Tensor | None, Tensor | None],
    options: str,
    dropout: float,
    training: bool,
) -> tuple[Tensor, Tensor]:
    x_dtype, residual_dtype = [dtype_name(getattr(addend, "dtype", "")) for addend in inputs[:2]]
    options += f";x_dtype={x_dtype};residual_dtype={residual_dtype}"
    if not 0 <= (dropout := as_float(api, "dropout", dropout)) <= 1:
        raise wrong_value(api, f"dropout must lie between 0 and 1, but is {dropout}")
    seed = None
    if as_bool(api, "training", training) and dropout:
        seed, options = random_seed_beside(inputs[0]), f"{options};dropout={dropout}"
    outputs = _ADD_NORM.run(api, (*inputs, seed), options)
    return outputs[0], outputs[1]


@graph_primitive
def layer_norm(
    x: Tensor,
    normalized_shape: NormalizedShape,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
    *,
    eps: float | None = None,
    out_dtype: Any = None,
) -> Tensor:
    """Returns `(x - mean) / sqrt(variance + epsilon) * weight + bias` over the trailing axes.

    float16, bfloat16 and float32 mix freely. The result has the type of `x`, or `out_dtype`.
    """
    options = _options(
        "layer_norm", normalized_shape, epsilon if eps is None else eps, True, out_dtype
    )
    return _NORM.run("layer_norm", (x, weight, bias), options)[0]


@graph_primitive
def rms_norm(
    x: Tensor,
    normalized_shape: NormalizedShape,
    weight: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
    *,
    eps: float | None = None,
    out_dtype: Any = None,
) -> Tensor:
    """Returns `x / sqrt(mean(x**2) + epsilon) * weight` over the trailing axes."""
    options = _options(
        "rms_norm", normalized_shape, epsilon if eps is None else eps, False, out_dtype
    )
    return _NORM.run("rms_norm", (x, weight, None), options)[0]


@graph_primitive
def add_layer_norm(
    x: Tensor,
    residual: Tensor,
    normalized_shape: NormalizedShape,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    *,
    dropout: float = 0.0,
    training: bool = True,
    out_dtype: Any = None,
) -> tuple[Tensor, Tensor]:
    """Returns `layer_norm(x + residual)` and `x + residual`. Both carry gradients.

    While `training`, `dropout` applies to `x` before the sum.
    """
    options = _options("add_layer_norm", normalized_shape, epsilon, True, out_dtype)
    return _add_norm("add_layer_norm", (x, residual, weight, bias), options, dropout, training)


@graph_primitive
def add_rms_norm(
    x: Tensor,
    residual: Tensor,
    normalized_shape: NormalizedShape,
    weight: Tensor | None = None,
    epsilon: float = 1e-5,
    *,
    dropout: float = 0.0,
    training: bool = True,
    out_dtype: Any = None,
) -> tuple[Tensor, Tensor]:
    """Returns `rms_norm(x + residual)` and `x + residual`. Both carry gradients.

    While `training`, `dropout` applies to `x` before the sum.
    """
    options = _options("add_rms_norm", normalized_shape, epsilon, False, out_dtype)
    return _add_norm("add_rms_norm", (x, residual, weight, None), options, dropout, training)


def _set_up(
    layer: paddle.nn.Layer,
    normalized_shape: NormalizedShape,
    epsilon: float,
    weight_attr: Any,
    bias_attr: Any,
    dtype: Any = None,
) -> None:
    api = type(layer).__name__
    shape = as_shape(api, "normalized_shape", normalized_shape)
    as_float(api, "epsilon", epsilon)
    check_parameter_attrs(api, weight_attr=weight_attr, bias_attr=bias_attr)
    if not shape or min(shape) < 1:
        raise wrong_value(api, f"normalized_shape must hold positive sizes, but is {shape}")
    if not 0 <= epsilon < math.inf:
        raise wrong_value(api, f"epsilon must be finite and not negative, but is {epsilon}")
    paddle.nn.Layer.__init__(layer, dtype=dtype or paddle.get_default_dtype())
    keep_float32_under_amp(layer)
    layer._normalized_shape, layer._epsilon = shape, epsilon
    layer._weight_attr, layer._bias_attr = weight_attr, bias_attr
    size = [math.prod(shape)]
    layer.weight = layer.create_parameter(
        size, weight_attr, layer._dtype, default_initializer=Constant(1.0)
    )
    layer.bias = layer.create_parameter(size, bias_attr, layer._dtype, is_bias=True)


class FastLayerNorm(paddle.nn.LayerNorm):
    """A faster `nn.LayerNorm`, with its keywords and its state dict."""

    def __init__(
        self,
        normalized_shape: NormalizedShape,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
        *,
        eps: float | None = None,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        _set_up(
            self,
            normalized_shape,
            epsilon if eps is None else eps,
            weight_attr if elementwise_affine else False,
            bias_attr if elementwise_affine and bias else False,
            dtype,
        )
        if device is not None:
            self.to(device=device)

    def forward(self, x: Any = None, residual: Tensor | None = None, input: Any = None) -> Any:
        """Returns the normalised `x`; with a residual, the pair that `add_layer_norm` returns."""
        x = x if input is None else input  # nn.LayerNorm's name for it
        if isinstance(residual, NoneType):  # `is None` on a tensor breaks SOT's graph
            return layer_norm(x, self._normalized_shape, self.weight, self.bias, self._epsilon)
        return add_layer_norm(
            x, residual, self._normalized_shape, self.weight, self.bias, self._epsilon
        )


class FastRMSNorm(paddle.nn.Layer):
    """RMSNorm with a learned weight."""

    def __init__(
        self,
        normalized_shape: NormalizedShape,
        epsilon: float = 1e-5,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        _set_up(self, normalized_shape, epsilon, weight_attr, False)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Any:
        """Returns the normalised `x`; with a residual, the pair that `add_rms_norm` returns."""
        if isinstance(residual, NoneType):
            return rms_norm(x, self._normalized_shape, self.weight, self._epsilon)
        return add_rms_norm(x, residual, self._normalized_shape, self.weight, self._epsilon)

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"
