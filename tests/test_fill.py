import numpy as np
import paddle
import pytest
from elementwise_reference import assert_rounds_to
from tensors import IS_PADDLE_2, static_program, tensor
from views import ALL_TYPES, to_numpy, view

import paddle_fused as pf


@pytest.mark.parametrize("dtype", ALL_TYPES)
@pytest.mark.parametrize("shape", [[], [0, 3], [7], [301, 233]])
def test_every_type_and_size(dtype, shape, rng):
    assert_rounds_to(pf.full(shape, 3.3, dtype), np.full(shape, 3.3), dtype)
    like = pf.full_like(view(rng, shape, dtype, list(range(len(shape)))[::-1])[0], 5)
    assert_rounds_to(like, np.full(shape, 5.0), dtype)
    assert like.is_contiguous()


@pytest.mark.parametrize(
    ("value", "dtype", "expected", "result"),
    [
        (2**63 - 1, "int64", 2**63 - 1, "int64"),
        (str(2**63 - 1), np.int64, 2**63 - 1, "int64"),
        ("-inf", paddle.float16, -np.inf, "float16"),
        (np.nan, "bfloat16", np.nan, "bfloat16"),
        (-1.9, "int8", -1, "int8"),
        (1e-300, "bool", True, "bool"),
        (1, None, 1, "float32"),
        (True, None, True, "bool"),
        (1 - 2j, None, 1 - 2j, "complex128"),
    ],
)
def test_values_and_default_types(value, dtype, expected, result):
    assert_rounds_to(pf.full([2], value, dtype), [expected] * 2, result)


def test_an_exact_integer_like_another_tensor():
    assert to_numpy(pf.full_like(tensor([1], "int64"), 2**63 - 1)) == 2**63 - 1
    assert_rounds_to(pf.full_like(tensor([1], "int64"), 0.5, "float64"), [0.5], "float64")


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (256, "uint8"),
        (-1, "uint8"),
        (2**63, "int64"),
        (np.nan, "int32"),
        (np.inf, "int64"),
        (70000, "float16"),
        (1e39, "float32"),
        (1e39, "complex64"),
        (1j, "float64"),
        *([] if IS_PADDLE_2 else [(500, "float8_e4m3fn"), (np.inf, "float8_e4m3fn")]),
    ],
)
def test_a_value_that_the_type_cannot_hold(value, dtype):
    with pytest.raises(ValueError, match=f"full: fill_value is .*, which {dtype} cannot hold"):
        pf.full([2], value, dtype)
    with static_program(), pytest.raises(ValueError, match="full_like: fill_value"):
        pf.full_like(paddle.static.data("x", [-1]), value, dtype)


@pytest.mark.parametrize(
    ("arguments", "error", "pattern"),
    [
        (([2, -1], 0), ValueError, r"\[2, -1\]"),
        (([2.5], 0), TypeError, "2.5"),
        (([1] * 10, 0), ValueError, "at most 9"),
        (([2**40, 2**40], 0), ValueError, "too large"),
        (([2], "many"), ValueError, "many"),
        (([2], None), TypeError, "None"),
        (([2], 0, "int7"), ValueError, "int7"),
    ],
)
def test_bad_arguments(arguments, error, pattern):
    with pytest.raises(error, match=f"full: .*{pattern}"):
        pf.full(*arguments)


def test_tensors_as_the_shape_and_the_value():
    for shape in (tensor([2, 3], "int64"), [2, tensor(3, "int32")], np.array([2, 3])):
        assert_rounds_to(pf.full(shape, tensor([7]), "int16"), np.full((2, 3), 7), "int16")
    with pytest.raises(ValueError, match=r"one element.*\[2\]"):
        pf.full([2], tensor([1, 2]))


def test_device_and_requires_grad():
    assert pf.full([2], 1, device="cpu").place.is_cpu_place()
    like = pf.full_like(tensor([1, 2], "float64"), 3, device="cpu", requires_grad=True)
    assert like.place.is_cpu_place() and not like.stop_gradient
    assert_rounds_to(like, [3, 3], "float64")


@pytest.mark.usefixtures("on_cpu")
@pytest.mark.parametrize("full_graph", [True] if IS_PADDLE_2 else [True, False])
def test_training_in_a_graph_with_unknown_sizes(full_graph):
    def function(x):
        constant = pf.full([paddle.shape(x)[0], 2], x.max()) + pf.full([2], 1) + pf.full_like(x, 2)
        return x * constant + pf.floor_divide(x, 2)

    spec = [paddle.static.InputSpec([None, 2])] if full_graph else None
    x = tensor([[1, 4]], grad=True)
    out = paddle.jit.to_static(function, spec, full_graph=full_graph)(x)
    out.sum().backward()
    assert_rounds_to(out, [[7, 30]], "float32")
    assert_rounds_to(x.grad, [[7, 7]], "float32")
