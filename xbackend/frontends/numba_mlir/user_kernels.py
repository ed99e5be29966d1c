"""A user's own numba-cuda-mlir kernel."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from numba_cuda_mlir import types

from xbackend.frontends.base import integers
from xbackend.frontends.numba.given import bound_arguments, fault_of, tensor_kind
from xbackend.frontends.numba_mlir.compiling import (
    array_parameters,
    compile_kernel,
    declare,
    declared_signatures,
)
from xbackend.frontends.numba_mlir.private import PRIVATE
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import LaunchFacts

__all__ = ["fault_of", "reduce", "specialise"]


def specialise(
    kernel: Any, args: Sequence[Any], constants: Mapping[str, Any], arch: str, folder: Path
) -> list[Build]:
    values, block = bound_arguments(kernel, PRIVATE.get("Dispatcher"), args, constants)
    kinds = list(map(_type_of, values))
    build = compile_kernel(kernel, kinds, arch, {"lineinfo": not kernel.targetoptions["debug"]})[1]
    facts = LaunchFacts(block=block, arguments=integers(_parameters(kinds, values)))
    return [replace(build, launch=facts)]


def _type_of(value: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        dtype, layout = tensor_kind(value)
        return types.Array(PRIVATE.get("from_dtype")(dtype), value.dim(), layout)
    if type(value) is tuple:
        return types.BaseTuple.from_types(list(map(_type_of, value)))
    return PRIVATE.get("typeof")(value)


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
    options = value.targetoptions | {"chip": None, "lineinfo": not value.targetoptions["debug"]}
    return _rebuild, (value.py_func, options, declared_signatures(value))


def _configured(kernel: Any, sizes: tuple[Any, ...]) -> Any:
    return kernel[sizes]


def _rebuild(function: Any, options: dict[str, Any], declared: Sequence[Any]) -> Any:
    return declare(PRIVATE.get("Dispatcher")(function, options), declared)
