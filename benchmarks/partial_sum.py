"""Sums of column windows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import paddle

import paddle_fused as pf
from benchmarks.case import Case, Operand

# Inputs, rows, width, start, length.
GPU_WINDOWS = [(8, 65536, 512, 3, 256), (26, 8192, 64, 0, 32)]
CPU_WINDOWS = [(8, 8192, 256, 3, 128), (26, 2048, 64, 0, 32), (2, 2, 16, 1, 8)]


def cases(on_gpu: bool) -> Iterator[Case]:
    for backward in (False, True):
        for window in GPU_WINDOWS if on_gpu else CPU_WINDOWS:
            yield case(*window, "float32", backward)


def case(
    count: int, rows: int, width: int, start: int, length: int, dtype: str, backward: bool
) -> Case:
    wide, narrow = Operand((rows, width), dtype), Operand((rows, length), dtype)

    def sliced(*xs: Any) -> Any:
        windows = [x[:, start : start + length] for x in xs]
        return sum(windows[1:], windows[0])

    native = getattr(paddle._C_ops, "partial_sum", None) if dtype == "float32" else None
    return Case(
        name=f"partial_sum {count} of {rows}x{width} [{start}:{start + length}] {dtype}",
        operands=[wide] * count,
        ours=lambda *xs: pf.partial_sum(xs, start, length),
        stock=(lambda *xs: native(list(xs), start, length)) if native else sliced,
        eager=sliced,
        traffic=(count + 1) * narrow.bytes + (narrow.bytes + count * wide.bytes) * backward,
        incoming=[narrow] * backward,
        compiles=count <= 32,  # longer lists take it minutes
        error=count**0.5 * 2**-8 * ("16" in dtype),  # the peers round after each input
    )
