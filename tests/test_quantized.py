"""Quantisation, 8-bit products and QuantLinear."""

import ml_dtypes
import numpy as np
import paddle
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from tensors import (
    IS_PADDLE_2,
    TOLERANCE,
    assert_close,
    assert_equal,
    draw,
    dtype_of,
    numpy_dtype,
    static_program,
    tensor,
    values_of,
)
from views import FLOAT8S, to_numpy, to_paddle, view

import paddle_fused as pf

CODES = ["int8", *FLOAT8S]
LARGEST = {"int8": 127, "float8_e4m3fn": 448, "float8_e5m2": 57344}
MODES = ["int8", "int8_weight", *([] if IS_PADDLE_2 else ["fp8"])]
every_mode = pytest.mark.parametrize("mode", MODES)
sizes = st.one_of(st.integers(0, 20), st.sampled_from([32, 33, 64, 130, 528, 600, 1041]))


def expected_codes(x, code):
    x = x.astype(np.float32)
    scale = np.maximum(
        np.abs(x).max(-1, keepdims=True) / np.float32(LARGEST[code]), np.finfo(np.float32).tiny
    )
    return (np.rint(x / scale) if code == "int8" else x / scale).astype(numpy_dtype(code)), scale


def rounded_rows(x, code):
    q, scale = expected_codes(x, code)
    return q.astype(np.float64) * scale


@given(m=sizes, k=sizes, n=sizes, offset=st.sampled_from([0, 1]))
def test_int8_products_are_exact(m, k, n, offset):
    rng = np.random.default_rng(0)
    (a, p), (b, q) = (view(rng, [rows, k], "int8", offset=offset) for rows in (m, n))
    out = pf.int8_matmul(a, b)
    assert dtype_of(out) == "int32"
    np.testing.assert_array_equal(to_numpy(out), p.astype(np.float64) @ q.T.astype(np.float64))


@pytest.mark.parametrize("rows", [1, 17, 1024])
def test_an_odd_int8_shape(rows):
    out = pf.int8_matmul(tensor(np.ones((rows, 10)), "int8"), tensor(np.ones((1024, 10)), "int8"))
    assert_equal(out, np.full((rows, 1024), 10))


@pytest.mark.parametrize("rows", [1, 17])
@pytest.mark.parametrize(
    ("k", "p", "q"),
    [(10, 1, 1), (1041, 127, 127), (131071, -128, -128), (131071, 127, -128), (131071, 127, 127)],
)
def test_the_largest_sums(rows, k, p, q):
    out = pf.int8_matmul(tensor(np.full((rows, k), p), "int8"), tensor(np.full((5, k), q), "int8"))
    assert_equal(out, np.full((rows, 5), k * p * q))


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(
    "shape", [(1,), (3, 7), (2, 150, 64), (9, 1133), (200, 4096), (2, 20000), (3, 70001)]
)
def test_quantize(shape, dtype, code, rng):
    x = draw(rng, shape, dtype)
    q, scale = pf.quantize(tensor(x, dtype), code)
    codes, scales = expected_codes(x, code)
    assert dtype_of(q) == code and dtype_of(scale) == "float32"
    assert_equal(scale, scales)
    np.testing.assert_array_equal(to_numpy(q).view(np.uint8), codes.view(np.uint8))


@pytest.mark.parametrize("code", FLOAT8S)
def test_every_fp8_code_and_every_midpoint(code):
    codes = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, code)).astype(np.float32)
    codes = np.sort(codes[np.isfinite(codes)])
    middles = (codes[1:] + codes[:-1]) / 2
    x = np.concatenate(
        [
            codes,
            middles,
            np.nextafter(middles, 1e9, dtype="f"),
            np.nextafter(middles, -1e9, dtype="f"),
        ]
    )
    q, scale = pf.quantize(tensor(x), code)
    assert_equal(scale, [1])
    np.testing.assert_array_equal(
        to_numpy(q).view(np.uint8), x.astype(numpy_dtype(code)).view(np.uint8)
    )


@pytest.mark.parametrize("code", CODES)
def test_rows_of_zeros_and_of_tiny_values(code):
    x = np.array([[0, 0], [1e-38, -1e-38], [3e38, 1]])
    q, scale = pf.quantize(tensor(x), code)
    np.testing.assert_allclose(
        to_numpy(q).astype(float) * values_of(scale), [*x[:2], [3e38, 0]], 0.2
    )


@pytest.mark.parametrize(
    "codes", [("int8", "int8"), *[(a, b) for a in FLOAT8S for b in FLOAT8S]], ids="-".join
)
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (1, 70, 33),
        (3, 0, 5),
        (7, 4112, 70),
        (29, 272, 33),
        (40, 64, 128),
        (131, 1100, 264),
        (300, 70, 520),
        (37, 1100, 801),
        (50, 4112, 70),
        (2, 16400, 9),
        pytest.param(29, 40_016, 250, marks=pytest.mark.cuda),
        pytest.param(11, 20_003, 33, marks=pytest.mark.cuda),
        pytest.param(700, 1100, 1001, marks=pytest.mark.cuda),
        pytest.param(1500, 70, 2504, marks=pytest.mark.cuda),
        pytest.param(250, 9000, 608, marks=pytest.mark.cuda),
        pytest.param(250, 9000, 601, marks=pytest.mark.cuda),
    ],
)
@pytest.mark.parametrize(
    ("dtype", "activation"), [("float32", None), ("bfloat16", "gelu"), ("float16", "relu")]
)
def test_scaled_matmul(codes, m, k, n, dtype, activation, rng):
    # Few digits, so that the short accumulators of FP8 tensor cores lose nothing.
    p, q = (
        rng.integers(-3, 4, (rows, k)).astype(numpy_dtype(code))
        for rows, code in zip((m, n), codes, strict=True)
    )
    p_scale, q_scale, bias = (
        draw(rng, (m, 1), "float32"),
        draw(rng, n, "float32", 0.01),
        draw(rng, n, dtype),
    )
    out = pf.scaled_matmul(
        to_paddle(p),
        to_paddle(q),
        tensor(p_scale),
        tensor(q_scale),
        tensor(bias, dtype),
        activation=activation,
    )
    z = (p.astype(float) * p_scale) @ q.astype(float).T * q_scale + bias
    assert_close(out, reference.activate(z, activation)[0], dtype)


@pytest.mark.parametrize("code", CODES[:2])
@pytest.mark.parametrize(
    "sizes",
    [
        (140, 48, 264),
        *(pytest.param(s, marks=pytest.mark.cuda) for s in [(520, 1056, 3000), (1500, 48, 1000)]),
    ],
)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_each_activation_in_each_large_kernel(code, sizes, dtype, activation, rng):
    test_scaled_matmul((code, code), *sizes, dtype, activation, rng)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_one_scale_for_all_and_no_bias(dtype, rng):
    (a, p), (b, q) = (view(rng, [rows, 48], "int8") for rows in (70, 136))
    out = pf.scaled_matmul(a, b, 0.5, 0.25, out_dtype=dtype)
    assert_close(out, p.astype(float) @ q.T / 8, dtype)


def test_numbers_as_scales():
    a = tensor([[[1, 2]], [[3, 4]]], "int8")
    out = pf.scaled_matmul(a, tensor([[1, 1]], "int8"), 0.5, tensor([4]), out_dtype="float16")
    assert_close(out, [[[6]], [[14]]], "float16")


def quantised_layer(rng, mode, k=40, n=19, activation=None):
    weight, bias = draw(rng, (k, n), "float32", k**-0.5), draw(rng, n, "float32")
    linear = pf.FusedLinear(k, n, transpose_weight=True, activation=activation)
    linear.set_state_dict(
        {"weight": weight.T.astype("float32", order="C"), "bias": bias.astype("float32")}
    )
    code = "float8_e4m3fn" if mode == "fp8" else "int8"
    rounded = rounded_rows(weight.T, code).T

    def expected(x):
        return (x if mode == "int8_weight" else rounded_rows(x, code)) @ rounded + bias

    return pf.QuantLinear.from_linear(linear, mode), rounded, expected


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


def test_in_a_static_graph(rng, device):
    x, w = draw(rng, (2, 5, 24), "float32")
    with static_program() as (main, _):
        (p, p_scale), (q, q_scale) = (
            pf.quantize(paddle.static.data(name, [-1, 24]), "int8") for name in "xw"
        )
        outputs = [pf.scaled_matmul(p, q, p_scale, q_scale), pf.int8_matmul(p, q)]
        scaled, exact = paddle.static.Executor(device).run(
            main, {"x": x.astype("f"), "w": w.astype("f")}, outputs
        )
    assert_close(scaled, rounded_rows(x, "int8") @ rounded_rows(w, "int8").T, "float32", 5)
    assert_equal(exact, expected_codes(x, "int8")[0].astype(int) @ expected_codes(w, "int8")[0].T)


def int8(*shape):
    return tensor(np.ones(shape), "int8")


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda: pf.int8_matmul(int8(2, 3), int8(3, 4)), r"int8_matmul: .*\[2, 3\] and \[3, 4\]"),
        (lambda: pf.int8_matmul(int8(1, 131072), int8(1, 131072)), "int8_matmul: .*131072"),
        (lambda: pf.int8_matmul(int8(1, 1), tensor([[1]])), "int8_matmul: .*float32"),
        (lambda: pf.scaled_matmul(int8(2, 3), int8(4, 3), tensor([1] * 4), 1), r"a_scale.*\[4\]"),
        (lambda: pf.scaled_matmul(int8(2, 3), int8(4, 3), None, 1), "a_scale.*None"),
        (lambda: pf.scaled_matmul(int8(2, 3), int8(4, 3), 1, 1, tensor([1])), r"bias.*\[1\]"),
        (lambda: pf.quantize(tensor([1]), "int16"), "quantize: .*int16"),
        (lambda: pf.QuantLinear(2, 2, "int4"), "QuantLinear: .*int4"),
        (lambda: pf.QuantLinear(2, 2, "int8")(tensor([[1]])), r"QuantLinear: .*\[1, 1\]"),
        (lambda: pf.QuantLinear(2, 2, "int8", activation="tanh"), "QuantLinear: .*tanh"),
    ],
)
def test_bad_input(call, pattern):
    with pytest.raises((ValueError, TypeError), match=pattern):
        call()


@pytest.mark.skipif(not IS_PADDLE_2, reason="this Paddle has FP8")
def test_fp8_on_a_paddle_without_it():
    with pytest.raises(ValueError, match="this Paddle has no float8_e5m2"):
        pf.quantize(tensor([1]), "float8_e5m2")
    with pytest.raises(ValueError, match="needs Paddle 3"):
        pf.QuantLinear(2, 2, "fp8")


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


@pytest.mark.skipif(IS_PADDLE_2, reason="this Paddle has no FP8")
@pytest.mark.parametrize("rows", [1, 2, 9])
@pytest.mark.usefixtures("on_cpu")
def test_every_e4m3_code_as_a_weight(rows):
    weights, ones = np.zeros((256, 256), np.uint8), np.ones((rows, 256), ml_dtypes.float8_e4m3fn)
    weights[:, 5] = np.arange(256)
    weights = weights.view(ones.dtype)
    out = pf.scaled_matmul(to_paddle(ones), to_paddle(weights), 1, 1)
    assert_equal(out, np.tile(weights[:, 5].astype(float), (rows, 1)))
