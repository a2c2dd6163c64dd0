"""What every operator owes to Paddle's autograd."""

import numpy as np
import paddle
import pytest
from calls import every_call
from tensors import assert_close, assert_equal, draw, tensor, values_of

import paddle_fused as pf


def results(call, inputs, incoming):
    out = call.ours(*inputs)
    return [values_of(value) for value in (out, *paddle.grad([out], inputs, [incoming]))]


@every_call
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_results_repeat_bit_for_bit(call, dtype, rng):
    inputs = [tensor(array, dtype, grad=True) for array in call.arrays(50000, dtype)]
    incoming = tensor(draw(rng, (50000, 8), dtype), dtype)
    for first, second in zip(
        results(call, inputs, incoming), results(call, inputs, incoming), strict=True
    ):
        np.testing.assert_array_equal(first, second)


@every_call
def test_views_and_a_broadcast_gradient(call, rng):
    arrays, row = call.arrays(), draw(rng, 8, "float32")
    dense = results(
        call, [tensor(array, grad=True) for array in arrays], tensor(np.tile(row, (6, 1)))
    )
    views = [tensor(array.T).t() for array in arrays]
    assert_equal(call.ours(*views), dense[0])
    for view in views:
        view.stop_gradient = False
    strided = results(call, views, paddle.as_strided(tensor(row), [6, 8], [0, 1]))
    for first, second in zip(dense, strided, strict=True):
        np.testing.assert_array_equal(first, second)


@every_call
def test_a_second_derivative_raises(call):
    inputs = [tensor(array, grad=True) for array in call.arrays()]
    out = call.ours(*inputs)
    (first,) = paddle.grad([out * out], inputs[:1], create_graph=True)
    with pytest.raises(NotImplementedError, match="has no second derivative"):
        first.sum().backward()


@every_call
@pytest.mark.usefixtures("on_cpu")
def test_a_retained_graph_runs_twice(call, rng):
    inputs = [tensor(array, grad=True) for array in call.arrays()]
    incoming = tensor(draw(rng, (6, 8), "float32"))
    expected = results(call, inputs, incoming)[1:]
    out = call.ours(*inputs)
    for _ in range(2):
        out.backward(incoming, retain_graph=True)
    for given, once in zip(inputs, expected, strict=True):
        assert_equal(given.grad, 2 * once)


@every_call
def test_saved_tensors_can_be_moved_to_the_host(call, rng):
    inputs = [tensor(array, grad=True) for array in call.arrays()]
    incoming = tensor(draw(rng, (6, 8), "float32"))
    with paddle.autograd.saved_tensors_hooks(lambda t: t.numpy(), paddle.to_tensor):
        out = call.ours(*inputs)
    out.backward(incoming)
    for given, expected in zip(inputs, results(call, inputs, incoming)[1:], strict=True):
        assert_equal(given.grad, expected)


def test_a_result_that_becomes_a_leaf_gets_its_gradient():
    x = pf.partial_sum([tensor([[1, 2]])])
    x.stop_gradient = False
    pf.partial_sum([x], 1).backward(tensor([[3]]))
    assert_equal(x.grad, [[0, 3]])


def test_a_shared_incoming_gradient_is_left_alone(rng):
    a, b, dy = (tensor(draw(rng, (5, 8), "float32"), grad=True) for _ in range(3))
    (pf.layer_norm(a, 8) + b).backward(dy)
    assert_equal(b.grad, values_of(dy))


@pytest.mark.usefixtures("on_cpu")
def test_the_gradients_of_x_and_the_residual_accumulate_apart(rng):
    x, residual, dy = (tensor(draw(rng, (5, 8), "float32"), grad=True) for _ in range(3))
    for _ in range(2):
        (pf.add_layer_norm(x, residual, 8)[1] + x).backward(dy)
    assert_close(residual.grad, 2 * values_of(dy), "float32")
    assert_close(x.grad, 4 * values_of(dy), "float32")


def test_one_tensor_twice_in_a_list():
    x = tensor([[1, 2]], grad=True)
    pf.partial_sum([x, x], 1).backward(tensor([[3]]))
    assert_equal(x.grad, [[0, 6]])


@pytest.mark.usefixtures("on_cpu")
def test_changing_a_kept_output_in_place_raises():
    y = pf.fused_linear(tensor([[1.0]], grad=True), tensor([[1.0]]), activation="relu")
    y.scale_(-1.0)
    with pytest.raises(Exception, match="modified by an inplace operation"):
        y.backward()


ROWS, WIDTH = 6, 8
MATRIX, VECTOR, STATS = [ROWS, WIDTH], [WIDTH], [ROWS, 2]


@pytest.mark.parametrize(
    ("function", "extra"),
    [
        (lambda x, r, v, w: pf.layer_norm(x, WIDTH, v, v), [MATRIX, STATS]),
        (lambda x, r, v, w: pf.add_rms_norm(x, r, WIDTH, v), [MATRIX, STATS]),
        (lambda x, r, v, w: pf.fused_linear(x, w, v), [MATRIX]),
        (lambda x, r, v, w: pf.fused_linear(x, w.detach(), v), []),
        (lambda x, r, v, w: pf.partial_sum([x, r]), []),
        (lambda x, r, v, w: pf.fused_linear(x, w, v, activation="relu"), [MATRIX, MATRIX]),
        (lambda x, r, v, w: pf.fused_linear(x, w, v, activation="gelu"), [MATRIX, MATRIX]),
        (lambda x, r, v, w: pf.fused_mlp(x, w, v, w, v), [MATRIX, MATRIX]),
        (lambda x, r, v, w: pf.fused_mlp(x, w.detach(), v, w, v, precision="fp8"), [MATRIX]),
        (lambda x, r, v, w: pf.add_rms_norm(x, r, WIDTH, v, dropout=0.5), [MATRIX, STATS]),
    ],
)
def test_what_backward_keeps(function, extra):
    inputs = [
        tensor(np.ones(shape), grad=True) for shape in (MATRIX, MATRIX, VECTOR, [WIDTH, WIDTH])
    ]
    kept = []
    with paddle.autograd.saved_tensors_hooks(
        lambda t: kept.append(list(t.shape)) or t, lambda t: t
    ):
        with paddle.no_grad():
            function(*inputs)
        assert kept == []
        function(*inputs)
    assert sorted(shape for shape in kept if shape[0] == ROWS) == sorted(extra)


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("y_shape", [(2, 3, 5), (3, 5), (3,)])
def test_a_bare_product_means_paddle_matmul(y_shape, dtype, rng):
    x, y = draw(rng, (2, 3, 4), dtype), draw(rng, y_shape, dtype)
    out = pf.fused_matmul_bias(tensor(x, dtype), tensor(y, dtype), transpose_x=True)
    assert_close(out, x.swapaxes(1, 2) @ y, dtype)
