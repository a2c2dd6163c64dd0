"""Linear layers with 8-bit weights. They are quantised once, outside the timed call."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import paddle

import paddle_fused as pf
from benchmarks.case import Case, Operand
from benchmarks.frameworks import torch

GPU_SIZES = [(4096, 4096, 14336), (32, 4096, 14336), (1, 4096, 14336)]
CPU_SIZES = [(1024, 768, 3072), (16, 4096, 4096), (1, 4096, 4096)]
MODES = ["int8", "int8_weight", *["fp8"] * (int(paddle.version.major) >= 3)]


def cases(on_gpu: bool) -> Iterator[Case]:
    for mode in MODES:
        for sizes in GPU_SIZES if on_gpu else CPU_SIZES:
            yield case(mode, sizes, "bfloat16" if on_gpu else "float32")


def case(mode: str, sizes: tuple[int, int, int], dtype: str) -> Case:
    """The peers are the float layers that quantisation replaces."""
    m, k, n = sizes

    @functools.cache
    def layer(weight: Any) -> pf.QuantLinear:
        linear = pf.FusedLinear(1, 1, bias_attr=False, transpose_weight=True)
        del linear.weight
        linear.weight = weight
        return pf.QuantLinear.from_linear(linear, mode)

    x, out = Operand((m, k), dtype), Operand((m, n), dtype)
    return Case(
        name=f"QuantLinear {mode} {m}x{k}x{n} {dtype}",
        operands=[x, Operand((n, k), dtype, k**-0.5)],
        ours=lambda x, weight: layer(weight)(x),
        stock=functools.partial(paddle.matmul, transpose_y=True),
        eager=lambda x, weight: torch.nn.functional.linear(x, weight),
        traffic=x.bytes + k * n + out.bytes,
        compiles=False,
        error=0.05 if mode == "fp8" else 0.02,
    )
