import itertools

import numpy as np
import paddle
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from reference import ACTIVATIONS, GATED
from tensors import (
    FLOATS,
    HALVES,
    assert_close,
    draw,
    tensor,
    trained_inputs,
    values_of,
)

import paddle_fused as pf

EVERY_ACTIVATION = [*ACTIVATIONS, *GATED]


def arrays(rows, width, hidden, out, dtype, activation):
    rng = np.random.default_rng([rows, width, hidden, out])
    both = hidden * (1 + (activation in GATED))
    x, w1, b1 = (
        draw(rng, (rows, width), dtype),
        draw(rng, (width, both), dtype, max(width, 1) ** -0.5),
        draw(rng, both, dtype),
    )
    if activation == "relu":  # whole numbers and halves, so that rounding cannot change a sign
        x, w1, b1 = np.sign(x), np.sign(w1) / 16, np.floor(b1 * 16) / 16 + 1 / 32
    w2 = draw(rng, (hidden, out), dtype, max(hidden, 1) ** -0.5)
    return [x, w1, b1, w2, draw(rng, out, dtype)], draw(rng, (rows, out), dtype)


def check(sizes, dtype, activation, biases=(True, True), frozen=(), offset=0):
    values, dy = arrays(*sizes, dtype, activation)
    values[2], values[4] = (
        b if wanted else None for b, wanted in zip(values[2::2], biases, strict=True)
    )
    if activation == "relu" and not biases[0]:
        activation = "gelu"  # sums of exactly zero
    y, *gradients = reference.mlp(*values, dy, activation)
    inputs = [tensor(v, dtype, i not in frozen, offset) for i, v in enumerate(values)]

    def assert_near(actual, expected):
        largest = np.abs(expected).max(initial=1)
        assert_close(actual, expected, dtype, largest, slack=2)

    out = pf.fused_mlp(*inputs, activation)
    assert_near(out, y)
    out.backward(tensor(dy, dtype, offset=offset))
    for i in trained_inputs(inputs, values):
        assert_near(inputs[i].grad, gradients[i])
    with paddle.no_grad():
        assert_near(pf.fused_mlp(*inputs, activation), y)


@given(
    sizes=st.tuples(*[st.one_of(st.integers(1, 40), st.sampled_from([64, 136]))] * 4),
    dtype=st.sampled_from(FLOATS),
    activation=st.sampled_from(EVERY_ACTIVATION),
    biases=st.tuples(st.booleans(), st.booleans()),
    offset=st.sampled_from([0, 1]),
)
def test_random_sizes(sizes, dtype, activation, biases, offset):
    check(sizes, dtype, activation, biases, offset=offset)


@pytest.mark.parametrize("activation", EVERY_ACTIVATION)
@pytest.mark.parametrize("dtype", HALVES)
def test_enough_tiles_to_fill_a_gpu(dtype, activation):
    check((1400, 392, 2104, 88), dtype, activation)


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_many_tiles_and_a_wide_output(dtype, activation):
    check((1400, 16, 2104, 2056), dtype, activation)


@pytest.mark.parametrize("activation", ["silu", "swiglu"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("sizes", [(3, 256, 2200, 64), (700, 601, 1501, 530)])
def test_few_rows_and_odd_sizes(sizes, dtype, activation):
    check(sizes, dtype, activation)


@pytest.mark.parametrize("activation", ["gelu_tanh", "swiglu"])
@pytest.mark.parametrize("trained", [*itertools.combinations(range(5), 1), (0, 3)])
@pytest.mark.parametrize(
    "sizes", [(5, 7, 9, 3), pytest.param((1400, 8, 2104, 8), marks=pytest.mark.cuda)]
)
def test_frozen_inputs(sizes, trained, activation):
    check(sizes, "bfloat16", activation, frozen=set(range(5)) - set(trained))


@pytest.mark.parametrize("activation", ["gelu", "geglu"])
@pytest.mark.parametrize("empty", range(4))
def test_empty_sizes(empty, activation):
    check([0 if i == empty else 3 + i for i in range(4)], "float32", activation)


@pytest.mark.parametrize("activation", EVERY_ACTIVATION)
def test_the_layer_with_and_without_a_hook(activation, rng):
    values, dy = arrays(6, 4, 5, 3, "float32", activation)
    layer = pf.FusedMLP(4, 5, 3, activation)
    keys = ["linear1.weight", "linear1.bias", "linear2.weight", "linear2.bias"]
    assert list(layer.state_dict()) == keys
    layer.set_state_dict(
        {key: value.astype("f") for key, value in zip(keys, values[1:], strict=True)}
    )
    x, y = (
        tensor(values[0].reshape(2, 3, 4)),
        reference.mlp(*values, dy, activation)[0].reshape(2, 3, 3),
    )
    assert_close(layer(x), y, "float32", 4)
    seen = []
    for part in (layer.linear2, layer.linear1):
        part.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[-1]))
        assert_close(layer(x), y, "float32", 4)
    assert seen == [5, 4, 5]


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("dtype", HALVES)
def test_a_quantised_gated_layer(dtype, rng):
    layer, x = pf.FusedMLP(16, 8, activation="swiglu"), draw(rng, (5, 16), dtype)
    expected = values_of(pf.fuse(layer, quantize="int8_weight")(tensor(x)))
    assert_close(layer(tensor(x, dtype)), expected, dtype, slack=2)


def test_one_attribute_serves_both_layers():
    attr = paddle.ParamAttr("shared_attr", paddle.nn.initializer.Constant(2))
    layer = pf.FusedMLP(2, 3, activation="relu", weight_attr=attr, bias_attr=False)
    np.testing.assert_array_equal(values_of(layer(tensor([1, 1]))), [24, 24])


def ones(*shape, dtype="float32"):
    return tensor(np.ones(shape), dtype)


@pytest.mark.parametrize(
    ("changes", "pattern"),
    [
        ({"x": (2, 5)}, r"x of shape \[2, 5\]"),
        ({"weight2": (3, 4)}, r"as many columns as weight2 of shape \[3, 4\]"),
        ({"weight1": (4,)}, "weight1 must have 2 axes"),
        ({"bias2": (6,)}, r"bias2 must have shape \[4\]"),
        ({"activation": "swiglu"}, "twice as many"),
        ({"activation": "tanh"}, "unknown activation 'tanh'"),
        ({"precision": "fp4"}, "unknown precision 'fp4'"),
        ({"weight2": None}, "weight2 must be a Tensor"),
    ],
)
def test_bad_input(changes, pattern):
    usual = {"x": (2, 4), "weight1": (4, 6), "bias1": (6,), "weight2": (6, 4), "bias2": (4,)}
    arguments = {k: ones(*v) if isinstance(v, tuple) else v for k, v in (usual | changes).items()}
    with pytest.raises((ValueError, TypeError), match=f"fused_mlp: .*{pattern}"):
        pf.fused_mlp(**arguments)
