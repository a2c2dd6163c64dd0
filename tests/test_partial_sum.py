import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from tensors import FLOATS, assert_close, assert_equal, draw, tensor

import paddle_fused as pf


def check(count, shape, start, length, dtype, offset=0, frozen=()):
    rng = np.random.default_rng([count, *shape])
    xs = [draw(rng, shape, dtype) for _ in range(count)]
    dy = draw(rng, reference.partial_sum(xs[:1], start, length, 0)[0].shape, dtype)
    y, dx = reference.partial_sum(xs, start, length, dy)
    inputs = [tensor(x, dtype, i not in frozen, offset * (i % 3)) for i, x in enumerate(xs)]
    out = pf.partial_sum(inputs, start, length)
    assert_close(out, y, dtype, count**0.5)
    out.backward(tensor(dy, dtype, offset=offset))
    for i, x in enumerate(inputs):
        if i in frozen:
            assert x.grad is None
        else:
            assert_equal(x.grad, dx)
    return inputs


@given(
    data=st.data(),
    dtype=st.sampled_from(FLOATS),
    count=st.integers(1, 20),
    offset=st.sampled_from([0, 1, 3]),
)
def test_random_windows(data, dtype, count, offset):
    shape = [*data.draw(st.lists(st.integers(1, 9), max_size=2)), data.draw(st.integers(1, 70))]
    start = data.draw(st.integers(-shape[-1], shape[-1] - 1))
    length = data.draw(st.just(-1) | st.integers(1, shape[-1] - start % shape[-1]))
    check(count, shape, start, length, dtype, offset)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("shape", "start", "length"), [((1001, 300), 3, 256), ((3, 9001), 5, 8990), ((70001, 3), 1, 1)]
)
def test_large_tensors(shape, start, length, dtype):
    check(3, shape, start, length, dtype)


def test_gradients_larger_than_the_cache():
    check(15, (2999, 379), 7, 101, "float16")


@pytest.mark.parametrize("count", [64, 65, 481, 3000])
def test_long_lists(count):
    check(count, (3, 11), 2, 7, "float16")


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_are_exact_and_wrap(dtype, rng):
    limits = np.iinfo(dtype)
    xs = rng.integers(limits.min, limits.max, (5, 7, 13), dtype)
    assert_equal(pf.partial_sum([tensor(x, dtype) for x in xs], 2, 9), xs[..., 2:11].sum(0, dtype))


def test_gradient_lands_in_the_window():
    inputs = [tensor(np.zeros((2, 4)), grad=True) for _ in range(2)]
    pf.PartialSum(1, 2)(inputs).backward(tensor([[1, 2], [3, 4]]))
    for x in inputs:
        assert_equal(x.grad, [[0, 1, 2, 0], [0, 3, 4, 0]])
    assert inputs[0].grad.data_ptr() != inputs[1].grad.data_ptr()


def test_negative_start_counts_from_the_end():
    assert_equal(pf.partial_sum([tensor([[1, 2, 3]])], -1, 1), [[3]])


def test_halves_accumulate_in_float32():
    assert_equal(pf.partial_sum([tensor([[v]], "float16") for v in (2048, 1, 1)]), [[2050]])


@pytest.mark.parametrize("frozen", [(0,), (1,), (0, 2)])
def test_frozen_inputs(frozen):
    check(3, (4, 6), 1, 3, "float32", frozen=frozen)


@pytest.mark.parametrize(
    ("shape", "start", "length"), [((0, 4), 1, 2), ((3, 4), 2, 0), ((3, 4), 4, -1)]
)
def test_empty(shape, start, length):
    check(2, shape, start, length, "float32")
