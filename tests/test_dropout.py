"""Dropout inside the residual norms."""

import numpy as np
import paddle
import pytest
import reference
from paddle.distributed.fleet.utils import recompute
from tensors import (
    FLOATS,
    IS_PADDLE_2,
    assert_close,
    assert_equal,
    draw,
    rounded,
    static_program,
    tensor,
    values_of,
)

import paddle_fused as pf


def kept(shape, rate, dtype="float32"):
    ones, zeros = tensor(np.ones(shape), dtype), tensor(np.zeros(shape), dtype)
    return values_of(pf.add_rms_norm(ones, zeros, shape[-1], dropout=rate)[1]) != 0


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("centered", [True, False])
@pytest.mark.parametrize("shape", [(70, 8), (33, 13), (300, 768), (9, 1133), (3, 40001)])
def test_values_and_gradients(shape, centered, dtype, rng):
    x, residual, dy, d_sum = (draw(rng, shape, dtype) for _ in range(4))
    w = draw(rng, shape[-1], dtype)
    paddle.seed(5)
    gain = kept(shape, 0.25) / 0.75
    inputs = [tensor(v, dtype, grad=True) for v in (x, residual, w)]
    paddle.seed(5)
    function = pf.add_layer_norm if centered else pf.add_rms_norm
    y, total = function(*inputs[:2], shape[-1], inputs[2], dropout=0.25)
    paddle.autograd.backward([y, total], [tensor(dy, dtype), tensor(d_sum, dtype)])
    assert_close(total, x * gain + residual, dtype)
    expected, dx, dw, _ = reference.norm(rounded(values_of(total), dtype), w, None, dy, centered)
    assert_close(y, expected, dtype)
    assert_close(inputs[0].grad, (dx + d_sum) * gain, dtype)
    assert_close(inputs[1].grad, dx + d_sum, dtype)
    assert_close(inputs[2].grad, dw, dtype, shape[0] ** 0.5)


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.9])
def test_elements_are_dropped_independently(rate, rng):
    first, second = kept((1000, 1000), rate), kept((1000, 1000), rate)
    deviation = (rate * (1 - rate) / first.size) ** 0.5
    assert abs(first.mean() - (1 - rate)) < 5 * deviation
    others = [second, np.roll(first, 1, 0), *(np.roll(first, shift) for shift in (1, 2, 8))]
    assert all(abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 5e-3 for other in others)


def test_the_ends_of_the_range_and_evaluation():
    x, residual = tensor([[1, np.inf]]), tensor([[3, 4]])
    assert_equal(pf.add_layer_norm(x, residual, 2, dropout=1)[1], [[3, 4]])
    assert_equal(pf.add_layer_norm(x, residual, 2, dropout=0.9, training=False)[1], [[4, np.inf]])


@pytest.mark.parametrize("rate", [-0.1, 1.5, float("nan"), "0.1"])
def test_a_bad_rate(rate):
    with pytest.raises((ValueError, TypeError), match=f"add_rms_norm: dropout must .*{rate}"):
        pf.add_rms_norm(tensor([1]), tensor([1]), 1, dropout=rate, training=False)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.skipif(IS_PADDLE_2, reason="its recompute keeps only a GPU's random state")
def test_recompute_sees_the_same_mask(reentrant, rng):
    def block(x):
        return pf.add_layer_norm(x, x * 0, 64, dropout=0.5)[1]

    x = tensor(np.ones((9, 64)), grad=True)
    out = recompute(block, x, use_reentrant=reentrant)
    out.backward(tensor(np.ones((9, 64))))
    assert 0 < values_of(out).mean() < 2
    assert_equal(x.grad, values_of(out))


@pytest.mark.usefixtures("on_cpu")
def test_each_use_and_each_run_of_a_graph_has_its_own_mask():
    with static_program() as (main, _):
        x, zeros = (paddle.static.data(name, [-1, 64]) for name in ("x", "zeros"))
        x.stop_gradient = False
        first, second = (pf.add_layer_norm(x, zeros, 64, dropout=0.5)[1] for _ in range(2))
        wanted = [first, second, *paddle.static.gradients([first], [x])]
        feed = {"x": np.ones((9, 64), "f"), "zeros": np.zeros((9, 64), "f")}
        executor = paddle.static.Executor("cpu")
        run, next_run = (executor.run(main, feed, wanted) for _ in range(2))
    assert (run[0] != run[1]).any() and (run[0] != next_run[0]).any()
    assert_equal(run[2], run[0])
