"""Quantisation and 8-bit products, and the bad input that they and QuantLinear refuse."""

import ml_dtypes
import numpy as np
import paddle
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from quantization import expected_codes, rounded_rows
from tensors import (
    IS_PADDLE_2,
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
sizes = st.one_of(st.integers(0, 20), st.sampled_from([32, 33, 64, 130, 528, 600, 1041]))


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


@pytest.mark.parametrize("rows", [1, 17, 40])
@pytest.mark.parametrize("k", [10, 63, 127, 1041, 131071])
@pytest.mark.parametrize(("p", "q"), [(-128, -128), (127, -128), (127, 127)])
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


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_short_rows_of_every_width_keep_apart(dtype, code, rng):
    for width in range(1, 330):
        x = draw(rng, (3 + 2500 // width, width), dtype)
        codes, scales = expected_codes(np.delete(x, 1, 0), code)
        x[1, [0, -1]] = np.nan
        q, scale = pf.quantize(tensor(x, dtype), code)
        assert np.isnan(values_of(scale)[1])
        np.testing.assert_array_equal(np.delete(values_of(scale), 1, 0), scales)
        others = np.delete(to_numpy(q), 1, 0)
        np.testing.assert_array_equal(others.view(np.uint8), codes.view(np.uint8))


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
        pytest.param(40_000, 20, 62, marks=pytest.mark.cuda),
        pytest.param(600, 4112, 201, marks=pytest.mark.cuda),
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


@pytest.mark.skipif(IS_PADDLE_2, reason="this Paddle has no FP8")
@pytest.mark.parametrize("rows", [1, 2, 9])
@pytest.mark.parametrize("code", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
@pytest.mark.parametrize("k", [256, 279, 1024])
@pytest.mark.usefixtures("on_cpu")
def test_every_fp8_code_as_a_weight(rows, code, k):
    codes = np.arange(256, dtype=np.uint8)
    ones = np.ones((rows, k), ml_dtypes.float8_e4m3fn)
    weight = np.pad(np.diag(codes), [(0, 0), (k - 256, 0)]).view(code)
    out = pf.scaled_matmul(to_paddle(ones), to_paddle(weight), 1, 1)
    assert_equal(out, np.tile(codes.view(code).astype(float), (rows, 1)))
