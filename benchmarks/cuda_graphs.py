"""Graph capture and event timing through the CUDA driver, the same for every framework."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable
from ctypes import byref, c_void_p
from dataclasses import dataclass
from typing import Any

import paddle

_RELAXED_CAPTURE = 2


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        raise RuntimeError(f"{function} failed with CUDA error {status}")


@functools.cache
def _events() -> tuple[c_void_p, c_void_p]:
    events = c_void_p(), c_void_p()
    for event in events:
        _call("cuEventCreate", byref(event), 0)
    return events


@dataclass(eq=False)
class Graph:
    stream: int
    replay: Callable[[], None]
    results: Any  # kept, so that their memory is not handed out again

    def seconds(self) -> float:
        """The GPU time of one replay."""
        start, end = _events()
        self.replay()  # keeps the GPU busy while the timed replay is being launched
        _call("cuEventRecord", start, c_void_p(self.stream))
        self.replay()
        _call("cuEventRecord", end, c_void_p(self.stream))
        _call("cuEventSynchronize", end)
        milliseconds = ctypes.c_float()
        _call("cuEventElapsedTime", byref(milliseconds), start, end)
        return milliseconds.value / 1000


def current_stream() -> int:
    current = paddle.device.current_stream().stream_base
    return int(getattr(current, "raw_stream", None) or current.cuda_stream)


def capture(calls: Callable[[], Any]) -> Graph:
    """Records what `calls` puts on Paddle's current stream."""
    stream = current_stream()
    recorded, executable = c_void_p(), c_void_p()
    _call("cuStreamBeginCapture_v2", c_void_p(stream), _RELAXED_CAPTURE)
    try:
        results = calls()
    finally:
        _call("cuStreamEndCapture", c_void_p(stream), byref(recorded))
    _call("cuGraphInstantiateWithFlags", byref(executable), recorded, ctypes.c_uint64(0))
    _call("cuGraphDestroy", recorded)
    graph = Graph(stream, lambda: _call("cuGraphLaunch", executable, c_void_p(stream)), results)
    weakref.finalize(graph, _driver().cuGraphExecDestroy, executable)
    return graph


def device_name() -> str:
    name = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", name, len(name), 0)
    return name.value.decode()
