"""Which layers an operator can stand in for, without calling them.

This is asked at each call, since a layer may get a hook or be replaced at any time.
"""

from __future__ import annotations

from typing import Any

import paddle.nn.functional as F
from paddle import nn

from paddle_fused.linear import FusedLinear
from paddle_fused.norm import FastLayerNorm
from paddle_fused.quantized import QuantLinear


def acts_as(layer: Any, kind: type[nn.Layer]) -> bool:
    """Whether calling the layer does just what `kind.forward` does."""
    return (
        isinstance(layer, kind)
        and layer.__class__.forward is kind.forward  # SOT in Paddle 3.0 cannot trace type()
        and not layer._forward_pre_hooks
        and not layer._forward_post_hooks
        and "forward" not in layer.__dict__
    )


def takes_activation(layer: Any) -> bool:
    return (acts_as(layer, FusedLinear) or acts_as(layer, QuantLinear)) and layer.activation is None


def is_bare_linear(layer: Any) -> bool:
    return acts_as(layer, FusedLinear) and layer.activation is None and not layer.transpose_weight


def is_fast_norm(layer: Any) -> bool:
    return acts_as(layer, FastLayerNorm)


def activation_name(activation: Any) -> str | None:
    """Our name for one of Paddle's activation layers or functions."""
    if acts_as(activation, nn.GELU):
        return "gelu_tanh" if activation._approximate in (True, "tanh") else "gelu"
    if activation is F.gelu:
        return "gelu"
    if activation is F.relu or acts_as(activation, nn.ReLU):
        return "relu"
    if activation is F.silu or activation is F.swish:
        return "silu"
    return "silu" if acts_as(activation, nn.Silu) or acts_as(activation, nn.Swish) else None


def dropout_rate(layer: Any) -> float | None:
    """The share of single elements that the layer drops now, or None if it does something else."""
    if not acts_as(layer, nn.Dropout) or layer.mode != "upscale_in_train":
        return None
    if not layer.training:
        return 0.0
    return float(layer.p) if layer.axis is None and isinstance(layer.p, (int, float)) else None
