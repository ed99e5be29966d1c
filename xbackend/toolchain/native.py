"""Build one of xbackend's own C++ files into a shared library, on first use."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

from xbackend.model.runs.key import digest
from xbackend.toolchain.cache import Cache, cache_root
from xbackend.toolchain.tools import run_tool
from xbackend.toolchain.versions import host_compiler


def native_library(source: Path, inputs: Sequence[object], flags: Callable[[], list[str]]) -> Path:
    """`inputs` is whatever decides the flags, which are worked out only if the cache lacks the library."""
    name = f"libxbackend_{source.stem}.so"

    def make(folder: Path) -> tuple[()]:
        options = ("-std=c++17", "-O1", "-shared", "-fPIC")
        run_tool(host_compiler(), *options, source, *flags(), "-o", folder / name)
        return ()

    cache = Cache(cache_root())
    cache.check_writable()
    key = digest(hashlib.sha256(source.read_bytes()).hexdigest(), *inputs)
    return cache.root / cache.build(key, make)[0].folder / name
