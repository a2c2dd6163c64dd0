"""Each operator in each of Paddle's modes, against Paddle's own operators on the CPU."""

import numpy as np
import paddle
import pytest
from calls import every_call
from tensors import IS_PADDLE_2, assert_close, draw, static_program, storable, tensor, values_of

import paddle_fused as pf


@pytest.fixture(autouse=True)
def zero_gradients_lie_on_the_device(request, device):
    """In a graph Paddle fills an unused output's gradient itself, and on the CPU if it must."""
    call = request.node.callspec.params.get("call") if hasattr(request.node, "callspec") else None
    if device not in ("cpu", "gpu") and call and call.name in ("add_rms_norm", "sum_of_add_norm"):
        request.getfixturevalue("on_cpu")


class Wrapped(paddle.nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(*inputs)


def incoming(rows):
    return draw(np.random.default_rng(1), (rows, 8), "float32")


def stock_results(call, rows):
    device = paddle.get_device()
    paddle.set_device("cpu")
    try:
        inputs = [tensor(array, "float64", grad=True) for array in call.arrays(rows)]
        out = call.stock(*inputs)
        out.backward(tensor(incoming(rows), "float64"))
        return [values_of(value) for value in (out, *(x.grad for x in inputs))]
    finally:
        paddle.set_device(device)


def eager_results(function, call, rows):
    inputs = [tensor(array, grad=True) for array in call.arrays(rows)]
    out = function(*inputs)
    out.backward(tensor(incoming(rows)))
    return [out, *(x.grad for x in inputs)]


def assert_all_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs, "float32", scale=4)


@every_call
def test_dygraph(call):
    assert_all_close(eager_results(call.ours, call, 6), stock_results(call, 6))


@every_call
def test_static_graph_with_unknown_rows(call):
    expected = {rows: stock_results(call, rows) for rows in (6, 3)}
    place = paddle.get_device()  # leaving dygraph resets it
    with static_program() as (main, _):
        inputs = [paddle.static.data(f"x{i}", shape) for i, shape in enumerate(call.shapes)]
        for x in inputs:
            x.stop_gradient = False
        out = call.ours(*inputs)
        assert list(out.shape) == [-1, 8]
        gradients = paddle.static.gradients([out], inputs, [paddle.static.data("dy", [-1, 8])])
        executor = paddle.static.Executor(place)
        for rows, results in expected.items():
            feed = {
                f"x{i}": storable(array, "float32") for i, array in enumerate(call.arrays(rows))
            }
            feed["dy"] = storable(incoming(rows), "float32")
            assert_all_close(executor.run(main, feed, [out, *gradients]), results)


@every_call
def test_a_second_derivative_in_a_static_graph_raises(call):
    with static_program():
        inputs = [paddle.static.data(f"x{i}", shape) for i, shape in enumerate(call.shapes)]
        for x in inputs:
            x.stop_gradient = False
        out = call.ours(*inputs)
        (first,) = paddle.static.gradients([out * out], inputs[:1])
        with pytest.raises(NotImplementedError, match="has no second derivative"):
            paddle.static.gradients([(first * inputs[0]).sum()], inputs[:1])


@every_call
@pytest.mark.parametrize("full_graph", [True, False], ids=["full_graph", "sot"])
def test_to_static(call, full_graph):
    if IS_PADDLE_2 and not full_graph:
        pytest.skip("SOT in Paddle 2 does not trace custom operators")
    layer = paddle.jit.to_static(Wrapped(call.ours), full_graph=full_graph)
    for rows in (6, 3):
        assert_all_close(
            eager_results(lambda *inputs: layer(inputs), call, rows), stock_results(call, rows)
        )


@pytest.mark.usefixtures("on_cpu")
def test_training_tensors_without_axes_in_a_graph():
    def function(x, gain):
        return pf.multiply(x, gain), pf.scale(gain, 3), pf.subtract(1, pf.multiply(gain, gain))

    x, gain = tensor([1, 2], "float32", grad=True), tensor(5, "float64", grad=True)
    product, scaled, square = paddle.jit.to_static(function, full_graph=True)(x, gain)
    assert_close(product, [5, 10], "float32")
    assert_close(scaled, 15, "float64")
    assert_close(square, -24, "float64")
    paddle.autograd.backward([product, scaled, square])
    assert_close(x.grad, [5, 5], "float32")
    assert_close(gain.grad, 3 + 3 - 10, "float64")


@pytest.mark.skipif(IS_PADDLE_2, reason="SOT in Paddle 2 does not trace custom operators")
def test_sot_makes_one_graph_of_our_layers(monkeypatch):
    from paddle.jit.sot.symbolic.compile_cache import FallbackWrapper

    graphs, run = [], FallbackWrapper.__call__
    monkeypatch.setattr(
        FallbackWrapper, "__call__", lambda *all_: graphs.append(all_[0]) or run(*all_)
    )
    stock = paddle.nn.Sequential(paddle.nn.Linear(8, 8), paddle.nn.ReLU(), paddle.nn.Linear(8, 8))
    model = paddle.nn.Sequential(
        pf.FusedLinear(8, 8, activation="gelu"),
        pf.FastLayerNorm(8),
        pf.FusedMLP(8, 4),
        pf.fuse(stock),
    )
    norm = pf.FastRMSNorm(8)
    paddle.jit.to_static(lambda x: pf.partial_sum(norm(model(x), x)), full_graph=False)(
        tensor(incoming(2))
    )
    assert len(graphs) == 1


# After such models are freed, Paddle 3.3.1 fails now and then on a later one, of any layers.
KEPT_ALIVE = []


@every_call
def test_saved_program_gives_values_and_gradients(call, tmp_path):
    specs = [
        paddle.static.InputSpec(shape, "float32", f"x{i}") for i, shape in enumerate(call.shapes)
    ]
    layer = Wrapped(call.ours)
    paddle.jit.save(layer, str(tmp_path / "model"), [specs])
    loaded = paddle.jit.load(str(tmp_path / "model"))
    KEPT_ALIVE.extend([layer, loaded])
    loaded.train()
    count = 1 if IS_PADDLE_2 else None  # there, a loaded program has no gradients with any layers
    assert_all_close(eager_results(loaded, call, 5)[:count], stock_results(call, 5)[:count])
