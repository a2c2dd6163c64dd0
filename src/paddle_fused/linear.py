"""activation(x @ weight + bias) as one operator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from paddle_fused._amp import cast_for_product
from paddle_fused._arguments import (
    as_activation,
    as_bool,
    as_precision_option,
    as_sizes,
    check_parameter_attrs,
    wrong_value,
)
from paddle_fused._compat import autocast_dtype, graph_primitive, in_dygraph, lacks_stock_kernels
from paddle_fused._operator import Operator


def _operator(name: str) -> Operator:
    return Operator(name, ("x", "the weight"), ("the bias",), inference_name="pf_linear")


# Each keeps the least that the activation's gradient needs. `_KEEP_NOTHING` takes any activation,
# and computes the pre-activation again if a gradient is asked for after all.
_KEEP_NOTHING = _operator("pf_linear")
_KEEP_PREACTIVATION = _operator("pf_linear_pre")
_OPERATORS = {"none": _KEEP_NOTHING, "relu": _operator("pf_linear_out")}


@graph_primitive
def _product(
    api: str,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    transpose_x: bool,
    transpose_weight: bool,
    activation: str | None,
    precision: str | None = None,
    training: bool = True,
) -> Tensor:
    activation = as_activation(api, activation)
    inputs: Sequence[Tensor | None] = (x, weight, bias)
    if dtype := autocast_dtype():
        inputs = cast_for_product(inputs, dtype)
    # An exported graph still marks its parameters as trainable, so the layer's mode decides there.
    operator = (
        _OPERATORS.get(activation, _KEEP_PREACTIVATION)
        if training or in_dygraph()
        else _KEEP_NOTHING
    )
    flip_x = as_bool(api, "transpose_x", transpose_x)
    flip_weight = as_bool(api, "transpose_weight", transpose_weight)
    options = f"activation={activation};transpose_x={+flip_x};transpose_weight={+flip_weight}"
    return operator.run(api, inputs, options + as_precision_option(api, precision))[0]


@graph_primitive
def fused_matmul_bias(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
    *,
    activation: str | None = None,
) -> Tensor:
    """Returns `activation(x @ y + bias)` for a 2-D `y`.

    The leading axes of `x` are rows; with `transpose_x`, its first axis is the inner one.
    With neither a bias nor an activation this is `paddle.matmul`, which also takes batches.
    """
    api = "fused_matmul_bias"
    transpose_x = as_bool(api, "transpose_x", transpose_x)
    transpose_y = as_bool(api, "transpose_y", transpose_y)
    if (
        bias is None
        and as_activation(api, activation) == "none"
        and hasattr(x, "stop_gradient")
        and hasattr(y, "stop_gradient")
        and (y.ndim != 2 or (transpose_x and x.ndim != 2))
    ):
        return _batched_matmul(api, x, y, transpose_x, transpose_y)
    return _product(api, x, y, bias, transpose_x, transpose_y, activation)


def _batched_matmul(api: str, x: Tensor, y: Tensor, *transposes: bool) -> Tensor:
    try:
        if x.dtype == y.dtype and lacks_stock_kernels(x):
            return paddle.matmul(x.astype("float32"), y.astype("float32"), *transposes).astype(
                x.dtype
            )
        return paddle.matmul(x, y, *transposes)
    except ValueError as error:
        raise wrong_value(api, str(error)) from None


@graph_primitive
def fused_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    transpose_weight: bool = False,
    name: str | None = None,
    *,
    activation: str | None = None,
    precision: str | None = None,
) -> Tensor:
    """Returns `activation(x @ weight + bias)`, where `weight` is `[in, out]`.

    `activation` is None, "relu", "gelu" (the erf form, as `nn.GELU`), "gelu_tanh" or "silu".
    With `precision="fp8"`, the products of both passes round their operands to FP8.
    """
    return _product("fused_linear", x, weight, bias, False, transpose_weight, activation, precision)


@graph_primitive
def fused_linear_activation(
    x: Tensor,
    y: Tensor,
    bias: Tensor | None,
    trans_x: bool = False,
    trans_y: bool = False,
    activation: str | None = None,
) -> Tensor:
    """As `fused_matmul_bias`, but "gelu" is the tanh form, as in Paddle's function of this name."""
    activation = "gelu_tanh" if isinstance(activation, str) and activation == "gelu" else activation
    return _product("fused_linear_activation", x, y, bias, trans_x, trans_y, activation)


class FusedLinear(paddle.nn.Linear):
    """`nn.Linear` and an optional activation as one operator. Their state dicts interchange."""

    # Also for the layers that `fuse` converts.
    transpose_weight = False
    activation: str | None = None
    precision: str | None = None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        transpose_weight: bool = False,
        name: str | None = None,
        *,
        activation: str | None = None,
        precision: str | None = None,
    ) -> None:
        api = "FusedLinear"
        shape = as_sizes(api, in_features=in_features, out_features=out_features)
        as_precision_option(api, precision)
        as_activation(api, activation)
        check_parameter_attrs(api, weight_attr=weight_attr, bias_attr=bias_attr)
        paddle.nn.Layer.__init__(self)
        self.transpose_weight = as_bool(api, "transpose_weight", transpose_weight)
        self.activation, self.precision = activation, precision
        self.name = name
        self._dtype = paddle.get_default_dtype()
        self._weight_attr, self._bias_attr = weight_attr, bias_attr
        self.weight = self.create_parameter(shape[::-1] if transpose_weight else shape, weight_attr)
        self.bias = self.create_parameter(shape[1:], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return self._activated(input, self.activation)

    def _activated(self, input: Tensor, activation: str | None) -> Tensor:
        return _product(
            "FusedLinear",
            input,
            self.weight,
            self.bias,
            False,
            self.transpose_weight,
            activation,
            self.precision,
            self.training,
        )

    def extra_repr(self) -> str:
        sizes = self.weight.shape[::-1] if self.transpose_weight else self.weight.shape
        text = f"in_features={sizes[0]}, out_features={sizes[1]}, activation={self.activation}"
        return f"{text}, precision={self.precision}" if self.precision else text
