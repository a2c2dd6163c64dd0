"""Fast fused operators for PaddlePaddle, on GPU and CPU."""

from paddle_fused.elementwise import (
    add,
    copysign,
    divide,
    floor_divide,
    fmax,
    fmin,
    heaviside,
    maximum,
    minimum,
    multiply,
    remainder,
    scale,
    subtract,
)
from paddle_fused.fill import full, full_like
from paddle_fused.fusion import fuse
from paddle_fused.linear import (
    FusedLinear,
    fused_linear,
    fused_linear_activation,
    fused_matmul_bias,
)
from paddle_fused.mlp import FusedMLP, fused_mlp
from paddle_fused.norm import (
    FastLayerNorm,
    FastRMSNorm,
    add_layer_norm,
    add_rms_norm,
    layer_norm,
    rms_norm,
)
from paddle_fused.partial import PartialSum, partial_sum
from paddle_fused.quantized import QuantLinear, int8_matmul, quantize, scaled_matmul

__version__ = "0.1.0"

__all__ = [
    "FastLayerNorm",
    "FastRMSNorm",
    "FusedLinear",
    "FusedMLP",
    "PartialSum",
    "QuantLinear",
    "add",
    "add_layer_norm",
    "add_rms_norm",
    "copysign",
    "divide",
    "floor_divide",
    "fmax",
    "fmin",
    "full",
    "full_like",
    "fuse",
    "fused_linear",
    "fused_linear_activation",
    "fused_matmul_bias",
    "fused_mlp",
    "heaviside",
    "int8_matmul",
    "layer_norm",
    "maximum",
    "minimum",
    "multiply",
    "partial_sum",
    "quantize",
    "remainder",
    "rms_norm",
    "scale",
    "scaled_matmul",
    "subtract",
]
