"""Whole models of our layers, against the same models of Paddle's."""

import contextlib
import copy

import numpy as np
import paddle
import pytest
from paddle import nn
from paddle.distributed.fleet.utils import recompute
from tensors import (
    IS_PADDLE_2,
    assert_close,
    assert_equal,
    draw,
    dtype_of,
    static_program,
    storable,
    tensor,
    values_of,
)

import paddle_fused as pf


class Ours(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = pf.FusedLinear(8, 16, activation="gelu")
        self.second = pf.FusedLinear(16, 8, bias_attr=False, activation="relu")
        self.norm = pf.FastLayerNorm(8)
        self.pool = pf.PartialSum(1, 5)

    def forward(self, x):
        return self.pool(self.norm(self.second(self.first(x)), x))


class Stock(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(8, 16)
        self.second = nn.Linear(16, 8, bias_attr=False)
        self.norm = nn.LayerNorm(8)

    def forward(self, x):
        total = nn.functional.relu(self.second(nn.functional.gelu(self.first(x)))) + x
        # A slice's gradient needs a kernel that a custom device may lack.
        return (self.norm(total) + total) @ paddle.assign(np.eye(8, 5, -1, "float32"))


@pytest.fixture
def twins(rng):
    ours, stock = Ours(), Stock()
    assert ours.set_state_dict(stock.state_dict()) == ([], [])
    return ours, stock


@pytest.fixture
def x(rng):
    return draw(rng, (6, 8), "float32")


def train(forward, parameters, x):
    optimizer = paddle.optimizer.SGD(0.1, parameters=parameters)
    results = []
    for _ in range(3):
        given = tensor(x, grad=True)
        loss = ((forward(given) - 1) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad(set_to_zero=False)
        results.append([float(loss), *values_of(given.grad).ravel()])
    return np.array(results)


def assert_trains_alike(forward, parameters, stock, x):
    np.testing.assert_allclose(
        train(forward, parameters, x), train(stock, stock.parameters(), x), atol=2e-5
    )


def test_dygraph_training(twins, x):
    assert_trains_alike(twins[0], twins[0].parameters(), twins[1], x)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("full_graph", [True] if IS_PADDLE_2 else [True, False])
def test_to_static_training(twins, x, full_graph):
    model = paddle.jit.to_static(twins[0], full_graph=full_graph)
    assert_trains_alike(model, model.parameters(), twins[1], x)


@pytest.mark.parametrize("reentrant", [True, False])
def test_recompute_changes_nothing(twins, x, reentrant):
    model, plain = twins[0], copy.deepcopy(twins[0])
    recomputed = train(
        lambda v: recompute(model, v, use_reentrant=reentrant, preserve_rng_state=False),
        model.parameters(),
        x,
    )
    np.testing.assert_array_equal(recomputed, train(plain, plain.parameters(), x))


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("guard", [contextlib.nullcontext, paddle.no_grad])
@pytest.mark.skipif(IS_PADDLE_2, reason="there, a loaded program has no gradients with any layers")
def test_a_model_saved_for_inference_can_be_fine_tuned(twins, x, tmp_path, guard):
    twins[0].eval()
    with guard():
        paddle.jit.save(twins[0], str(tmp_path / "model"), [tensor(x)])
    loaded = paddle.jit.load(str(tmp_path / "model"))
    loaded.train()
    assert_trains_alike(loaded, loaded.parameters(), twins[1], x)


def predict(folder, device, batches):
    program = folder / ("model.pdmodel" if IS_PADDLE_2 else "model.json")
    config = paddle.inference.Config(str(program), str(folder / "model.pdiparams"))
    config.disable_glog_info()
    if device == "gpu":
        config.enable_use_gpu(64, 0)
    elif device != "cpu":
        config.enable_custom_device(device, 0)
    predictor = paddle.inference.create_predictor(config)
    outputs = []
    for batch in batches:
        predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(
            storable(batch, "float32")
        )
        predictor.run()
        outputs.append(predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu())
    return outputs


def test_predictor(twins, x, tmp_path, device):
    ours, stock = twins
    ours.eval()
    paddle.jit.save(ours, str(tmp_path / "model"), [paddle.static.InputSpec([None, 8])])
    for out in predict(tmp_path, device, [x, x[:2]]):
        assert_close(out, values_of(stock(tensor(x[: len(out)]))), "float32", scale=4)


@pytest.mark.usefixtures("on_cpu")
def test_static_minimize(x):
    def losses(model_type):
        with static_program() as (main, startup):
            paddle.seed(3)
            loss = (model_type()(paddle.static.data("x", [-1, 8])) - 1).square().mean()
            paddle.optimizer.SGD(0.1).minimize(loss)
            executor = paddle.static.Executor("cpu")
            executor.run(startup)
            return [
                executor.run(main, {"x": storable(x[:rows], "float32")}, [loss])[0]
                for rows in (6, 3, 6)
            ]

    ours = losses(Ours)
    np.testing.assert_allclose(ours, losses(Stock), rtol=1e-5)
    assert ours[2] < ours[0]


def test_layers_are_paddles_layers():
    assert isinstance(pf.FusedLinear(2, 3), nn.Linear)
    assert isinstance(pf.FastLayerNorm(3), nn.LayerNorm)
    assert "in_features=2, out_features=3, activation=relu" in repr(
        pf.FusedLinear(2, 3, transpose_weight=True, activation="relu")
    )


def test_layer_options(x):
    transposed = pf.FusedLinear(8, 3, transpose_weight=True)
    assert_close(transposed(tensor(x)), x @ values_of(transposed.weight).T, "float32")
    assert list(pf.FastLayerNorm(8, elementwise_affine=False).state_dict()) == []
    assert list(pf.FastLayerNorm(8, bias=False).state_dict()) == ["weight"]
    assert dtype_of(pf.FastLayerNorm([2, 4], dtype="float64").weight) == "float64"
    rms = pf.FastRMSNorm(8, epsilon=0.5)
    assert list(rms.state_dict()) == ["weight"]
    assert_close(rms(tensor(x)), x / np.sqrt((x * x).mean(1, keepdims=True) + 0.5), "float32")
    assert_equal(rms(tensor(x), tensor(x))[1], 2 * x)
