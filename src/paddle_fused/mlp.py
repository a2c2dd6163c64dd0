"""Two linear layers and the activation between them as one operator."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from paddle_fused._amp import cast_for_product
from paddle_fused._arguments import (
    as_activation,
    as_precision_option,
    as_sizes,
    check_parameter_attrs,
)
from paddle_fused._compat import autocast_dtype, graph_primitive, in_dygraph, lacks_stock_kernels
from paddle_fused._kinds import is_bare_linear, takes_activation
from paddle_fused._library import native
from paddle_fused._operator import Operator
from paddle_fused.linear import FusedLinear

_INPUTS = ("x", "weight1", "weight2"), ("bias1", "bias2")
_KEEP_NOTHING = Operator("pf_mlp", *_INPUTS)
_KEEP_PREACTIVATION = Operator("pf_mlp_pre", *_INPUTS, inference_name="pf_mlp")
_ACTIVATIONS = native.activations + native.gated_activations


@graph_primitive
def _mlp(
    api: str,
    inputs: Sequence[Tensor | None],
    activation: str | None,
    precision: str | None,
    training: bool,
) -> Tensor:
    activation = as_activation(api, activation, _ACTIVATIONS)
    options = f"activation={activation}{as_precision_option(api, precision)}"
    if dtype := autocast_dtype():
        inputs = cast_for_product(inputs, dtype)
    operator = _KEEP_PREACTIVATION if training or in_dygraph() else _KEEP_NOTHING
    return operator.run(api, inputs, options)[0]


@graph_primitive
def fused_mlp(
    x: Tensor,
    weight1: Tensor,
    bias1: Tensor | None,
    weight2: Tensor,
    bias2: Tensor | None,
    activation: str | None = "gelu",
    *,
    precision: str | None = None,
) -> Tensor:
    """Returns `activation(x @ weight1 + bias1) @ weight2 + bias2`.

    Besides those of `fused_linear`, `activation` may be "swiglu" or "geglu". `weight1` is then
    `[in, 2 * hidden]`, with the gate's half first.
    """
    return _mlp("fused_mlp", (x, weight1, weight2, bias1, bias2), activation, precision, True)


def can_join(first: nn.Layer, second: nn.Layer) -> bool:
    return is_bare_linear(first) and is_bare_linear(second) and first.precision == second.precision


def run_joined(first: nn.Layer, activation: str | None, second: nn.Layer, x: Tensor) -> Tensor:
    inputs = (x, first.weight, second.weight, first.bias, second.bias)
    return _mlp("FusedMLP", inputs, activation, first.precision, first.training)


@graph_primitive
def _activate_apart(z: Tensor, activation: str | None) -> Tensor:
    if lacks_stock_kernels(z):
        return _activate_apart(z.astype("float32"), activation).astype(z.dtype)
    if activation in ("swiglu", "geglu"):
        gate, value = paddle.split(z, 2, -1)
        return (F.silu(gate) if activation == "swiglu" else F.gelu(gate)) * value
    if activation == "gelu_tanh":
        return F.gelu(z, approximate=True)
    return z if activation in (None, "none") else getattr(F, str(activation))(z)


def _named_for(layer: str, attr: Any) -> Any:
    """Two parameters cannot have one name."""
    if isinstance(attr, str):
        attr = paddle.ParamAttr(attr)
    if isinstance(attr, paddle.ParamAttr) and attr.name:
        attr = copy.copy(attr)
        attr.name = f"{attr.name}.{layer}"
    return attr


class FusedMLP(nn.Layer):
    """The layers `linear1` and `linear2`, and an activation between them, as `fused_mlp`."""

    def __init__(
        self,
        in_features: int,
        hidden_features: int,
        out_features: int | None = None,
        activation: str | None = "gelu",
        weight_attr: Any = None,
        bias_attr: Any = None,
        *,
        precision: str | None = None,
    ) -> None:
        api = "FusedMLP"
        width, hidden, out = as_sizes(
            api,
            in_features=in_features,
            hidden_features=hidden_features,
            out_features=in_features if out_features is None else out_features,
        )
        halves = 1 + (as_activation(api, activation, _ACTIVATIONS) in native.gated_activations)
        as_precision_option(api, precision)
        check_parameter_attrs(api, weight_attr=weight_attr, bias_attr=bias_attr)
        super().__init__()
        self.activation = activation
        for name, sizes in {"linear1": (width, halves * hidden), "linear2": (hidden, out)}.items():
            attrs = _named_for(name, weight_attr), _named_for(name, bias_attr)
            self.add_sublayer(name, FusedLinear(*sizes, *attrs, precision=precision))

    def forward(self, x: Tensor) -> Tensor:
        if can_join(self.linear1, self.linear2):
            return run_joined(self.linear1, self.activation, self.linear2, x)
        if takes_activation(self.linear1) and self.activation not in native.gated_activations:
            return self.linear2(self.linear1._activated(x, self.activation))
        return self.linear2(_activate_apart(self.linear1(x), self.activation))

    def extra_repr(self) -> str:
        return f"activation={self.activation}"
