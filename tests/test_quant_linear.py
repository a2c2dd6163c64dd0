"""QuantLinear."""

import numpy as np
import paddle
import pytest
import reference
from quantization import MODES, quantised_layer
from tensors import (
    TOLERANCE,
    assert_close,
    assert_equal,
    draw,
    dtype_of,
    static_program,
    tensor,
    values_of,
)

import paddle_fused as pf

every_mode = pytest.mark.parametrize("mode", MODES)


def assert_layer_output(out, expected, dtype, mode, device):
    # FP8 tensor cores add in about 14 bits.
    slack = 256 if mode == "fp8" and dtype == "float32" and device != "cpu" else 1
    assert_close(out, expected, dtype, scale=2, slack=slack)


@every_mode
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(
    ("rows", "k", "n"),
    [
        ((1,), 40, 19),
        ((3,), 2064, 45),
        ((1,), 1001, 20),
        ((15,), 500, 7),
        ((20,), 128, 64),
        ((2, 35), 128, 64),
        ((12,), 1001, 4100),
        ((2,), 16390, 9),
        ((40,), 1001, 77),
        ((0,), 8, 8),
        ((1030,), 20, 6),
        pytest.param((17,), 7001, 500, marks=pytest.mark.cuda),
        pytest.param((170,), 4104, 2312, marks=pytest.mark.cuda),
        pytest.param((300,), 3001, 2001, marks=pytest.mark.cuda),
        pytest.param((1300,), 520, 2000, marks=pytest.mark.cuda),
    ],
)
def test_values_and_gradients_of_the_layer(mode, dtype, rows, k, n, rng, device):
    layer, weight, expected = quantised_layer(rng, mode, k, n)
    x, dy = draw(rng, (*rows, k), dtype), draw(rng, (*rows, n), dtype)
    given_x = tensor(x, dtype, grad=True)
    out = layer(given_x)
    out.backward(tensor(dy, dtype))
    assert_layer_output(out, expected(x), dtype, mode, device)
    assert_close(given_x.grad, dy @ weight.T, dtype, scale=2)
    np.testing.assert_allclose(
        values_of(layer.bias.grad),
        dy.reshape(-1, n).sum(0),
        TOLERANCE[dtype],
        1e-5,
    )


@pytest.mark.parametrize("k", [5, 32, 100, 530, 1100])
def test_each_count_of_a_few_rows_and_columns(k, rng, device):
    for n in [*range(1, 10), 70, 300]:
        layer, _, expected = quantised_layer(rng, "int8_weight", k, n)
        for rows in range(1, 8):
            x = draw(rng, (rows, k), "float32")
            out = layer(tensor(x, "float32"))
            assert_layer_output(out, expected(x), "float32", "int8_weight", device)


@every_mode
@pytest.mark.parametrize("rows", [3, 70])
def test_a_layer_with_an_activation(mode, rows, rng):
    layer, weight, expected = quantised_layer(rng, mode, 48, 24, "gelu")
    x, dy = draw(rng, (rows, 48), "bfloat16"), draw(rng, (rows, 24), "bfloat16")
    given_x = tensor(x, "bfloat16", grad=True)
    out = layer(given_x)
    out.backward(tensor(dy, "bfloat16"))
    y, slope = reference.activate(expected(x), "gelu")
    assert_close(out, y, "bfloat16", scale=2)
    assert_close(given_x.grad, dy * slope @ weight.T, "bfloat16", scale=2)
    np.testing.assert_allclose(values_of(layer.bias.grad), (dy * slope).sum(0), atol=0.1)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_each_activation_after_large_int8_weights(dtype, activation, rng):
    layer, _, expected = quantised_layer(rng, "int8_weight", 2048, 3000, activation)
    x = draw(rng, (260, 2048), dtype)
    out = layer(tensor(x, dtype))
    assert_close(out, reference.activate(expected(x), activation)[0], dtype, scale=2)
    assert_equal(layer(tensor(x, dtype)), values_of(out))


@every_mode
@pytest.mark.parametrize("rows", [2, 20])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_row_that_is_not_finite_stays_so(mode, rows, bad, rng):
    x = draw(rng, (rows, 40), "float32")
    x[1, 3] = bad
    finite = np.isfinite(values_of(quantised_layer(rng, mode)[0](tensor(x))))
    assert finite[0].all() and not finite[1].any()


@every_mode
@pytest.mark.usefixtures("on_cpu")
def test_checkpoints_casts_and_export(mode, rng, tmp_path):
    layer, x = quantised_layer(rng, mode)[0], tensor(draw(rng, (6, 40), "float32"))
    expected = values_of(layer(x))
    paddle.save(layer.state_dict(), str(tmp_path / "state"))
    model = paddle.nn.Sequential(pf.QuantLinear(40, 19, mode))
    assert model[0].set_state_dict(paddle.load(str(tmp_path / "state"))) == ([], [])
    assert_equal(model(x), expected)

    paddle.jit.save(model, str(tmp_path / "model"), [paddle.static.InputSpec([None, 40])])
    assert_equal(paddle.jit.load(str(tmp_path / "model"))(x), expected)

    model.to(dtype="float16")
    types = [dtype_of(value) for value in model.state_dict().values()]
    assert types == ["uint8" if mode == "fp8" else "int8", "float32", "float16"]
    np.testing.assert_allclose(values_of(model(x)), expected, atol=2e-3)


def test_from_a_stock_linear(rng, on_cpu):
    linear, x = paddle.nn.Linear(64, 8, bias_attr=False), tensor(draw(rng, (5, 64), "float32"))
    layer = pf.QuantLinear.from_linear(linear, "int8")
    assert list(layer.state_dict()) == ["weight", "weight_scale"]
    np.testing.assert_allclose(values_of(layer(x)), values_of(linear(x)), atol=0.05)


@every_mode
@pytest.mark.usefixtures("on_cpu")
def test_training_an_adapter_through_the_layer_in_a_graph(mode, rng):
    layer, weight, _ = quantised_layer(rng, mode)
    x, dy = tensor(draw(rng, (6, 40), "float32"), grad=True), draw(rng, (6, 19), "float32")
    paddle.jit.to_static(layer, full_graph=True)(x).backward(tensor(dy))
    assert_close(x.grad, dy @ weight.T, "float32", scale=2)


@every_mode
@pytest.mark.usefixtures("on_cpu")
def test_the_layer_built_in_a_static_program(mode, rng):
    layer, _, expected = quantised_layer(rng, mode)
    state, x = (
        [values_of(p).astype(dtype_of(p)) for p in layer.parameters()],
        draw(rng, (6, 40), "float32"),
    )
    with static_program() as (main, startup):
        empty = pf.QuantLinear(40, 19, mode)
        out = empty(paddle.static.data("x", [-1, 40]))
        executor = paddle.static.Executor("cpu")
        executor.run(startup)
        for parameter, value in zip(empty.parameters(), state, strict=True):
            paddle.static.global_scope().find_var(parameter.name).get_tensor().set(
                value, paddle.CPUPlace()
            )
        assert_close(executor.run(main, {"x": x.astype("f")}, [out])[0], expected(x), "float32", 2)


@every_mode
def test_amp_decorate_casts_only_the_bias(mode, rng):
    layer, x = quantised_layer(rng, mode)[0], tensor(draw(rng, (6, 40), "float16"), "float16")
    expected = values_of(layer(x))
    model = paddle.amp.decorate(paddle.nn.Sequential(layer), level="O2", dtype="float16")
    assert dtype_of(layer.weight_scale) == "float32" and "int8" in dtype_of(layer.weight)
    assert_close(model(x), expected, "float16", 2)
