"""The versions of everything that can change generated code."""

import contextlib
import hashlib
import importlib.metadata
import os
import platform
from functools import cache
from pathlib import Path

from xbackend.errors import ToolError
from xbackend.model.runs.key import digest
from xbackend.toolchain.calibrations import calibration_files
from xbackend.toolchain.tools import find_tool, program_version
from xbackend.version import __version__

_PACKAGE = Path(__file__).parents[1]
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


def own_digest() -> str:
    """A hash of xbackend's source and of the calibrations in use. Every cache key holds it."""
    return digest(source_digest(_PACKAGE), [path.read_bytes() for path in calibration_files()])


@cache
def source_digest(folder: Path) -> str:
    """A hash of a package's Python files. The suite that a wheel carries inside xbackend is left out."""
    files = (path for path in sorted(folder.rglob("*.py")) if "builtin-suite" not in path.parts)
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, files))).hexdigest()
