"""Loads the compiled operators, once it is certain that they were built for this Paddle."""

from __future__ import annotations

import importlib
import importlib.util
import json
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import paddle
from paddle.utils.cpp_extension import load_op_meta_info_and_register_op

_REBUILD = f"From the source folder, run: {sys.executable} -m pip install ."


def _describe(version: str, has_cuda: bool) -> str:
    return f"paddlepaddle{'-gpu' if has_cuda else ''} {version}"


def _load() -> tuple[ModuleType, dict[str, Any]]:
    spec = importlib.util.find_spec("paddle_fused._C")
    if spec is None or spec.origin is None:
        raise ImportError(f"paddle_fused has not been compiled for this Python. {_REBUILD}")
    info = json.loads(Path(spec.origin).with_suffix(".json").read_text(encoding="utf-8"))
    built_for = _describe(info["paddle"], info["paddle_has_cuda"])
    running = _describe(paddle.__version__, paddle.is_compiled_with_cuda())
    # Under another Paddle the library would end the process as it loads.
    if (built_for, info["paddle_commit"]) != (running, paddle.version.commit):
        raise ImportError(
            f"paddle_fused was built for {built_for} (commit {info['paddle_commit'][:8]}), "
            f"but this is {running} (commit {paddle.version.commit[:8]}). {_REBUILD}"
        )
    module = importlib.import_module(spec.name)
    load_op_meta_info_and_register_op(spec.origin)
    return module, info | {"cpu_isa": module.cpu_isa()}


native, build_info = _load()
