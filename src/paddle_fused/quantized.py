"""int8 and FP8 products, and a linear layer with one byte for each weight."""

from __future__ import annotations

from typing import Any

import paddle
from paddle import Tensor
from paddle.nn.initializer import Constant

from paddle_fused._amp import cast_for_product
from paddle_fused._arguments import (
    as_activation,
    as_choice,
    as_dtype_name,
    as_float,
    as_sizes,
    check_parameter_attrs,
    wrong_type,
    wrong_value,
)
from paddle_fused._compat import (
    IS_PADDLE_2,
    TENSOR_TYPES,
    autocast_dtype,
    dtype_name,
    graph_primitive,
)
from paddle_fused._library import native
from paddle_fused._operator import Operator
from paddle_fused.fill import full

_QUANTIZE = Operator("pf_quantize", ("x",), differentiable=False)
_MATMUL = Operator(
    "pf_scaled_matmul", ("a", "b"), ("a_scale", "b_scale", "the bias"), differentiable=False
)
_LINEAR = Operator("pf_quant_linear", ("the input", "weight", "weight_scale"), ("the bias",))

_WEIGHT_CODES = {"int8": "int8", "fp8": "float8_e4m3fn", "int8_weight": "int8"}


def check_mode(api: str, mode: str) -> None:
    if as_choice(api, "mode", mode, _WEIGHT_CODES) == "fp8" and IS_PADDLE_2:
        raise wrong_value(api, f"mode 'fp8' needs Paddle 3, but this is {paddle.__version__}")


@graph_primitive
def quantize(x: Tensor, dtype: Any) -> tuple[Tensor, Tensor]:
    """Returns `q` and a float32 `scale` of shape `[..., 1]`, with `x` close to `q * scale`.

    `dtype` is "int8", "float8_e4m3fn" or "float8_e5m2". Values round to nearest even.
    """
    q, scale = _QUANTIZE.run("quantize", (x,), f"dtype={as_dtype_name('quantize', 'dtype', dtype)}")
    return q, scale


@graph_primitive
def int8_matmul(a: Tensor, b: Tensor) -> Tensor:
    """Returns the exact int32 product of `a [..., K]` and the transpose of `b [N, K]`."""
    return _MATMUL.run("int8_matmul", (a, b, None, None, None), "activation=none")[0]


def _as_scale(name: str, scale: Any, beside: Any) -> Tensor:
    if isinstance(scale, TENSOR_TYPES):
        return scale
    return full(
        [],
        as_float("scaled_matmul", name, scale),
        "float32",
        device=getattr(beside, "place", None) if paddle.in_dynamic_mode() else None,
    )


@graph_primitive
def scaled_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor | float,
    b_scale: Tensor | float,
    bias: Tensor | None = None,
    *,
    activation: str | None = None,
    out_dtype: Any = None,
) -> Tensor:
    """Returns `activation((a * a_scale) @ (b * b_scale).T + bias)` for int8 or FP8 `a` and `b`.

    A scale is one number or one for each row. The result has the bias's type, or else float32.
    """
    api = "scaled_matmul"
    options = f"activation={as_activation(api, activation)}"
    if out_dtype is not None:
        options += f";out_dtype={as_dtype_name(api, 'out_dtype', out_dtype)}"
    scales = _as_scale("a_scale", a_scale, a), _as_scale("b_scale", b_scale, a)
    return _MATMUL.run(api, (a, b, *scales, bias), options)[0]


@graph_primitive
def _quant_linear(
    x: Tensor,
    weight: Tensor,
    scale: Tensor,
    bias: Tensor | None,
    mode: str,
    in_features: int,
    activation: str | None,
) -> Tensor:
    if dtype := autocast_dtype():
        (x,) = cast_for_product([x], dtype)
    activation = as_activation("QuantLinear", activation)
    options = f"mode={mode};in_features={in_features};activation={activation}"
    return _LINEAR.run("QuantLinear", (x, weight, scale, bias), options)[0]


class QuantLinear(paddle.nn.Layer):
    """A linear layer with frozen 8-bit weights, which passes a gradient to its input.

    "int8" and "fp8" quantise each row of the input as well; "int8_weight" does not. A new layer is
    empty, to load a checkpoint into.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        mode: str,
        bias_attr: Any = None,
        *,
        activation: str | None = None,
    ) -> None:
        api = "QuantLinear"
        in_features, out_features = as_sizes(
            api, in_features=in_features, out_features=out_features
        )
        check_mode(api, mode)
        as_activation(api, activation)
        check_parameter_attrs(api, bias_attr=bias_attr)
        super().__init__(dtype=paddle.get_default_dtype())
        self.mode, self.in_features, self.activation = mode, in_features, activation
        shape = [out_features, native.padded_length(in_features)]

        def frozen(sizes: list[int], dtype: str) -> Tensor:
            attr = paddle.ParamAttr(initializer=Constant(0), trainable=False)
            return self.create_parameter(sizes, attr, dtype)

        # paddle.save would turn FP8 into int8. As uint8, it cannot be loaded for int8 by mistake.
        self.weight = frozen(shape, "uint8" if mode == "fp8" else "int8")
        self.weight_scale = frozen(shape[:1], "float32")
        self.bias = self.create_parameter(shape[:1], bias_attr, self._dtype, is_bias=True)

    @classmethod
    def from_linear(cls, linear: paddle.nn.Linear, mode: str) -> QuantLinear:
        """Returns a quantised copy of the layer, on the same device."""
        api = "QuantLinear.from_linear"
        if not isinstance(linear, paddle.nn.Linear):
            raise wrong_type(api, "linear", "an nn.Linear", type(linear))
        if not paddle.in_dynamic_mode():
            raise wrong_value(api, "a static graph's weights have no values; quantise in dygraph")
        rows = linear.weight.detach()
        if not getattr(linear, "transpose_weight", False):
            rows = rows.t()
        layer = cls(
            rows.shape[1],
            rows.shape[0],
            mode,
            False,
            activation=getattr(linear, "activation", None),
        )
        q, scale = _QUANTIZE.run(api, (rows,), f"dtype={_WEIGHT_CODES[mode]};padded=1")
        _become(layer.weight, q.view("uint8") if mode == "fp8" else q)
        _become(layer.weight_scale, scale.reshape([-1]))
        if linear.bias is not None:
            layer.bias = layer.create_parameter(
                linear.bias.shape, None, dtype_name(linear.bias.dtype), is_bias=True
            )
            _become(layer.bias, linear.bias.detach().clone())
            layer.bias.stop_gradient = linear.bias.stop_gradient
        return layer

    def forward(self, input: Tensor) -> Tensor:
        return self._activated(input, self.activation)

    def _activated(self, input: Tensor, activation: str | None) -> Tensor:
        return _quant_linear(
            input,
            self.weight,
            self.weight_scale,
            self.bias,
            self.mode,
            self.in_features,
            activation,
        )

    def _apply(self, func: Any, device: Any, dtype: Any, *others: Any, **options: Any) -> None:
        """`Layer.to` and `amp.decorate` come here. They may move all, but cast only the bias."""

        def keeping_types(tensor: Tensor, device: Any, dtype: Any, blocking: Any) -> Any:
            is_fixed = tensor is self.weight or tensor is self.weight_scale
            return func(tensor, device, None if is_fixed else dtype, blocking)

        super()._apply(keeping_types, device, dtype, *others, **options)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.weight.shape[0]}"
        return f"{sizes}, mode={self.mode}, activation={self.activation}"


def _become(parameter: Tensor, value: Tensor) -> None:
    parameter.get_tensor()._share_data_with(value.get_tensor())
