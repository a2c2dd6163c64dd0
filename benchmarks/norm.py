"""LayerNorm, RMSNorm and their residual forms."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import paddle

import paddle_fused as pf
from benchmarks.case import Case, Operand
from benchmarks.frameworks import torch

GPU_SHAPES = [
    (262144, 96),
    (16384, 768),
    (16384, 1133),
    (16384, 1152),
    (16384, 4096),
    (2048, 32768),
]
CPU_SHAPES = [(4096, 768), (32768, 96), (1024, 4099), (2, 64)]


def cases(on_gpu: bool) -> Iterator[Case]:
    dtype = "bfloat16" if on_gpu else "float32"
    for backward in (False, True):
        for shape in GPU_SHAPES if on_gpu else CPU_SHAPES:
            yield case("layer_norm", shape, dtype, backward)
        for name in ("rms_norm", "add_layer_norm", "add_rms_norm"):
            yield case(name, (16384, 4096) if on_gpu else (4096, 768), dtype, backward)
    # On a custom device Paddle draws the seed on the CPU, which a CUDA graph cannot hold.
    if paddle.get_device().startswith(("cpu", "gpu")):
        yield case("add_layer_norm", (16384, 4096) if on_gpu else (4096, 768), dtype, True, 0.1)


def case(name: str, shape: tuple[int, int], dtype: str, backward: bool, dropout: float = 0) -> Case:
    adds, centered, width = name.startswith("add_"), "layer" in name, shape[1]
    matrix, vector = Operand(shape, dtype), Operand((width,), dtype)
    count = 1 + adds
    operator = getattr(pf, name)

    def unfused(functional: Any, *inputs: Any) -> Any:
        x = functional.dropout(inputs[0], dropout) if dropout else inputs[0]
        x = x + inputs[1] if adds else x
        y = (functional.layer_norm if centered else functional.rms_norm)(
            x, [width], *inputs[count:], 1e-5
        )
        return (y, x) if adds else y

    return Case(
        name=f"{name}{'+dropout' * bool(dropout)} {shape[0]}x{width} {dtype}",
        operands=[matrix] * count + [vector] * (1 + centered),
        ours=(lambda x, r, *w: operator(x, r, width, *w, dropout=dropout))
        if adds
        else (lambda x, *w: operator(x, width, *w)),
        stock=functools.partial(unfused, _PaddleNorms),
        eager=lambda *inputs: unfused(torch.nn.functional, *inputs),
        traffic=matrix.bytes * (2 * count + (1 + 2 * count) * backward),
        incoming=[matrix] * (count * backward),
        specialists={"Liger": _liger, "QuACK": _quack} if name == "layer_norm" else {},
        error=2 * dropout**0.5,  # each draws its own mask
    )


class _PaddleNorms:
    layer_norm = staticmethod(paddle.nn.functional.layer_norm)
    dropout = staticmethod(paddle.nn.functional.dropout)

    @staticmethod
    def rms_norm(x: Any, _: list[int], weight: Any, epsilon: float) -> Any:
        """Paddle has an operator for this only on the GPU, in its newest versions."""
        return x * paddle.rsqrt(x.square().mean(-1, keepdim=True) + epsilon) * weight


def _liger(x: Any, weight: Any, bias: Any, *dy: Any) -> Any:
    from liger_kernel.ops import layer_norm

    y, x, mean, rstd, *_ = layer_norm.layer_norm_forward(x, weight, bias, 1e-5)
    return y, dy and layer_norm.layer_norm_backward(*dy, x, weight, bias, mean, rstd)


def _quack(x: Any, weight: Any, bias: Any, *dy: Any) -> Any:
    from quack.rmsnorm import layernorm_bwd, layernorm_fwd

    weight, bias = _as_float32(weight), _as_float32(bias)
    y, rstd, mean = layernorm_fwd(x, weight, bias, 1e-5, True, True)
    return y, dy and layernorm_bwd(x, weight, *dy, rstd, mean)


@functools.lru_cache(maxsize=256)
def _as_float32(parameter: Any) -> Any:
    """QuACK takes float32 parameters, and the cast is no part of its time."""
    return parameter.detach().float()
