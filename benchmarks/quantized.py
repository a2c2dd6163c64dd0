"""8-bit products and layers. Weights are quantised once, outside the timed call."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle

import paddle_fused as pf
from benchmarks.case import Case, Function, Operand
from benchmarks.frameworks import torch
from benchmarks.linear import Sizes

GPU_SIZES = [(4096, 4096, 14336), (32, 4096, 14336), (1, 4096, 14336)]
CPU_SIZES = [(1024, 768, 3072), (16, 4096, 4096), (1, 4096, 4096)]
LARGEST_CODES = {"int8": 127, "int8_weight": 127, "fp8": 448}
MODES = ["int8", "int8_weight", *["fp8"] * (int(paddle.version.major) >= 3)]


def cases(on_gpu: bool) -> Iterator[Case]:
    for mode in MODES:
        for sizes in GPU_SIZES if on_gpu else CPU_SIZES:
            yield case(mode, sizes, "bfloat16" if on_gpu else "float32")
    if not on_gpu:
        return
    yield int8_product((8192, 8192, 8192), "int32")
    yield int8_product((16384, 768, 3072), "bfloat16")
    if "fp8" in MODES:
        yield fp8_product(GPU_SIZES[0])
    yield quantize(Operand((16384, 4096), "bfloat16"))


def _rounded_rows(x: Any, mode: str = "int8") -> tuple[Any, Any]:
    scale = x.abs().amax(-1, keepdim=True).float() / LARGEST_CODES[mode]
    codes = x / scale
    return codes.to(torch.float8_e4m3fn) if mode == "fp8" else codes.round().to(torch.int8), scale


def _exact_layer(mode: str, x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    def rounded(rows: np.ndarray) -> np.ndarray:
        scale = np.abs(rows).max(-1, keepdims=True) / np.float32(LARGEST_CODES[mode])
        codes = rows / scale
        step = 2.0 ** (np.maximum(np.frexp(codes)[1], -5) - 4) if mode == "fp8" else 1
        return np.asarray(np.rint(codes / step) * step * scale)

    return np.asarray((x if mode == "int8_weight" else rounded(x)) @ rounded(weight).T)


def _padded(x: Any, rows: int) -> Any:
    """PyTorch's 8-bit products take multiples of 16, and for int8 more than 16 rows."""
    widths = (0, -x.shape[1] % 16, 0, max(rows - x.shape[0], 0))
    return torch.nn.functional.pad(x, widths, value=0) if any(widths) else x


def _unfused_layer(mode: str, n: int, x: Any, weight: Any, weight_scale: Any) -> Any:
    if mode == "int8_weight":
        return torch.nn.functional.linear(x, weight.to(x.dtype)) * weight_scale.t().to(x.dtype)
    if mode == "fp8":
        codes, scale = _rounded_rows(_padded(x, 0), mode)
        out = torch._scaled_mm(codes, weight.t(), scale, weight_scale.t(), out_dtype=torch.bfloat16)
    else:
        codes, scale = _rounded_rows(_padded(x, 17))
        out = torch._int_mm(codes, weight.t()) * scale * weight_scale.t()
    return out[: len(x), :n].to(x.dtype)


def _peer_layer(mode: str, compiles: bool = False) -> Function:
    """The same layer in PyTorch's own operators."""

    @functools.cache
    def codes(weight: Any) -> Any:
        if mode != "int8_weight":
            weight = _padded(weight, len(weight) + -len(weight) % 16)
        return _rounded_rows(weight, mode)

    layer = functools.cache(
        lambda: torch.compile(_unfused_layer, dynamic=False) if compiles else _unfused_layer
    )
    return lambda x, weight: layer()(mode, len(weight), x, *codes(weight))


def int8_product(sizes: Sizes, out_dtype: str) -> Case:
    """The peer always gives int32."""
    m, k, n = sizes
    operands = [Operand((rows, k), "int8", 30) for rows in (m, n)]
    ones = functools.cache(lambda rows: pf.full([rows], 1.0, "float32"))
    return Case(
        name=f"int8 product {m}x{k}x{n} to {out_dtype}",
        operands=operands,
        ours=pf.int8_matmul
        if out_dtype == "int32"
        else lambda a, b: pf.scaled_matmul(a, b, ones(m), ones(n), out_dtype=out_dtype),
        stock=None,
        eager=lambda a, b: torch._int_mm(a, b.t()),
        traffic=(m + n) * k + Operand((m, n), out_dtype).bytes,
        compiles=False,
        error=0.005 * (out_dtype != "int32"),
    )


def fp8_product(sizes: Sizes) -> Case:
    m, k, n = sizes
    ours = functools.cache(lambda x: pf.quantize(x, "float8_e4m3fn"))
    theirs = functools.cache(lambda x: _rounded_rows(x, "fp8"))
    return Case(
        name=f"fp8 product {m}x{k}x{n} to bfloat16",
        operands=[Operand((rows, k), "bfloat16") for rows in (m, n)],
        ours=lambda a, b: pf.scaled_matmul(
            ours(a)[0], ours(b)[0], ours(a)[1], ours(b)[1], out_dtype="bfloat16"
        ),
        stock=None,
        eager=lambda a, b: torch._scaled_mm(
            theirs(a)[0], theirs(b)[0].t(), theirs(a)[1], theirs(b)[1].t(), out_dtype=a.dtype
        ),
        traffic=(m + n) * k + 2 * m * n,
        compiles=False,
    )


def quantize(x: Operand) -> Case:
    return Case(
        name=f"quantize {'x'.join(map(str, x.shape))} {x.dtype} to int8",
        operands=[x],
        ours=lambda x: pf.quantize(x, "int8"),
        stock=None,
        eager=_rounded_rows,
        traffic=x.bytes + Operand(x.shape, "int8").bytes,
    )


def case(mode: str, sizes: Sizes, dtype: str) -> Case:
    """The peers on the CPU, and "float" on a GPU, are the float layers that it replaces."""
    m, k, n = sizes

    def float_layer(weight: Any) -> paddle.nn.Linear:
        linear = paddle.nn.Linear(1, 1, bias_attr=False)
        del linear.weight
        linear.weight = weight
        return linear

    ours = functools.cache(lambda weight: pf.QuantLinear.from_linear(float_layer(weight.t()), mode))
    stock = functools.cache(lambda weight: float_layer(weight.t().contiguous()))
    unfused = _peer_layer(mode)

    def in_floats(x: Any, weight: Any) -> Any:
        return torch.nn.functional.linear(x, weight)

    x, out = Operand((m, k), dtype), Operand((m, n), dtype)
    return Case(
        name=f"QuantLinear {mode} {m}x{k}x{n} {dtype}",
        operands=[x, Operand((n, k), dtype, k**-0.5)],
        ours=lambda x, weight: ours(weight)(x),
        stock=lambda x, weight: stock(weight)(x),
        eager=lambda x, weight: (unfused if x.is_cuda else in_floats)(x, weight),
        traffic=x.bytes + k * n + out.bytes,
        specialists={"float": in_floats, "compile": _peer_layer(mode, compiles=True)},
        exact=functools.partial(_exact_layer, mode),
    )
