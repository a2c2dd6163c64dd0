"""The layout of results, the three flags, and what a call on views allocates."""

import itertools

import numpy as np
import paddle
import pytest
from processes import python
from tensors import PADDLE_VERSION, tensor
from views import to_numpy, view

import paddle_fused as pf

FLAGS = [
    "FLAGS_use_stride_kernel",
    "FLAGS_use_stride_compute_kernel",
    "FLAGS_force_stride_compute_contig_out",
]
every_setting = pytest.mark.parametrize(
    "setting", list(itertools.product([True, False], repeat=3)), ids=str
)
has_memory_statistics = hasattr(paddle.base.core, "host_memory_stat_reset_peak_value")


def peak_bytes(call):
    """The most that Paddle's allocator has out during the call, beyond what it had before."""
    core, place = paddle.base.core, paddle.get_device()
    kind, index = ("host", 0) if place == "cpu" else ("device", int(place.split(":")[1]))
    if place == "cpu":
        # Results kept for reuse would hide allocations. One that fills the pool drives them out.
        pf.full([256 << 20], 0, "uint8")
        _held = pf.full([256 << 20], 0, "uint8")
    getattr(core, f"{kind}_memory_stat_reset_peak_value")("Allocated", index)
    before = getattr(core, f"{kind}_memory_stat_current_value")("Allocated", index)
    call()
    return getattr(core, f"{kind}_memory_stat_peak_value")("Allocated", index) - before


def check_setting(strides, stride_compute, row_major):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 64, 256), np.float32)
    x, y = tensor(a, grad=True), tensor(b)
    views = x.t(), y.t()
    out = pf.multiply(*views)
    assert out.is_contiguous() == (row_major or not strides or not stride_compute)
    np.testing.assert_array_equal(to_numpy(out), (a * b).T)
    out.backward(tensor(a.T))
    np.testing.assert_array_equal(x.grad.numpy(), a * b)
    assert pf.full_like(views[1], 1).is_contiguous()
    if has_memory_statistics:
        copies = 2 * (strides and not stride_compute)
        assert peak_bytes(lambda: pf.multiply(*views)) // a.nbytes == 1 + copies


@every_setting
@pytest.mark.skipif(PADDLE_VERSION < (3, 3), reason="it lacks two of the flags")
def test_set_flags(setting):
    before = paddle.get_flags(FLAGS)
    paddle.set_flags(dict(zip(FLAGS, setting, strict=True)))
    try:
        check_setting(*setting)
    finally:
        paddle.set_flags(before)


@every_setting
@pytest.mark.process
def test_flags_from_the_environment(setting, device):
    code = f"from test_strides import *; paddle.set_device({device!r}); check_setting(*{setting})"
    run = python(
        "-c", code, **{flag: str(int(on)) for flag, on in zip(FLAGS, setting, strict=True)}
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("x", "y", "strides"),
    [
        (([2, 3, 4], [0, 2, 1]), ([2, 3, 4], [0, 2, 1]), [12, 1, 3]),
        (([2, 3, 4], None), ([2, 3, 4], [0, 2, 1]), [12, 4, 1]),
        (([2, 3, 4], [2, 1, 0]), ([2, 3, 4], None), [1, 2, 6]),
        (([3, 1], None), ([2, 3, 4], [0, 2, 1]), [12, 1, 3]),
        (([2, 3, 4], [1, 2, 0], [2, -1, 3]), ([], None), [1, 8, 2]),
        (([2, 3, 4], None, [0, -2, 2]), ([4], None), [12, 4, 1]),
    ],
)
def test_the_result_is_dense_in_its_inputs_order(x, y, strides, rng):
    tensors = [view(rng, shape, "float32", *layout)[0] for shape, *layout in (x, y)]
    assert list(pf.add(*tensors).strides) == strides


@pytest.mark.skipif(not has_memory_statistics, reason="this Paddle cannot reset its peak")
@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize(
    ("dtype", "layout"),
    [
        ("float32", {"order": [1, 0]}),
        ("float32", {"steps": [-1, 2], "offset": 1}),
        ("float32", {"steps": [0, 1]}),
        ("bfloat16", {"order": [1, 0]}),
    ],
)
@pytest.mark.unguarded
def test_a_call_on_views_allocates_only_its_output(dtype, layout, trains, rng):
    x, y = view(rng, [512, 768], "float32", gap=3)[0], view(rng, [512, 768], dtype, **layout)[0]
    x.stop_gradient = y.stop_gradient = not trains
    dense = peak_bytes(lambda: paddle.empty([512, 768]))
    assert dense >= 512 * 768 * 4
    for call in (lambda: pf.multiply(x, y), lambda: pf.scale(x, 2), lambda: pf.full_like(x, 1)):
        assert peak_bytes(call) == dense
    assert not y.is_contiguous()


@pytest.mark.skipif(not has_memory_statistics, reason="this Paddle cannot reset its peak")
@pytest.mark.parametrize("shape", [[640], [768, 1], []])
@pytest.mark.unguarded
def test_a_broadcast_gradient_needs_no_full_size_temporary(shape, rng):
    x, y = view(rng, [768, 640], "float32", [1, 0])[0], tensor(np.ones(shape), grad=True)
    out, incoming = pf.multiply(x, y), tensor(np.ones((768, 640)))
    # Paddle itself copies the gradient that starts the pass.
    assert peak_bytes(lambda: out.backward(incoming)) < 1.1 * 768 * 640 * 4


def test_a_view_that_leaves_its_memory_is_refused():
    x = paddle.as_strided(tensor(np.ones(12)), [3, 100_000], [1, 5])
    for call in (lambda: pf.add(x, 1), lambda: pf.layer_norm(x, 100_000)):
        with pytest.raises(ValueError, match=r"\[3, 100000\] reaches outside"):
            call()
