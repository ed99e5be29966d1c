"""A user's own numba-cuda-mlir kernel."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numba_cuda_mlir import types

from xbackend.frontends.base import integers
from xbackend.frontends.numba.given import bound_arguments, fault_of, with_lines
from xbackend.frontends.numba.signatures import declare, declared_signatures, type_of
from xbackend.frontends.numba_mlir.compiling import (
    array_parameters,
    compile_kernel,
)
from xbackend.frontends.numba_mlir.private import PRIVATE
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import LaunchFacts

__all__ = ["fault_of", "reduce", "specialise"]


def specialise(
    kernel: Any, args: Sequence[Any], constants: Mapping[str, Any], arch: str, folder: Path
) -> list[Build]:
    values, block = bound_arguments(kernel, PRIVATE.get("Dispatcher"), args, constants)
    kinds = [type_of(PRIVATE, types, PRIVATE.get("typeof"), each) for each in values]
    build = compile_kernel(kernel, kinds, arch, with_lines(kernel))[1]
    facts = LaunchFacts(block=block, arguments=integers(_parameters(kinds, values)))
    return [replace(build, launch=facts)]


def _parameters(kinds: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    """The value of each parameter of the compiled kernel, up to the first argument of another kind."""
    for kind, value in zip(kinds, values, strict=True):
        if isinstance(kind, types.Array) and kind.aligned:
            is_torchs = hasattr(value, "element_size")
            strides = (
                value.stride() if is_torchs else [step // value.dtype.itemsize for step in value.strides]
            )
            yield from array_parameters(None, value.shape, strides)
        elif isinstance(kind, types.Integer | types.Float | types.Boolean):
            yield value
        else:
            return


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Pickle a kernel as its function, with line information, and without the GPU that it has seen."""
    if isinstance(value, PRIVATE.get("Configured")):
        sizes = PRIVATE.of(value, "sizes")
        given = (sizes["grid"], sizes["block"], None, sizes["sharedmem"], sizes["cluster"])
        return _configured, (PRIVATE.of(value, "dispatcher"), given)
    if not isinstance(value, PRIVATE.get("Dispatcher")):
        return None
    options = value.targetoptions | {"chip": None} | with_lines(value)
    return _rebuild, (value.py_func, options, declared_signatures(PRIVATE, value))


def _configured(kernel: Any, sizes: tuple[Any, ...]) -> Any:
    return kernel[sizes]


def _rebuild(function: Any, options: dict[str, Any], declared: Sequence[Any]) -> Any:
    return declare(PRIVATE.get("Dispatcher")(function, options), declared)
