"""Finds nvcc, cuBLASLt and the GPU architectures to compile for."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CUTLASS = "nvidia-cutlass==4.2.*"
OLDEST_CUDA = "12.1"
ARCHITECTURES_WITHOUT_A_GPU = ["8.0", "9.0"]


@dataclass(frozen=True)
class Toolkit:
    home: Path
    version: str
    include_dirs: list[Path]
    runtime_library: Path
    cublaslt_library: Path

    @property
    def nvcc(self) -> Path:
        return self.home / "bin/nvcc"


def find_toolkit() -> Toolkit:
    home = _find_home()
    banner = subprocess.check_output([home / "bin/nvcc", "--version"], text=True)
    version = re.findall(r"release (\d+\.\d+)", banner)[0]
    major = int(version.split(".")[0])
    if float(version) < float(OLDEST_CUDA):
        sys.exit(f"paddle_fused needs CUDA {OLDEST_CUDA} or later, but {home} is CUDA {version}.")

    own = [home, *home.glob("targets/*")]
    wheels = [
        Path(entry, "nvidia", name) for entry in sys.path for name in (f"cu{major}", "cublas")
    ]
    runtime = _find_library(own, "cuda_runtime_api.h", "libcudart_static.a")
    # A process has one cuBLASLt, and Paddle's cuBLAS needs the wheel's.
    cublaslt = _find_library(wheels + own, "cublasLt.h", f"libcublasLt.so.{major}")
    if runtime is None:
        sys.exit(f"The CUDA toolkit in {home} lacks cuda_runtime_api.h or libcudart_static.a.")
    if cublaslt is None:
        wheel = "nvidia-cublas-cu12" if major == 12 else f"'nvidia-cublas=={major}.*'"
        sys.exit(f"The CUDA toolkit in {home} lacks cuBLASLt. Get it with: pip install {wheel}")
    include_dirs = [runtime[0], runtime[0] / "cccl", cublaslt[0]]
    return Toolkit(home, version, include_dirs, runtime[1], cublaslt[1])


def architectures() -> list[str]:
    """Compute capabilities: those of PADDLE_CUDA_ARCH_LIST, or else of this machine's GPUs."""
    listed = os.environ.get("PADDLE_CUDA_ARCH_LIST", "")
    if not listed and shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
        answer = subprocess.run(query, capture_output=True, text=True, check=False)
        listed = answer.stdout if answer.returncode == 0 else ""
    names = set(re.findall(r"[^\s;,]+", listed))
    if not all(re.fullmatch(r"\d+\.\d", name) for name in names):
        sys.exit(f"PADDLE_CUDA_ARCH_LIST is {listed!r}; write it like '8.0;9.0'.")
    return sorted(names, key=float) or ARCHITECTURES_WITHOUT_A_GPU


def gencode_flags(capabilities: list[str]) -> list[str]:
    numbers = [capability.replace(".", "") for capability in capabilities]
    native = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers]
    for_later_gpus = f"-gencode=arch=compute_{numbers[-1]},code=compute_{numbers[-1]}"
    return [*native, for_later_gpus]


def hopper_flags() -> list[str]:
    """For the CUTLASS kernels, which use instructions that compute capability 9.0 alone has."""
    spec = importlib.util.find_spec("cutlass_library")
    if spec is None or spec.origin is None:
        sys.exit(
            f"A build for Hopper needs CUTLASS. Get it with: pip install --no-deps '{CUTLASS}'"
        )
    headers = Path(spec.origin).parent / "source/include"
    return ["-gencode=arch=compute_90a,code=sm_90a", "-DNDEBUG", "-isystem", str(headers)]


def _find_home() -> Path:
    if named := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        candidates = [Path(named)]
    else:
        on_path = shutil.which("nvcc")
        candidates = [Path(on_path).resolve().parents[1]] if on_path else []
        candidates.append(Path("/usr/local/cuda"))
        # A wrapper script on the PATH has no toolkit around it.
        candidates.sort(key=lambda home: not (home / "nvvm").exists())
    for home in candidates:
        if (home / "bin/nvcc").exists():
            return home
    searched = ", ".join(map(str, candidates))
    sys.exit(
        f"A CUDA build needs nvcc, which is not in {searched}. "
        "Install a CUDA toolkit, and set CUDA_HOME."
    )


def _find_library(roots: list[Path], header: str, library: str) -> tuple[Path, Path] | None:
    for root in roots:
        if (root / "include" / header).exists():
            for folder in ("lib64", "lib", "lib/x86_64-linux-gnu"):
                if (root / folder / library).exists():
                    return root / "include", root / folder / library
    return None
