"""Checks one case against its peers, then times them all in turns."""

from __future__ import annotations

import functools
import gc
import multiprocessing
import os
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import paddle_fused as pf
from benchmarks.case import Case, Function, Operand
from benchmarks.frameworks import Paddle, Torch, as_list, host_values, sampled_rows, torch
from benchmarks.results import OURS, Result, as_micros

Framework = Paddle | Torch
Timer = Callable[[], float]

ROTATED_BYTES = 400_000_000  # several times a GPU's L2 cache
ROTATED_TENSORS = 1000


class Bench:
    def __init__(self, device: str, peers: list[str], rounds: int, bandwidth: float) -> None:
        self.on_gpu, self.rounds, self.bandwidth = device != "cpu", rounds, bandwidth
        self.paddle = Paddle()
        wants_torch = (
            torch and set(peers) - {"Paddle"} and (not self.on_gpu or torch.cuda.is_available())
        )
        self.torch = Torch(self.on_gpu) if wants_torch else None
        # On a custom device Paddle's own operators may run on the CPU.
        self.peers = [
            peer for peer in peers if (device in ("cpu", "gpu") if peer == "Paddle" else self.torch)
        ]
        if self.torch:
            torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))

    def our_call(self, case: Case) -> Callable[[], Any]:
        inputs = self._input_sets(self.paddle, case.operands, case.incoming, case.traffic)[0]
        return functools.partial(self._contenders(case)[0][2], *inputs)

    def run(self, family: str, case: Case) -> Result:
        gc.collect()
        gc.freeze()  # or each collection walks through the frameworks' own objects
        if self.torch and self.on_gpu:
            torch.cuda.empty_cache()  # the two allocators share one GPU
        timers: dict[str, Timer] = {}
        samples: dict[str, list[np.ndarray]] = {}
        peak_bytes: dict[str, int] = {}
        inputs = functools.cache(
            lambda framework: self._input_sets(
                framework, case.operands, case.incoming, case.traffic
            )
        )
        for name, framework, function in self._contenders(case):
            try:
                if name == OURS or (name in ("Paddle", "PyTorch") and not case.exact):
                    samples[name] = [
                        framework.sample(out) for out in as_list(function(*inputs(framework)[0]))
                    ]
                timers[name] = self._timer(framework, function, inputs(framework))
                if case.shows_memory and self.on_gpu:
                    peak_bytes[name] = framework.peak_bytes(
                        functools.partial(function, *inputs(framework)[0])
                    )
            except Exception as error:
                if name == OURS:
                    raise
                print(f"{case.name}: {name} did not run: {error!r:.100}", file=sys.stderr)
        if case.exact:
            samples["NumPy"] = [case.exact(*sampled_rows(case.operands))]
        _check_agreement(case, samples)
        for sizes in dict.fromkeys(case.products):
            timers[str(sizes)] = self._bare_product(sizes, case.operands[0].dtype)

        seconds = medians(timers, self.rounds)
        products = sum(seconds[str(sizes)] for sizes in case.products)
        return Result(
            family,
            case.name + " +backward" * bool(case.incoming),
            {name: as_micros(seconds[name]) for name in (OURS, *self.peers) if name in seconds},
            as_micros(max(case.traffic / self.bandwidth, products)),
            case.traffic,
            peak_bytes,
        )

    def _contenders(self, case: Case) -> list[tuple[str, Framework, Function]]:
        def whole(framework: Framework, function: Function) -> Function:
            count = len(case.operands)
            return (
                (lambda *all_: framework.with_backward(function, all_[:count], all_[count:]))
                if case.incoming
                else function
            )

        entries: list[tuple[str, Framework, Function]] = [
            (OURS, self.paddle, whole(self.paddle, case.ours)),
        ]
        if case.stock:
            entries.append(("Paddle", self.paddle, whole(self.paddle, case.stock)))
        if self.torch and case.eager:
            entries.append(("PyTorch", self.torch, whole(self.torch, case.eager)))
            others = dict(case.specialists)
            if self.on_gpu and case.compiles and "compile" in self.peers:
                torch.compiler.reset()
                compiled = whole(self.torch, torch.compile(case.eager, dynamic=False))
                others.setdefault("compile", compiled)
            else:
                others.pop("compile", None)
            if self.on_gpu:
                entries += [(name, self.torch, function) for name, function in others.items()]
        return [entry for entry in entries if entry[0] in (OURS, *self.peers)]

    def _input_sets(
        self, framework: Framework, operands: list[Operand], incoming: list[Operand], traffic: int
    ) -> list[list[Any]]:
        count = min(48, ROTATED_BYTES // traffic, ROTATED_TENSORS // len(operands))
        count = max(2 if traffic > ROTATED_BYTES // 2 else 4, count) if self.on_gpu else 1
        copies = []
        for i, operand in enumerate(operands + incoming):
            stored = framework.upload(host_values(operand, i))
            wants_grad = bool(incoming) and i < len(operands)
            copies.append([framework.copy(operand, stored, wants_grad) for _ in range(count)])
        return [list(inputs) for inputs in zip(*copies, strict=True)]

    def _bare_product(self, sizes: tuple[int, int, int], dtype: str) -> Timer:
        m, k, n = sizes
        operands = [Operand((m, k), dtype), Operand((k, n), dtype, k**-0.5)]
        if self.on_gpu:  # the floor is the aligned product's
            operands = [
                Operand(tuple(-(-size // 8) * 8 for size in o.shape), dtype, o.scale)
                for o in operands
            ]
        traffic = sum(operand.bytes for operand in operands) + Operand((m, n), dtype).bytes
        return self._timer(
            self.paddle, pf.fused_linear, self._input_sets(self.paddle, operands, [], traffic)
        )

    def _timer(self, framework: Framework, function: Function, sets: list[list[Any]]) -> Timer:
        def calls() -> list[Any]:
            return [function(*inputs) for inputs in sets]

        calls()
        if self.on_gpu:
            graph = framework.capture(calls)
            return lambda: (sets, graph.seconds() / len(sets))[1]
        return host_timer(functools.partial(function, *sets[0]))


def medians(timers: dict[str, Timer], rounds: int) -> dict[str, float]:
    turns = [{name: timer() for name, timer in timers.items()} for _ in range(rounds)]
    return {name: statistics.median(turn[name] for turn in turns) for name in timers}


def in_a_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _await_idle_threads() -> None:
    """A framework's threads spin for a while after their work, and would hold up the other's."""
    for _ in range(25):
        used = time.process_time()
        time.sleep(0.02)
        if time.process_time() - used < 0.015:
            return


def host_timer(call: Callable[[], Any]) -> Timer:
    call()
    repeats = max(1, min(2000, int(0.02 / timeit.timeit(call, number=1))))

    def timer() -> float:
        if int(os.environ["OMP_NUM_THREADS"]) > 1:
            _await_idle_threads()
        call()
        return timeit.timeit(call, number=repeats) / repeats

    return timer


def _check_agreement(case: Case, samples: dict[str, list[np.ndarray]]) -> None:
    limit = 2e-2 if "16" in case.operands[0].dtype else 2e-3  # TF32 is within the second
    for peer, theirs in samples.items():
        for ours, other in zip(samples[OURS], theirs, strict=True):
            ours, other = ours.astype(np.complex128), other.astype(np.complex128)
            if not np.linalg.norm(ours - other) <= (limit + case.error) * np.linalg.norm(other):
                raise RuntimeError(f"{case.name}: our result differs from {peer}'s")
