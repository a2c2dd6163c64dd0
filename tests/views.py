"""Tensors of any type and layout, each beside the NumPy array that it shows."""

import numpy as np
import paddle
import pytest
from hypothesis import strategies as st
from tensors import FLOATS, IS_PADDLE_2, dtype_of, numpy_dtype

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
COMPLEXES = ["complex64", "complex128"]
FLOAT8S = [] if IS_PADDLE_2 else ["float8_e4m3fn", "float8_e5m2"]
REALS = FLOATS + INTEGERS
ALL_TYPES = ["bool", *REALS, *COMPLEXES, *FLOAT8S]


def to_paddle(array):
    """Keeps every bit."""
    name = array.dtype.name
    if name.startswith("float8"):
        return paddle.to_tensor(array.view(np.uint8)).view(name)
    return paddle.to_tensor(array.view(np.uint16) if name == "bfloat16" else array)


def strided(memory, shape, strides, first=0):
    size = memory.itemsize
    return np.ndarray(shape, memory.dtype, memory, first * size, [s * size for s in strides])


def to_numpy(tensor):
    """Reads a dense tensor, in any order of axes, without Paddle's kernels."""
    dtype, shape = numpy_dtype(dtype_of(tensor)), tuple(tensor.shape)
    if 0 in shape:
        return np.zeros(shape, dtype)
    if tensor.is_contiguous():
        return tensor.numpy().view(dtype).reshape(shape)
    order = np.argsort(tensor.strides)[::-1].tolist()
    memory = tensor.detach().transpose(order).numpy().view(dtype)
    return memory.transpose(np.argsort(order))


def random_values(rng, count, dtype):
    """Floats have few digits, so that ties and zeros occur."""
    if dtype == "bool":
        return rng.integers(2, size=count).astype(bool)
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        values = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
        return values >> rng.integers(limits.bits - 1, size=count).astype(dtype)
    real, imag = np.round(rng.standard_normal((2, count)) * 3, rng.integers(3))
    return (real + 1j * imag if dtype in COMPLEXES else real).astype(numpy_dtype(dtype))


def view(rng, shape, dtype, order=None, steps=None, gap=0, offset=0, nonzero=False):
    """`order` lists the axes from the outermost in memory. `gap` pads the innermost rows."""
    order = range(len(shape)) if order is None else order
    steps = steps or [1] * len(shape)
    strides, size, first = [0] * len(shape), 1, offset
    for place, axis in enumerate(reversed(order)):
        strides[axis] = size * steps[axis]
        first -= min(0, strides[axis]) * max(shape[axis] - 1, 0)
        size *= max(1, shape[axis] * abs(steps[axis])) + (gap if place == 0 else 0)
    memory = random_values(rng, size + offset, dtype)
    if nonzero:
        memory[memory == 0] = 1
    array = strided(memory, shape, strides, first)
    if array.size == 0 or array.ndim == 0:
        return to_paddle(array.copy()), array
    return paddle.as_strided(to_paddle(memory), shape, strides, first * memory.itemsize), array


@st.composite
def broadcast_shapes(draw, most_elements=40_000):
    extents = st.one_of(st.integers(1, 9), st.sampled_from([16, 24, 33, 64, 130, 256, 1031, 4096]))
    shape = draw(st.lists(extents, max_size=5))
    while np.prod(shape) > most_elements:
        shape.remove(max(shape))

    def operand():
        if draw(st.booleans()):
            return shape
        kept = shape[draw(st.integers(0, len(shape))) :]
        return [draw(st.sampled_from([extent, extent, 1])) for extent in kept]

    return operand(), operand()


@st.composite
def layouts(draw, rank):
    return {
        "order": draw(st.one_of(st.none(), st.permutations(range(rank)))),
        "steps": draw(
            st.one_of(
                st.none(),
                st.lists(st.sampled_from([1, 1, 1, 2, 3, -1, -2, 0]), min_size=rank, max_size=rank),
            )
        ),
        "gap": draw(st.sampled_from([0, 0, 1, 8])),
        "offset": draw(st.sampled_from([0, 0, 1, 3, 16])),
    }


# Each takes other loops of the kernels: the shapes of x and y, and the layout of y.
LAYOUTS = {
    "dense": ([70001], [70001], {}),
    "transposed": ([320, 576], [320, 576], {"order": [1, 0]}),
    "odd transposed": ([261, 307], [261, 307], {"order": [1, 0], "offset": 1}),
    "channels last": ([3, 48, 9, 16], [3, 48, 9, 16], {"order": [0, 2, 3, 1]}),
    "few channels": ([2, 3, 5000], [2, 3, 5000], {"order": [0, 2, 1]}),
    "offset rows": ([40, 1024], [40, 1024], {"gap": 8, "offset": 1}),
    "stepped and reversed": ([40, 515], [40, 515], {"steps": [-1, 2]}),
    "row": ([3000, 64], [64], {}),
    "odd row": ([700, 301], [301], {}),
    "short row": ([30000, 3], [3], {}),
    "short rows of a slice": ([5, 700, 5], [5, 700, 5], {"gap": 2, "order": [1, 0, 2]}),
    "column": ([70, 2048], [70, 1], {}),
    "channel": ([9, 5, 20, 160], [5, 1, 1], {}),
    "one element": ([300, 700], [1], {}),
    "outer": ([300, 1], [1, 333], {}),
    "transposed over a batch": ([40, 64, 96], [64, 96], {"order": [1, 0]}),
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
