"""Elementwise operations on views."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import paddle

import paddle_fused as pf
from benchmarks.case import Case, Function, Operand
from benchmarks.frameworks import torch

OTHER_FUNCTIONS = [
    "subtract",
    "multiply",
    "divide",
    "remainder",
    "floor_divide",
    "copysign",
    "maximum",
    "minimum",
    "fmax",
    "fmin",
    "heaviside",
]


def layouts(n: int, dtype: str) -> dict[str, tuple[Operand, Operand]]:
    """Pairs whose result has about n * n elements."""
    operand = functools.partial(Operand, dtype=dtype, scale=30 if "int" in dtype else 1)
    square, odd = operand((n, n)), operand((n - 1, n - 1))
    images, heads = (n * n // 2**20, 256, 64, 64), (n * n // 2**22, 32, 1024, 128)
    return {
        "dense": (square, square),
        "x + y.T": (square, operand((n, n), strides=(1, n))),
        "NCHW + NHWC": (operand(images), operand(images, strides=(2**20, 1, 2**14, 256))),
        "offset slice": (operand((n, n), strides=(n + 8, 1), offset=1), square),
        "heads permuted": (operand(heads), operand(heads, strides=(2**22, 128, 4096, 1))),
        "row": (square, operand((n,))),
        "column": (square, operand((n, 1))),
        "channel": (operand(images), operand((256, 1, 1))),
        "stepped": (
            operand((n, n // 2), strides=(n, 2)),
            operand((n, n // 2), strides=(n, 2), offset=1),
        ),
        "odd x + y.T": (odd, operand(odd.shape, strides=(1, n - 1))),
        "odd row": (odd, operand((n - 1,))),
        "row of 3": (operand((n * n // 3, 3)), operand((3,))),
    }


def cases(on_gpu: bool) -> Iterator[Case]:
    n, usual = (8192, "bfloat16") if on_gpu else (2048, "float32")
    pairs = layouts(n, usual)
    for layout, pair in pairs.items():
        yield case("add", layout, pair)
    for name in OTHER_FUNCTIONS:
        yield case(name, "x, y.T", pairs["x + y.T"])
    for dtype in ("int8", "int32", "float16", "float32", "complex64"):
        if dtype != usual:
            yield case("add", "x + y.T", layouts(n, dtype)["x + y.T"])
    yield case(
        "add", "mixed with float16", (layouts(n, "float32")["dense"][0], Operand((n, n), "float16"))
    )
    yield from one_operand_cases("dense", pairs["dense"][0])
    for name, layout in [("add", "row"), ("divide", "dense"), ("maximum", "dense")]:
        yield case(name, layout, pairs[layout], backward=True)
    for layout in ("dense", "x + y.T", "row", "column", "channel"):
        yield case("multiply", layout.replace(" +", ","), pairs[layout], backward=True)
    if not on_gpu:
        tiny = Operand((2, 3), usual)
        yield case("add", "tiny", (tiny, tiny))
        yield case("add", "tiny view", (tiny, dataclasses.replace(tiny, strides=(1, 2))))
        yield case("add", "tiny", (tiny, tiny), backward=True)
        yield from one_operand_cases("tiny", tiny)


def case(name: str, layout: str, pair: tuple[Operand, Operand], backward: bool = False) -> Case:
    x, y = pair
    out = Operand(x.shape, x.dtype)
    inputs = x.bytes + y.bytes
    return Case(
        name=f"{name} {layout} {'x'.join(map(str, x.shape))} {x.dtype}",
        operands=[x, y],
        ours=getattr(pf, name),
        stock=getattr(paddle, name, None),
        eager=lambda x, y: getattr(torch, name)(x, y),
        traffic=inputs * (1 + (layout == "stepped"))
        + out.bytes
        + backward * (out.bytes + inputs * (1 + (name != "add"))),
        incoming=[out] * backward,
        compiles=name == "add" or backward,
    )


def one_operand_cases(layout: str, x: Operand) -> Iterator[Case]:
    def call(module: Any, name: str, value: float) -> Function:
        return lambda tensor: getattr(module, name)(tensor, value)

    for name, in_torch, passes in [("scale", "mul", 2), ("full_like", "full_like", 1)]:
        yield Case(
            name=f"{name} {layout} {'x'.join(map(str, x.shape))} {x.dtype}",
            operands=[x],
            ours=call(pf, name, 1.5),
            stock=call(paddle, name, 1.5),
            eager=call(torch, in_torch, 1.5),
            traffic=passes * x.bytes,
            compiles=False,
        )
