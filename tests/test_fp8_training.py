"""precision="fp8": each product rounds the rows of one operand and the columns of the other."""

import copy

import numpy as np
import paddle
import pytest
import reference
from paddle.distributed.fleet.utils import recompute
from quantization import rounded_rows
from tensors import assert_close, assert_equal, draw, tensor, values_of

import paddle_fused as pf


def fp8_product(a, b):
    return rounded_rows(a, "float8_e4m3fn") @ rounded_rows(b.T, "float8_e4m3fn").T


def relative_error(actual, expected):
    return np.linalg.norm(values_of(actual) - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 3, 2), (20, 48, 33), (300, 264, 136), (531, 77, 1101)]
)
def test_all_three_products_round_to_fp8(m, k, n, transposed, dtype, rng, device):
    x, w, b, dy = (draw(rng, shape, dtype) for shape in [(m, k), (k, n), n, (m, n)])
    inputs = [tensor(v, dtype, grad=True) for v in (x, w.T if transposed else w, b)]
    out = pf.fused_linear(*inputs, transposed, precision="fp8")
    out.backward(tensor(dy, dtype))
    dw = fp8_product(x.T, dy)
    # FP8 tensor cores add in about 14 bits.
    slack = 1 if device == "cpu" else {"float32": 512, "float16": 2}.get(dtype, 1)
    assert_close(out, fp8_product(x, w) + b, dtype, k**0.5, slack)
    assert_close(inputs[0].grad, fp8_product(dy, w.T), dtype, n**0.5, slack)
    assert_close(inputs[1].grad, dw.T if transposed else dw, dtype, m**0.5, slack)
    assert_close(inputs[2].grad, dy.sum(0), dtype, m**0.5)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("activation", ["gelu", "swiglu"])
@pytest.mark.parametrize(("rows", "hidden"), [(20, 64), (200, 136), (200, 75)])
def test_an_mlp_stays_near_the_exact_one(rows, hidden, activation, dtype, rng):
    both = hidden * (1 + (activation == "swiglu"))
    shapes = [(rows, 48), (48, both), both, (hidden, 40), 40]
    values = [draw(rng, shape, dtype, 0.2 if i else 1) for i, shape in enumerate(shapes)]
    dy = draw(rng, (rows, 40), dtype, 1e-6)  # far below FP8's range without a scale
    inputs = [tensor(v, dtype, grad=True) for v in values]
    out = pf.fused_mlp(*inputs, activation, precision="fp8")
    out.backward(tensor(dy, dtype))
    results = [out, *(x.grad for x in inputs)]
    errors = list(map(relative_error, results, reference.mlp(*values, dy, activation)))
    assert all(0.02 < error < 0.09 for error in errors[:-1]) and errors[-1] < 0.004


def test_no_rows_give_zero_gradients():
    w = tensor(np.ones((3, 2)), grad=True)
    pf.fused_linear(tensor(np.ones((0, 3))), w, precision="fp8").backward(tensor(np.ones((0, 2))))
    assert_equal(w.grad, np.zeros((3, 2)))


def test_nan_reaches_the_result_and_the_weight_gradient(rng):
    x, w = draw(rng, (40, 32), "float32"), tensor(np.ones((32, 8)), "bfloat16", grad=True)
    x[2, 5] = np.nan
    out = pf.fused_linear(tensor(x, "bfloat16"), w, precision="fp8")
    out.backward(tensor(np.ones((40, 8)), "bfloat16"))
    assert np.isnan(values_of(out)).all(1).nonzero()[0].tolist() == [2]
    assert np.isnan(values_of(w.grad)).all(1).nonzero()[0].tolist() == [5]


def test_float64_is_refused():
    x = tensor([[1]], "float64")
    with pytest.raises(ValueError, match=r"fused_linear: precision 'fp8' .*float64"):
        pf.fused_linear(x, x, precision="fp8")


@pytest.mark.parametrize("reentrant", [True, False])
def test_recompute_changes_nothing(reentrant, rng):
    plain = paddle.nn.Sequential(
        pf.FusedMLP(8, 24, precision="fp8"),
        pf.FusedLinear(8, 8, activation="silu", precision="fp8"),
    )
    again = copy.deepcopy(plain)
    for _ in range(2):
        x, dy = draw(rng, (2, 50, 8), "float32")
        plain(tensor(x, grad=True)).backward(tensor(dy))
        recompute(
            again, tensor(x, grad=True), use_reentrant=reentrant, preserve_rng_state=False
        ).backward(tensor(dy))
        for first, second in zip(plain.parameters(), again.parameters(), strict=True):
            assert_equal(first.grad, values_of(second.grad))
            first.clear_gradient(False), second.clear_gradient(False)
