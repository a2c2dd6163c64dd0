"""Runs Python in a new process, on the package that the tests use."""

import os
import subprocess
import sys
from pathlib import Path

import paddle_fused

ROOT = Path(__file__).parents[1]


def python(*arguments, **variables):
    path = [str(Path(paddle_fused.__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)} | variables
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, cwd=ROOT / "tests", capture_output=True, text=True
    )
