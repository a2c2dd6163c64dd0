"""Builds the operators against the Paddle of the running Python."""

import sys
from pathlib import Path

import setuptools

sys.path.insert(0, str(Path(__file__).parent))

from build_support.extension import describe_extension
from build_support.ninja_build import NinjaBuild

setuptools.setup(ext_modules=[describe_extension()], cmdclass={"build_ext": NinjaBuild})
