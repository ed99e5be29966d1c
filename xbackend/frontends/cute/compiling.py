"""Have CuTe DSL compile for any architecture, and keep each stage of what it compiles."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import cutlass

from xbackend.frontends.cute import FRONTEND
from xbackend.frontends.cute.private import PRIVATE
from xbackend.inputs.launch.cubins import build_in
from xbackend.model.arch import with_all_features
from xbackend.model.code.build import Build
from xbackend.toolchain.steering import stated_variables

# The attribute in which a function that was compiled here keeps its MLIR and its options.
_STAGES = "xbackend_stages"


def _keeping_stages(compile_module: Any, dsl: Any, module: Any, *args: Any, **keywords: Any) -> Any:
    text, options = str(module), dsl.compile_options.options
    defaults = type(dsl.compile_options)().options
    paths = (PRIVATE.get("KeepPTX"), PRIVATE.get("DumpDir"))
    changed = (
        each.serialize().strip()
        for kind, each in options.items()
        if kind not in paths and each.value != defaults[kind].value
    )
    flags = tuple(filter(None, changed))
    compiled = compile_module(dsl, module, *args, **keywords)
    setattr(compiled, _STAGES, (text, flags))
    return compiled


@contextmanager
def compiling_for(arch: Callable[[], str], lines: bool = True) -> Iterator[None]:
    """A context in which it takes its GPU to be `arch()`, and leaves no file behind."""

    def settle(settle_options: Any, given: Any, *args: Any) -> None:
        given.options[PRIVATE.get("KeepPTX")].value = True
        given.options[PRIVATE.get("GenerateLineInfo")].value |= lines
        given.options[PRIVATE.get("DumpDir")].value = given.options[PRIVATE.get("DumpDir")].value or folder
        settle_options(given, *args)

    PRIVATE.check()
    with (
        tempfile.TemporaryDirectory(prefix="xbackend-") as folder,
        PRIVATE.replaced("arch", property(lambda _: with_all_features(arch()))),
        mock.patch.object(PRIVATE.get("dsl")().envar, "disable_file_caching", True),
        PRIVATE.wrapped("settle_options", settle),
        PRIVATE.wrapped("compile", _keeping_stages),
    ):
        yield


def build_of(compiled: Any, binary: bytes, kernel: str, arch: str) -> Build:
    """A kernel in the binary that a compiled function loads."""
    with tempfile.TemporaryDirectory(prefix="xbackend-") as folder:
        (file := Path(folder, "the compiled function")).write_bytes(binary)
        build = build_in(file, kernel, arch)
    text, flags = getattr(compiled, _STAGES, (None, ()))
    toolkit = cutlass.CUDA_VERSION
    return replace(
        build,
        ptx=(compiled.__ptx__ or "").rstrip("\0") or None,
        ir=text,
        flags=(*flags, *stated_variables(FRONTEND)),
        tools={
            "nvidia-cutlass-dsl": cutlass.__version__,
            "ptxas": f"its own {toolkit.major}.{toolkit.minor}",
        },
    )
