"""The versions of everything that can change generated code."""

import contextlib
import importlib.metadata
import os
import platform

from xbackend.errors import ToolError
from xbackend.toolchain.tools import find_tool, program_version
from xbackend.version import __version__

_PACKAGES = ("torch", "triton", "numba", "numba-cuda", "llvmlite", "numpy", "nvidia-nvvm", "nvidia-nvjitlink")


def host_compiler() -> str:
    return os.environ.get("CXX", "c++")


def versions() -> dict[str, str]:
    """Whatever is missing is left out. Imports no frontend."""
    found = {"xbackend": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    for tool in ("nvcc", "nvdisasm"):
        with contextlib.suppress(ToolError):
            found[tool] = program_version(find_tool(tool))
    with contextlib.suppress(ToolError):
        found["c++"] = program_version(host_compiler())
    return found
