"""Builds and installs this checkout, then runs Python with the arguments after `--`.

It uses the Paddle of the running Python. Where there is none, it uses .venv with PyPI's CPU Paddle.
"""

from __future__ import annotations

import argparse
import hashlib
import importlib.util
import os
import subprocess
import sys
import venv
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from build_support.cuda_toolkit import CUTLASS
from build_support.environment import (
    CPU_PADDLE,
    GPU_ADVICE,
    has_nvidia_gpu,
    is_for_gpu,
    users_paddle,
)

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "src/paddle_fused"
OWN_ENVIRONMENT = ROOT / ".venv"
BUILD_TOOLS = ["setuptools>=77", "ninja>=1.11.1.2"]


def run(*command: str | Path, folder: Path = ROOT, **variables: str) -> None:
    if status := subprocess.call(command, cwd=folder, env=os.environ | variables):
        sys.exit(status)


def pip_install(*arguments: str) -> None:
    run(sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check", *arguments)


def find_paddle() -> Path:
    """Paddle's folder. Where this Python has none, the script starts over in .venv."""
    if folder := users_paddle():
        return folder
    python = OWN_ENVIRONMENT / "bin/python"
    if Path(sys.prefix).resolve() == OWN_ENVIRONMENT.resolve():
        print(f"Installing {CPU_PADDLE} in {OWN_ENVIRONMENT}", flush=True)
        pip_install(CPU_PADDLE)
    elif not (OWN_ENVIRONMENT / "bin/pip").exists():
        venv.create(OWN_ENVIRONMENT, with_pip=True, symlinks=True)
    os.execv(python, [str(python), *sys.argv])


def imports_this_checkout() -> bool:
    spec = importlib.util.find_spec(PACKAGE.name)
    return bool(spec and spec.origin and Path(spec.origin).resolve().parent == PACKAGE)


def install(paddle_folder: Path, gpu_paddle: bool, extra: str | None) -> None:
    # pip takes seconds to find that all is in place, so a stamp remembers it.
    state = (paddle_folder, paddle_folder.stat().st_mtime_ns, extra)
    digest = hashlib.sha256(repr(state).encode() + (ROOT / "pyproject.toml").read_bytes())
    stamp = ROOT / "build" / f"installed-{digest.hexdigest()[:12]}"
    if not stamp.exists():
        pip_install(*BUILD_TOOLS)
        if gpu_paddle:
            pip_install("--no-deps", CUTLASS)  # for its headers alone
    run(sys.executable, "-W", "ignore", "setup.py", "-q", "build_ext", "--inplace")
    if not (stamp.exists() and imports_this_checkout()):
        pip_install("--no-build-isolation", "--editable", f".[{extra}]" if extra else ".")
        stamp.touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extra", help="optional dependencies to install, as in pyproject.toml")
    parser.add_argument("arguments", nargs="*", help="for Python")
    options = parser.parse_args()
    paddle_folder = find_paddle()
    gpu_paddle = is_for_gpu(paddle_folder)
    if not gpu_paddle and has_nvidia_gpu():
        print(GPU_ADVICE, file=sys.stderr, flush=True)
    install(paddle_folder, gpu_paddle, options.extra)
    if options.arguments:
        run(sys.executable, *options.arguments)


if __name__ == "__main__":
    main()
