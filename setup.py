"""Builds the operators against the Paddle of the user's environment."""

import sys
from pathlib import Path

import setuptools

sys.path.insert(0, str(Path(__file__).parent))

from build_support.environment import missing_paddle
from build_support.ninja_build import NinjaBuild

setuptools.setup(
    ext_modules=[setuptools.Extension("paddle_fused._C", [])],  # described when it is built
    cmdclass={"build_ext": NinjaBuild},
    install_requires=missing_paddle(),
)
