"""Runs the tests under ASan and UBSan ("cpu") or one of compute-sanitizer's tools.

Further arguments go to pytest.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile

from build_support.prepare import PACKAGE, ROOT, run

# vptr would take a type that Paddle's library and ours both define for two types.
SANITIZERS = "-fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all"
# A sanitizer's report goes past pytest's capture, since the process ends with it.
PYTEST = [sys.executable, "-m", "pytest", "--capture=sys", "-m", "not unguarded and not process"]
PAST_RACECHECK = [
    # Hundreds of long products in cuBLASLt, which it is too slow for.
    "--deselect=tests/test_linear.py::test_a_long_sum_keeps_its_last_terms",
    # It hangs when threads launch at once, PyTorch's kernels as well as ours.
    "--deselect=tests/test_stress.py::test_eight_threads_at_once",
]


def run_with_guards(*command: str) -> None:
    run(*command, PADDLE_FUSED_GUARDS="1")


def on_cpu(arguments: list[str]) -> None:
    # Beside the usual build, which stays as it is.
    folder = ROOT / "build/sanitized"
    ignored = shutil.ignore_patterns("_C.*")
    shutil.copytree(PACKAGE, folder / PACKAGE.name, ignore=ignored, dirs_exist_ok=True)
    build = [sys.executable, "-W", "ignore", "setup.py", "-q", "build_ext", "-b", str(folder)]
    run(*build, CXXFLAGS=f"{SANITIZERS} -O1 -g1", LDFLAGS=SANITIZERS)
    compiler = os.environ.get("CXX", "c++")
    runtimes = [
        subprocess.getoutput(f"{compiler} -print-file-name={name}")
        for name in ("libasan.so", "libstdc++.so")
    ]
    checked = {
        "LD_PRELOAD": " ".join(runtimes),
        # At exit, Python leaks and Paddle frees an array with `delete`.
        "ASAN_OPTIONS": "detect_leaks=0:alloc_dealloc_mismatch=0",
        "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]),
    }
    tests = ["-n", "auto", "--maxprocesses", "8", *(arguments or [str(ROOT / "tests")])]
    run(*PYTEST, *tests, folder=folder, **checked)
    run_with_guards(*PYTEST, *tests)  # apart, since ASan would take a guard for valid memory


def our_races(report: str) -> list[str]:
    """racecheck also finds races inside cuBLASLt's kernels, which are not ours to judge."""
    return [line for line in report.splitlines() if re.search(r" access at (?!nvjet_)", line)]


def on_gpu(tool: str, arguments: list[str]) -> None:
    # No filter by kernel name: racecheck dies in a cuBLASLt kernel that a filter leaves out.
    sanitizer = ["compute-sanitizer", "--tool", tool, "--print-limit", "0"]
    sanitizer += ["--launch-timeout", "0"]  # importing Paddle can take longer than its default
    sanitizer += ["--target-processes", "application-only", "--show-backtrace", "device"]
    tests = [*PYTEST, "--device", "gpu", *arguments]
    if tool != "racecheck":
        return run_with_guards(*sanitizer, "--error-exitcode", "1", *tests)
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as log:
        try:
            run_with_guards(*sanitizer, "--log-file", log.name, *tests, *PAST_RACECHECK)
        finally:
            print(report := log.read())
    races = our_races(report)
    sys.exit("\n".join(["Races in our kernels:", *races]) if races else 0)


if __name__ == "__main__":
    tool, *arguments = sys.argv[1:]
    on_cpu(arguments) if tool == "cpu" else on_gpu(tool, arguments)
