"""Time and peak memory at a usual size, and at ten times its rows."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator

import paddle

from benchmarks import elementwise, linear, mlp, norm, partial_sum, quantized
from benchmarks.case import Case, Operand
from benchmarks.measure import Bench, in_a_new_process
from benchmarks.results import OURS, Result


def _transposed_product(rows: int, dtype: str) -> Case:
    x = Operand((rows, 4096), dtype)
    pair = x, dataclasses.replace(x, strides=(1, rows))
    return elementwise.case("multiply", "x, y.T", pair, True)


CASES: dict[str, Callable[[int, str], Case]] = {
    "norm": lambda rows, dtype: norm.case("add_layer_norm", (rows, 4096), dtype, True),
    "linear": lambda rows, dtype: linear.case((rows, 768, 3072), "gelu", dtype, True),
    "mlp": lambda rows, dtype: mlp.case((rows, 768, 3072), "gelu", dtype),
    "partial_sum": lambda rows, dtype: partial_sum.case(8, rows, 2048, 3, 1024, dtype, True),
    "elementwise": _transposed_product,
    "quantized": lambda rows, dtype: quantized.case("int8", (rows, 768, 3072), dtype),
}


def _peak_host_bytes(family: str, rows: int) -> int:
    """For a new process, since an old one has freed results to use again."""
    paddle.set_device("cpu")
    bench = Bench("cpu", [], 1, 1)
    return bench.paddle.peak_bytes(bench.our_call(CASES[family](rows, "float32")), "host")


def run(bench: Bench, pattern: str) -> Iterator[Result]:
    usual, dtype = (8192, "bfloat16") if bench.on_gpu else (1024, "float32")
    for family in filter(re.compile(pattern).search, CASES):
        for rows in (usual, 10 * usual):
            case = dataclasses.replace(CASES[family](rows, dtype), shows_memory=True, products=[])
            result = bench.run(family, case)
            if not bench.on_gpu:
                result.peak_bytes[OURS] = in_a_new_process(_peak_host_bytes, family, rows)
            yield result
