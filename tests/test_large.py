"""Tensors past 2**31 and 2**32 elements. They repeat a block, whose results other tests check."""

import gc
import math

import numpy as np
import paddle
import pytest
from quantization import MODES, quantised_layer
from tensors import IS_PADDLE_2, assert_close, draw, dtype_of, tensor, values_of

import paddle_fused as pf
from paddle_fused._attention import _regroup

pytestmark = pytest.mark.large

TYPE, ROWS, WIDE, NARROW = "bfloat16", 56, 4096, 64
REPEATS = 2**32 // (ROWS * WIDE) + 2


@pytest.fixture(autouse=True)
def _free_memory(device):
    gc.collect()
    if device != "cpu":
        getattr(paddle.device, "empty_cache", paddle.device.cuda.empty_cache)()


def repeated(block, count):
    view = paddle.as_strided(block.reshape([-1]), [count, block.size], [0, 1])
    return pf.scale(view).reshape([count, *block.shape])


def blocks_of(whole):
    """The first and the last, and those in which a wide tensor passes 2**31 and 2**32."""
    shape = whole.shape[1:]
    for index in (0, 2**31 // (ROWS * WIDE), REPEATS - 2, REPEATS - 1):
        start = index * math.prod(shape)
        view = paddle.as_strided(whole, [math.prod(shape)], [1], start * whole.element_size())
        yield pf.scale(view).reshape(shape)


def check(function, width, rng, parameters=(), slack=2, differentiable=True):
    block = draw(rng, (ROWS, width), TYPE)

    def run(count):
        x = repeated(tensor(block, TYPE), count)
        x.stop_gradient = not differentiable
        others = [tensor(values, TYPE, differentiable) for values in parameters]
        out = function(x, *others)
        if not differentiable:
            return [out], []
        incoming = draw(np.random.default_rng(1), out.shape[1:], TYPE)
        dx, *sums = paddle.grad(out, [x, *others], repeated(tensor(incoming, TYPE), count))
        return [out.detach(), dx], sums

    (small, small_sums), (large, large_sums) = run(1), run(REPEATS)
    for one, whole in zip(small, large, strict=True):
        expected = values_of(one)[0]
        for actual in blocks_of(whole):
            assert_close(actual, expected, dtype_of(one), np.abs(expected).max(), slack)
    for one, total in zip(small_sums, large_sums, strict=True):
        expected = REPEATS * values_of(one)
        assert_close(total, expected, TYPE, np.abs(expected).max(), slack)


def weights(rng, k, n):
    return [draw(rng, (k, n), TYPE, k**-0.5), draw(rng, n, TYPE)]


@pytest.mark.parametrize("precision", [None, *([] if IS_PADDLE_2 else ["fp8"])])
@pytest.mark.parametrize(("k", "n"), [(WIDE, NARROW), (NARROW, WIDE), (NARROW + 1, WIDE + 1)])
def test_linear(k, n, precision, rng):
    # The two sizes take different kernels. After an activation's gradient, a difference in the last
    # bit could change an FP8 code.
    activation = None if precision else "gelu"

    def layer(x, w, b):
        return pf.fused_linear(x, w, b, activation=activation, precision=precision)

    check(layer, k, rng, weights(rng, k, n))


@pytest.mark.parametrize(("activation", "hidden"), [("silu", WIDE), ("swiglu", WIDE // 2)])
def test_mlp(activation, hidden, rng):
    parameters = [*weights(rng, NARROW, WIDE), *weights(rng, hidden, NARROW)]
    check(lambda *inputs: pf.fused_mlp(*inputs, activation), NARROW, rng, parameters)


@pytest.mark.parametrize("width", [WIDE, WIDE + 1])
def test_add_and_norm(width, rng):
    def norm(x, w):
        return pf.add_rms_norm(x, x.detach(), width, w)[0]

    check(norm, width, rng, [draw(rng, width, TYPE)])


def test_dropout():
    x = pf.full([REPEATS, ROWS, WIDE], 1, TYPE)
    masks = [values_of(b) == 1 for b in blocks_of(pf.add_rms_norm(x, x, WIDE, dropout=0.25)[1])]
    assert all(abs(mask.mean() - 0.25) < 0.005 for mask in masks)
    assert len({mask.tobytes() for mask in masks}) == len(masks)


def test_partial_sum(rng):
    check(lambda x: pf.partial_sum([x, x.detach()], 1), WIDE + 1, rng)


@pytest.mark.parametrize("width", [WIDE, WIDE + 1])
def test_a_broadcast_product(width, rng):
    check(pf.multiply, width, rng, [draw(rng, width, TYPE)])


def test_heads(rng):
    check(lambda x: _regroup(x, 8), WIDE, rng)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("k", "n"), [(WIDE, NARROW), (NARROW, WIDE + 1)])
def test_quantised_layers(mode, k, n, rng):
    check(quantised_layer(rng, mode, k, n)[0], k, rng, differentiable=False)
