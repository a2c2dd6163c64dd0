"""Threads, streams, forks, long runs and exhausted memory."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import paddle
import pytest
from calls import CALLS
from processes import python
from quantization import MODES, quantised_layer
from tensors import assert_equal, draw, tensor, values_of

import paddle_fused as pf


def jobs(rng, rows):
    """Calls of every family. Each returns its result, and the gradients of its inputs."""

    def job(function, arrays):
        incoming = draw(rng, (rows, 8), "float32")

        def run():
            inputs = [tensor(array, grad=True) for array in arrays]
            out = function(*inputs)
            out.backward(tensor(incoming))  # paddle.grad itself crashes on several threads
            return [out, *(x.grad for x in inputs)]

        return run

    layers = [quantised_layer(rng, mode, 40, 8)[0] for mode in MODES]
    for layer in layers:
        layer.bias.stop_gradient = True  # threads would share its gradient
    return [job(call.ours, call.arrays(rows)) for call in CALLS] + [
        job(layer, [draw(rng, (rows, 40), "float32")]) for layer in layers
    ]


def assert_same(results, expected):
    for ours, theirs in zip(results, expected, strict=True):
        for actual, wanted in zip(ours, theirs, strict=True):
            assert_equal(actual, values_of(wanted))


def test_eight_threads_at_once(rng):
    shares = [jobs(rng, rows) for rows in (1, 3, 17, 64, 300, 1001, 4096, 20000)]

    def run(share):
        return [job() for job in share]

    # A new thread may have another count of OpenMP threads, which changes the order of sums.
    with ThreadPoolExecutor(1) as pool:
        expected = list(pool.map(run, shares))
    with ThreadPoolExecutor(8) as pool:
        for results, wanted in zip(pool.map(run, shares * 3), expected * 3, strict=True):
            assert_same(results, wanted)


@pytest.mark.cuda
def test_a_large_product_as_a_threads_first_call(rng):
    x = tensor(draw(rng, (4096, 512), "float16"), "float16")

    def product():
        return pf.fused_linear(x, x, transpose_weight=True, activation="gelu")

    expected = product()
    product()  # leaves memory in the pool, or allocating would give the thread a context
    with ThreadPoolExecutor(1) as pool:
        assert_equal(pool.submit(product).result(), values_of(expected))


@pytest.mark.cuda
@pytest.mark.unguarded
def test_a_stream_of_ones_own(rng):
    """Capturing a stream fails, or misses the work, unless all of it goes there."""
    from benchmarks import cuda_graphs

    pairs = [(call.ours, [tensor(array) for array in call.arrays(300)]) for call in CALLS]
    expected = [[values_of(function(*inputs))] for function, inputs in pairs]
    usual = cuda_graphs.current_stream()
    with paddle.device.stream_guard(paddle.device.Stream()):
        assert cuda_graphs.current_stream() != usual
        results = [[function(*inputs)] for function, inputs in pairs]
        paddle.device.synchronize()
        assert_same(results, expected)
        graph = cuda_graphs.capture(lambda: [[function(*inputs)] for function, inputs in pairs])
        for (result,) in graph.results:
            result.copy_(tensor(np.zeros(result.shape)), True)
        graph.seconds()
        assert_same(graph.results, expected)


@pytest.mark.process
def test_a_forked_data_loader_worker(device):
    run = python("forked_workers.py", device)
    assert run.returncode == 0 and "4 samples agree" in run.stdout, run.stderr


def memory_in_use():
    gc.collect()
    resident = re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    on_device = paddle.base.core.device_memory_stat_current_value("Reserved", 0)
    return np.array([int(resident) * 1024, on_device])


@pytest.mark.unguarded
def test_memory_is_flat_over_100000_calls_of_changing_shapes():
    shapes = 10_000  # more than our tables hold, and cuBLASLt's
    ones = tensor(np.ones(100 * 100))

    def matrix(rows, cols):
        return paddle.as_strided(ones, [rows, cols], [cols, 1])

    def run(first):
        for index in range(first, first + shapes):
            m, k, n = 1 + index % 30, 1 + index // 30 % 30, 1 + index // 900
            x = matrix(m, k)
            x.stop_gradient = False
            y = pf.fused_linear(x, matrix(k, n), activation="relu")
            z = pf.fused_mlp(y, matrix(n, k), None, matrix(k, n), None, "relu")
            out = pf.partial_sum([pf.add(pf.layer_norm(z, n), 1), matrix(m, n)])
            (dx,) = paddle.grad(out, x, matrix(m, n))
            codes = pf.quantize(out, "int8")[0]
            pf.int8_matmul(codes, codes)
        assert_equal(out, np.full((m, n), 2))
        assert dx.shape == [m, k]
        return memory_in_use()

    settled = run(0)
    assert (run(shapes) - settled < 4 << 20).all()


@pytest.mark.unguarded
@pytest.mark.parametrize("grad", [False, True])
def test_running_out_of_memory_raises_and_the_next_call_works(grad, device):
    error = MemoryError if device in ("cpu", "gpu") else OSError  # as the device's plugin has it
    column, row = (tensor(np.ones(shape), grad=grad) for shape in [(2**23, 1), (1, 2**23)])
    for function in (pf.add, pf.fused_linear):
        with pytest.raises(error, match=f"paddle_fused.{function.__name__}: "):
            function(column, row)
        assert_equal(function(tensor([[2.0]]), tensor([[2.0]])), [[4]])
