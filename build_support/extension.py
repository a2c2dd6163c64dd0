"""What to compile and link, for the user's Paddle."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from setuptools import Extension

from build_support import cuda_toolkit, environment

SOURCES = Path("custom_ops")
ONEDNN = "libdnnl.so.3"

# Without traps, the compiler may vectorise selects; values stay IEEE.
CXX_FLAGS = [
    "-std=c++17",
    "-O3",
    "-fPIC",
    "-fvisibility=hidden",
    "-fopenmp",
    "-fno-trapping-math",
    "-fno-math-errno",
    "-Wall",
    "-Wno-psabi",
]
NVCC_FLAGS = [
    "-std=c++17",
    "-O3",
    "--expt-relaxed-constexpr",
    "-Xcompiler=-fPIC,-fvisibility=hidden",
]


def describe_extension() -> Extension:
    """The extension, with `nvcc_commands` and `build_info` added for NinjaBuild."""
    paddle = _import_paddle()
    custom_device = os.environ.get("PADDLE_FUSED_CUSTOM_DEVICE")
    with_cuda = paddle.is_compiled_with_cuda() or bool(custom_device)
    capabilities = cuda_toolkit.architectures() if with_cuda else []
    left_out = "cuda" if not with_cuda else "" if "9.0" in capabilities else "hopper"
    sources = sorted(
        str(path) for path in SOURCES.glob("*/**/*.c[cu]") if left_out not in path.parts
    )
    toolkit = cuda_toolkit.find_toolkit() if with_cuda else None
    if toolkit:
        os.environ["CUDA_HOME"] = str(toolkit.home)  # CUDAExtension looks there

    helpers = paddle.utils.cpp_extension
    kind = helpers.CUDAExtension if paddle.is_compiled_with_cuda() else helpers.CppExtension
    extension: Extension = kind(sources)
    extension.extra_compile_args = [
        *CXX_FLAGS,
        "-DNDEBUG",
        "-DPADDLE_WITH_CUSTOM_KERNEL",
        f"-DPF_PADDLE_VERSION={100 * int(paddle.version.major) + int(paddle.version.minor)}",
    ]
    # The runtime is linked statically: Paddle's may be of another major version.
    extension.extra_link_args = [flag for flag in extension.extra_link_args if flag != "-lcudart"]
    # Where Paddle will be when the package runs. The one imported here may be a temporary copy.
    homes = ["$ORIGIN/../paddle", environment.users_paddle() or environment.future_paddle()]
    extension.runtime_library_dirs = [
        f"{home}/{name}" for home in homes for name in ("libs", "base")
    ]
    _link_cpu_libraries(extension, Path(paddle.__file__).parent / "libs")
    nvcc_commands: dict[str, list[str]] = {}
    build_info: dict[str, object] = {
        "paddle": paddle.__version__,
        "paddle_commit": paddle.version.commit,
        "paddle_has_cuda": paddle.is_compiled_with_cuda(),
        "custom_device": custom_device,
    }
    if toolkit:
        nvcc = [str(toolkit.nvcc), *NVCC_FLAGS]
        nvcc_commands["cu"] = [*nvcc, *cuda_toolkit.gencode_flags(capabilities)]
        if not left_out:
            extension.extra_compile_args.append("-DPF_WITH_HOPPER")
            nvcc_commands["hopper"] = [*nvcc, *cuda_toolkit.hopper_flags()]
        build_info |= {"cuda": toolkit.version, "architectures": capabilities}
        _link_cuda(extension, toolkit, custom_device)
    vars(extension).update(nvcc_commands=nvcc_commands, build_info=build_info)
    return extension


def _import_paddle() -> Any:
    environment.require_a_safe_paddle()
    if environment.users_paddle():
        sys.path[:0] = environment.users_path()
    return importlib.import_module("paddle")


def _link_cpu_libraries(extension: Extension, folder: Path) -> None:
    """Uses Paddle's own thread pool and matrix libraries where its wheel has them."""
    fallbacks = {"libiomp5.so": "-fopenmp", "libmklml_intel.so": "-lopenblas", ONEDNN: ""}
    bundled = [name for name in fallbacks if (folder / name).exists()]
    flags = [f"-l:{name}" if name in bundled else flag for name, flag in fallbacks.items()]
    extension.library_dirs.append(str(folder))
    extension.extra_link_args += filter(None, flags)
    if ONEDNN in bundled:
        extension.extra_compile_args.append("-DPF_WITH_ONEDNN")


def _link_cuda(
    extension: Extension, toolkit: cuda_toolkit.Toolkit, custom_device: str | None
) -> None:
    extension.include_dirs += map(str, toolkit.include_dirs)
    extension.extra_compile_args.append("-DPF_WITH_CUDA")
    if custom_device:
        extension.extra_compile_args.append(f'-DPF_CUSTOM_DEVICE="{custom_device}"')
    extension.runtime_library_dirs.append(str(toolkit.cublaslt_library.parent))
    extension.extra_link_args += [
        str(toolkit.cublaslt_library),
        str(toolkit.runtime_library),
        "-Wl,--exclude-libs,ALL",
        "-ldl",
        "-lrt",
        "-lpthread",
    ]
