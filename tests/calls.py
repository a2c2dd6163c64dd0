"""One small call of each operator, for tests of what all operators have in common."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from tensors import draw

import paddle_fused as pf


@dataclass
class Call:
    name: str
    shapes: list
    ours: Callable
    stock: Callable

    def arrays(self, rows=6, dtype="float32", seed=0):
        rng = np.random.default_rng(seed)
        return [draw(rng, [rows if n == -1 else n for n in shape], dtype) for shape in self.shapes]


def stock_rms_norm(x, w):
    return x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + 1e-5) * w


def linear_call(activation, stock):
    return Call(
        f"linear-{activation}",
        [(-1, 8), (8, 8), (8,)],
        lambda x, w, b: pf.fused_linear(x, w, b, activation=activation),
        lambda x, w, b: stock(F.linear(x, w, b)),
    )


CALLS = [
    linear_call(None, lambda z: z),
    linear_call("relu", F.relu),
    linear_call("gelu", F.gelu),
    linear_call("gelu_tanh", lambda z: F.gelu(z, approximate=True)),
    linear_call("silu", F.silu),
    Call(
        "matmul",
        [(-1, 8), (8, 8)],
        lambda x, w: pf.fused_matmul_bias(x, w, transpose_y=True),
        lambda x, w: paddle.matmul(x, w, transpose_y=True),
    ),
    Call(
        "mlp",
        [(-1, 8), (8, 5), (5,), (5, 8), (8,)],
        lambda *inputs: pf.fused_mlp(*inputs),
        lambda x, w1, b1, w2, b2: F.linear(F.gelu(F.linear(x, w1, b1)), w2, b2),
    ),
    Call(
        "gated_mlp",
        [(-1, 8), (8, 2), (1, 8)],
        lambda x, w1, w2: pf.fused_mlp(x, w1, None, w2, None, "swiglu"),
        lambda x, w1, w2: (F.silu(x @ w1[:, :1]) * (x @ w1[:, 1:])) @ w2,
    ),
    Call(
        "layer_norm",
        [(-1, 8), (8,), (8,)],
        lambda x, w, b: pf.layer_norm(x, 8, w, b),
        lambda x, w, b: F.layer_norm(x, 8, w, b),
    ),
    Call(
        "bare_layer_norm",
        [(-1, 8)],
        lambda x: pf.layer_norm(x, [8]),
        lambda x: F.layer_norm(x, [8]),
    ),
    Call("rms_norm", [(-1, 8), (8,)], lambda x, w: pf.rms_norm(x, 8, w), stock_rms_norm),
    Call(
        "add_layer_norm",
        [(-1, 8), (-1, 8), (8,), (8,)],
        lambda x, r, w, b: pf.partial_sum(pf.add_layer_norm(x, r, 8, w, b)),
        lambda x, r, w, b: F.layer_norm(x + r, 8, w, b) + x + r,
    ),
    Call(
        "add_rms_norm",
        [(-1, 8), (-1, 8), (8,)],
        lambda x, r, w: pf.add_rms_norm(x, r, 8, w)[0],
        lambda x, r, w: stock_rms_norm(x + r, w),
    ),
    Call(
        "sum_of_add_norm",
        [(-1, 8), (-1, 8)],
        lambda x, r: pf.add_rms_norm(x, r, 8)[1],
        lambda x, r: x + r,
    ),
    Call(
        "partial_sum",
        [(-1, 11)] * 3,
        lambda a, b, c: pf.partial_sum([a, b, c], 2, 8),
        lambda a, b, c: (a + b + c)[:, 2:10],
    ),
    Call("add", [(-1, 8), (8,)], lambda x, y: pf.add(x, y), lambda x, y: x + y),
    Call("multiply", [(-1, 1), (-1, 8)], lambda x, y: pf.multiply(x, y), lambda x, y: x * y),
    Call("subtract", [(-1, 8)], lambda y: pf.subtract(2, y), lambda y: 2 - y),
    Call("scale", [(-1, 8)], lambda x: pf.scale(x, 0.3, 2), lambda x: x * 0.3 + 2),
]

every_call = pytest.mark.parametrize("call", CALLS, ids=lambda call: call.name)
