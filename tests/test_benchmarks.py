"""The benchmarks run, and the documented figures are the stored ones. Nothing here is timed."""

import pytest
from processes import ROOT

from benchmarks import sweep, tables
from benchmarks.measure import Bench
from benchmarks.results import OURS, Result, fingerprint, load, stored


def test_a_seed_decides_the_sweep():
    def names(count, seed):
        return [case.name for _, case in sweep.cases(count, seed, on_gpu=True)]

    assert names(3, 1) == names(4, 1)[:18] != names(3, 2)


@pytest.mark.usefixtures("on_cpu")
def test_a_sweep_is_checked_against_paddle_and_stored(tmp_path):
    bench = Bench("cpu", ["Paddle"], rounds=1, bandwidth=1e10)
    small = {
        family: case
        for family, case in sweep.cases(30, 0, on_gpu=False)
        if case.traffic < 1e6 and "fp8" not in case.name
    }
    runs = (bench.run(*entry) for entry in small.items())
    results = list(stored(runs, "a machine", tmp_path / "results"))
    assert {result.family for result in results} == set(sweep.FAMILIES)
    assert load(tmp_path / "results") == ("a machine", results)


def test_the_summary_counts_losses_and_cases_near_the_floor():
    results = [
        Result("norm", "fast", {OURS: 10, "PyTorch": 80}, floor=9, traffic=10**8),
        Result("norm", "slow", {OURS: 10, "PyTorch": 5}, floor=4, traffic=10**8),
    ]
    assert tables.summary(results).endswith("| norm | 2 | 2.00x | 1 | 1 of 2 |")
    assert tables.worst_first(results) == results[::-1]


def test_the_documented_figures_are_the_stored_ones():
    page = (ROOT / "docs/performance.md").read_text(encoding="utf-8")
    assert tables.filled(page) == page
    assert fingerprint().encode() in (ROOT / "docs/speed.png").read_bytes()
