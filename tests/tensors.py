"""Moves values between NumPy and Paddle without running any of Paddle's kernels."""

import contextlib

import ml_dtypes
import numpy as np
import paddle

HALVES = ["float16", "bfloat16"]
FLOATS = [*HALVES, "float32", "float64"]
PADDLE_VERSION = int(paddle.version.major), int(paddle.version.minor)
IS_PADDLE_2 = PADDLE_VERSION < (3, 0)

# Halves: one unit in the last place. The others: room for sums of thousands of terms.
TOLERANCE = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 4e-6, "float64": 1e-13}


def numpy_dtype(dtype):
    return np.dtype(getattr(ml_dtypes, dtype, dtype))


def rounded(values, dtype):
    """The float64 values of `values` once they are stored as `dtype`."""
    return np.asarray(values).astype(numpy_dtype(dtype)).astype(np.float64)


def draw(rng, shape, dtype, scale=1.0):
    return rounded(rng.standard_normal(shape) * scale, dtype)


def storable(values, dtype):
    array = np.array(values).astype(numpy_dtype(dtype), order="C")
    return array.view(np.uint16) if dtype == "bfloat16" else array


def tensor(values, dtype="float32", grad=False, offset=0):
    """With an offset, the tensor starts that many elements into a buffer of NaN."""
    if values is None:
        return None
    if offset:
        padding = np.full(offset, np.nan)
        buffer = tensor(np.concatenate([padding, np.ravel(values), padding]), dtype)
        result = buffer[offset:-offset].reshape(np.shape(values))
    else:
        result = paddle.to_tensor(storable(values, dtype))
    result.stop_gradient = not grad
    return result


def dtype_of(value):
    name = str(value.dtype).split(".")[-1].lower()
    return {"uint16": "bfloat16", "bf16": "bfloat16"}.get(name, name.replace("fp", "float"))


def values_of(value):
    array = np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    if array.dtype == np.uint16:
        array = array.view(ml_dtypes.bfloat16)
    return array if array.dtype.kind in "iub" else array.astype(np.float64)


def assert_close(actual, expected, dtype, scale=1.0, slack=1):
    """`scale` is the size of a typical element, and `slack` the number of roundings on the way."""
    assert dtype_of(actual) == dtype
    assert tuple(actual.shape) == np.shape(expected)
    tolerance = TOLERANCE[dtype] * slack
    np.testing.assert_allclose(values_of(actual), expected, rtol=tolerance, atol=tolerance * scale)


def assert_equal(actual, expected):
    np.testing.assert_array_equal(values_of(actual), np.asarray(expected), strict=False)
    assert tuple(actual.shape) == np.shape(expected)


def trained_inputs(inputs, values):
    """Checks that all inputs kept their values, and frozen ones got no gradient.

    Returns the indices of the others.
    """
    given = [i for i, x in enumerate(inputs) if x is not None]
    for i in given:
        assert_equal(inputs[i], values[i])
        if inputs[i].stop_gradient:
            assert inputs[i].grad is None
    return [i for i in given if not inputs[i].stop_gradient]


@contextlib.contextmanager
def static_program():
    paddle.enable_static()
    try:
        main, startup = paddle.static.Program(), paddle.static.Program()
        with (
            paddle.static.scope_guard(paddle.static.Scope()),
            paddle.static.program_guard(main, startup),
        ):
            yield main, startup
    finally:
        paddle.disable_static()
