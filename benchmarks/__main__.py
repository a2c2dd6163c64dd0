"""Times each operator through the Python API beside its peers, and prints a Markdown table."""

from __future__ import annotations

import argparse
import os
import re
import sys
import timeit
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import paddle

from benchmarks import (
    cuda_graphs,
    elementwise,
    host,
    linear,
    mlp,
    norm,
    partial_sum,
    quantized,
    scaling,
    sweep,
    tables,
)
from benchmarks.case import Case
from benchmarks.frameworks import torch
from benchmarks.measure import Bench
from benchmarks.results import PEERS, Result, stored

FAMILIES = {
    "norm": norm.cases,
    "linear": linear.cases,
    "mlp": mlp.cases,
    "partial_sum": partial_sum.cases,
    "elementwise": elementwise.cases,
    "quantized": quantized.cases,
}
H100_BANDWIDTH = 3e12


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases whose name matches")
    parser.add_argument(
        "--device", default=paddle.get_device().split(":")[0], help="cpu, gpu or a custom device"
    )
    parser.add_argument(
        "--peers", nargs="*", default=PEERS, choices=PEERS, help="default: all that are installed"
    )
    parser.add_argument(
        "--rounds", type=int, default=11, help="the median of this many turns is shown"
    )
    parser.add_argument(
        "--bandwidth",
        type=float,
        help="bytes per second for the floor; default: 3e12 on a GPU, a timed copy on the CPU",
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--sweep", type=int, metavar="COUNT", help="random cases for each family")
    kind.add_argument("--host", action="store_true", help="tiny calls through each interface")
    kind.add_argument("--scaling", action="store_true", help="growth at ten times the size")
    parser.add_argument("--seed", type=int, default=0, help="of the sweep")
    parser.add_argument("--save", type=Path, default=os.devnull, help="a file for the results")
    return parser.parse_args()


def copy_bandwidth(threads: int) -> float:
    sources, targets = np.ones((2, threads, 2**25 // threads))
    with ThreadPoolExecutor(threads) as pool:
        seconds = min(
            timeit.repeat(lambda: list(pool.map(np.copyto, targets, sources)), number=1, repeat=5)
        )
    return float(2 * sources.nbytes / seconds)


def describe_machine(on_gpu: bool) -> str:
    if on_gpu:
        return cuda_graphs.device_name()
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    return f"{model[0] if model else 'CPU'}, OMP_NUM_THREADS={os.environ['OMP_NUM_THREADS']}"


def fixed_cases(on_gpu: bool) -> Iterator[tuple[str, Case]]:
    return ((family, case) for family, cases in FAMILIES.items() for case in cases(on_gpu))


def measure(bench: Bench, arguments: argparse.Namespace) -> Iterator[Result]:
    if arguments.host:
        return host.run(arguments.device, arguments.pattern, arguments.rounds)
    if arguments.scaling:
        return scaling.run(bench, arguments.pattern)
    cases = (
        sweep.cases(arguments.sweep, arguments.seed, bench.on_gpu)
        if arguments.sweep
        else fixed_cases(bench.on_gpu)
    )
    return (bench.run(*entry) for entry in cases if re.search(arguments.pattern, entry[1].name))


def report(results: list[Result], arguments: argparse.Namespace) -> str:
    if arguments.host:
        return tables.interfaces(results)
    if arguments.scaling:
        return tables.growth(results)
    if arguments.sweep:
        return f"{tables.cases(tables.worst_first(results))}\n\n{tables.summary(results)}"
    return tables.cases(results)


def main() -> None:
    arguments = parse_arguments()
    paddle.set_device(arguments.device)
    on_gpu = arguments.device != "cpu"
    bandwidth = arguments.bandwidth or (
        H100_BANDWIDTH if on_gpu else copy_bandwidth(int(os.environ["OMP_NUM_THREADS"]))
    )
    peers = [] if arguments.scaling or arguments.host else arguments.peers
    bench = Bench(arguments.device, peers, arguments.rounds, bandwidth)
    versions = f"Paddle {paddle.__version__}" + (
        f", PyTorch {torch.__version__}" if bench.torch else ""
    )
    machine = f"{describe_machine(on_gpu)}; {versions}; floor at {bandwidth / 1e9:.0f} GB/s"
    machine += f"; seed {arguments.seed}." if arguments.sweep else "."
    results = []
    for result in stored(measure(bench, arguments), machine, arguments.save):
        print(result.name, result.micros, file=sys.stderr, flush=True)
        results.append(result)
    print(f"{machine} Microseconds.\n\n{report(results, arguments)}")


if __name__ == "__main__":
    main()
