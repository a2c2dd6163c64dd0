"""A good call of each public function, with up to two arguments replaced by anything at all.

It gives the right result or an error that names the function, and the same in each mode.
"""

import math
import re

import elementwise_reference
import numpy as np
import paddle
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from quantization import expected_codes
from tensors import FLOATS, PADDLE_VERSION, dtype_of, numpy_dtype, static_program
from views import ALL_TYPES, FLOAT8S, to_numpy, to_paddle

import paddle_fused as pf

EXAMPLES = 120
# Paddle refuses float8_e5m2 as a graph's input, and before 3.3 either FP8 type.
NOT_IN_GRAPHS = "float8_e5m2" if PADDLE_VERSION >= (3, 3) else "float8"
GRAPH_TYPES = [name for name in ALL_TYPES if not name.startswith(NOT_IN_GRAPHS)]


class Like:
    """Stands for a tensor of small positive integers."""

    def __init__(self, shape, dtype="float32", on_host=False):
        self.shape, self.dtype, self.on_host = list(shape), dtype, on_host
        values = np.random.default_rng(len(shape)).integers(1, 4, shape)
        self.array = np.asarray(values).astype(numpy_dtype(dtype))

    def __repr__(self):
        return f"Like({self.shape}, {self.dtype!r}, {self.on_host})"


def product(x, w, b=None, transpose_x=False, transpose_w=False, activation=None):
    if b is None and activation in (None, "none") and x.ndim > 2 and transpose_x:
        x = x.swapaxes(-1, -2)
    elif transpose_x:
        x = np.moveaxis(x, 0, -1)
    z = x @ (w.swapaxes(-1, -2) if transpose_w and w.ndim > 1 else w) + (0 if b is None else b)
    return reference.activate(z, None if activation == "none" else activation)[0]


def norm(centered, x, shape, w=None, b=None, epsilon=1e-5):
    rows = x.reshape(-1, int(np.prod(shape)))
    w, b = (None if v is None else v.ravel() for v in (w, b))
    return reference.norm(rows, w, b, rows, centered, epsilon)[0].reshape(x.shape)


def scaled_product(a, b, a_scale, b_scale, bias):
    rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1]) * np.reshape(a_scale, (-1, 1))
    out = product(rows, (b * np.reshape(b_scale, (-1, 1))).T, bias)
    return out.reshape(*a.shape[:-1], len(b))


def binary(name):
    return [X, Like([4])], lambda x, y: elementwise_reference.value(name, x, y)


X, W, B, ROW = Like([2, 4]), Like([4, 3]), Like([3]), Like([4])
CODES = Like([2, 4], "int8"), Like([3, 4], "int8")
FUNCTIONS = {name: binary(name) for name in elementwise_reference.TYPES} | {
    "scale": ([X, 2, 1, True], lambda x, s, b, after: scaled(x, np.squeeze(s), b, after)),
    "full_like": ([X, 2], lambda x, value: np.full(x.shape, number(value))),
    "full": ([[2, 3], 2], lambda shape, value: np.full(np.ravel(shape).astype(int), number(value))),
    "fused_linear": ([X, W, B, False], lambda x, w, b, flips: product(x, w, b, False, flips)),
    "fused_matmul_bias": ([X, W, B, False, False], product),
    "fused_linear_activation": ([X, W, B, False, False, "relu"], product),
    "fused_mlp": (
        [X, W, B, Like([3, 4]), ROW, "relu"],
        lambda x, w, b, v, c, act: product(product(x, w, b, activation=act), v, c),
    ),
    "layer_norm": ([X, 4, ROW, ROW, 0.5], lambda *all_: norm(True, *all_)),
    "rms_norm": ([X, 4, ROW, 0.5], lambda x, shape, w, eps: norm(False, x, shape, w, None, eps)),
    "add_layer_norm": ([X, X, 4, ROW, ROW, 0.5], lambda x, r, *rest: norm(True, x + r, *rest)),
    "add_rms_norm": ([X, X, 4, ROW], lambda x, r, *rest: norm(False, x + r, *rest)),
    "partial_sum": (
        [X, X, 1, 2],
        lambda x, y, start, length: reference.partial_sum([x, y], start, length, 0)[0],
    ),
    "quantize": ([X, "int8"], lambda x, code: expected_codes(x, code)[0] if x.size else x),
    "int8_matmul": ([*CODES], lambda a, b: a @ b.T),
    "scaled_matmul": ([*CODES, Like([2, 1]), 0.5, B], scaled_product),
}


def scaled(x, factor, bias, after):
    factor, bias = (float(v) if np.asarray(v).dtype == object else v for v in (factor, bias))
    return x * factor + bias if after else (x + bias) * factor


def number(value):
    return np.ravel(value)[0]


def call(name, arguments):
    if name == "partial_sum":
        return pf.partial_sum(arguments[:2], *arguments[2:])
    result = getattr(pf, name)(*arguments)
    return result[0] if isinstance(result, tuple) else result


shapes = st.lists(st.sampled_from([0, 1, 2, 3, 4]), max_size=3)
others = st.sampled_from(
    [None, True, 0, 1, -1, 4, 2**70, 0.5, math.nan, 2j, "", "relu", "a;b=c", [], [4], [2, 4], {}]
)


@st.composite
def changed(draw, arguments, types=ALL_TYPES):
    arguments = list(arguments)
    for index in draw(st.sets(st.integers(0, len(arguments) - 1), max_size=2)):
        old = arguments[index]
        choices = [others, st.builds(Like, shapes, st.sampled_from(["float32", "int64"]))]
        if isinstance(old, Like):
            choices += [
                st.builds(Like, st.just(old.shape), st.sampled_from(types)),
                st.builds(Like, shapes, st.just(old.dtype)),
                st.just(Like([0, *old.shape], old.dtype)),
                st.just(Like(old.shape, old.dtype, on_host=True)),
            ]
        arguments[index] = draw(st.one_of(choices))
    return arguments


def filled(arguments, tensors):
    tensors = iter(tensors)
    return [next(tensors) if isinstance(value, Like) else value for value in arguments]


def tensors_for(arguments):
    likes = [value for value in arguments if isinstance(value, Like)]
    tensors = [to_paddle(like.array) for like in likes]
    return [x.cpu() if like.on_host else x for x, like in zip(tensors, likes, strict=True)]


class Caller(paddle.nn.Layer):
    """Paddle 2 cannot translate a closure."""

    def __init__(self, name, arguments):
        super().__init__()
        self.call = name, arguments

    def forward(self, tensors):
        return call(self.call[0], filled(self.call[1], tensors))


def caller(name, arguments, traced):
    layer = Caller(name, arguments)
    return paddle.jit.to_static(layer, full_graph=True) if traced else layer


def in_dygraph(name, arguments):
    return to_numpy(caller(name, arguments, False)(tensors_for(arguments)))


def under_to_static(name, arguments):
    return to_numpy(caller(name, arguments, True)(tensors_for(arguments)))


def in_a_static_graph(name, arguments):
    device, tensors = paddle.get_device(), tensors_for(arguments)
    with static_program() as (main, _):
        inputs = [paddle.static.data(f"x{i}", x.shape, x.dtype) for i, x in enumerate(tensors)]
        out = call(name, filled(arguments, inputs))
        feed = {f"x{i}": x.get_tensor() for i, x in enumerate(tensors)}
        dtype = numpy_dtype(dtype_of(out))
        is_fp8 = dtype_of(out) in FLOAT8S  # which Paddle cannot fetch
        fetched = out.astype("float32") if is_fp8 else out
        (array,) = paddle.static.Executor(device).run(main, feed, [fetched])
        return array.astype(dtype) if is_fp8 else array.view(dtype)


def assert_right(name, arguments, actual):
    arrays = [elementwise_reference.widest(v.array) for v in arguments if isinstance(v, Like)]
    with np.errstate(all="ignore"):
        exact = np.asarray(FUNCTIONS[name][1](*filled(arguments, arrays)))
        if actual.dtype.kind != "c":
            exact = exact.real
        if actual.dtype.kind in "iu" and exact.dtype.kind == "f":
            exact = np.where(exact >= 2.0**63, 2**63 - 1, np.nan_to_num(exact).astype("int64"))
        expected = exact.astype(actual.dtype).astype(complex)
    assert actual.shape == expected.shape
    tolerance = 2**-7 if actual.itemsize == 2 else 1e-5
    np.testing.assert_allclose(actual.astype(complex), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("mode", [in_dygraph, in_a_static_graph, under_to_static])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_right_or_refused(name, mode):
    assert_right(name, FUNCTIONS[name][0], mode(name, FUNCTIONS[name][0]))

    @settings(max_examples=EXAMPLES if mode is in_dygraph else EXAMPLES // 8)
    @given(changed(FUNCTIONS[name][0], ALL_TYPES if mode is in_dygraph else GRAPH_TYPES))
    def check(arguments):
        try:
            actual = mode(name, arguments)
        except (TypeError, ValueError) as error:
            assert f"paddle_fused.{name}: " in str(error)
        else:
            assert_right(name, arguments, actual)

    check()


def gradients(name, arguments, traced):
    tensors = tensors_for(arguments)
    trained = [x for x in tensors if dtype_of(x) in FLOATS]
    for x in trained:
        x.stop_gradient = False
    out = caller(name, arguments, traced)(tensors)
    if trained and not out.stop_gradient:
        out.backward(to_paddle(Like(out.shape, dtype_of(out)).array))
    return [0 if x.grad is None else to_numpy(x.grad).astype(float) for x in trained]


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_are_the_same_in_a_graph(name):
    @settings(max_examples=EXAMPLES // 4)
    @given(changed(FUNCTIONS[name][0], GRAPH_TYPES))
    def check(arguments):
        try:
            in_dygraph(name, arguments)
        except (TypeError, ValueError):
            return
        eager, traced = (gradients(name, arguments, traced) for traced in (False, True))
        for ours, theirs in zip(traced, eager, strict=True):
            np.testing.assert_array_equal(ours, theirs)

    check()


LAYERS = {
    "FusedLinear": [4, 3, None, None, False],
    "FusedMLP": [4, 3, 2, "relu", None, None],
    "FastLayerNorm": [4, 0.5, None, None],
    "FastRMSNorm": [4, 0.5, None],
    "PartialSum": [1, 2],
    "QuantLinear": [4, 3, "int8", None],
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_built_or_refused(name):
    @given(changed(LAYERS[name]))
    def check(arguments):
        x = to_paddle(X.array)
        try:
            layer = getattr(pf, name)(*filled(arguments, tensors_for(arguments)))
            out = layer([x] if name == "PartialSum" else x)
        except (TypeError, ValueError) as error:
            assert re.search(
                r"paddle_fused\.|parameter name", str(error)
            )  # Paddle refuses a used name
        else:
            assert out.shape[0] == 2 and np.isfinite(to_numpy(out)).all()

    check()


def test_every_public_name_is_here():
    assert set(pf.__all__) == {*FUNCTIONS, *LAYERS, "fuse"}
