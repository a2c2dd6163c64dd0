"""A parallel, incremental build_ext. Paddle's own recompiles every file each time."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

import ninja
from setuptools.command.build_ext import build_ext

from build_support.extension import describe_extension

ROOT = Path(__file__).resolve().parents[1]


class NinjaBuild(build_ext):
    def build_extension(self, placeholder: Any) -> None:
        ext: Any = describe_extension()
        # One folder for each Python and Paddle, so that switching between them rebuilds nothing.
        flags = os.environ.get("CXXFLAGS")
        identity = json.dumps([sys.prefix, ext.build_info, flags]).encode()
        folder = ROOT / "build" / f"objects-{hashlib.sha256(identity).hexdigest()[:12]}"
        folder.mkdir(parents=True, exist_ok=True)
        _write_rules(ext, folder / "build.ninja")
        jobs = os.environ.get("MAX_JOBS", str(len(os.sched_getaffinity(0))))
        if subprocess.call([Path(ninja.BIN_DIR, "ninja"), "-C", folder, "-j", jobs]):
            sys.exit("paddle_fused did not compile; the compiler's message is above.")

        library = Path(self.get_ext_fullpath(placeholder.name))
        library.parent.mkdir(parents=True, exist_ok=True)
        self.force = True  # the library in place may come from another folder
        self.copy_file(str(folder / "library.so"), str(library))
        library.with_suffix(".json").write_text(json.dumps(ext.build_info), encoding="utf-8")

    def copy_extensions_to_source(self) -> None:
        super().copy_extensions_to_source()
        name = self.extensions[0].name
        build_info = Path(self.build_lib, self.get_ext_filename(name)).with_suffix(".json")
        self.copy_file(str(build_info), str(Path(self.get_ext_fullpath(name)).parent))


def _write_rules(ext: Any, path: Path) -> None:
    def command(*words: str) -> str:
        return ninja.escape(shlex.join(words))

    compiler = shlex.split(os.environ.get("CXX", "c++"))
    own_headers = f"-I{ROOT / 'custom_ops'}"
    system_headers = [
        f"-isystem{folder}" for folder in [*ext.include_dirs, sysconfig.get_path("include")]
    ]
    cxx = command(
        *compiler,
        own_headers,
        *system_headers,
        *ext.extra_compile_args,
        *shlex.split(os.environ.get("CXXFLAGS", "")),
    )
    nvcc_flags = [own_headers, *shlex.split(os.environ.get("NVCCFLAGS", ""))]
    rules = {"cc": cxx} | {
        rule: command(*nvcc, *nvcc_flags) for rule, nvcc in ext.nvcc_commands.items()
    }
    libraries = command(
        *(f"-L{folder}" for folder in ext.library_dirs),
        *(f"-Wl,-rpath,{folder}" for folder in ext.runtime_library_dirs),
        *ext.extra_link_args,
        *shlex.split(os.environ.get("LDFLAGS", "")),
    )

    with path.open("w", encoding="utf-8") as file:
        writer = ninja.Writer(file, width=10_000)
        for rule, compile_command in rules.items():
            writer.rule(
                rule,
                f"{compile_command} -MD -MF $out.d -c $in -o $out",
                description="$out",
                depfile="$out.d",
                deps="gcc",
            )
        writer.rule(
            "link", f"{command(*compiler)} -shared $in -o $out {libraries}", description="$out"
        )
        objects = [f"{source}.o" for source in ext.sources]
        for source, target in zip(ext.sources, objects, strict=True):
            rule = "hopper" if "hopper" in Path(source).parts else Path(source).suffix[1:]
            writer.build(target, rule, str(ROOT / source))
        writer.build("library.so", "link", objects)
