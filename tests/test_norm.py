import itertools

import numpy as np
import paddle
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from tensors import FLOATS, assert_close, assert_equal, draw, rounded, tensor, values_of

import paddle_fused as pf

MIXABLE = FLOATS[:3]
both_norms = pytest.mark.parametrize("centered", [True, False], ids=["layer", "rms"])


def call(x, residual, w, b, centered, **options):
    addends = [x] if residual is None else [x, residual]
    function = [[pf.rms_norm, pf.add_rms_norm], [pf.layer_norm, pf.add_layer_norm]][centered][
        len(addends) - 1
    ]
    return function(*addends, x.shape[-1], *([w, b] if centered else [w]), **options)


def check(
    rows,
    width,
    dtype,
    centered=True,
    weight_dtype=None,
    out_dtype=None,
    residual_dtype=None,
    affine=(True, True),
    offset=0,
    frozen=(),
    used=(0, 1),
):
    rng = np.random.default_rng([rows, width])
    shape, weight_dtype = (rows, width), weight_dtype or dtype
    sum_dtype = dtype if residual_dtype in (None, dtype) else "float32"
    y_dtype = out_dtype or sum_dtype
    x = rounded(rng.standard_normal(shape) + 0.5, dtype)
    residual = residual_dtype and draw(rng, shape, residual_dtype)
    w = draw(rng, width, weight_dtype) if affine[0] else None
    b = draw(rng, width, weight_dtype) if affine[1] and centered else None
    dy = draw(rng, shape, y_dtype) * (0 in used)
    d_sum = draw(rng, shape, sum_dtype) * (1 in used and residual is not None)
    total = x if residual is None else rounded(x + residual, sum_dtype)
    # A large epsilon keeps rows of one or two values well conditioned.
    epsilon = 1e-5 if width > 8 else 0.25
    y, dx, dw, db = reference.norm(total, w, b, dy, centered, epsilon)

    dtypes = [dtype, residual_dtype, weight_dtype, weight_dtype]
    arrays = [x, residual, w, b]
    inputs = [tensor(arrays[i], dtypes[i], i not in frozen, offset) for i in range(4)]
    outputs = call(*inputs, centered, epsilon=epsilon, out_dtype=out_dtype)
    incoming = [tensor(dy, y_dtype, offset=offset), tensor(d_sum, sum_dtype, offset=offset)]
    if residual is None:
        outputs, used = [outputs], [0]
    else:
        assert_equal(outputs[1], total)
    assert_close(outputs[0], y, y_dtype)
    paddle.autograd.backward([outputs[i] for i in used], [incoming[i] for i in used])

    gradients = [dx + d_sum, dx + d_sum, dw, db]
    for i, given_input in enumerate(inputs):
        if given_input is None:
            continue
        assert_equal(given_input, arrays[i])
        if i in frozen:
            assert given_input.grad is None
        else:
            assert_close(
                given_input.grad, gradients[i], dtypes[i], 1 if i < 2 else max(rows, 1) ** 0.5
            )
    assert_equal(incoming[0], dy)
    assert_equal(incoming[1], d_sum)


@both_norms
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [1, 2, 7, 8, 96, 250, 768, 1000, 1133, 4097, 8192, 16385, 32768])
def test_widths(width, dtype, centered):
    check(19, width, dtype, centered)


@both_norms
@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("width", [65536, 131073, 300001])
def test_very_wide_rows(width, dtype, centered):
    check(3, width, dtype, centered, residual_dtype=dtype)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(
    "shape",
    [(65536, 2), (300001, 3), (90001, 36), (9001, 251), (3001, 1133), (700, 5002), (301, 20001)],
)
def test_many_rows(shape, dtype):
    check(*shape, dtype)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("shape", [(3, 90001), (87, 11008), (121, 3001), (469, 1090)])
def test_too_few_rows_to_fill_a_gpu(shape, dtype):
    check(*shape, dtype)


@pytest.mark.parametrize("dtypes", list(itertools.product(MIXABLE, repeat=3)), ids="-".join)
def test_mixed_types(dtypes):
    check(21, 203, dtypes[0], weight_dtype=dtypes[1], out_dtype=dtypes[2])


@both_norms
@pytest.mark.parametrize("dtypes", list(itertools.product(MIXABLE, repeat=2)), ids="-".join)
def test_residual_of_any_type(dtypes, centered):
    check(37, 520, dtypes[0], centered, "float32", residual_dtype=dtypes[1])


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("shape", [(20001, 24), (3001, 1133), (900, 4096), (70, 50257)])
def test_many_rows_that_start_anywhere(shape, dtype):
    check(*shape, dtype, residual_dtype="bfloat16", offset=3)


@given(
    rows=st.integers(1, 700),
    width=st.integers(1, 70) | st.integers(1, 3000),
    dtype=st.sampled_from(FLOATS),
    centered=st.booleans(),
    residual=st.booleans(),
    affine=st.tuples(st.booleans(), st.booleans()),
    offset=st.sampled_from([0, 0, 1, 5]),
)
def test_random_cases(rows, width, dtype, centered, residual, affine, offset):
    check(
        rows,
        width,
        dtype,
        centered,
        residual_dtype=dtype if residual else None,
        affine=affine,
        offset=offset,
    )


@pytest.mark.parametrize("frozen", [(0,), (1,), (2,), (3,), (0, 1), (2, 3)])
def test_frozen_inputs(frozen):
    check(11, 40, "float32", residual_dtype="float32", frozen=frozen)


@pytest.mark.parametrize("used", [(0,), (1,)])
def test_one_output_unused(used):
    check(11, 40, "float32", residual_dtype="float32", used=used)


@both_norms
def test_no_rows(centered):
    check(0, 8, "float32", centered)


def test_large_mean():
    y = pf.layer_norm(tensor([[2000, 2001, 2002, 2003]]), 4)
    np.testing.assert_allclose(values_of(y), [[-1.3416, -0.4472, 0.4472, 1.3416]], atol=5e-5)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [768, 1133, 40001, 300001])
def test_flat_rows_give_zeros(width, dtype):
    assert_equal(
        pf.layer_norm(tensor(np.full((3, width), 10000.1), dtype), width), np.zeros((3, width))
    )


@pytest.mark.parametrize("width", [96, 1133, 4096, 40000])
def test_an_outlier_in_any_early_column(width, rng):
    x = draw(rng, (40, width), "float32")
    x[np.arange(40), np.arange(40)] = 30000
    expected = reference.norm(x, None, None, x, True)[0]
    assert_close(pf.layer_norm(tensor(x), width), expected, "float32", scale=0.1)


@pytest.mark.parametrize("width", [5, 96, 1133])
def test_nan_stays_in_its_row(width, rng):
    x = draw(rng, (64, width), "float16")
    x[::2] = np.nan
    given = tensor(x, "float16", grad=True)
    y = pf.layer_norm(given, width)
    y.backward(tensor(x, "float16"))
    for result in (y, given.grad):
        np.testing.assert_array_equal(np.isnan(values_of(result)), np.isnan(x))


def test_weight_gradient_accumulates_in_float32():
    ones = np.ones((32768, 128))
    w = tensor(ones[0], "bfloat16", grad=True)
    pf.rms_norm(tensor(ones, "bfloat16"), 128, w).backward(tensor(ones, "bfloat16"))
    assert_equal(w.grad, np.full(128, 32768))


@pytest.mark.parametrize("weight_shape", [(3, 4), (12,)])
def test_several_trailing_axes(weight_shape, rng):
    x, dy, w = (draw(rng, shape, "float32") for shape in [(10, 12), (10, 12), 12])
    y, _, dw, _ = reference.norm(x, w, None, dy, True)
    weight = tensor(w.reshape(weight_shape), grad=True)
    out = pf.layer_norm(tensor(x.reshape(2, 5, 3, 4)), [3, 4], weight)
    out.backward(tensor(dy.reshape(2, 5, 3, 4)))
    assert_close(out, y.reshape(2, 5, 3, 4), "float32")
    assert_close(weight.grad, dw.reshape(weight_shape), "float32")


def test_epsilon_keeps_its_float64_value():
    x = np.array([[1e-4, -1e-4]])
    y = pf.rms_norm(tensor(x, "float64"), 2, eps=1e-5)
    assert_close(y, x / np.sqrt(1e-8 + 1e-5), "float64", scale=0)


@pytest.mark.large
@pytest.mark.parametrize("rows", [524289, 1048641])
def test_indices_past_32_bits(rows, rng):
    tail, dy_tail = draw(rng, (2, 2, 4096), "float16")
    values = np.zeros((rows, 4096), np.float16)
    values[-2:] = tail
    x = paddle.to_tensor(values, stop_gradient=False)
    values[-2:] = dy_tail
    w = tensor(np.ones(4096), grad=True)
    y = pf.layer_norm(x, 4096, w)
    y.backward(paddle.to_tensor(values))
    expected, dx, dw, _ = reference.norm(tail, None, None, dy_tail, True)
    assert_close(y.numpy()[-2:], expected, "float16")
    assert_close(x.grad.numpy()[-2:], dx, "float16")
    assert_close(w.grad, dw, "float32")
