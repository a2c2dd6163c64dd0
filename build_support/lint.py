"""Runs ruff, mypy and clang-format from the running Python's environment."""

from __future__ import annotations

import subprocess
import sys
import sysconfig
from pathlib import Path


def main() -> None:
    native_sources = sorted(map(str, Path("custom_ops").rglob("*.*")))
    checks = [
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["clang-format", "--dry-run", "--Werror", *native_sources],
    ]
    tools = Path(sysconfig.get_path("scripts"))
    sys.exit(max([abs(subprocess.call([tools / tool, *arguments])) for tool, *arguments in checks]))


if __name__ == "__main__":
    main()
