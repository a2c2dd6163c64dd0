"""setuptools' build backend, with requirements that depend on the user's Paddle."""

from __future__ import annotations

from setuptools.build_meta import *  # noqa: F403

from build_support import cuda_toolkit, environment


def get_requires_for_build_wheel(config_settings: object = None) -> list[str]:
    environment.require_a_safe_paddle()
    paddle = environment.users_paddle()
    if paddle and environment.is_for_gpu(paddle) and "9.0" in cuda_toolkit.architectures():
        return [cuda_toolkit.CUTLASS]
    return environment.missing_paddle()


get_requires_for_build_editable = get_requires_for_build_wheel
