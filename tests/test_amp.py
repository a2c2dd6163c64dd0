import sys

import numpy as np
import paddle
import pytest
from tensors import (
    HALVES,
    IS_PADDLE_2,
    assert_close,
    draw,
    dtype_of,
    static_program,
    storable,
    tensor,
    values_of,
)

import paddle_fused as pf


@pytest.fixture(autouse=True)
def custom_devices_take_bfloat16(monkeypatch):
    module = sys.modules["paddle.amp.auto_cast"]
    monkeypatch.setattr(module, "_is_custom_device_bfloat16_supported", lambda: True, raising=False)


def small_model():
    return paddle.nn.Sequential(
        pf.FusedLinear(8, 16, activation="gelu"), pf.FastLayerNorm(16), pf.FastRMSNorm(16)
    )


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_dygraph(level, dtype, rng):
    model, x, dy = small_model(), draw(rng, (32, 8), dtype), draw(rng, (32, 16), dtype)
    expected = model(tensor(x))
    gradients = paddle.grad([expected], model.parameters(), [tensor(dy)])
    if level == "O2":
        model = paddle.amp.decorate(model, level="O2", dtype=dtype)
    with paddle.amp.auto_cast(level=level, dtype=dtype):
        y = model(tensor(x))
    assert_close(y, values_of(expected), dtype, slack=4)
    y.backward(tensor(dy, dtype))
    assert [dtype_of(p.grad) for p in model.parameters()] == [
        dtype if level == "O2" else "float32"
    ] * 2 + ["float32"] * 3
    for parameter, gradient in zip(model.parameters(), gradients, strict=True):
        error = np.linalg.norm(values_of(parameter.grad) - values_of(gradient))
        assert error < 0.02 * np.linalg.norm(values_of(gradient))


@pytest.mark.cuda
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_a_fused_model(level, rng):
    nn = paddle.nn
    model = pf.fuse(nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8), nn.LayerNorm(8)))
    x = tensor(draw(rng, (32, 8), "bfloat16"))
    expected = values_of(model(x))
    model = paddle.amp.decorate(model, level=level, dtype="bfloat16")
    with paddle.amp.auto_cast(level=level, dtype="bfloat16"):
        assert_close(model(x), expected, "bfloat16", slack=4)
    assert dtype_of(model[3].weight) == "float32"


@pytest.mark.cuda
def test_what_auto_cast_leaves_alone():
    ones = np.ones((2, 2))
    with paddle.amp.auto_cast(custom_black_list=["matmul_v2"]):
        assert dtype_of(pf.fused_linear(tensor(ones, "float16"), tensor(ones))) == "float32"
    with paddle.amp.auto_cast():
        assert (
            dtype_of(pf.fused_linear(tensor(ones, "float64"), tensor(ones, "float64"))) == "float64"
        )
        with paddle.amp.auto_cast(enable=False):
            assert dtype_of(pf.fused_linear(tensor(ones), tensor(ones))) == "float32"


@pytest.mark.skipif(IS_PADDLE_2, reason="auto_cast in Paddle 2 is for dygraph only")
@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_static_graph(level, rng):
    feed = {"x": storable(draw(rng, (5, 8), "bfloat16"), "float32")}

    def run(enable):
        with static_program() as (main, startup):
            paddle.seed(1)
            model = small_model()
            if enable and level == "O2":
                model = paddle.amp.decorate(model, level="O2", dtype="bfloat16")
            with paddle.amp.auto_cast(enable, level=level, dtype="bfloat16"):
                y = model(paddle.static.data("x", [-1, 8]))
            executor = paddle.static.Executor("cpu")
            executor.run(startup)
            return executor.run(main, feed, [y])[0]

    assert_close(run(True), values_of(run(False)), "bfloat16", slack=4)
