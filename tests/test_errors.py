"""Bad input raises, names the function and the value, and never ends the process."""

import numpy as np
import paddle
import pytest
from tensors import IS_PADDLE_2, static_program, tensor

import paddle_fused as pf

F32, F16, F64 = "float32", "float16", "float64"
X, W, B = ((2, 4), F32), ((4, 3), F32), ((3,), F32)

# The function, its tensors as (shape, dtype), its other arguments, and a part of the message.
BAD_CALLS = [
    ("add", [X, B], {}, r"\[2, 4\] and \[3\] do not broadcast"),
    ("add", [X], {"y": "1"}, "y must be a Tensor or a number, not '1'"),
    ("add", [X, X], {"alpha": 1j}, r"alpha is \(0\+1j\)"),
    ("multiply", [X, ((4,), "int32")], {}, "float32 and y is int32"),
    ("maximum", [((2,), "complex64")], {"y": 1}, "complex64"),
    ("subtract", [((2,), "bool")] * 2, {}, "bool"),
    ("fmin", [((2,), "uint8")], {"y": 256}, "256, which uint8 cannot hold"),
    ("divide", [X, X], {"rounding_mode": "up"}, "'up'"),
    ("scale", [X, B], {}, r"one element.*\[3\]"),
    ("scale", [X], {"scale": 2j}, "complex"),
    ("scale", [X], {"act": "sharp"}, "'sharp'"),
    ("full_like", [X], {"fill_value": 1e50}, r"1e\+50"),
    ("fused_linear", [X, ((5, 3), F32)], {}, r"\[2, 4\].*\[5, 3\]"),
    ("fused_linear", [X, ((4,), F32)], {}, r"\[4\]"),
    ("fused_linear", [((), F32), W], {}, r"\[\]"),
    ("fused_linear", [X, W, ((4,), F32)], {}, r"bias.*\[4\]"),
    ("fused_linear", [X, W, ((0,), F32)], {}, r"bias.*\[0\]"),
    ("fused_linear", [X, ((4, 3), F16)], {}, "float16"),
    ("fused_linear", [X, W, ((3,), F64)], {}, "float64"),
    ("fused_linear", [((2, 4), "int32"), ((4, 3), "int32")], {}, "int32"),
    ("fused_linear", [X, W], {"activation": "swish"}, "swish"),
    ("fused_linear", [X, W], {"activation": 3}, "3"),
    ("fused_linear", [X, W], {"transpose_weight": "yes"}, "yes"),
    ("fused_linear", [X], {"weight": None}, "NoneType"),
    ("fused_linear", [X, W], {"bias": [1, 2, 3]}, "list"),
    ("fused_matmul_bias", [X, W, B], {"transpose_x": True}, r"\[2, 4\] \(transposed\)"),
    ("fused_matmul_bias", [X, W], {"transpose_y": "yes"}, "transpose_y must be"),
    ("fused_linear_activation", [X, W, B], {"activation": "tanh"}, "tanh"),
    ("layer_norm", [X], {"normalized_shape": 5}, r"\[2, 4\].*\[5\]"),
    ("layer_norm", [X], {"normalized_shape": [1, 2, 4]}, r"\[1, 2, 4\]"),
    ("layer_norm", [X], {"normalized_shape": -1}, r"\[-1\]"),
    ("layer_norm", [X], {"normalized_shape": []}, r"\[\]"),
    ("layer_norm", [X], {"normalized_shape": 4.0}, "4.0"),
    ("layer_norm", [X], {"normalized_shape": 2**70}, str(2**70)),
    ("layer_norm", [X], {"normalized_shape": 4, "epsilon": -1}, "-1"),
    ("layer_norm", [X], {"normalized_shape": 4, "epsilon": float("nan")}, "nan"),
    ("layer_norm", [X], {"normalized_shape": 4, "epsilon": "small"}, "small"),
    ("layer_norm", [X], {"normalized_shape": 4, "out_dtype": "int32"}, "int32"),
    ("layer_norm", [X], {"normalized_shape": 4, "out_dtype": "real"}, "real"),
    ("layer_norm", [X], {"normalized_shape": 4, "out_dtype": F64}, F64),
    ("rms_norm", [((2, 4), "int64")], {"normalized_shape": 4}, "int64"),
    ("add_layer_norm", [X, ((1, 4), F32)], {"normalized_shape": 4}, r"\[1, 4\]"),
    ("add_rms_norm", [X, ((2, 4), F64)], {"normalized_shape": 4}, F64),
    ("add_rms_norm", [X], {"residual": None, "normalized_shape": 4}, "NoneType"),
    ("partial_sum", [X, X], {"start_index": 3, "length": 2}, "start_index 3 and length 2"),
    ("partial_sum", [X], {"start_index": -5}, "-5"),
    ("partial_sum", [X], {"length": -2}, "-2"),
    ("partial_sum", [X], {"length": 2**63 - 1}, str(2**63 - 1)),
    ("partial_sum", [X], {"length": 1.5}, "1.5"),
    ("partial_sum", [X, W], {}, r"\[4, 3\]"),
    ("partial_sum", [X, ((2, 4), F16)], {}, F16),
    ("partial_sum", [((2, 4), "int8")], {}, "int8"),
    ("partial_sum", [((), F32)], {}, r"\[\]"),
    ("partial_sum", [], {}, r"\[\]"),
]


class Caller(paddle.nn.Layer):
    def __init__(self, name, options):
        super().__init__()
        self.operator, self.options = getattr(pf, name), options
        self.takes_list = name == "partial_sum"

    def forward(self, inputs):
        arguments = [inputs] if self.takes_list else inputs
        return self.operator(*arguments, **self.options)


@pytest.mark.parametrize("mode", ["no_grad", "dygraph", "static", "full_graph", "sot"])
@pytest.mark.parametrize(("name", "specs", "options", "pattern"), BAD_CALLS)
def test_bad_call(name, specs, options, pattern, mode):
    if IS_PADDLE_2 and mode == "sot":
        pytest.skip("SOT in Paddle 2 does not trace custom operators")
    function = Caller(name, options)
    with pytest.raises((ValueError, TypeError), match=rf"(?s)paddle_fused\.{name}: .*{pattern}"):
        if mode == "static":
            with static_program():
                function([paddle.static.data(f"x{i}", *spec) for i, spec in enumerate(specs)])
        else:
            if mode == "sot":  # its guards do not tell one Caller's options from another's
                from paddle.jit.sot.opcode_translator.executor import executor_cache

                executor_cache.OpcodeExecutorCache().clear()
            if mode in ("full_graph", "sot"):
                function = paddle.jit.to_static(function, full_graph=mode == "full_graph")
            function([tensor(np.ones(shape), dtype, mode != "no_grad") for shape, dtype in specs])


@pytest.mark.parametrize("function", [pf.layer_norm, pf.rms_norm])
@pytest.mark.parametrize(("shape", "dtype", "pattern"), [((3,), F32, r"\[3\]"), ((4,), F64, F64)])
def test_bad_norm_weight(function, shape, dtype, pattern):
    with pytest.raises(ValueError, match=f"{function.__name__}: .*weight.*{pattern}"):
        function(tensor(np.ones((2, 4))), 4, tensor(np.ones(shape), dtype))


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("fused_linear", lambda x: pf.fused_linear(x, paddle.static.data("w", [4, 3]))),
        ("layer_norm", lambda x: pf.layer_norm(x, 4)),
        ("partial_sum", lambda x: pf.partial_sum([x], 1, 3)),
    ],
)
def test_bad_shape_known_only_at_run_time(name, build, device):
    with static_program() as (main, _):
        out = build(paddle.static.data("x", [-1, -1]))
        feed = {"x": np.ones((2, 3), F32)} | (
            {"w": np.ones((4, 3), F32)} if name == "fused_linear" else {}
        )
        with pytest.raises(ValueError, match=rf"paddle_fused\.{name}: .*\[2, 3\]"):
            paddle.static.Executor(device).run(main, feed, [out])


@pytest.mark.parametrize(
    ("build", "pattern"),
    [
        (lambda: pf.FusedLinear(2, 0), r"FusedLinear: .*\[2, 0\]"),
        (lambda: pf.FusedLinear(2.5, 3), "FusedLinear: .*2.5"),
        (lambda: pf.FusedLinear(2, 3, activation="swish"), "FusedLinear: .*swish"),
        (lambda: pf.FastLayerNorm(0), r"FastLayerNorm: .*\[0\]"),
        (lambda: pf.FastRMSNorm(4, -1.0), "FastRMSNorm: .*-1"),
        (lambda: pf.fused_matmul_bias(*[tensor([[1]])] * 2, None, tensor([])), "transpose_x must"),
        (lambda: pf.add(1, 2), "add: x or y must be a Tensor"),
        (lambda: pf.add(tensor([1.0]), 2, out=[]), "add: out must be a Tensor"),
        (lambda: pf.PartialSum("a"), "PartialSum: .*'a'"),
        (lambda: pf.partial_sum(tensor([[1.0]])), "partial_sum: .*list of Tensors"),
        (lambda: pf.partial_sum([tensor([[1.0]]), None]), r"partial_sum: input\[1\].*NoneType"),
    ],
)
def test_bad_arguments(build, pattern):
    with pytest.raises((ValueError, TypeError), match=pattern):
        build()


@pytest.mark.usefixtures("on_cpu")
def test_bad_batched_product():
    with pytest.raises(ValueError, match=r"(?s)paddle_fused\.fused_matmul_bias: .*5"):
        pf.fused_matmul_bias(tensor(np.ones((2, 2, 4))), tensor(np.ones((2, 5, 3))))


def test_a_dygraph_tensor_in_a_static_graph():
    x = tensor(np.ones((2, 4)))
    with static_program(), pytest.raises(TypeError, match=r"layer_norm: .*static graph"):
        pf.layer_norm(x, 4)


def test_a_view_that_starts_inside_an_element():
    view = paddle.as_strided(tensor(np.ones(4)), [2], [1], 2)
    with pytest.raises(ValueError, match=r"add: a float32 tensor starts 2 bytes into"):
        pf.add(view, 1)


def test_incoming_gradient_of_the_wrong_shape():
    y = pf.layer_norm(tensor(np.ones((4, 4)), grad=True), 4)
    y.register_hook(lambda _: tensor(np.ones((1, 4))))
    with pytest.raises(ValueError, match=r"layer_norm: .*\[1, 4\]"):
        y.backward(tensor(np.ones((4, 4))))


@pytest.mark.cuda
@pytest.mark.parametrize("grad", [True, False])
def test_tensors_on_two_devices(grad):
    here, host = (
        tensor(np.ones((2, 2)), grad=grad),
        paddle.to_tensor(np.ones((2, 2), F32), place="cpu"),
    )
    for pair in [(here, host), (host, here)]:
        with pytest.raises(ValueError, match=r"fused_linear: .*different devices.*cpu"):
            pf.fused_linear(*pair)
        with pytest.raises(ValueError, match=r"add: .*different devices.*cpu"):
            pf.add(*pair)
