"""The values of the elementwise functions."""

import itertools
import operator

import ml_dtypes
import numpy as np
import paddle
import pytest
from elementwise_reference import TYPES, assert_rounds_to, value, widest
from hypothesis import given, settings
from hypothesis import strategies as st
from tensors import FLOATS, IS_PADDLE_2, dtype_of, numpy_dtype
from views import (
    ALL_TYPES,
    COMPLEXES,
    FLOAT8S,
    INTEGERS,
    REALS,
    broadcast_shapes,
    every_layout,
    layouts,
    to_numpy,
    to_paddle,
    view,
)

import paddle_fused as pf

DIVISIONS = ("floor_divide", "remainder")
every_function = pytest.mark.parametrize("name", TYPES)


def of(values, dtype):
    return to_paddle(np.array(values, numpy_dtype(dtype)))


def check(name, out, x, y, dtype):
    if name == "divide" and dtype in INTEGERS:
        return assert_rounds_to(out, value(name, x, y), "float32", ulps=2)
    if name == "remainder" and dtype in COMPLEXES:
        # Where x / y lies midway, rounding picks either neighbour.
        multiple = (widest(x) - to_numpy(out)) / widest(y)
        np.testing.assert_allclose(multiple, np.round(multiple), atol=1e-3)
        left = to_numpy(out) / widest(y)
        assert (np.maximum(abs(left.real), abs(left.imag)) <= 0.5001).all()
        return None
    # Halves round twice, by way of float32; a huge quotient is floored after it is rounded.
    inexact = dtype in COMPLEXES or name in ("divide", "floor_divide")
    return assert_rounds_to(
        out, value(name, x, y), dtype, ulps=inexact * (1 + 2 * (dtype in COMPLEXES))
    )


@every_function
@settings(max_examples=150)
@given(data=st.data(), shapes=broadcast_shapes(), seed=st.integers(0, 99))
def test_any_layout_and_type(name, data, shapes, seed):
    rng, dtype = np.random.default_rng(seed), data.draw(st.sampled_from(TYPES[name]))
    x, a = view(rng, shapes[0], dtype, **data.draw(layouts(len(shapes[0]))))
    y, b = view(
        rng, shapes[1], dtype, nonzero=name in DIVISIONS, **data.draw(layouts(len(shapes[1])))
    )
    check(name, getattr(pf, name)(x, y), a, b, dtype)


@every_layout
@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32", "int64", "complex128"])
def test_each_kind_of_layout(layout, dtype, rng):
    (x, a), (y, b) = view(rng, layout[0], dtype), view(rng, layout[1], dtype, **layout[2])
    check("subtract", pf.subtract(x, y), a, b, dtype)
    check("subtract", pf.subtract(y, x), b, a, dtype)


@every_layout
@pytest.mark.parametrize(
    "dtypes",
    [
        ("float16", "bfloat16", "float32"),
        ("float64", "float16", "float64"),
        ("complex64", "int8", "complex64"),
    ],
)
def test_mixed_types(layout, dtypes, rng):
    (x, a), (y, b) = view(rng, layout[0], dtypes[0]), view(rng, layout[1], dtypes[1], **layout[2])
    check("subtract", pf.subtract(x, y), a, b, dtypes[2])


def extremes(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([low, low + 1, -7, -1, 0, 1, 2, 7, high - 1, high]).astype(dtype)
    limits = ml_dtypes.finfo(numpy_dtype(dtype))
    sizes = np.array(
        [0, limits.smallest_subnormal, limits.tiny, 0.1, 1, 3, 1e4, limits.max, np.inf], float
    )
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(numpy_dtype(dtype))


@pytest.mark.parametrize(
    ("name", "dtype"), [(n, t) for n, types in TYPES.items() for t in types if t not in COMPLEXES]
)
def test_zeros_infinities_nan_and_extremes(name, dtype, device):
    x, y = extremes(dtype)[:, None].copy(), extremes(dtype)
    if name in DIVISIONS and dtype in INTEGERS and device == "cpu":
        y = y[y != 0]
    out = getattr(pf, name)(to_paddle(x), to_paddle(y))
    check(name, out, x, y, dtype)
    if dtype in FLOATS and name not in ("maximum", "minimum", "fmax", "fmin"):
        exact = value(name, x, y)
        np.testing.assert_array_equal(
            np.signbit(widest(to_numpy(out)))[exact == 0], np.signbit(exact)[exact == 0]
        )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_quotients_next_to_a_whole_number(dtype, rng):
    y = rng.standard_normal(20000).astype(dtype)
    x = (y * np.round(rng.standard_normal(20000) * 10.0 ** rng.integers(7, size=20000))).astype(
        dtype
    )
    for name in DIVISIONS:
        assert_rounds_to(getattr(pf, name)(to_paddle(x), to_paddle(y)), value(name, x, y), dtype)


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_division_at_the_edges(dtype):
    big = np.finfo(dtype).max / 8
    x, y = (
        np.array([big + big * 1j, 1 - 2j, 0, 3j], dtype),
        np.array([big * 2j, 0, 0, 1e-30], dtype),
    )
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            to_numpy(pf.divide(to_paddle(x), to_paddle(y))).view(x.real.dtype),
            (x / y).view(x.real.dtype),
            1e-6,
        )
    out = pf.remainder(of([5 + 3j, -7 + 2j], dtype), of([2 + 1j, 3 - 2j], dtype))
    assert_rounds_to(out, [-1, 1 + 1j], dtype)


@pytest.mark.parametrize(
    ("call", "expected", "dtype"),
    [
        (lambda: pf.heaviside(of([np.nan], "float32"), 1), [np.nan], "float32"),
        (lambda: pf.maximum(1, of([np.nan], "float32")), [np.nan], "float32"),
        (
            lambda: pf.floor_divide(of([1, 2, -3], "int64"), of([-2, 1, 2], "int64")),
            [-1, 2, -2],
            "int64",
        ),
        (lambda: pf.floor_divide(of([-(2**63)], "int64"), -1), [-(2**63)], "int64"),
        (lambda: pf.remainder(of([-(2**63)], "int64"), -1), [0], "int64"),
        (lambda: pf.maximum(of([1, -2, 9], "int8"), of(3, "int64")), [3, 3, 9], "int64"),
        (lambda: pf.fmin(of(-1, "int8"), of([200, 0], "uint8")), [-1, -1], "int16"),
        (lambda: pf.fmax(of([2**53 + 1], "int64"), 3), [2**53 + 1], "int64"),
        (lambda: pf.add(of([1], "int64"), 2**62 + 1), [2**62 + 2], "int64"),
        (lambda: pf.multiply(of([0.5], "float16"), 70000.0), [35000], "float16"),
        (lambda: pf.multiply(of([0.5], "float16"), of(70000, "float32")), [35000], "float16"),
        (lambda: pf.multiply(of([0, 2.0**-100], "float32"), 2.0**200), [0, 2.0**100], "float32"),
        (lambda: pf.multiply(of([0, 2.0**100], "bfloat16"), 2.0**-200), [0, 2.0**-100], "bfloat16"),
        (lambda: pf.multiply(of([1], "float64"), 10**30), [1e30], "float64"),
        (lambda: pf.subtract(np.float32(1.5), of([1], "int8")), [0.5], "float32"),
        (lambda: pf.add(of([True, False], "bool"), 2), [3, 2], "int64"),
        (lambda: pf.copysign(of([3, -3], "int32"), -0.5), [-3, -3], "int32"),
        (lambda: pf.copysign(of([3], "float16"), -0.0), [-3], "float16"),
        (lambda: pf.add(of([1], "int32"), of([2], "int32"), alpha=3), [7], "int32"),
        (lambda: pf.subtract(of([9], "uint8"), of([2], "uint8"), alpha=np.uint8(3)), [3], "uint8"),
        (lambda: pf.subtract(of([1], "float32"), 2, alpha=0.25), [0.5], "float32"),
        (lambda: pf.divide(of([7, -7], "int8"), 2, rounding_mode="trunc"), [3, -3], "int8"),
        (lambda: pf.divide(of([7, -7], "float32"), 2, rounding_mode="trunc"), [3, -3], "float32"),
        (lambda: pf.divide(of([7, -7], "int64"), 2, rounding_mode="floor"), [3, -4], "int64"),
        (lambda: pf.scale(of([64, -3], "int64"), 0.5), [32, -1], "int64"),
        (lambda: pf.scale(of([64, -3], "int16"), of([0.5], "float32")), [32, -1], "int16"),
        (lambda: pf.scale(of([2**53 + 1], "int64"), 1.0, 2), [2**53 + 3], "int64"),
        (lambda: pf.scale(of([1, -1, 0], "int64"), np.inf), [2**63 - 1, -(2**63), 0], "int64"),
        (lambda: pf.scale(of([0.5], "float16"), 70000.0), [35000], "float16"),
        (lambda: pf.scale(of(3, "float32"), of([[2]], "float64"), 1), 7, "float32"),
        (lambda: pf.scale(of([1j], "complex64"), 2j, 1 + 1j), [-1 + 1j], "complex64"),
    ],
)
def test_known_results(call, expected, dtype):
    assert_rounds_to(call(), expected, dtype)


@pytest.mark.parametrize("name", DIVISIONS)
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_by_zero(name, dtype, device):
    x, y = of([5] * 70000, dtype), of([1] * 69999 + [0], dtype)
    if device != "cpu":
        assert to_numpy(getattr(pf, name)(x, y))[-1] == 0
        return
    with pytest.raises(ValueError, match=f"{name}: y holds a 0"):
        getattr(pf, name)(x, y)


@pytest.mark.parametrize("dtype", ALL_TYPES)
@pytest.mark.parametrize("after", [True, False])
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_scale(dtype, after, order, rng):
    x, a = view(rng, [67, 150], dtype, order, [2, 1])
    exact = widest(a) * 3 + 2 if after else (widest(a) + 2) * 3
    size = 3 * np.abs(widest(a)) + 6
    assert_rounds_to(
        pf.scale(x, 3, 2, after), exact, dtype, 1 if dtype in FLOATS + COMPLEXES else 0, size
    )


@pytest.mark.parametrize("dtype", [*FLOAT8S, "float16", "bfloat16"])
@pytest.mark.parametrize("factor", [1, 0.75, 1.0625, 2.0**-4, 3])
def test_every_code_of_a_small_float_rounds_to_nearest_even(dtype, factor):
    size = numpy_dtype(dtype).itemsize
    codes = np.arange(256**size).astype(f"u{size}").view(numpy_dtype(dtype))
    with np.errstate(invalid="ignore"):
        assert_rounds_to(pf.scale(to_paddle(codes), factor), widest(codes) * factor, dtype)


@every_function
@pytest.mark.parametrize("shapes", [([0], []), ([3, 0], [1]), ([0, 1], [4]), ([], [])])
def test_empty_and_zero_dim(name, shapes, rng):
    (x, a), (y, b) = (view(rng, shape, "float32", nonzero=True) for shape in shapes)
    check(name, getattr(pf, name)(x, y), a, b, "float32")


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.skipif(IS_PADDLE_2, reason="Paddle 3.3 decides the types")
@pytest.mark.parametrize("name", ["add", "divide", "remainder", "maximum"])
def test_types_are_promoted_as_in_paddle(name):
    symbol = {"add": operator.add, "divide": operator.truediv, "remainder": operator.mod}.get(name)
    tensors = [of(np.ones(shape), t) for t in ["bool", *REALS, *COMPLEXES] for shape in ([2], [])]
    compared = 0
    for x, y in itertools.product(tensors, tensors + ([True, 2, 2.5, 2j] if symbol else [])):
        try:
            expected = dtype_of((symbol or paddle.maximum)(x, y))
        except (TypeError, RuntimeError):  # Paddle refuses the pair, or has no CPU kernel for it
            continue
        if name == "divide" and expected in INTEGERS:  # Paddle forgets this for bool with integers
            expected = "float32"
        if dtype_of(x) in ("float64", "complex128") and isinstance(y, complex):
            expected = "complex128"  # and narrows a 0-d x here, though not in add
        assert dtype_of(getattr(pf, name)(x, y)) == expected, (x, y)
        compared += 1
    assert compared > 30


@pytest.mark.usefixtures("on_cpu")
def test_paddles_keywords():
    out = of([0], "int32")
    assert pf.multiply(x=of([1, 2], "float32"), y=3, name="product", out=out) is out
    assert_rounds_to(out, [3, 6], "float32")
    assert_rounds_to(pf.scale(of([-1, 2], "float32"), scale=2, act="relu"), [0, 4], "float32")


@pytest.mark.large
@pytest.mark.parametrize("transposed", [False, True])
def test_indices_past_32_bits(transposed, rng):
    side = 66_000
    row, column = (rng.integers(-60, 60, side, np.int8) for _ in range(2))
    x = pf.add(to_paddle(column[:, None]), to_paddle(row))
    out = pf.subtract(
        x, paddle.as_strided(x, [side, side], [1, side]) if transposed else pf.full_like(x, 1)
    )
    rows = [0, side // 2 + 7, side - 1]
    expected = (
        widest(column[rows, None]) + row - (widest(row[rows, None]) + column if transposed else 1)
    )
    np.testing.assert_array_equal(out.numpy()[rows], expected.astype(np.int8))
