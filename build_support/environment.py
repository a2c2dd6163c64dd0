"""The Python environment that the package is being installed into, which pip hides from a build."""

from __future__ import annotations

import functools
import importlib.machinery
import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

CPU_PADDLE = "paddlepaddle==3.3.1"
GPU_ADVICE = (
    "This machine has an NVIDIA GPU. For the GPU kernels, install paddlepaddle-gpu "
    "(https://www.paddlepaddle.org.cn/en/install/quick) in an environment without paddlepaddle, "
    "and then paddle_fused."
)


@functools.cache
def users_path() -> list[str]:
    """sys.path without the two variables by which pip isolates a build."""
    hiding = ("PYTHONPATH", "PYTHONNOUSERSITE") if is_isolated_by_pip() else ()
    variables = {name: value for name, value in os.environ.items() if name not in hiding}
    code = "import json, sys; print(); print(json.dumps(sys.path[1:]))"
    printed = subprocess.check_output([sys.executable, "-c", code], env=variables)
    path: list[str] = json.loads(printed.splitlines()[-1])
    return path


def is_isolated_by_pip() -> bool:
    return "pip-build-env-" in os.environ.get("PYTHONPATH", "")


def users_paddle() -> Path | None:
    spec = importlib.machinery.PathFinder.find_spec("paddle", users_path())
    return Path(spec.origin).parent if spec and spec.origin else None


def future_paddle() -> Path:
    return Path(sysconfig.get_path("platlib"), "paddle")


def is_for_gpu(paddle_folder: Path) -> bool:
    return any(paddle_folder.parent.glob("paddlepaddle_gpu-*.dist-info"))


def has_nvidia_gpu() -> bool:
    return subprocess.getoutput("nvidia-smi -L").startswith("GPU")


def missing_paddle() -> list[str]:
    """What to install with the package. Paddle's CPU and GPU packages overwrite each other."""
    return [CPU_PADDLE] if is_isolated_by_pip() and not users_paddle() else []


def require_a_safe_paddle() -> None:
    """Stops where a build against PyPI's Paddle might not be what the user wants."""
    if users_paddle():
        return
    if not is_isolated_by_pip():
        sys.exit(
            "paddle_fused builds against the Paddle that it will run with, and sees none. Install "
            "Paddle first, and use pip. With another tool, turn its build isolation off: "
            "`uv pip install --no-build-isolation .` or `python -m build --no-isolation`."
        )
    if has_nvidia_gpu():
        sys.exit(f"{GPU_ADVICE} For the CPU alone, first run: pip install {CPU_PADDLE}")
