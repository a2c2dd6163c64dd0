import numpy as np
import paddle
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from reference import ACTIVATIONS
from tensors import (
    FLOATS,
    HALVES,
    assert_close,
    assert_equal,
    draw,
    rounded,
    tensor,
    trained_inputs,
    values_of,
)

import paddle_fused as pf


def check(
    m,
    k,
    n,
    dtype,
    activation=None,
    bias=True,
    transposes=(False, False),
    offsets=(0, 0, 0, 0),
    frozen=(),
):
    rng = np.random.default_rng([m, k, n])
    x, w = draw(rng, (m, k), dtype), draw(rng, (k, n), dtype, max(k, 1) ** -0.5)
    b, dy = draw(rng, n, dtype) if bias else None, draw(rng, (m, n), dtype)
    if activation == "relu":  # the sign of a sum this close to zero is a matter of rounding
        dy[abs(x @ w + (b if bias else 0)) < (0.02 if dtype in HALVES else 1e-5)] = 0
    y, dx, dw, db = reference.linear(x, w, b, dy, activation)
    if transposes[0]:
        x, dx = x.T, dx.T
    if transposes[1]:
        w, dw = w.T, dw.T

    inputs = [tensor(v, dtype, i not in frozen, offsets[i]) for i, v in enumerate((x, w, b))]
    out = pf.fused_matmul_bias(*inputs, *transposes, activation=activation)
    spread = max(1, k / 4096) ** 0.5  # the rounding error of a sum grows with its length
    assert_close(out, y, dtype, spread, slack=2)
    incoming = tensor(dy, dtype, offset=offsets[3])
    out.backward(incoming)
    scales = [max(1, n / max(k, 1)) ** 0.5, max(m, 1) ** 0.5, max(m, 1) ** 0.5]
    for i in trained_inputs(inputs, (x, w, b)):
        assert_close(inputs[i].grad, (dx, dw, db)[i], dtype, scales[i], slack=2)
    assert_equal(incoming, dy)
    with paddle.no_grad():
        assert_close(
            pf.fused_matmul_bias(*inputs, *transposes, activation=activation),
            y,
            dtype,
            spread,
            slack=2,
        )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (33, 17, 29), (72, 64, 136)])
@pytest.mark.parametrize("bias", [True, False])
def test_values_and_gradients(shape, dtype, activation, bias):
    check(*shape, dtype, activation, bias)


@given(
    shape=st.tuples(*[st.sampled_from([1, 2, 7, 8, 16, 31, 64, 100, 257])] * 3),
    dtype=st.sampled_from(FLOATS),
    activation=st.sampled_from(ACTIVATIONS),
    bias=st.booleans(),
    transposes=st.tuples(st.booleans(), st.booleans()),
    offsets=st.tuples(*[st.sampled_from([0, 0, 1, 3])] * 4),
)
def test_random_layouts(shape, dtype, activation, bias, transposes, offsets):
    check(*shape, dtype, activation, bias, transposes, offsets)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("transposes", [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("shape", [(1100, 520, 1032), (1101, 523, 1031)])
def test_products_of_several_tiles(shape, dtype, transposes):
    check(*shape, dtype, "gelu_tanh", transposes=transposes)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("shape", [(300, 264, 520), (300, 263, 521), (20, 5000, 24), (150, 77, 72)])
def test_sizes_between_few_rows_and_many_tiles(shape, dtype, activation):
    check(*shape, dtype, activation)


@pytest.mark.parametrize("shape", [(70000, 3, 5), (3, 70000, 5), (3, 5, 70000)])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_one_long_axis(shape, dtype):
    check(*shape, dtype, "silu")


@pytest.mark.parametrize("misaligned", range(4))
@pytest.mark.parametrize("shape", [(16, 32, 64), (640, 512, 512)])
def test_an_operand_one_element_into_its_buffer(shape, misaligned):
    check(*shape, "float16", "gelu_tanh", offsets=[int(i == misaligned) for i in range(4)])


@pytest.mark.parametrize("frozen", [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2)])
@pytest.mark.parametrize("activation", [None, "relu", "gelu"])
def test_frozen_inputs(frozen, activation):
    check(9, 12, 7, "float32", activation, frozen=frozen)


@pytest.mark.parametrize("shape", [(0, 4, 3), (5, 0, 3), (5, 4, 0)])
@pytest.mark.parametrize("activation", [None, "relu", "gelu"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_empty(shape, activation, dtype):
    check(*shape, dtype, activation)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("sizes", [(64, 64, 64), (1, 4096, 512), (8, 8192, 64), (1024, 256, 1024)])
def test_nan_stays_nan(sizes, dtype, activation):
    m, k, n = sizes
    x = np.ones((m, k))
    x[m // 2, 5] = np.nan
    inputs = [tensor(array, dtype) for array in (x, np.ones((k, n)), np.ones(n))]
    out = pf.fused_linear(*inputs, activation=activation)
    np.testing.assert_array_equal(np.isnan(values_of(out)).sum(1), n * np.isnan(x).any(1))


@pytest.mark.parametrize("activation", ACTIVATIONS[1:])
def test_activations_over_their_whole_range(activation):
    z = rounded(
        np.concatenate(
            [np.linspace(-12, 12, 4000), np.geomspace(12, 1e30, 99), -np.geomspace(12, 1e30, 99)]
        ),
        "float32",
    )[:, None]
    x = tensor(z, grad=True)
    y = pf.fused_linear(x, tensor([[1.0]]), activation=activation)
    y.backward(tensor(np.ones_like(z)))
    value, slope = reference.activate(z, activation)
    np.testing.assert_allclose(values_of(y), value, rtol=1e-6, atol=2e-7)
    np.testing.assert_allclose(values_of(x.grad), slope, rtol=1e-6, atol=5e-7)


@pytest.mark.parametrize("dtype", HALVES)
def test_halves_accumulate_in_float32(dtype):
    x, w, b = (tensor(np.ones(shape), dtype, grad=True) for shape in [(32768, 8), (8, 8), 8])
    pf.fused_linear(x, w, b).backward(tensor(np.ones((32768, 8)), dtype))
    assert_equal(w.grad, np.full((8, 8), 32768))
    assert_equal(b.grad, np.full(8, 32768))


def test_leading_axes_are_rows(rng):
    x, w, b = (draw(rng, shape, "float32") for shape in [(2, 3, 4), (4, 5), 5])
    assert_close(pf.fused_linear(tensor(x), tensor(w), tensor(b)), x @ w + b, "float32")
    assert_close(pf.fused_linear(tensor(x[0, 0]), tensor(w), tensor(b)), x[0, 0] @ w + b, "float32")
    inner_first = tensor(np.moveaxis(x, 2, 0))
    assert_close(
        pf.fused_matmul_bias(inner_first, tensor(w), tensor(b), True), x @ w + b, "float32"
    )


def test_gelu_is_the_tanh_form_in_fused_linear_activation_alone():
    z = np.array([[-2.5], [2.5]])
    inputs = tensor(z), tensor([[1.0]]), tensor([0.0])
    assert_close(
        pf.fused_linear_activation(*inputs, activation="gelu"),
        reference.activate(z, "gelu_tanh")[0],
        "float32",
    )
    assert_close(
        pf.fused_linear(*inputs, activation="gelu"), reference.activate(z, "gelu")[0], "float32"
    )


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_enough_tiles_to_fill_a_gpu(activation, transposed, dtype):
    check(
        1400, 392, 2104, dtype, activation, activation != "silu", (False, transposed), (0, 0, 1, 0)
    )


@pytest.mark.cuda
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("sizes", "dtype", "activation"),
    [
        ((1, 2056, 4104), "float16", "gelu"),
        ((13, 1032, 8200), "bfloat16", None),
        ((7, 264, 40008), "float16", "relu"),
        ((8, 4000, 2112), "bfloat16", "silu"),
        ((2, 9001, 264), "float16", None),
    ],
)
def test_few_rows_by_a_large_weight(sizes, dtype, activation, transposed):
    check(*sizes, dtype, activation, True, (False, transposed), (0, 0, 1, 0))


@pytest.mark.cuda
@pytest.mark.parametrize("sizes", [(7, 264), (64, 64)])
def test_a_long_sum_keeps_its_last_terms(sizes):
    """Whatever the count of parts that the library splits it into."""
    m, n = sizes
    for k in range(4104, 50_000, 192):
        x = np.zeros((m, k), "float16")
        x[:, -8:] = 1
        out = pf.fused_linear(paddle.to_tensor(x), pf.full([k, n], 1, "float16"))
        assert_equal(out, np.full((m, n), 8))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("transposed", [False, True])
def test_a_small_result_counts_every_term_once(dtype, transposed, rng):
    for m, k, n in np.geomspace((2, 8, 8), (20, 30_000, 100), 60, dtype=int):
        x, weight = rng.integers(-1, 2, (m, k)), rng.integers(-1, 2, (k, n))
        stored = tensor(weight.T if transposed else weight, dtype)
        out = pf.fused_linear(tensor(x, dtype), stored, transpose_weight=transposed)
        assert_equal(out, x.astype(float) @ weight)


@pytest.mark.parametrize("rows", [1, 255, 256, 257, 512, 513])
def test_the_bias_gradient_counts_every_row_once(rows):
    x, w = tensor(np.ones((rows, 2)), "float32"), tensor(np.ones((2, 1030)), "float32")
    bias, dy = tensor(np.zeros(1030), "float32", True), np.arange(rows * 1030).reshape(rows, -1) % 7
    pf.fused_linear(x, w, bias).backward(tensor(dy, "float32"))
    assert_equal(bias.grad, dy.sum(0))


@pytest.mark.parametrize("size", [1, 600])
@pytest.mark.parametrize("k", [1, 32, 33])
def test_zero_times_infinity_in_a_short_sum(size, k):
    zeros, infinities = np.zeros((size, k)), np.full((size, k), np.inf)
    for x, w in [(zeros, infinities.T), (infinities, zeros.T)]:
        assert np.isnan(pf.fused_linear(tensor(x, "float32"), tensor(w, "float32")).numpy()).all()


@pytest.mark.parametrize("k", [8, 392])
@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh", "silu"])
def test_activations_over_their_whole_range_in_a_large_product(activation, k):
    z = rounded([*np.linspace(-12, 12, 2100), -6e4, 6e4, np.inf, np.nan], "float16")
    x, w = (tensor(np.zeros(shape), "float16") for shape in [(1400, k), (k, 2104)])
    out = pf.fused_linear(x, w, tensor(z, "float16"), activation=activation)
    with np.errstate(invalid="ignore"):
        assert_close(out[-1], reference.activate(z, activation)[0], "float16", scale=0.1)
