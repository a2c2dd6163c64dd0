"""Linear layers with a bias and an activation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle

import paddle_fused as pf
from benchmarks.case import Case, Function, Operand
from benchmarks.frameworks import torch

Sizes = tuple[int, int, int]

GPU_SIZES = [
    (16384, 768, 3072),
    (8192, 4096, 16384),
    (16384, 768, 3071),
    (16, 4096, 14336),
    (1, 4096, 4096),
]
CPU_SIZES = [(1024, 768, 3072), (333, 1001, 517), (16, 768, 3072), (1, 768, 3072), (2, 16, 16)]


def cases(on_gpu: bool) -> Iterator[Case]:
    dtype, usual = ("bfloat16", "gelu_tanh") if on_gpu else ("float32", "gelu")
    sizes = GPU_SIZES if on_gpu else CPU_SIZES
    for size in sizes:
        yield case(size, usual, dtype, False)
    for activation in ("none", "relu", "gelu", "silu"):
        if activation != usual:
            yield case(sizes[0], activation, dtype, False)
    for size in sizes[:3]:
        yield case(size, usual, dtype, True)


def case(sizes: Sizes, activation: str, dtype: str, backward: bool) -> Case:
    m, k, n = sizes
    operands = [Operand((m, k), dtype), Operand((k, n), dtype, k**-0.5), Operand((n,), dtype)]
    out = Operand((m, n), dtype)
    stock = stock_activation(paddle.nn.functional, activation, True)
    return Case(
        name=f"linear+{activation} {m}x{k}x{n} {dtype}",
        operands=operands,
        ours=lambda x, w, b: pf.fused_linear(x, w, b, activation=activation),
        stock=lambda x, w, b: stock(paddle.nn.functional.linear(x, w, b)),
        eager=lambda x, w, b: stock_activation(torch.nn.functional, activation, "tanh")(
            torch.addmm(b, x, w)
        ),
        traffic=(sum(operand.bytes for operand in operands) + out.bytes) * (3 if backward else 1),
        incoming=[out] * backward,
        specialists={} if backward else _specialists(activation),
        products=[(m, k, n), (m, n, k), (k, m, n)] if backward else [sizes],
        compiles=False,
    )


def stock_activation(functional: Any, name: str, tanh_form: bool | str) -> Function:
    if name == "gelu_tanh":
        return lambda z: functional.gelu(z, approximate=tanh_form)
    return (lambda z: z) if name == "none" else getattr(functional, name)


def _specialists(activation: str) -> dict[str, Function]:
    def cublaslt(x: Any, w: Any, b: Any) -> Any:
        return torch._addmm_activation(b, x, w, use_gelu=activation == "gelu_tanh")

    def quack(x: Any, w: Any, b: Any) -> Any:
        from quack.gemm_interface import gemm_act

        return gemm_act(
            x, w, bias=b, activation="gelu_tanh_approx", store_preact=False, tuned=False
        )

    if activation == "gelu_tanh":
        return {"cuBLASLt": cublaslt, "QuACK": quack}
    return {"cuBLASLt": cublaslt} if activation == "relu" else {}
