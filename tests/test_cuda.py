"""What only a GPU can get wrong."""

import numpy as np
import paddle
import pytest
from calls import every_call
from quantization import MODES, quantised_layer
from tensors import IS_PADDLE_2, assert_equal, draw, dtype_of, tensor, values_of
from test_graphs import Wrapped

import paddle_fused as pf
from benchmarks import cuda_graphs

pytestmark = pytest.mark.cuda


def replayed(function, inputs, new_arrays):
    function(*inputs)
    graph = cuda_graphs.capture(lambda: function(*inputs))
    for given, array in zip(inputs, new_arrays, strict=True):
        address = given.data_ptr()
        given.copy_(tensor(array, dtype_of(given)), True)
        assert given.data_ptr() == address
    graph.seconds()
    return graph.results


@every_call
@pytest.mark.unguarded
def test_a_captured_call_sees_new_inputs(call):
    new = call.arrays(seed=1)
    result = replayed(call.ours, [tensor(array) for array in call.arrays()], new)
    assert_equal(result, values_of(call.ours(*map(tensor, new))))


@pytest.mark.parametrize("rows", [3, 200])
@pytest.mark.unguarded
def test_captured_8_bit_products(rows, rng):
    def products(x, w):
        (p, p_scale), (q, q_scale) = (
            pf.quantize(pf.fused_linear(v, w, precision="fp8"), "int8") for v in (x, w)
        )
        return pf.scaled_matmul(p, q, p_scale, q_scale, out_dtype="bfloat16")

    old, new = ([draw(rng, (n, 64), "float32") for n in (rows, 64)] for _ in range(2))
    result = replayed(products, list(map(tensor, old)), new)
    assert_equal(result, values_of(products(*map(tensor, new))))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("sizes", [(3, 70, 40), (260, 2048, 3000), (2000, 520, 1000)])
@pytest.mark.unguarded
def test_a_captured_quantised_layer(mode, sizes, rng):
    layer = quantised_layer(rng, mode, *sizes[1:])[0]
    old, new = draw(rng, (2, *sizes[:2]), "bfloat16")
    result = replayed(layer, [tensor(old, "bfloat16")], [new])
    assert_equal(result, values_of(layer(tensor(new, "bfloat16"))))


@pytest.mark.unguarded
def test_captured_fills_and_exact_products(rng):
    def call(x):
        codes = pf.quantize(pf.multiply(x, pf.full_like(x, 2)), "int8")[0]
        return pf.int8_matmul(codes, pf.full([5, 16], 1, "int8"))

    old, new = draw(rng, (2, 4, 16), "float32")
    assert_equal(replayed(call, [tensor(old)], [new]), values_of(call(tensor(new))))


@pytest.mark.parametrize("activation", [None, "gelu_tanh", "silu"])
@pytest.mark.parametrize("rows", [2, 300, 4200])
@pytest.mark.unguarded
def test_a_product_that_starts_early_waits_for_its_bias(rows, activation, rng):
    """In a graph, a kernel starts while the one before it runs. A long list's sum is slow."""
    x, w = (tensor(draw(rng, (n, 768), "bfloat16", 0.1), "bfloat16") for n in (rows, 768))

    def call(term):
        return pf.fused_linear(x, w, pf.partial_sum([term] * 4096), activation=activation)

    old, new = draw(rng, (2, 768), "bfloat16", 2**-12)
    given = tensor(old, "bfloat16")
    call(given)
    graph = cuda_graphs.capture(lambda: call(given))
    for values in (old, new):
        given.copy_(tensor(values, "bfloat16"), True)
        graph.replay()
        replayed_values = values_of(graph.results)
        assert_equal(call(tensor(values, "bfloat16")), replayed_values)


@pytest.mark.unguarded
def test_a_captured_sum_of_a_long_list(rng):
    old, new = rng.integers(-9, 9, (2, 700, 3, 8))
    result = replayed(lambda *xs: pf.partial_sum(xs, 1), [tensor(array) for array in old], new)
    assert_equal(result, new.sum(0)[:, 1:])


@every_call
def test_a_pinned_batch_goes_to_the_gpu(call, device):
    """That is where a DataLoader leaves it."""
    if device != "gpu":
        pytest.skip("only paddlepaddle-gpu has pinned memory")
    x, *others = [tensor(array, grad=True) for array in call.arrays()]
    pinned = paddle.to_tensor(x.numpy(), place=paddle.CUDAPinnedPlace())
    out = call.ours(pinned, *others)
    assert out.place.is_gpu_place()
    assert_equal(out, values_of(call.ours(x, *others)))
    if others:
        incoming = tensor(np.ones(out.shape))
        (expected,) = paddle.grad(call.ours(x, *others), others[-1], incoming)
        assert_equal(paddle.grad(out, others[-1], incoming)[0], values_of(expected))


@pytest.mark.unguarded
def test_a_predictors_own_stream_leaves_other_calls_on_theirs(rng, device, tmp_path):
    if device != "gpu":
        pytest.skip("only paddlepaddle-gpu gives a predictor a stream")
    x = draw(rng, (4, 8), "float32").astype("float32")
    spec = paddle.static.InputSpec([4, 8], name="x")
    paddle.jit.save(Wrapped(lambda x: pf.scale(x, 2)), str(tmp_path / "model"), [[spec]])
    program = tmp_path / ("model.pdmodel" if IS_PADDLE_2 else "model.json")
    config = paddle.inference.Config(str(program), "")
    config.enable_use_gpu(16, 0)
    stream = paddle.device.cuda.Stream()
    config.set_exec_stream(stream)
    predictor = paddle.inference.create_predictor(config)
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.run()
    served = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    np.testing.assert_array_equal(served, 2 * x)
    assert_equal(replayed(lambda x: pf.scale(x, 2), [tensor(0 * x)], [x]), 2 * x)
    del predictor  # before its stream


def test_tf32_follows_paddles_switch(rng):
    def allow(allowed):
        if hasattr(paddle.base.core, "set_cublas_switch"):
            paddle.base.core.set_cublas_switch(allowed)
        if "FLAGS_cublas_allow_tf32" in paddle.base.core.globals().keys():  # noqa: SIM118
            paddle.set_flags({"FLAGS_cublas_allow_tf32": allowed})

    x, w = draw(rng, (2, 512, 512), "float32")
    errors = []
    for allowed in (True, False):
        allow(allowed)
        errors.append(np.abs(values_of(pf.fused_linear(tensor(x), tensor(w))) - x @ w).max())
    assert errors[0] > 5e-3 and errors[1] < 5e-4
