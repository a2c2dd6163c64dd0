"""Fast fused operators for PaddlePaddle, on GPU and CPU."""

from paddle_fused.linear import (
    FusedLinear,
    fused_linear,
    fused_linear_activation,
    fused_matmul_bias,
)
from paddle_fused.norm import (
    FastLayerNorm,
    FastRMSNorm,
    add_layer_norm,
    add_rms_norm,
    layer_norm,
    rms_norm,
)
from paddle_fused.partial import PartialSum, partial_sum

__all__ = [
    "FastLayerNorm",
    "FastRMSNorm",
    "FusedLinear",
    "PartialSum",
    "add_layer_norm",
    "add_rms_norm",
    "fused_linear",
    "fused_linear_activation",
    "fused_matmul_bias",
    "layer_norm",
    "partial_sum",
    "rms_norm",
]
