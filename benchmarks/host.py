"""The host's time for a tiny call through each interface, beside the Paddle code it replaces."""

from __future__ import annotations

import contextlib
import functools
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import inference, nn

import paddle_fused as pf
from benchmarks.case import Function
from benchmarks.measure import host_timer, in_a_new_process, medians
from benchmarks.results import OURS, Result, as_micros

SHAPE = (2, 16)
CALLS = 50  # in one run, which so shares the cost of starting a backward pass or a program

Run = Callable[[], Any]


def _linear() -> nn.Layer:
    return nn.Linear(SHAPE[1], SHAPE[1])


def _windows(x: Any) -> Any:
    return x[:, 0 : SHAPE[1]] + x[:, 0 : SHAPE[1]]


def _add_and_normalise(norm: nn.Layer, x: Any) -> Any:
    return norm(x, x)[0] if isinstance(norm, pf.FastLayerNorm) else norm(x + x)


class _Residual(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(SHAPE[1])

    def forward(self, x: Any) -> Any:
        return _add_and_normalise(self.norm, x)


def _layers(build: Callable[[], nn.Layer], **options: Any) -> Callable[[bool], Function]:
    return lambda ours: pf.fuse(build(), **options) if ours else build()


def _functions(call: Callable[[Any, Any], Any]) -> Callable[[bool], Function]:
    return lambda ours: functools.partial(call, pf if ours else paddle)


# Each gives our call or Paddle's, from a tensor to one of the same shape.
STEPS: dict[str, Callable[[bool], Function]] = {
    "LayerNorm": _layers(lambda: nn.LayerNorm(SHAPE[1])),
    "add + LayerNorm": _layers(_Residual),
    "Linear": _layers(_linear),
    "Linear + GELU": _layers(lambda: nn.Sequential(_linear(), nn.GELU())),
    "MLP": _layers(lambda: nn.Sequential(_linear(), nn.GELU(), _linear())),
    "int8 Linear": _layers(_linear, quantize="int8"),
    "partial_sum": lambda ours: (
        (lambda x: pf.partial_sum([x, x], 0, SHAPE[1])) if ours else _windows
    ),
    "add": _functions(lambda module, x: module.add(x, x)),
    "scale": _functions(lambda module, x: module.scale(x, 1.5)),
    "full_like": _functions(lambda module, x: module.full_like(x, 1.5)),
}


class _Chain(nn.Layer):
    def __init__(self, step: Function) -> None:
        super().__init__()
        self.step = step

    def forward(self, x: Any) -> Any:
        step = self.step
        for _ in range(CALLS):
            x = step(x)
        return x


def _values() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(SHAPE, np.float32)


def _dygraph(chain: _Chain) -> Run:
    x = paddle.to_tensor(_values())

    def run() -> None:
        with paddle.no_grad():
            chain(x).numpy()

    return run


def _with_backward(chain: _Chain) -> Run:
    x, incoming = paddle.to_tensor(_values(), stop_gradient=False), paddle.to_tensor(_values())
    return lambda: chain(x).backward(incoming)


def _exported(chain: _Chain, load: Callable[[Path], Run]) -> Run:
    chain.eval()
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(chain, f"{folder}/model", [paddle.static.InputSpec(SHAPE)])
        return load(Path(folder))


@contextlib.contextmanager
def _static_mode() -> Iterator[None]:
    paddle.enable_static()
    yield
    paddle.disable_static()


def _program(folder: Path) -> Run:
    executor, scope, values = paddle.static.Executor(), paddle.static.Scope(), _values()
    with _static_mode(), paddle.static.scope_guard(scope):
        program, (name,), outputs = paddle.static.load_inference_model(f"{folder}/model", executor)
    return _static_mode()(lambda: executor.run(program, {name: values}, outputs, scope=scope))


def _predictor(folder: Path) -> Run:
    config = inference.Config(str(folder), "model")
    config.disable_glog_info()
    predictor, inputs = inference.create_predictor(config), [paddle.to_tensor(_values())]
    return lambda: predictor.run(inputs)


INTERFACES: dict[str, Callable[[_Chain], Run]] = {
    "Dygraph": _dygraph,
    "With backward": _with_backward,
    "Static program": functools.partial(_exported, load=_program),
    "Predictor": functools.partial(_exported, load=_predictor),
}


def _first_call(name: str, ours: bool, device: str) -> float:
    paddle.set_device(device)
    step, x = STEPS[name](ours), paddle.to_tensor(_values())
    start = time.perf_counter()
    step(x).numpy()
    return time.perf_counter() - start


def _import_times() -> dict[str, float]:
    """Paddle's is the time to import Paddle, which ours comes on top of."""
    code = (
        "from time import perf_counter as now; a = now(); import paddle; b = now();"
        "import paddle_fused; print(now() - b, b - a)"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    return dict(zip([OURS, "Paddle"], (as_micros(float(t)) for t in printed.split()), strict=True))


def run(device: str, pattern: str, rounds: int) -> Iterator[Result]:
    # On a custom device Paddle's own operators may run on the CPU.
    has_stock = device in ("cpu", "gpu")
    contenders = {OURS: True, "Paddle": False} if has_stock else {OURS: True}
    for name in filter(re.compile(pattern).search, STEPS):
        for interface, prepare in INTERFACES.items():
            # A constant has no gradient, and a graph would compute it once.
            if interface != "Dygraph" and (name == "full_like" or not has_stock):
                continue
            runs = {who: prepare(_Chain(STEPS[name](ours))) for who, ours in contenders.items()}
            times = medians({who: host_timer(run) for who, run in runs.items()}, rounds)
            yield Result(interface, name, {who: as_micros(t / CALLS) for who, t in times.items()})
        first = {
            who: as_micros(in_a_new_process(_first_call, name, ours, device))
            for who, ours in contenders.items()
        }
        yield Result("First call", name, first)
    yield Result("First call", "import", _import_times())
