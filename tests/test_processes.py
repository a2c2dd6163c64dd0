"""What takes a process of its own to see."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import paddle_fused

ROOT = Path(__file__).parents[1]


def python(*arguments, **variables):
    path = [str(Path(paddle_fused.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, cwd=ROOT / "tests", capture_output=True, text=True
    )


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_older_instruction_sets(isa):
    files = ["test_norm.py::test_widths", "test_linear.py", "test_partial_sum.py"]
    run = python("-m", "pytest", "-q", "-x", *files, PADDLE_FUSED_CPU_ISA=isa)
    assert run.returncode == 0, run.stdout


def test_an_unknown_instruction_set_is_named():
    run = python("-c", "import paddle_fused", PADDLE_FUSED_CPU_ISA="sse9")
    assert run.returncode == 1 and "sse9" in run.stderr
