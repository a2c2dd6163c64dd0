"""Paddle and PyTorch behind one face. PyTorch is optional."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
from paddle.base import core

from benchmarks import cuda_graphs
from benchmarks.case import Function, Operand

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
    return np.resize(
        np.roll(_pool(operand.dtype, operand.scale), 1009 * seed), operand.stored_shape
    )


def as_list(outputs: Any) -> list[Any]:
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


class _Feed(paddle.autograd.PyLayer):
    """Hands gradients to the backward pass as a next layer would. `paddle.grad` would copy them."""

    @staticmethod
    def forward(context: Any, gradients: Callable[[], Any], *outputs: Any) -> Any:
        context.gradients = gradients
        return paddle.empty([0])

    @staticmethod
    def backward(context: Any, _: Any) -> Any:
        return tuple(context.gradients())


class Paddle:
    def __init__(self) -> None:
        self.stub = paddle.empty([0])

    def tensor(self, operand: Operand, values: np.ndarray, wants_grad: bool) -> Any:
        tensor = paddle.to_tensor(values)
        if operand.strides:
            offset = operand.offset * values.itemsize
            tensor = paddle.as_strided(tensor, operand.shape, operand.strides, offset)
        tensor.stop_gradient = not wants_grad
        return tensor

    def sample(self, tensor: Any) -> np.ndarray:
        values = _thinned(tensor.numpy())
        return (
            (values.astype(np.uint32) << 16).view(np.float32)
            if values.dtype == np.uint16
            else values
        )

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

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        """The most GPU memory that the call adds."""
        before = core.device_memory_stat_current_value("Allocated", 0)
        core.device_memory_stat_reset_peak_value("Allocated", 0)
        call()
        return int(core.device_memory_stat_peak_value("Allocated", 0) - before)


class Torch:
    def __init__(self, on_gpu: bool) -> None:
        self.device = "cuda" if on_gpu else "cpu"
        self.stream = torch.cuda.Stream() if on_gpu else None
        if on_gpu:
            torch.cuda.set_stream(self.stream)  # the default stream cannot be captured

    def tensor(self, operand: Operand, values: np.ndarray, wants_grad: bool) -> Any:
        tensor = torch.from_numpy(values)
        tensor = tensor.view(torch.bfloat16) if values.dtype == np.uint16 else tensor
        tensor = tensor.to(self.device, copy=True)
        if operand.strides:
            tensor = tensor.as_strided(operand.shape, operand.strides, operand.offset)
        return tensor.requires_grad_(wants_grad)

    def sample(self, tensor: Any) -> np.ndarray:
        return np.asarray(_thinned(tensor.detach()).cpu().to(torch.complex128))

    def with_backward(
        self, function: Function, inputs: Sequence[Any], incoming: Sequence[Any]
    ) -> list[Any]:
        outputs = as_list(function(*inputs))
        return [*outputs, *torch.autograd.grad(outputs, inputs, incoming)]

    def capture(self, calls: Callable[[], Any]) -> cuda_graphs.Graph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            results = calls()
        return cuda_graphs.Graph(torch.cuda.current_stream().cuda_stream, graph.replay, results)

    def peak_bytes(self, call: Callable[[], Any]) -> int:
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        call()
        return int(torch.cuda.max_memory_allocated() - before)


def _thinned(values: Any) -> Any:
    flat = values.reshape(-1)
    return flat[:: len(flat) // 100_000 * 2 + 1]
