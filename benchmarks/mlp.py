"""MLPs, stacks of blocks and a whole training step."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import paddle
from paddle import nn

import paddle_fused as pf
from benchmarks.case import Case, Function, Operand
from benchmarks.frameworks import torch
from benchmarks.linear import Sizes, stock_activation

BLOCKS = 4


def cases(on_gpu: bool) -> Iterator[Case]:
    if on_gpu:
        small, large = (16384, 768, 3072), (8192, 4096, 16384)
        for sizes in (small, large):
            yield case(sizes, "gelu_tanh", "bfloat16")
            yield case(sizes, "gelu_tanh", "bfloat16", "fp8")
        yield case((8192, 2048, 5632), "swiglu", "bfloat16")
        yield case((5000, 1280, 5120), "gelu", "float16")
        yield stack(small, "bfloat16")
    else:
        for activation in ("gelu", "swiglu"):
            yield case((1024, 768, 3072), activation, "float32")
        yield training_step(8, 128, 512)


def _parameters(sizes: Sizes, dtype: str, halves: int = 1) -> list[Operand]:
    _, width, hidden = sizes
    return [
        Operand((width, halves * hidden), dtype, width**-0.5),
        Operand((halves * hidden,), dtype),
        Operand((hidden, width), dtype, hidden**-0.5),
        Operand((width,), dtype),
    ]


def _products(sizes: Sizes, halves: int = 1) -> list[Sizes]:
    m, k, n = sizes
    return [
        (m, k, halves * n),
        (m, halves * n, k),
        (k, m, halves * n),
        (m, n, k),
        (m, k, n),
        (n, m, k),
    ]


def _unfused(in_torch: bool, activation: str, x: Any, w1: Any, b1: Any, w2: Any, b2: Any) -> Any:
    functional = (torch if in_torch else paddle).nn.functional
    linear: Function = (lambda x, w, b: torch.addmm(b, x, w)) if in_torch else functional.linear
    z = linear(x, w1, b1)
    if activation == "swiglu":
        gate, value = z.chunk(2, -1)
        return linear(functional.silu(gate) * value, w2, b2)
    return linear(stock_activation(functional, activation, "tanh" if in_torch else True)(z), w2, b2)


def _quack(x: Any, w1: Any, b1: Any, w2: Any, b2: Any, dy: Any) -> Any:
    from quack.mlp import mlp_func

    inputs = (x, _rows_first(w1), _rows_first(w2))
    return torch.autograd.grad(
        mlp_func(*inputs, "gelu_tanh_approx", b1, b2, tuned=False), [*inputs, b1, b2], dy
    )


@functools.lru_cache(maxsize=8)
def _rows_first(weight: Any) -> Any:
    """QuACK takes PyTorch's layout, and the change is no part of its time."""
    return weight.detach().t().contiguous().requires_grad_()


def case(sizes: Sizes, activation: str, dtype: str, precision: str | None = None) -> Case:
    halves = 1 + (activation == "swiglu")
    x = Operand(sizes[:2], dtype)
    operands = [x, *_parameters(sizes, dtype, halves)]
    return Case(
        name=f"mlp+{activation} {'x'.join(map(str, sizes))} {precision or dtype}",
        operands=operands,
        ours=functools.partial(pf.fused_mlp, activation=activation, precision=precision),
        stock=functools.partial(_unfused, False, activation),
        eager=lambda *inputs: _unfused(True, activation, *inputs),
        traffic=3 * sum(operand.bytes for operand in [x, *operands]),
        incoming=[x],
        specialists={"QuACK": _quack} if activation == "gelu_tanh" and not precision else {},
        products=[] if precision else _products(sizes, halves),
        compiles=not precision,
        error=0.07 if precision else 0,
    )


def stack(sizes: Sizes, dtype: str) -> Case:
    x, vector = Operand(sizes[:2], dtype), Operand(sizes[1:2], dtype)
    block = [vector, vector, *_parameters(sizes, dtype)]

    def blocks(add_norm: Function, mlp: Function) -> Function:
        def run(x: Any, residual: Any, *parameters: Any) -> Any:
            for first in range(0, len(parameters), len(block)):
                own = parameters[first : first + len(block)]
                x, residual = add_norm(x, residual, sizes[1], *own[:2])
                x = mlp(x, *own[2:])
            return x, residual

        return run

    def unfused(in_torch: bool) -> Function:
        def add_norm(x: Any, residual: Any, width: int, *parameters: Any) -> Any:
            total = x + residual
            return (torch if in_torch else paddle).nn.functional.layer_norm(
                total, [width], *parameters
            ), total

        return blocks(add_norm, lambda *inputs: _unfused(in_torch, "gelu_tanh", *inputs))

    operands = [x, x, *block * BLOCKS]
    return Case(
        name=f"{BLOCKS} blocks of add + norm + mlp {'x'.join(map(str, sizes))} {dtype}",
        operands=operands,
        ours=blocks(pf.add_layer_norm, functools.partial(pf.fused_mlp, activation="gelu_tanh")),
        stock=unfused(False),
        eager=unfused(True),
        traffic=3 * sum(operand.bytes for operand in operands),
        incoming=[x, x],
        products=_products(sizes) * BLOCKS,
        shows_memory=True,
    )


def training_step(batch: int, length: int, width: int) -> Case:
    """Paddle's own encoder with AdamW, before and after `fuse`."""

    @functools.cache
    def trainer(fused: bool) -> tuple[nn.Layer, paddle.optimizer.Optimizer]:
        paddle.seed(0)
        model = nn.TransformerEncoder(
            nn.TransformerEncoderLayer(width, width // 64, 4 * width, 0.0, "gelu"), 2
        )
        return pf.fuse(model) if fused else model, paddle.optimizer.AdamW(
            1e-4, parameters=model.parameters()
        )

    def step(fused: bool, x: Any, target: Any) -> Any:
        model, optimizer = trainer(fused)
        out = model(x)
        nn.functional.mse_loss(out, target).backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        return out

    x, rows = Operand((batch, length, width), "float32"), batch * length
    return Case(
        name=f"training step of 2 encoder layers {batch}x{length}x{width} float32",
        operands=[x, x],
        ours=functools.partial(step, True),
        stock=functools.partial(step, False),
        eager=None,
        traffic=2 * x.bytes,
        products=2 * (_products((rows, width, 4 * width)) + 2 * _products((rows, width, width))),
    )
