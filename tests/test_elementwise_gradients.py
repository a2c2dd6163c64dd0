"""Gradients of the elementwise functions, and what autograd does with their views."""

import contextlib
import itertools

import numpy as np
import paddle
import pytest
from elementwise_reference import TYPES, assert_rounds_to, slopes, summed_to, widest
from hypothesis import given
from hypothesis import strategies as st
from paddle.distributed.fleet.utils import recompute
from tensors import (
    FLOATS,
    IS_PADDLE_2,
    PADDLE_VERSION,
    assert_close,
    assert_equal,
    draw,
    dtype_of,
    tensor,
    values_of,
)
from views import COMPLEXES, broadcast_shapes, every_layout, layouts, to_numpy, view

import paddle_fused as pf

DIFFERENTIABLE = [name for name in TYPES if name != "floor_divide"]


def check_gradients(name, pairs, rng, wanted=(True, True)):
    for (leaf, _), wants in zip(pairs, wanted, strict=True):
        leaf.stop_gradient = not wants
    (x, a), (y, b) = pairs
    out = getattr(pf, name)(x, y)
    incoming, g = view(rng, list(out.shape), dtype_of(out))
    out.backward(incoming)
    for (leaf, array), slope, wants in zip(pairs, slopes(name, a, b), wanted, strict=True):
        if not wants:
            assert leaf.grad is None
            continue
        terms = widest(g) * np.conj(slope * np.ones(g.shape))
        exact, size = summed_to(array.shape, terms), summed_to(array.shape, np.abs(terms))
        if array.dtype.kind != "c":
            exact = exact.real
        # A half is rounded once, at the end; its terms have float32's errors.
        half = array.dtype.itemsize == 2
        assert_rounds_to(
            leaf.grad,
            exact,
            array.dtype.name,
            1 if half else 4,
            np.abs(exact) + size / 1000 if half else size,
        )


@pytest.mark.parametrize("name", [name for name in DIFFERENTIABLE if name != "remainder"])
@given(data=st.data(), shapes=broadcast_shapes(), seed=st.integers(0, 99))
def test_any_layout_and_type(name, data, shapes, seed):
    rng = np.random.default_rng(seed)
    dtype = data.draw(st.sampled_from([t for t in TYPES[name] if t in FLOATS + COMPLEXES]))
    pairs = [
        view(rng, shape, dtype, nonzero=name == "divide", **data.draw(layouts(len(shape))))
        for shape in shapes
    ]
    check_gradients(name, pairs, rng, data.draw(st.sampled_from([(1, 1), (1, 1), (0, 1), (1, 0)])))


@every_layout
@pytest.mark.parametrize(
    "dtypes",
    [
        *[(dtype, dtype) for dtype in ["bfloat16", "float32", "float64", "complex64"]],
        ("float16", "float32"),
        ("float32", "bfloat16"),
        ("complex128", "float32"),
    ],
    ids="-".join,
)
@pytest.mark.parametrize("swapped", [False, True])
def test_each_kind_of_layout(layout, dtypes, swapped, rng):
    pairs = [view(rng, layout[0], dtypes[0]), view(rng, layout[1], dtypes[1], **layout[2])]
    check_gradients("multiply", pairs[::-1] if swapped else pairs, rng)


@pytest.mark.skipif(PADDLE_VERSION < (3, 3), reason="Paddle 3.3 decides the conventions")
@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_conventions_are_paddles(name, device):
    values = [0, -0.0, 1, -2.5, 7]
    if name not in ("copysign", "divide"):
        values += [np.inf, np.nan]
    x, y = np.array(list(itertools.product(values, values))).T

    def gradients(module, place):
        paddle.set_device(place)
        inputs = [tensor(x, grad=True), tensor(y, grad=True)]
        getattr(module, name)(*inputs).backward(tensor(np.full(len(x), 3)))
        return [values_of(leaf.grad) for leaf in inputs]

    np.testing.assert_allclose(*[gradients(paddle, "cpu"), gradients(pf, device)][::-1], 1e-6)


@pytest.mark.parametrize(
    ("function", "dx", "dy"),
    [
        (lambda x, y: pf.scale(x, y, 1), [10, 100], [32]),
        (lambda x, y: pf.scale(x, y, 1, False), [10, 100], [43]),
        (lambda x, y: pf.subtract(x, y, alpha=2), [1, 10], [-22]),
        (lambda x, y: pf.divide(36, x), [-9, -40], None),
        (lambda x, y: pf.remainder(x, -0.5), [1, 10], None),
        (lambda x, y: pf.multiply(x, x), [4, 60], None),
    ],
)
@pytest.mark.usefixtures("on_cpu")
def test_known_gradients(function, dx, dy):
    x, y = tensor([2, 3], grad=True), tensor([10], grad=True)
    function(x, y).backward(tensor([1, 10]))
    assert_equal(x.grad, dx)
    assert y.grad is None if dy is None else values_of(y.grad) == dy


def test_rounded_quotients_and_fills_have_no_gradient():
    x = tensor([2, 3], grad=True)
    for out in (pf.floor_divide(x, x), pf.divide(x, 2, rounding_mode="trunc"), pf.full_like(x, 1)):
        assert out.stop_gradient


def test_a_broadcast_over_nothing_has_a_zero_gradient():
    x, y = tensor(np.ones((300, 0)), grad=True), tensor([2], grad=True)
    pf.heaviside(x, y).backward(tensor(np.ones((300, 0))))
    assert_equal(y.grad, [0])
    assert_equal(pf.add(y, y), [4])


@pytest.mark.parametrize("shape", [[128], [32768, 1], []])
def test_halves_are_summed_in_float32(shape):
    ones, y = tensor(np.ones((32768, 128)), "bfloat16"), tensor(np.ones(shape), "bfloat16", True)
    pf.add(ones, y).backward(ones)
    assert_equal(y.grad, np.full(shape, 32768 * 128 / np.prod(shape)))


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("changed", ["the view", "its base"])
def test_changing_a_view_in_place_after_the_forward_pass_raises(changed):
    base, weight = tensor(np.ones((3, 4))), tensor(np.ones((4, 3)), grad=True)
    transposed = base.t()
    product, total = pf.multiply(transposed, weight), pf.add(transposed, weight)
    (transposed if changed == "the view" else base).scale_(2.0)
    total.backward()  # it does not read the view
    with pytest.raises(Exception, match="modified by an inplace operation"):
        product.backward()


def on_views(x, y):
    return pf.maximum(pf.multiply(x.t(), y[1:, ::2].t()), y[:-1, 1::2].t())


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize(
    "mode", ["dygraph", "reentrant", "not reentrant", "hooks", "full_graph", "sot"]
)
def test_views_in_each_mode(mode, rng):
    if IS_PADDLE_2 and mode == "sot":
        pytest.skip("SOT in Paddle 2 does not trace custom operators")
    a, b, g = (draw(rng, shape, "float32") for shape in [(3, 4), (4, 8), (4, 3)])
    x, y = tensor(a, grad=True), tensor(b, grad=True)
    hooks = paddle.autograd.saved_tensors_hooks(lambda t: t.numpy(), paddle.to_tensor)
    with hooks if mode == "hooks" else contextlib.nullcontext():
        if "reentrant" in mode:
            out = recompute(
                on_views, x, y, use_reentrant=mode == "reentrant", preserve_rng_state=False
            )
        elif mode in ("full_graph", "sot"):
            out = paddle.jit.to_static(on_views, full_graph=mode == "full_graph")(x, y)
        else:
            out = on_views(x, y)
    out.backward(tensor(g))
    product, other, dy = a * b[1:, ::2], b[:-1, 1::2], np.zeros_like(b)
    dy[1:, ::2], dy[:-1, 1::2] = g.T * a * (product > other), g.T * (product < other)
    np.testing.assert_allclose(to_numpy(out), np.maximum(product, other).T, 1e-6)
    assert_close(x.grad, g.T * b[1:, ::2] * (product > other), "float32")
    assert_close(y.grad, dy, "float32")


@pytest.mark.usefixtures("on_cpu")
def test_paddles_operators_take_a_strided_result(rng):
    a = draw(rng, (3, 4), "float32")
    x = tensor(a, grad=True)
    out = pf.multiply(x.t(), x.t())
    assert not out.is_contiguous()
    (out.reshape([-1]) * tensor(np.arange(12))).sum().backward()
    assert_close(x.grad, 2 * a * np.arange(12).reshape(4, 3).T, "float32", 12)
    assert_close(out @ x, (a * a).T @ a, "float32", 12)


def test_backward_keeps_only_what_it_reads():
    x, y = tensor(np.ones((5, 3)), grad=True), tensor(np.ones((5, 1)))
    kept = []
    with paddle.autograd.saved_tensors_hooks(lambda t: kept.append(t.size) or t, lambda t: t):
        pf.add(x, y), pf.scale(x, 2), pf.multiply(x, y)
    assert [int(size) for size in kept if size] == [5]
