"""Paddle and PyTorch behind one face. PyTorch is optional."""

from __future__ import annotations

import functools
import importlib.util
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
from paddle.base import core

import paddle_fused as pf
from benchmarks import cuda_graphs
from benchmarks.case import Function, Operand, element_bytes

# After Paddle, so that Paddle's libraries bind to their own thread pool.
torch: Any = importlib.import_module("torch") if importlib.util.find_spec("torch") else None


@functools.lru_cache(maxsize=64)
def _pool(dtype: str, scale: float) -> np.ndarray:
    values = np.random.default_rng(0).standard_normal(1_000_003, np.float32) * np.float32(scale)
    return (
        (values.view(np.uint32) >> 16).astype(np.uint16)
        if dtype == "bfloat16"
        else values.astype(dtype)
    )


def host_values(operand: Operand, seed: int) -> np.ndarray:
    """Random values, with bfloat16 as its bits. Drawing each one anew would take minutes."""
    pool = _pool(operand.dtype, 2.0 ** round(math.log2(operand.scale)))
    count = math.prod(operand.stored_shape)
    start = 1009 * seed % len(pool)
    if start + count <= len(pool):
        return pool[start : start + count].reshape(operand.stored_shape)
    return np.resize(np.roll(pool, -start), operand.stored_shape)


def _decoded(values: np.ndarray) -> np.ndarray:
    is_bfloat16 = values.dtype == np.uint16
    return (values.astype(np.uint32) << 16).view(np.float32) if is_bfloat16 else values


def sampled_rows(operands: list[Operand]) -> list[np.ndarray]:
    """The rows of a and b that make up a sample of a @ b.T."""
    steps = _sampling_steps([operand.shape[0] for operand in operands])
    stored = [host_values(o, seed).ravel()[o.offset :] for seed, o in enumerate(operands)]
    return [
        _decoded(values.reshape(operand.shape)[::step]).astype(np.float32)
        for operand, values, step in zip(operands, stored, steps, strict=True)
    ]


def as_list(outputs: Any) -> list[Any]:
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


def _stub() -> Any:
    """Empty, so that it costs no copy; but older Paddles would crash on that."""
    return paddle.empty([int((int(paddle.version.major), int(paddle.version.minor)) < (3, 3))])


class _Feed(paddle.autograd.PyLayer):
    """Hands gradients to the backward pass as a next layer would. `paddle.grad` would copy them."""

    @staticmethod
    def forward(context: Any, gradients: Callable[[], Any], *outputs: Any) -> Any:
        context.gradients = gradients
        return _stub()

    @staticmethod
    def backward(context: Any, _: Any) -> Any:
        return tuple(context.gradients())


class Paddle:
    def __init__(self) -> None:
        self.stub = _stub()

    def upload(self, values: np.ndarray) -> Any:
        return paddle.to_tensor(values)

    def copy(self, operand: Operand, stored: Any, wants_grad: bool) -> Any:
        tensor = pf.scale(stored)
        if operand.strides:
            offset = operand.offset * element_bytes(operand.dtype)
            tensor = paddle.as_strided(tensor, operand.shape, operand.strides, offset)
        tensor.stop_gradient = not wants_grad
        return tensor

    def sample(self, tensor: Any) -> np.ndarray:
        steps = _sampling_steps(tensor.shape)
        shape = [-(-size // step) for size, step in zip(tensor.shape, steps, strict=True)]
        dense = pf.scale(tensor.detach())  # which starts where its memory does
        strides = [stride * step for stride, step in zip(dense.strides, steps, strict=True)]
        return _decoded(pf.scale(paddle.as_strided(dense, shape, strides)).cpu().numpy())

    def with_backward(
        self, function: Function, inputs: Sequence[Any], incoming: Sequence[Any]
    ) -> list[Any]:
        outputs = as_list(function(*inputs))
        return [
            *outputs,
            *paddle.grad([_Feed.apply(lambda: incoming, *outputs)], inputs, [self.stub]),
        ]

    def capture(self, calls: Callable[[], Any]) -> cuda_graphs.Graph:
        return cuda_graphs.capture(calls)

    def peak_bytes(self, call: Callable[[], Any], memory: str = "device") -> int:
        """The most memory that the call adds, on the "device" or the "host"."""

        def statistic(name: str) -> Any:
            return getattr(core, f"{memory}_memory_stat_{name}_value")("Allocated", 0)

        before = statistic("current")
        statistic("reset_peak")
        call()
        return int(statistic("peak") - before)


class Torch:
    def __init__(self, on_gpu: bool) -> None:
        self.device = "cuda" if on_gpu else "cpu"
        self.stream = torch.cuda.Stream() if on_gpu else None
        if on_gpu:
            torch.cuda.set_stream(self.stream)  # the default stream cannot be captured

    def upload(self, values: np.ndarray) -> Any:
        tensor = torch.from_numpy(values)
        return (tensor.view(torch.bfloat16) if values.dtype == np.uint16 else tensor).to(
            self.device
        )

    def copy(self, operand: Operand, stored: Any, wants_grad: bool) -> Any:
        tensor = stored.clone()
        if operand.strides:
            tensor = tensor.as_strided(operand.shape, operand.strides, operand.offset)
        return tensor.requires_grad_(wants_grad)

    def sample(self, tensor: Any) -> np.ndarray:
        thinned = tensor.detach()[
            tuple(slice(None, None, n) for n in _sampling_steps(tensor.shape))
        ]
        return np.asarray(thinned.cpu().to(torch.complex128))

    def with_backward(
        self, function: Function, inputs: Sequence[Any], incoming: Sequence[Any]
    ) -> list[Any]:
        outputs = as_list(function(*inputs))
        return [*outputs, *torch.autograd.grad(outputs, inputs, incoming)]

    def capture(self, calls: Callable[[], Any]) -> cuda_graphs.Graph:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()  # torch.cuda.graph would first empty its caches, which is slow
        try:
            results = calls()
        finally:
            graph.capture_end()
        return cuda_graphs.Graph(torch.cuda.current_stream().cuda_stream, graph.replay, results)

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        call()
        return int(torch.cuda.max_memory_allocated() - before)


def _sampling_steps(shape: Sequence[int]) -> list[int]:
    """Odd steps that leave some thousands of elements."""
    kept = round(10_000 ** (1 / len(shape)))
    return [size // kept // 2 * 2 + 1 for size in shape]
