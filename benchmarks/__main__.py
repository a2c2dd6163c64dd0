"""Times each operator through the Python API beside its peers, and prints a Markdown table."""

from __future__ import annotations

import argparse
import itertools
import os
import re
import sys
import timeit
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import paddle

from benchmarks import cuda_graphs, elementwise, linear, mlp, norm, partial_sum, quantized, sweep
from benchmarks.frameworks import torch
from benchmarks.measure import OURS, PEERS, Bench, Result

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
    parser.add_argument(
        "--sweep", type=int, metavar="COUNT", help="draw this many cases for each family"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the sweep")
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


def table_row(result: Result, peers: list[str]) -> str:
    def micros(seconds: float | None) -> str:
        return "" if seconds is None else f"{seconds * 1e6:.{0 if seconds >= 1e-4 else 1}f}"

    ours = result.seconds[OURS]
    lead = result.lead_over(peers)
    times = [result.floor, ours, *map(result.seconds.get, peers)]
    ratios = [f"{result.floor / ours:.0%}", f"{lead:.2f}x" if lead else ""]
    rows = [[result.name, *map(micros, times), *ratios]]
    if peaks := {name: f"{size / 1e6:.0f}" for name, size in result.peak_bytes.items()}:
        rows.append(
            ["its peak memory in MB", "", *(peaks.get(name, "") for name in [OURS, *peers]), "", ""]
        )
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def run_sweep(
    bench: Bench, arguments: argparse.Namespace, bandwidth: float, peers: list[str]
) -> None:
    """Rows go to stderr as they come, and at the end to stdout with the worst first."""
    results = defaultdict(list)
    for family, case in sweep.cases(arguments.sweep, arguments.seed, bench.on_gpu):
        if re.search(arguments.pattern, case.name):
            results[family].append(bench.run(case, bandwidth))
            print(table_row(results[family][-1], peers), file=sys.stderr, flush=True)

    def standing(result: Result) -> tuple[float, float]:
        return min(result.lead_over(peers) or 1, 1), result.floor / result.seconds[OURS]

    for result in sorted(itertools.chain(*results.values()), key=standing):
        print(table_row(result, peers))
    print(f"\n{sweep.summary(results, peers)}")


def main() -> None:
    arguments = parse_arguments()
    paddle.set_device(arguments.device)
    bench = Bench(arguments.device, arguments.peers, arguments.rounds)
    bandwidth = arguments.bandwidth or (
        H100_BANDWIDTH if bench.on_gpu else copy_bandwidth(int(os.environ["OMP_NUM_THREADS"]))
    )
    peers = [peer for peer in bench.peers if bench.on_gpu or peer in ("Paddle", "PyTorch")]
    versions = f"Paddle {paddle.__version__}" + (
        f", PyTorch {torch.__version__}" if bench.torch else ""
    )
    floor = f"floor at {bandwidth / 1e9:.0f} GB/s"
    print(f"{describe_machine(bench.on_gpu)}; {versions}; microseconds; {floor}\n")
    columns = ["Case", "Floor", "Ours", *peers, "Floor / ours", "Best peer / ours"]
    print("| " + " | ".join(columns) + " |\n|---" + "|--:" * (len(columns) - 1) + "|")
    if arguments.sweep:
        return run_sweep(bench, arguments, bandwidth, peers)
    for cases in FAMILIES.values():
        for case in cases(bench.on_gpu):
            if re.search(arguments.pattern, case.name):
                print(table_row(bench.run(case, bandwidth), peers), flush=True)


if __name__ == "__main__":
    main()
